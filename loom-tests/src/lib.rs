//! loom models of millpond. They run the shipped files, not copies.

#![cfg(all(test, loom))]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../src/lib.rs"]
mod shipped;

/// The shipped module, except that our `sync` and `native_id` shadow its own.
mod base {
    pub(crate) use crate::shipped::base::*;
    pub(crate) use crate::sync::{self, native_id};
}

mod models;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod stacks;
mod sync;

// The shipped files look for each other at the root of the crate.
use shipped::*;
