//! Work of any type in 56 bytes, so that it shares one cache line with its slot's state.
//!
//! The one rule: `storage` holds a valid value of the type that `vtable` was made for, from
//! construction until exactly one of `run`, `abort`, `into_inner` and `drop` has consumed it.

use std::any::TypeId;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::blocks::ChunkBox;
use crate::base::error::JobFault;
use crate::base::unwind::defer;

/// What the pool must do for a piece of work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A job that nobody can take back. The pool wraps it in the `around_job` hook, catches its panic and
    /// counts its end.
    Plain,
    /// A job with a handle, which does all of that itself.
    Task,
    /// No job, but a call for a worker to come to some that wait elsewhere. It takes no room.
    Proxy,
}

/// What a queue can carry.
pub(crate) trait Work: Send + Sized + 'static {
    const KIND: Kind = Kind::Plain;

    fn run(self);

    /// Drops the work, and tells whoever waits for it why. It is not called for plain work.
    fn abort(self, _: JobFault) {}

    /// The address of the work's task, by which its handle knows it. It is 0 for other work.
    fn address(&self) -> usize {
        0
    }
}

impl<F: FnOnce() + Send + 'static> Work for F {
    #[inline]
    fn run(self) {
        self();
    }
}

impl<W: Work> Work for ChunkBox<W> {
    const KIND: Kind = W::KIND;

    #[inline]
    fn run(self) {
        self.into_inner().run();
    }

    fn abort(self, fault: JobFault) {
        self.into_inner().abort(fault);
    }
}

type Storage = MaybeUninit<[u64; 6]>;

/// Each function must be given storage that holds the type it was made for. All but `address` consume it.
struct Vtable {
    kind: Kind,
    address: Option<unsafe fn(*const Storage) -> usize>,
    run: unsafe fn(*mut Storage),
    abort: Option<unsafe fn(*mut Storage, JobFault)>,
    drop: unsafe fn(*mut Storage),
    type_id: fn() -> TypeId,
}

/// Runs once or is dropped once. The storage comes first, so that copies of it stay aligned.
#[repr(C, align(8))]
pub(crate) struct Job {
    storage: Storage,
    vtable: &'static Vtable,
    /// `Send` but not `Sync`, like the work.
    _work: PhantomData<Box<dyn Send>>,
}

impl Job {
    /// Work that is over 48 bytes, or aligned to more than 8, goes into a block.
    #[inline]
    pub(crate) fn new<W: Work>(work: W) -> Self {
        if fits::<W>() {
            Self::inline(work)
        } else {
            Self::inline(ChunkBox::new(work))
        }
    }

    #[inline]
    fn inline<W: Work>(work: W) -> Self {
        assert!(fits::<W>());
        let vtable = &const {
            Vtable {
                kind: W::KIND,
                address: match W::KIND {
                    // SAFETY: the storage holds a `W` (the one rule).
                    Kind::Task => Some(|storage| unsafe { &*storage.cast::<W>() }.address()),
                    _ => None,
                },
                // SAFETY: the storage holds a `W`, which this consumes (the one rule).
                run: |storage| unsafe { storage.cast::<W>().read() }.run(),
                abort: match W::KIND {
                    Kind::Plain => None,
                    // SAFETY: as for `run`.
                    _ => Some(|storage, fault| unsafe { storage.cast::<W>().read() }.abort(fault)),
                },
                // SAFETY: as for `run`.
                drop: |storage| unsafe { storage.cast::<W>().drop_in_place() },
                type_id: TypeId::of::<W>,
            }
        };
        let mut job = Self {
            storage: Storage::uninit(),
            vtable,
            _work: PhantomData,
        };
        // SAFETY: `W` fits the size and alignment of the storage, as just asserted.
        unsafe { (&raw mut job.storage).cast::<W>().write(work) };
        job
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        self.vtable.kind
    }

    /// See [`Work::address`].
    #[inline]
    pub(crate) fn address(&self) -> usize {
        // SAFETY: the storage matches the vtable (the one rule).
        (self.vtable.address).map_or(0, |address| unsafe { address(&raw const self.storage) })
    }

    /// Runs the job in place and leaves `None`. Moving it out first would cost as much as a small job.
    #[inline]
    pub(crate) fn run(job: &mut Option<Self>) {
        let job: *mut Option<Self> = job;
        // SAFETY: the pointer is valid for writes. This forgets the job, even if that panics.
        let _consumed = defer(move || unsafe { job.write(None) });
        // SAFETY: the pointer comes from the exclusive reference, which is not used again.
        let job = unsafe { &mut *job }.as_mut().expect("nothing to run");
        // SAFETY: the storage matches the vtable, and is not used again (the one rule).
        unsafe { (job.vtable.run)(&raw mut job.storage) }
    }

    pub(crate) fn abort(self, fault: JobFault) {
        if let Some(abort) = self.vtable.abort {
            let mut job = ManuallyDrop::new(self);
            // SAFETY: the storage matches the vtable, and is not used again (the one rule).
            unsafe { abort(&raw mut job.storage, fault) }
        }
    }

    /// Whether `new` was given a `W`.
    pub(crate) fn is<W: Work>(&self) -> bool {
        [TypeId::of::<W>(), TypeId::of::<ChunkBox<W>>()].contains(&(self.vtable.type_id)())
    }

    /// Undoes `new`, which must have been given a `W`.
    pub(crate) fn into_inner<W: Work>(self) -> W {
        if fits::<W>() {
            self.into_inline()
        } else {
            self.into_inline::<ChunkBox<W>>().into_inner()
        }
    }

    fn into_inline<W: Work>(self) -> W {
        assert!((self.vtable.type_id)() == TypeId::of::<W>());
        let job = ManuallyDrop::new(self);
        // SAFETY: the storage holds a `W`, as just asserted, and `ManuallyDrop` gives it up.
        unsafe { (&raw const job.storage).cast::<W>().read() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: the storage matches the vtable, and a consumed job is never dropped (the one rule).
        unsafe { (self.vtable.drop)(&raw mut self.storage) };
    }
}

const fn fits<W>() -> bool {
    size_of::<W>() <= size_of::<Storage>() && align_of::<W>() <= align_of::<Job>()
}
