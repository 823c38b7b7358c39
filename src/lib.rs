//! A thread pool with a lock-free queue, and a drop-in replacement for [`threadpool`].
//!
//! A *job* is a closure that you hand to a [`ThreadPool`], and a *worker* is one of the threads
//! that run jobs. Make a pool with [`ThreadPool::new`] or a [`Builder`], or use the shared one that
//! [`global`] returns.
//!
//! # Examples
//!
//! ```
//! let pool = millpond::ThreadPool::new(4);
//!
//! // Run a job in the background.
//! pool.execute(|| println!("hello"));
//!
//! // Run a job and get its result.
//! let answer = pool.submit(|| 6 * 7);
//! assert_eq!(answer.join()?, 42);
//!
//! // Run a job for each item, and get the results in order.
//! let squares: Vec<u32> = pool.map(1..=3, |n| n * n).collect();
//! assert_eq!(squares, [1, 4, 9]);
//!
//! // Wait for the remaining jobs, and stop the workers.
//! pool.shutdown();
//! # Ok::<(), millpond::JobError>(())
//! ```
//!
//! # Which call to use
//!
//! | To | Use |
//! |---|---|
//! | Run a closure | [`ThreadPool::execute`], [`execute_batch`](ThreadPool::execute_batch) |
//! | Get its result, blocking or async | [`ThreadPool::submit`], [`submit_async`](ThreadPool::submit_async) |
//! | Limit the length of the queue | [`Builder::queue_capacity`], [`ThreadPool::try_execute`] |
//! | Borrow local data | [`ThreadPool::scope`] |
//! | Split work in two, or loop in parallel | [`ThreadPool::fork`], [`for_each`](ThreadPool::for_each), [`fold`](ThreadPool::fold) |
//! | Process a stream in order | [`ThreadPool::map`] |
//! | Take results as jobs finish | [`ThreadPool::job_set`], [`Map::unordered`] |
//! | Put urgent work first | [`ThreadPool::with_priority`] |
//! | Run a job later, or periodically | [`ThreadPool::submit_after`], [`submit_every`](ThreadPool::submit_every), [`sleep`](ThreadPool::sleep) |
//! | Run related jobs one at a time, or a few at a time | [`ThreadPool::keyed`] |
//! | Give up early | [`ThreadPool::try_scope`], [`JobHandle::cancel`], [`is_cancelled`] |
//! | Run a future | [`ThreadPool::spawn_future`][spawn_future] (feature `futures`) |
//! | Trace, time or count jobs | [`Builder::around_job`], [`ThreadPool::stats`] |
//! | Grow and shrink with the load | [`Builder::min_threads`] |
//! | Wait for all jobs, or stop the pool | [`ThreadPool::join`], [`shutdown`](ThreadPool::shutdown), [`shutdown_async`](ThreadPool::shutdown_async), [`shutdown_now`](ThreadPool::shutdown_now), [`OnDrop`] |
//! | Keep state on each worker | [`Builder::build_handlers`] |
//! | Run steps that depend on each other | [`ThreadPool::run_graph`] |
//! | Survive a job that crashes or hangs | [`process`][process_module] (feature `process`) |
//!
//! # Cargo features
//!
//! Both are off by default.
//!
//! - `futures` runs futures on the pool. You do not need it to `.await` a [`JobHandle`].
//! - `process` adds a pool of worker processes, on Unix.
//!
//! # Guarantees
//!
//! - **No job is lost or run twice.** A job that the pool accepts either runs once or is dropped
//!   once without running. It is dropped only if it is cancelled, or discarded by a call such as
//!   [`shutdown_now`](ThreadPool::shutdown_now).
//! - **Jobs are taken in order.** Within one priority, if one submit returns before another begins,
//!   workers take the first job first. There are four exceptions. A timer waits until it is due,
//!   and a keyed job waits for its key. A worker that waits for a job may run it early. A scope that
//!   was opened on a worker keeps order only among its own jobs, and what a scope's jobs spawn goes
//!   [depth first](Scope::spawn).
//! - **No job is stranded.** While a job is ready to run, no idle worker stays asleep. A worker
//!   that is waiting inside a job is not idle.
//! - **Submitting and taking a job are lock-free.** They never wait for another thread, at any
//!   priority, under the conditions [below](#the-lock-free-guarantee).
//! - **Panics are contained.** A panic never costs the pool a worker, and never leaves a waiting
//!   thread hanging.
//! - **An idle pool uses no CPU.** Once it is down to its minimum of workers, it wakes only for a
//!   timer that is due. It also frees the memory that a burst of jobs needed, except that the
//!   process keeps up to 512 KiB of spare memory for all its pools together.
//!
//! # The lock-free guarantee
//!
//! Submitting and taking a job never wait for another thread, provided that:
//!
//! - the pool has a fixed size, which is the default;
//! - the queue has room, and nobody is waiting for that room;
//! - this is not the thread's first submit; and
//! - the allocator never waits for another thread either.
//!
//! A thread that is suspended at any instruction delays its own job, and whoever waits for that
//! job. An idle worker may take its next job in advance, in the microseconds before that is
//! submitted. If the thread was searching for work or waking a worker, it also delays up to one
//! segment of the queue, which is 256 other jobs.
//!
//! ## What may lock
//!
//! These operations are outside the guarantee:
//!
//! - A thread's first submit, which sets up its thread-locals.
//! - Starting and ending threads. This happens when you build a pool, in
//!   [`set_num_threads`](ThreadPool::set_num_threads), and when a deep chain of jobs continues on a
//!   [helper thread](Builder::thread_stack_size).
//! - Scopes, loops and stolen halves that are nested more than 60 deep on one thread.
//! - An [elastic](Builder::min_threads) pool, when it grows or shrinks and when a worker turns busy
//!   or idle.
//! - Waiting for room in the queue, a result, a scope, the other half of a fork, or
//!   [`join`](ThreadPool::join). Dropping a future or a handle that has waited may lock too. The
//!   thread that wakes a waiter does not wait for the waiter's lock: if a waiter with a timeout
//!   holds that lock, the waking thread starts another thread to wait for it.
//! - Setting, firing or cancelling a timer or a sleep.
//! - Submitting, starting, ending or cancelling a keyed job.
//! - A future's first poll, if that leaves it pending, and then its end. Awaiting a handle.
//! - Closing or shutting down a pool.
//! - Formatting a [`JobError`] that holds a panic.
//! - The queue of [`Backend::Mutex`].
//! - Starting or talking to a worker process. Under `kill_on_cancel`, starting, ending or
//!   cancelling a process pool's job also locks.
//! - Your own code that the pool calls: jobs, hooks, destructors and an executor's wakers. A waker
//!   may submit a job. It must not wait for one, because the pool may call it on the way to running
//!   that very job.
//!
//! [`threadpool`]: https://docs.rs/threadpool/1.8.1
// A link to an item that is not compiled would be broken, so it leads to the list of features.
#![cfg_attr(feature = "futures", doc = "[spawn_future]: ThreadPool::spawn_future")]
#![cfg_attr(not(feature = "futures"), doc = "[spawn_future]: #cargo-features")]
#![cfg_attr(all(feature = "process", unix), doc = "[process_module]: process")]
#![cfg_attr(
    not(all(feature = "process", unix)),
    doc = "[process_module]: #cargo-features"
)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(unsafe_code)]
#![warn(
    clippy::doc_markdown,
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    clippy::too_long_first_doc_paragraph
)]

// The layers, lowest first. Each uses only those before it, which `tests/layers.rs` checks.
//
// The models, the suspension tests and the benchmarks compile this file as a module of their own, and
// import these by a glob. That is why they are `pub(crate)`.
pub(crate) mod base;

pub(crate) mod wait;

pub(crate) mod store;

pub(crate) mod queue;

pub(crate) mod thread;

pub(crate) mod lane;

pub(crate) mod sched;

pub(crate) mod task;

pub(crate) mod api;

#[cfg(all(feature = "process", unix))]
pub mod process;

pub use api::builder::Builder;
pub use api::cancel::is_cancelled;
pub use api::global::global;
pub use api::graph::{Graph, GraphError, Outcome, StepError};
pub use api::handle::JobHandle;
pub use api::handler::HandlerPool;
pub use api::keyed::Keyed;
pub use api::loops::{Items, chunks};
pub use api::map::Map;
pub use api::pool::ThreadPool;
pub use api::scope::{Scope, ScopedJobHandle, TryScope};
pub use api::set::JobSet;
pub use api::submit_async::Submit;
pub use base::config::{Backend, OnDrop};
pub use base::error::{BuildError, JobError, Rejected};
pub use base::priority::Priority;
pub use base::stats::Stats;
