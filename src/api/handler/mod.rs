//! A pool that takes typed messages, with state on each worker.

mod builder;
mod owner;
mod pool;
mod rebuild;

#[cfg(all(feature = "process", unix))]
pub(crate) use owner::ReplyOwner;
pub use pool::HandlerPool;
