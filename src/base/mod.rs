//! Plain types and primitives, which know nothing of a pool.
//!
//! The models and the suspension tests compile the crate on a `sync` of their own. So take atomics, locks,
//! threads and thread-locals from `crate::base::sync`, by that path, or those cannot see them.

pub(crate) mod append_vec;
pub(crate) mod around;
pub(crate) mod config;
pub(crate) mod deadline;
pub(crate) mod error;
pub(crate) mod first;
#[allow(unsafe_code)]
pub(crate) mod native_id;
#[allow(unsafe_code)]
pub(crate) mod once_box;
pub(crate) mod priority;
pub(crate) mod sparse_deque;
pub(crate) mod spawn;
pub(crate) mod stats;
pub(crate) mod sync;
pub(crate) mod unwind;
