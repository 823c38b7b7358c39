//! Steps that depend on each other.

mod edges;
mod nodes;
mod outcome;
mod run;

pub use nodes::{Graph, GraphError};
pub use outcome::{Outcome, StepError};
