//! Jobs that tell a model what became of them, or wait for it.

use std::sync::atomic::AtomicUsize as HiddenUsize;
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};

use crate::api::pool::ThreadPool;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicU32, fence};
use crate::base::sync::thread::{self, Thread};
use crate::base::sync::{UnsafeCell, futex};

/// A count on the owner's stack. loom fails a model in which two uses of it are not ordered.
pub struct Borrowed(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and checks each access before it is made.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    pub fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    /// Returns how often it was used before.
    pub fn touch(&self) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|uses| unsafe { uses.replace(*uses + 1) })
    }
}

/// Counts the jobs that have run, out of loom's sight, and wakes the thread that made it.
#[derive(Clone)]
pub struct Progress {
    count: Arc<HiddenUsize>,
    owner: Thread,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            count: Arc::default(),
            owner: thread::current(),
        }
    }

    pub fn job(&self) -> impl FnOnce() + Send + use<> {
        let this = self.clone();
        move || {
            this.count.fetch_add(1, Relaxed);
            this.owner.unpark();
        }
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Waits for `jobs` to have run, and returns how many had already.
    pub fn wait_for(&self, jobs: usize) -> usize {
        let already = self.count();
        while self.count() < jobs {
            thread::park();
        }
        already
    }
}

/// What a job returns, without a handle, whose own races would multiply the schedules.
pub struct Answer<T>(Arc<OnceLock<T>>, Progress);

impl<T: Copy + Send + Sync + 'static> Answer<T> {
    pub fn of(pool: &ThreadPool, job: impl FnOnce() -> T + Send + 'static) -> Self {
        let (answer, progress) = (Arc::new(OnceLock::new()), Progress::new());
        let (slot, note_run) = (Arc::clone(&answer), progress.job());
        pool.execute(move || {
            slot.get_or_init(job);
            note_run();
        });
        Self(answer, progress)
    }

    pub fn wait(self) -> T {
        self.1.wait_for(1);
        *self.0.get().unwrap()
    }
}

/// Holds one thread until it is opened. It does not `unpark`, which could stand in for a wake-up
/// that the pool has lost.
#[derive(Clone)]
pub struct Gate(Arc<AtomicU32>);

impl Gate {
    const SHUT: u32 = 0;
    const OPEN: u32 = 1;

    pub fn new() -> Self {
        Self(Arc::new(AtomicU32::new(Self::SHUT)))
    }

    pub fn open(&self) {
        self.0.store(Self::OPEN, Relaxed);
        futex::wake_one(&self.0);
    }

    pub fn wait(&self) {
        futex::wait(&self.0, Self::SHUT);
    }

    /// As `wait`, and sees all that came before an [`OpenOnDrop`] was dropped.
    pub fn wait_in_order(&self) {
        self.wait();
        // The second look reads what `open` stored.
        self.wait();
        fence(Acquire);
    }

    pub fn job(&self) -> impl FnOnce() + Send + use<> {
        let this = self.clone();
        move || this.wait()
    }

    pub fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }
}

pub struct OpenOnDrop(pub Gate);

impl Drop for OpenOnDrop {
    fn drop(&mut self) {
        // A real destructor is ordered by the lock or the channel that it signals through.
        fence(Release);
        self.0.open();
    }
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.open();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Ran,
    Dropped,
}

/// Records the fate of one job, out of loom's sight.
#[derive(Clone, Default)]
pub struct Witness(Arc<OnceLock<Fate>>);

impl Witness {
    pub fn job(&self) -> impl FnOnce() + Send + use<> {
        let mut ending = Ending(self.clone(), Fate::Dropped);
        move || ending.mark_as_run()
    }

    pub fn fate(&self) -> Fate {
        *self.0.get().expect("the job was neither run nor dropped")
    }
}

struct Ending(Witness, Fate);

impl Ending {
    fn mark_as_run(&mut self) {
        self.1 = Fate::Ran;
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let Self(witness, fate) = self;
        witness.0.set(*fate).expect("the job ended twice");
    }
}
