//! What belongs to one thread: its context, and the record that it leases from a pool.

#![allow(unsafe_code)]

pub(crate) mod atomic_range;
pub(crate) mod context;
pub(crate) mod counts;
pub(crate) mod deque;
pub(crate) mod halves;
mod helper;
pub(crate) mod job_list;
pub(crate) mod level;
pub(crate) mod lineage;
pub(crate) mod membership;
pub(crate) mod pending;
pub(crate) mod per_thread;
pub(crate) mod place;
pub(crate) mod ranges;
pub(crate) mod record;
pub(crate) mod scope_jobs;
pub(crate) mod stack;
pub(crate) mod thread_set;
pub(crate) mod work_stack;
