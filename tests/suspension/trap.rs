//! Stops one thread just before or just after a chosen step.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crate::common::Gate;

thread_local! {
    static ARMED: RefCell<Option<Arc<Trap>>> = const { RefCell::new(None) };
}

/// Where in the shipped source a thread stopped.
#[derive(Clone, Copy)]
pub struct Site {
    side: &'static str,
    location: &'static Location<'static>,
}

impl Site {
    /// Whether this is in the given file or directory of `src`.
    pub fn is_in(self, path: &str) -> bool {
        let file = Path::new(self.location.file());
        file.ancestors().any(|ancestor| ancestor.ends_with(path))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.side, self.location)
    }
}

pub struct Trap {
    /// Each step has two points, one on either side.
    point: usize,
    passed: AtomicUsize,
    stopped_at: OnceLock<Site>,
    was_escaped: AtomicBool,
    exit: Gate,
}

impl Trap {
    pub fn at(point: usize) -> Arc<Self> {
        Arc::new(Self {
            point,
            passed: AtomicUsize::new(0),
            stopped_at: OnceLock::new(),
            was_escaped: AtomicBool::new(false),
            exit: Gate::new(),
        })
    }

    /// Makes the current thread the victim, and starts counting its steps.
    pub fn arm(self: Arc<Self>) {
        ARMED.set(Some(self));
    }

    pub fn is_armed() -> bool {
        ARMED.with_borrow(Option::is_some)
    }

    /// Marks the end of the operation, if the current thread is a victim.
    pub fn disarm() {
        if let Some(trap) = ARMED.take() {
            trap.was_escaped.store(true, Relaxed);
        }
    }

    pub fn stopped_at(&self) -> Option<Site> {
        self.stopped_at.get().copied()
    }

    /// Whether the victim has either stopped or come to the end of its operation.
    pub fn has_stopped_or_ended(&self) -> bool {
        self.stopped_at().is_some() || self.was_escaped.load(Relaxed)
    }

    /// How many steps `operation` takes on this thread.
    pub fn count_steps(operation: impl FnOnce()) -> usize {
        let trap = Self::at(usize::MAX);
        Arc::clone(&trap).arm();
        operation();
        Self::disarm();
        trap.passed.load(Relaxed) / 2
    }

    pub fn release(&self) {
        self.exit.open();
    }
}

#[track_caller]
pub fn step<R>(operation: impl FnOnce() -> R) -> R {
    step_at(Location::caller(), operation)
}

pub fn step_at<R>(location: &'static Location<'static>, operation: impl FnOnce() -> R) -> R {
    pass("before", location);
    let result = operation();
    pass("after", location);
    result
}

fn pass(side: &'static str, location: &'static Location<'static>) {
    // The destructors of other thread-locals take steps too.
    let Ok(Some(trap)) = ARMED.try_with(RefCell::take) else {
        return;
    };
    if trap.passed.fetch_add(1, Relaxed) < trap.point {
        return trap.arm();
    }
    trap.stopped_at.get_or_init(|| Site { side, location });
    trap.exit.wait();
}
