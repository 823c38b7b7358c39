//! The process pool, with real child processes. The worker is this binary, run again.

#![cfg(all(feature = "process", unix))]

#[path = "../common/mod.rs"]
mod common;

mod crashes;
mod descriptors;
mod killing;
mod lifecycle;
mod messages;
mod parent;
mod round_trips;
mod scheduling;
mod serde_types;
mod starting;
mod support;
mod terminal;
mod wire;
mod worker;
