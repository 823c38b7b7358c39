//! One pool: how a job gets in, the workers that run it, and how the pool ends.
//!
//! [`Pool`] holds the state. Each of the other files adds the methods for one part of its work.
//!
//! # Stealing
//!
//! The second halves of forks, and the jobs of scopes that are opened inside the pool, wait with the thread
//! that made them, on the *levels* of its record. Two kinds of thread steal from a level:
//!
//! - **An idle worker**, which has taken the level's *invitation* from a lane. A level has at most one,
//!   and it is good for one steal. Parking, growth and idleness thus need no special case.
//! - **A waiter**, whose own half or job was stolen. It steals only what *descends* from that: work
//!   that must end before its wait can. So it never runs a stranger that wants a lock which it holds.
//!
//! Each level records its *origin*: the place from which the work that opened it was stolen. A level
//! descends from every place on its chain of origins.

mod end;
#[allow(unsafe_code)]
mod frame;
mod keeper;
mod pool;
mod recruit;
mod registry;
mod scaler;
mod shutdown;
mod sizing;
mod submit;
#[allow(unsafe_code)]
mod thief;
mod worker;
mod wrapped;

pub(crate) use end::{Fate, Taken, Waited, run_recorded};
pub(crate) use frame::{Frame, with_link, with_link_under};
pub(crate) use keeper::Keeper;
pub(crate) use pool::Pool;
pub(crate) use scaler::Hold;
pub(crate) use submit::{Permit, WaitPolicy};
pub(crate) use wrapped::hand_back;
