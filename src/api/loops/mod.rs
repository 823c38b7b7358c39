//! Parallel loops. `sched/cursor.rs` decides which thread gets which index, and this folder turns indexes
//! into items and results.

mod calls;
mod collect;
mod items;
mod part;
mod run;
mod tree;

pub use items::{Items, chunks};
