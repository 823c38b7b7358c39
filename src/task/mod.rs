//! A job with a result: what every handle stands on, whether its job is a closure, a future or a timer.
//!
//! A task is one block of memory with one word of state. These refer to it:
//!
//! | Reference | How many | May |
//! |---|---|---|
//! | [`RawHandle`] | one | take the result, wait for it, and cancel |
//! | [`Claim`] | one, until the job has ended | run the job, or drop it |
//! | [`Task`] | any number | read and change the state |
//! | `Waker` | any number, for a future | wake it |
//!
//! The claim is what waits in a lane, a key's line or a scope's level, so whoever takes it out decides the
//! job's fate. A future that is pending leaves its claim in its own state word, for whoever takes it next.
//!
//! # Access rules
//!
//! 1. Whoever has the claim has the *stage*, which holds first the job and then its result, until it calls
//!    `State::finish`.
//! 2. From then on the stage belongs to the handle, unless the handle detached first. In that case
//!    it stays with the claimant.
//! 3. Whoever has the stage last empties it before letting go, so the last reference drops nothing
//!    that is borrowed. A handle that is forgotten leaks its reference, and the result with it.
//! 4. A task leaves its [`Group`] after the claimant's last use of the job and the result.
//! 5. A job never moves once it has been polled.

#![allow(unsafe_code)]

mod cell;
mod chain;
mod clock;
mod future;
mod group;
mod header;
mod help;
mod home;
mod raw_handle;
mod sleep;
mod state;
mod timers;
mod unordered;

pub(crate) use cell::TaskJob;
pub(crate) use clock::Timer;
pub(crate) use group::Group;
pub(crate) use header::{Claim, Owner, Task};
pub(crate) use home::Home;
pub(crate) use raw_handle::RawHandle;
pub(crate) use sleep::Sleep;
pub(crate) use unordered::{EndNotice, Unordered};
