//! A streaming parallel map.

mod input;
mod iter;
mod reader;
mod window;

pub use iter::Map;
