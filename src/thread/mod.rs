//! What belongs to one thread: its context, and the record that it leases from a pool.

#![allow(unsafe_code)]

pub(crate) mod context;
pub(crate) mod counts;
pub(crate) mod halves;
pub(crate) mod job_list;
pub(crate) mod level;
pub(crate) mod lineage;
pub(crate) mod membership;
pub(crate) mod record;
pub(crate) mod stack;
