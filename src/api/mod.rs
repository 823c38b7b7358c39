//! The public calls, by feature. Each adds its methods to `ThreadPool`.

// Rustdoc lists `ThreadPool`'s methods in the order of the modules, so the basic calls come first.
pub(crate) mod builder;
pub(crate) mod pool;

pub(crate) mod execute;
pub(crate) mod shutdown;

pub(crate) mod handle;
pub(crate) mod submit_async;

pub(crate) mod cancel;
#[allow(unsafe_code)]
pub(crate) mod fork;
pub(crate) mod forward;
#[cfg(feature = "futures")]
pub(crate) mod future;
pub(crate) mod global;
pub(crate) mod graph;
pub(crate) mod handler;
pub(crate) mod keyed;
#[allow(unsafe_code)]
pub(crate) mod loops;
pub(crate) mod map;
#[allow(unsafe_code)]
pub(crate) mod scope;
pub(crate) mod set;
pub(crate) mod timer;
