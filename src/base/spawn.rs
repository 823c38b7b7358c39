//! The one place that starts a thread.

use std::io;

use crate::base::sync::thread::{Builder, JoinHandle};
use crate::base::unwind;

/// Starts a thread, with `std`'s stack size unless one is given. If that fails, `main` has been dropped.
pub(crate) fn spawn(
    name: Option<&str>,
    stack_size: Option<usize>,
    main: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let mut builder = Builder::new();
    if let Some(name) = name {
        builder = builder.name(name.into());
    }
    if let Some(size) = stack_size {
        builder = builder.stack_size(size);
    }
    // Rust 1.85 panics here in a thread-local's destructor (rust-lang/rust#138696), before the thread exists.
    unwind::catch(|| builder.spawn(main))
        .unwrap_or_else(|payload| Err(io::Error::other(unwind::message(&payload))))
}
