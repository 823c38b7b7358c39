//! Fork-join, and the parallel loops that are made of it.

mod half;
mod items;
mod join;
mod loops;
mod part;
mod split;

pub use items::Items;
