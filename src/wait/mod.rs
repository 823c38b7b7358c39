//! Blocking and waking. A thread that wakes another never waits for it.

pub(crate) mod handoff;
pub(crate) mod park_slot;
pub(crate) mod signal;
pub(crate) mod spin;
pub(crate) mod stall;
pub(crate) mod wait_list;
pub(crate) mod watcher;
