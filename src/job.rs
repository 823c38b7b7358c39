//! Work of any type in 56 bytes, so that it shares one cache line with its slot's state.
//!
//! The one rule: `storage` holds a valid value of the type that `vtable` was made for, from
//! construction until exactly one of `run`, `into_inner` and `drop` has consumed it.

use std::any::TypeId;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop, MaybeUninit};

use crate::chunk::ChunkBox;
use crate::queue::Item;

/// Whether work that has been run is in the pool's counters yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Completion {
    /// The worker must count one completed job.
    Unrecorded,
    /// The work has counted whatever it ran, which may be nothing.
    Recorded,
}

/// What a worker finds when it claims an entry that it has taken from the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// A job, which is now the worker's to run.
    Job,
    /// A timer that is due, which is now the worker's to run. Unlike a job, it holds no room.
    Timer,
    /// No job, but an entry that stands for some which are held elsewhere. Running it runs those that
    /// it can, and counts them. Dropping it loses nothing that a discard would not find.
    Proxy,
    /// No job, but a level that has had work to steal.
    Invitation(LevelId),
}

/// Names a place where a thread offers work; see `runtime::steal`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LevelId {
    pub(crate) stack: u32,
    pub(crate) depth: u32,
}

/// What a queue can carry. Dropping it discards it.
pub(crate) trait Work: Send + Sized + 'static {
    /// Whether `claim` can return anything but [`Claim::Job`]. If not, it is never called.
    const MUST_BE_CLAIMED: bool = false;

    /// Whether anybody keeps its `EntryId`, to take it out of the queue by.
    const IS_REMOVABLE: bool = Self::MUST_BE_CLAIMED;

    fn claim(&mut self) -> Claim {
        Claim::Job
    }

    fn run(self) -> Completion;
}

impl<F: FnOnce() + Send + 'static> Work for F {
    #[inline]
    fn run(self) -> Completion {
        self();
        Completion::Unrecorded
    }
}

struct Boxed<W>(ChunkBox<W>);

impl<W: Work> Work for Boxed<W> {
    const MUST_BE_CLAIMED: bool = W::MUST_BE_CLAIMED;
    const IS_REMOVABLE: bool = W::IS_REMOVABLE;

    fn claim(&mut self) -> Claim {
        self.0.get_mut().claim()
    }

    #[inline]
    fn run(self) -> Completion {
        self.0.into_inner().run()
    }
}

#[repr(C, align(8))]
struct Storage(MaybeUninit<[u8; 48]>);

struct Vtable {
    claim: Option<unsafe fn(*mut Storage) -> Claim>,
    run: unsafe fn(*mut Storage) -> Completion,
    drop: unsafe fn(*mut Storage),
    type_id: fn() -> TypeId,
    is_removable: bool,
}

/// Runs once or is dropped once. The storage comes first, so that copies of it stay aligned.
#[repr(C)]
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
            Self::inline(Boxed(ChunkBox::new(work)))
        }
    }

    #[inline]
    fn inline<W: Work>(work: W) -> Self {
        assert!(fits::<W>());
        let mut storage = Storage(MaybeUninit::uninit());
        // SAFETY: `W` fits the size and alignment of the storage, as just asserted.
        unsafe { (&raw mut storage).cast::<W>().write(work) };
        let vtable = &const {
            Vtable {
                claim: if W::MUST_BE_CLAIMED {
                    Some(claim::<W>)
                } else {
                    None
                },
                run: run::<W>,
                drop: drop_in_place::<W>,
                type_id: TypeId::of::<W>,
                is_removable: W::IS_REMOVABLE,
            }
        };
        Self {
            storage,
            vtable,
            _work: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn claim(&mut self) -> Claim {
        // SAFETY: the storage matches the vtable.
        self.vtable
            .claim
            .map_or(Claim::Job, |claim| unsafe { claim(&raw mut self.storage) })
    }

    /// Runs the job in place and leaves `None`. Moving it out first would cost as much as a small job.
    #[inline]
    pub(crate) fn run(job: &mut Option<Self>) -> Completion {
        struct Consumed<'a>(&'a mut Option<Job>);

        impl Drop for Consumed<'_> {
            #[inline]
            fn drop(&mut self) {
                mem::forget(self.0.take());
            }
        }

        let consumed = Consumed(job);
        let job = consumed.0.as_mut().expect("nothing to run");
        // SAFETY: the storage matches the vtable, and `Consumed` rules out a second use.
        unsafe { (job.vtable.run)(&raw mut job.storage) }
    }

    /// For a job that counts itself, and catches its own panic.
    #[inline]
    pub(crate) fn run_once(self) {
        let completion = Self::run(&mut Some(self));
        debug_assert!(completion == Completion::Recorded);
    }

    /// Whether `new` was given a `W`.
    pub(crate) fn is<W: Work>(&self) -> bool {
        [TypeId::of::<W>(), TypeId::of::<Boxed<W>>()].contains(&(self.vtable.type_id)())
    }

    /// Undoes `new`, which must have been given a `W`.
    pub(crate) fn into_inner<W: Work>(self) -> W {
        if fits::<W>() {
            self.into_inline()
        } else {
            self.into_inline::<Boxed<W>>().0.into_inner()
        }
    }

    fn into_inline<W: Work>(self) -> W {
        assert!((self.vtable.type_id)() == TypeId::of::<W>());
        let job = ManuallyDrop::new(self);
        // SAFETY: the storage holds a `W`, as just asserted, and `ManuallyDrop` gives it up.
        unsafe { (&raw const job.storage).cast::<W>().read() }
    }
}

impl Item for Job {
    #[inline]
    fn is_removable(&self) -> bool {
        self.vtable.is_removable
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: the storage matches the vtable, and a consumed job is never dropped.
        unsafe { (self.vtable.drop)(&raw mut self.storage) };
    }
}

const fn fits<W>() -> bool {
    size_of::<W>() <= size_of::<Storage>() && align_of::<W>() <= align_of::<Storage>()
}

/// # Safety
///
/// `storage` holds a `W`, which is not used again.
unsafe fn run<W: Work>(storage: *mut Storage) -> Completion {
    // SAFETY: the caller's promise.
    unsafe { storage.cast::<W>().read() }.run()
}

/// # Safety
///
/// As for [`run`].
unsafe fn drop_in_place<W: Work>(storage: *mut Storage) {
    // SAFETY: the caller's promise.
    unsafe { storage.cast::<W>().drop_in_place() }
}

/// # Safety
///
/// `storage` holds a `W`, which nobody else is using.
unsafe fn claim<W: Work>(storage: *mut Storage) -> Claim {
    // SAFETY: the caller's promise.
    unsafe { (*storage.cast::<W>()).claim() }
}
