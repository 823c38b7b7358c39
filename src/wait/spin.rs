//! Spinning that learns whether it pays.
//!
//! A spin saves a sleep only if the thread that it waits for is running on another core. On a busy
//! machine or a single core that thread is not, and the spin only keeps it waiting. No thread can
//! see which case it is in, so each one goes by how its recent spins ended.

use std::cell::Cell;
use std::time::Duration;

use crate::base::deadline::Deadline;
use crate::base::sync::{UNDER_LOOM, local, spin_loop};

/// About what a sleep and a wake-up cost. It is a time, since a pause instruction differs
/// severalfold between processors.
pub(crate) const SPIN: Duration = Duration::from_micros(20);

/// How long threads that split work spin for each other. Once one has slept, it starts its next part late
/// by a wake-up, and the other waits that long. If that put the other to sleep too, they would take turns for ever.
pub(crate) const LONG_SPIN: Duration = Duration::from_micros(100);

/// The most spins in a row that a thread skips.
const MAX_PENALTY: u8 = 63;

const PAUSES_PER_LOOK: usize = 4;

/// After a spin that finds nothing, a thread skips its next 1, 3, 7 and so on. A find halves that.
#[derive(Clone, Copy)]
pub(crate) struct SpinHistory {
    penalty: u8,
    skips_left: u8,
}

impl SpinHistory {
    pub(crate) const fn new() -> Self {
        Self {
            penalty: 0,
            skips_left: 0,
        }
    }

    /// Calls `spin` unless it is to be skipped, and returns whether it found what it waited for.
    pub(crate) fn try_spin(&mut self, spin: impl FnOnce() -> bool) -> bool {
        self.is_due() && self.record(spin())
    }

    /// Whether the next spin should happen. If not, that counts as a skip.
    pub(crate) fn is_due(&mut self) -> bool {
        let skips_left = self.skips_left;
        self.skips_left = skips_left.saturating_sub(1);
        skips_left == 0
    }

    pub(crate) fn record(&mut self, has_paid: bool) -> bool {
        if has_paid {
            self.penalty /= 2;
        } else {
            self.penalty = MAX_PENALTY.min(2 * self.penalty + 1);
            self.skips_left = self.penalty;
        }
        has_paid
    }
}

/// The pause between two looks at a cache line that another thread may be about to write.
pub(crate) fn pause() {
    (0..PAUSES_PER_LOOK).for_each(|_| spin_loop());
}

/// For a thread that is about to block. Returns whether `condition` came true within a short spin.
///
/// It never yields: beside a busy thread, a yield gives away a whole time slice, and no waker can
/// cut that short.
pub(crate) fn until(deadline: Deadline, condition: impl FnMut() -> bool) -> bool {
    for_at_most(SPIN, deadline, condition)
}

/// As [`until`], with a spin of this length.
pub(crate) fn for_at_most(
    patience: Duration,
    deadline: Deadline,
    mut condition: impl FnMut() -> bool,
) -> bool {
    local! {
        static HISTORY: Cell<SpinHistory> = const { Cell::new(SpinHistory::new()) };
    }
    if UNDER_LOOM || deadline.has_passed() {
        return false;
    }
    let mut history = HISTORY.with(Cell::get);
    let has_found = history.try_spin(|| {
        let deadline = Deadline::after(patience).earlier_of(deadline);
        while !deadline.has_passed() {
            pause();
            if condition() {
                return true;
            }
        }
        false
    });
    HISTORY.with(|cell| cell.set(history));
    has_found
}
