//! One pool: how a job gets in, the workers that run it, and how the pool ends.
//!
//! [`Pool`] holds the state. Each of the other files adds the methods for one part of its work.
//!
//! # Stealing
//!
//! The second halves of forks, the items of loops and most jobs of scopes wait with the thread that made
//! them, on the *levels* of its record. Two kinds of thread steal from a level:
//!
//! - **An idle worker**, which has taken one of the level's *invitations* from a lane. Parking, growth and
//!   idleness thus need no special case.
//! - **A waiter**, whose own work was stolen. It steals only what *descends* from that: work that must
//!   end before its wait can. So it never runs a stranger that wants a lock which it holds.
//!
//! A thief opens a level of its own, which lists its *ancestors*: the place that the work was stolen from,
//! and the ancestors of that place's level.

#[allow(unsafe_code)]
mod cursor;
mod end;
#[allow(unsafe_code)]
mod frame;
mod keeper;
mod pace;
mod pool;
mod recruit;
mod registry;
mod scaler;
#[allow(unsafe_code)]
mod scoped;
mod shutdown;
mod sizing;
mod submit;
#[allow(unsafe_code)]
mod thief;
mod waiter;
mod worker;
mod wrapped;

pub(crate) use cursor::{ChunkLen, LoopCursor, MAX_LOOP_LEN};
pub(crate) use end::{Fate, Taken, Waited, run_recorded};
pub(crate) use frame::{Frame, with_link, with_link_under};
pub(crate) use keeper::Keeper;
pub(crate) use pool::Pool;
pub(crate) use scaler::Hold;
pub(crate) use submit::{Permit, WaitPolicy};
pub(crate) use wrapped::hand_back;
