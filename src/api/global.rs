//! The one pool that every crate in a program can share.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::api::builder::Builder;
use crate::api::pool::ThreadPool;
use crate::base::error::{BuildError, BuildFault};

static GLOBAL: OnceLock<ThreadPool> = OnceLock::new();

/// Returns the pool that the whole program shares.
///
/// The first call starts it with one worker for each core. To choose other settings, call
/// [`Builder::build_global`] before that.
///
/// Other crates may rely on this pool, so it never ends. Closing it or shutting it down panics,
/// through any clone.
///
/// If the first call cannot start its threads, the pool starts them as jobs need them, like an
/// elastic pool with no minimum. Until one starts, forks and loops run on their caller.
///
/// # Examples
///
/// ```
/// let (left, right) = millpond::global().fork(|| 1 + 1, || 2 + 2);
/// assert_eq!((left, right), (2, 4));
/// ```
#[inline]
pub fn global() -> &'static ThreadPool {
    match GLOBAL.get() {
        Some(pool) => pool,
        None => start_default(),
    }
}

#[cold]
fn start_default() -> &'static ThreadPool {
    if Builder::new().build_global().is_err() {
        let on_demand = Builder::new().min_threads(0).keep_alive(Duration::MAX);
        // This starts no thread, so it fails only if the pool exists.
        _ = on_demand.build_global();
    }
    GLOBAL.get().expect("one of the builds has succeeded")
}

/// # Starting the global pool
impl Builder {
    /// Starts the [`global`] pool with these settings.
    ///
    /// # Errors
    ///
    /// Returns an error if the global pool already exists, or for any of the reasons that
    /// [`try_build`](Self::try_build) does.
    ///
    /// # Examples
    ///
    /// ```standalone_crate
    /// millpond::Builder::new().num_threads(3).build_global()?;
    /// assert_eq!(millpond::global().max_count(), 3);
    /// # Ok::<(), millpond::BuildError>(())
    /// ```
    pub fn build_global(mut self) -> Result<(), BuildError> {
        // With this, the loser of a race starts no thread, and a start hook that calls `global` gets
        // the pool that is starting.
        static BUILDING: Mutex<()> = Mutex::new(());
        let _building = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
        if GLOBAL.get().is_some() {
            return Err(BuildError(BuildFault::GlobalExists));
        }
        self.config.is_global = true;
        let pool = self.try_build()?;
        GLOBAL.get_or_init(|| pool);
        Ok(())
    }
}
