//! How jobs reach workers: a *lane* for each priority, which is a queue with its room.
//!
//! A lane's queue is lock-free, or a deque under a mutex. That choice, with how workers sleep, is the
//! pool's *engine*. Nothing above this folder depends on it. Nothing in it starts a thread or runs a job.

pub(crate) mod activity;
mod consumer;
mod fairness;
mod lanes;
mod lifecycle;
mod mutex;
pub(crate) mod parking;
mod room;
mod room_count;
mod room_line;
mod single;
mod spinner;

pub(crate) use consumer::{Consumer, Popped};
pub(crate) use lanes::Lanes;
pub(crate) use room::{Room, Waiter};
pub(crate) use single::Lane;
