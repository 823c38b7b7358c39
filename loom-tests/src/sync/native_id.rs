//! loom runs all the threads of a model on one real thread.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct NativeId(loom::thread::ThreadId);

impl NativeId {
    pub(crate) fn current() -> Self {
        Self(loom::thread::current().id())
    }
}
