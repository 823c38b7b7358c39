//! loom's threads, with thread-locals that end as `std`'s do: last first, and before `join` returns.
//! loom's own end in the order of a hash map, which it then fails to replay.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

pub(crate) use loom::thread::{ThreadId, yield_now};

use super::atomic::AtomicBool;
use super::atomic::Ordering::{Acquire, Release};
use super::blocking::{block, resume_all, resume_one};
use super::spurious;

/// Has a token of its own, since loom's does not survive a wait for anything else.
#[derive(Clone)]
pub(crate) struct Thread {
    id: ThreadId,
    token: Arc<AtomicBool>,
}

impl Thread {
    pub(crate) fn id(&self) -> ThreadId {
        self.id
    }

    pub(crate) fn unpark(&self) {
        // Release: pairs with the Acquire in `park`, as `std` promises.
        self.token.swap(true, Release);
        resume_one(&*self.token);
    }
}

loom::thread_local! {
    /// A spawned thread is given its token, which its handle has too.
    static TOKEN: OnceCell<Arc<AtomicBool>> = OnceCell::new();
}

pub(crate) fn current() -> Thread {
    Thread {
        id: loom::thread::current().id(),
        token: TOKEN.with(|token| Arc::clone(token.get_or_init(Arc::default))),
    }
}

pub(crate) fn park() {
    let token = current().token;
    while !token.swap(false, Acquire) && !spurious::should_wake() {
        block(&*token);
    }
}

/// Times out at once or never, so that a timer cannot hide a lost wake-up.
pub(crate) fn park_timeout(timeout: Duration) {
    match timeout {
        Duration::ZERO => _ = current().token.swap(false, Acquire),
        _ => park(),
    }
}

pub(crate) struct JoinHandle<T: 'static> {
    /// `None` once it has been joined.
    handle: Option<loom::thread::JoinHandle<T>>,
    thread: Thread,
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            DETACHED.with_borrow_mut(|joins| joins.push(Box::new(|| drop(handle.join()))));
        }
    }
}

impl<T> JoinHandle<T> {
    /// Ends a wait in loom's own `park`, which the thread must be in.
    pub(crate) fn resume(&self) {
        self.handle.as_ref().unwrap().thread().unpark();
    }

    pub(crate) fn thread(&self) -> &Thread {
        &self.thread
    }

    pub(crate) fn join(mut self) -> std::thread::Result<T> {
        self.handle.take().unwrap().join()
    }
}

pub(crate) fn spawn<T: 'static>(main: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    RUNNING.set(RUNNING.get() + 1);
    let token = Arc::<AtomicBool>::default();
    let same_token = Arc::clone(&token);
    let handle = loom::thread::spawn(|| {
        TOKEN.with(|token| token.set(same_token)).unwrap();
        let output = with_locals(main);
        RUNNING.set(RUNNING.get() - 1);
        RUNNING.with(resume_all);
        output
    });
    let id = handle.thread().id();
    let thread = Thread { id, token };
    let handle = Some(handle);
    JoinHandle { handle, thread }
}

type Join = Box<dyn FnOnce()>;

std::thread_local! {
    /// Both are leaked, as `LOCALS` is.
    static DETACHED: RefCell<&'static mut Vec<Join>> = RefCell::new(Box::leak(Box::default()));
    static KEPT: RefCell<&'static mut Vec<Box<dyn Any>>> = RefCell::new(Box::leak(Box::default()));
}

/// Keeps `value` until every thread of the model has ended. loom does not see that the count of a `std`
/// `Arc` orders its last drop after each use, and would report a race.
pub(crate) fn keep_to_the_end(value: impl Any) {
    KEPT.with_borrow_mut(|kept| kept.push(Box::new(value)));
}

