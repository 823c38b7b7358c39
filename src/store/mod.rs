//! Where a job's closure lives: in a queue's slot if it fits, and otherwise in a chunk.

#![allow(unsafe_code)]

pub(crate) mod blocks;
mod chunk;
pub(crate) mod free_list;
pub(crate) mod job;
mod poison;
