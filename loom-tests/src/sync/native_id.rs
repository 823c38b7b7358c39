//! loom runs all the threads of a model on one real thread.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A hash of loom's id, which has no order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NativeId(u64);

impl NativeId {
    pub(crate) fn current() -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self(hasher.hash_one(loom::thread::current().id()))
    }
}