/// Runs a model's main function, and then drops what it has kept.
pub(crate) fn run_model<T>(main: impl FnOnce() -> T) -> T {
    DETACHED.with_borrow_mut(|joins| joins.clear());
    let output = with_locals(main);
    let kept = KEPT.with_borrow_mut(|kept| mem::take(*kept));
    if !kept.is_empty() {
        wait_until_at_most(0);
        while let Some(join) = DETACHED.with_borrow_mut(|joins| joins.pop()) {
            join();
        }
        with_locals(|| drop(kept));
    }
    output
}

std::thread_local! {
    static RUNNING: Cell<usize> = const { Cell::new(0) };
    static IS_OUT_OF_THREADS: Cell<bool> = const { Cell::new(false) };
}

/// Makes [`Builder::spawn`] fail on every thread while `f` runs.
pub(crate) fn out_of_threads<R>(f: impl FnOnce() -> R) -> R {
    IS_OUT_OF_THREADS.set(true);
    let output = f();
    IS_OUT_OF_THREADS.set(false);
    output
}

/// Blocks until at most `count` spawned threads are left, and returns how many are.
pub(crate) fn wait_until_at_most(count: usize) -> usize {
    while RUNNING.get() > count {
        RUNNING.with(block);
    }
    RUNNING.get()
}

pub(crate) struct Builder;

impl Builder {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn name(self, _: String) -> Self {
        self
    }

    pub(crate) fn stack_size(self, _: usize) -> Self {
        self
    }

    pub(crate) fn spawn(self, main: impl FnOnce() + 'static) -> io::Result<JoinHandle<()>> {
        match IS_OUT_OF_THREADS.get() {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => Ok(spawn(main)),
        }
    }
}

struct Local {
    thread: ThreadId,
    key: *const (),
    /// `None` once destroyed.
    value: Option<Rc<dyn Any>>,
}

std::thread_local! {
    /// loom runs all the threads of a model on one real thread. Leaked, because what a failed model
    /// leaves here cannot be dropped outside it.
    static LOCALS: RefCell<&'static mut Vec<Local>> = RefCell::new(Box::leak(Box::default()));
}

/// Runs a thread's main function, and then destroys its thread-locals.
pub(crate) fn with_locals<T>(main: impl FnOnce() -> T) -> T {
    let output = main();
    let thread = loom::thread::current().id();
    while let Some(value) = LOCALS.with_borrow_mut(|locals| {
        let mut own = locals.iter_mut().filter(|local| local.thread == thread);
        own.rfind(|local| local.value.is_some())?.value.take()
    }) {
        drop(value);
    }
    LOCALS.with_borrow_mut(|locals| locals.retain(|local| local.thread != thread));
    output
}

pub(crate) struct LocalKey<T>(pub(crate) fn() -> T);

#[derive(Debug)]
pub(crate) struct AccessError;

impl<T: 'static> LocalKey<T> {
    pub(crate) fn with<R>(&'static self, access: impl FnOnce(&T) -> R) -> R {
        self.try_with(access).unwrap()
    }

    pub(crate) fn try_with<R>(
        &'static self,
        access: impl FnOnce(&T) -> R,
    ) -> Result<R, AccessError> {
        let (thread, key) = (
            loom::thread::current().id(),
            std::ptr::from_ref(self).cast(),
        );
        let known = LOCALS.with_borrow(|locals| {
            let is_this = |local: &&Local| (local.thread, local.key) == (thread, key);
            locals.iter().find(is_this).map(|local| local.value.clone())
        });
        let value = known.unwrap_or_else(|| {
            let value: Option<Rc<dyn Any>> = Some(Rc::new(self.0()));
            let local = Local {
                thread,
                key,
                value: value.clone(),
            };
            LOCALS.with_borrow_mut(|locals| locals.push(local));
            value
        });
        match value {
            Some(value) => Ok(access(value.downcast_ref().unwrap())),
            // `std` never destroys a value that has no destructor.
            None if !mem::needs_drop::<T>() => Ok(access(&self.0())),
            None => Err(AccessError),
        }
    }
}
