//! Fork-join.

mod half;
mod join;
