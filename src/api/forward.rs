//! The methods that other front ends take from the `ThreadPool` in their `pool` field.

macro_rules! forward_lifecycle {
    () => {
        /// Returns a clone of this pool that gives `priority` to all work submitted through it.
        ///
        /// It works like [`ThreadPool::with_priority`](crate::ThreadPool::with_priority).
        #[must_use = "the priority belongs to the clone that this returns"]
        pub fn with_priority(&self, priority: $crate::Priority) -> Self {
            let mut clone = self.clone();
            clone.pool = self.pool.with_priority(priority);
            clone
        }

        $crate::api::forward::forward_lifecycle! {
            "Returns a snapshot of the pool's counters."
            stats() -> $crate::Stats;

            "Blocks until no job is queued or running. The pool stays usable."
            /// # Panics
            ///
            /// Panics if called on one of this pool's own threads, where it would wait for itself.
            join() -> ();

            "Blocks for at most `timeout`, and returns `true` if the pool became idle in time."
            /// # Panics
            ///
            /// Panics if called on one of this pool's own threads, where it would wait for itself.
            join_timeout(timeout) -> bool;

            "Stops accepting jobs, and returns at once. The jobs that were accepted still run."
            close() -> ();

            "Returns `true` if the pool has been closed or shut down."
            is_closed() -> bool;

            "Closes the pool, and blocks until its jobs have run and its workers have exited."
            shutdown() -> ();

            "Closes the pool, and returns `true` if its workers exit within `timeout`."
            shutdown_timeout(timeout) -> bool;

            "Closes the pool, discards the jobs that are waiting, and returns how many there were."
            shutdown_now() -> usize;
        }
    };
    ($($summary:literal $(#[$doc:meta])* $method:ident($($timeout:ident)?) -> $output:ty;)*) => {$(
        #[doc = concat!(
            " ", $summary, "\n\n It works like [`ThreadPool::", stringify!($method),
            "`](crate::ThreadPool::", stringify!($method), ")."
        )]
        ///
        $(#[$doc])*
        #[track_caller]
        pub fn $method(&self $(, $timeout: std::time::Duration)?) -> $output {
            self.pool.$method($($timeout)?)
        }
    )*};
}

pub(crate) use forward_lifecycle;
