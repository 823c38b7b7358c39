//! Jobs that borrow from the caller's stack.

mod entries;
mod fallible;
mod spawn;
mod state;

pub use fallible::TryScope;
pub use spawn::{Scope, ScopedJobHandle};
