//! A pool of worker processes, for jobs that can crash or hang.
//!
//! A thread pool cannot survive a segfault or stop a job that spins. A [`ProcessPool`] can, because
//! it runs each job in a child process. A crash, an exit, a panic or a timeout fails only that job,
//! and the pool replaces the worker.
//!
//! The parent gives a [`Builder`] the [`Command`](std::process::Command) that starts a worker, and
//! each worker calls [`serve`]. Requests and replies are `serde` types. This module needs Unix and
//! the `process` feature.
//!
//! # Examples
//!
//! This program starts copies of itself as its workers.
//!
//! ```standalone_crate
//! use std::process::Command;
//!
//! use millpond::process::{self, ProcessPool};
//!
//! // In a worker, answer requests. `serve` never returns.
//! if std::env::args().any(|argument| argument == "--worker") {
//!     process::serve(|text: String| text.len());
//! }
//!
//! // In the parent, start the workers and send them a request.
//! let program = std::env::current_exe()?;
//! let builder = process::Builder::new(move || {
//!     let mut command = Command::new(&program);
//!     command.arg("--worker");
//!     command
//! });
//! let pool: ProcessPool<String, usize> = builder.num_workers(2).try_build()?;
//! assert_eq!(pool.submit("four".into()).join()??, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod cancel;
#[allow(unsafe_code)]
mod channel;
mod child;
mod codec;
mod error;
mod frame;
mod handshake;
#[allow(unsafe_code)]
mod link;
mod pool;
#[allow(unsafe_code)]
mod reap;
mod serve;
mod settings;
mod supervisor;
#[allow(unsafe_code)]
mod terminal;

pub use builder::Builder;
pub use error::ProcessError;
pub use pool::ProcessPool;
pub use serve::serve;

/// The stack that decoding a reply may use, on the pool's threads.
const STACK_SIZE: usize = 16 << 20;
