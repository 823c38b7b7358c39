//! When to stop waiting.

use std::time::{Duration, Instant};

use crate::base::sync::thread;

#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NEVER: Self = Self(None);

    /// A timeout that the clock cannot represent never ends.
    pub(crate) fn after(timeout: Duration) -> Self {
        Self::since(Instant::now(), timeout)
    }

    pub(crate) fn since(start: Instant, timeout: Duration) -> Self {
        Self(start.checked_add(timeout))
    }

    pub(crate) fn earlier_of(self, other: Self) -> Self {
        Self(self.0.into_iter().chain(other.0).min())
    }

    pub(crate) fn later_of(self, other: Self) -> Self {
        Self(self.0.zip(other.0).map(|(a, b)| a.max(b)))
    }

    pub(crate) fn is_never(self) -> bool {
        self.0.is_none()
    }

    /// The time left, or `None` if there is no limit.
    pub(crate) fn remaining(self) -> Option<Duration> {
        self.0
            .map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// Parks this thread until it is unparked or the deadline passes. May return for neither.
    pub(crate) fn park(self) {
        match self.remaining() {
            None => thread::park(),
            Some(timeout) => thread::park_timeout(timeout),
        }
    }
}
