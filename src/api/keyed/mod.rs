//! Jobs that run one at a time for each key.

mod admission;
mod calls;
mod line;
mod space;

pub use calls::Keyed;
