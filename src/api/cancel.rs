//! How a running job learns that it is no longer wanted.

use crate::thread::lineage::Lineage;

/// Returns `true` if the job that calls it has been cancelled.
///
/// The pool never interrupts a running job, so a long job should call this now and then, and return
/// early. A call takes a few nanoseconds. Outside any job it returns `false`.
///
/// A job counts as cancelled once its handle or its scope has been cancelled, or once
/// [`shutdown_now`](crate::ThreadPool::shutdown_now) has discarded its pool's jobs.
///
/// The scopes, forks and loops inside a job get the same answer, on whichever thread they run. They
/// still run all their jobs and items. A job that another job merely submits does not inherit the
/// answer.
///
/// # Examples
///
/// ```
/// let pool = millpond::ThreadPool::new(1);
/// let (sender, started) = std::sync::mpsc::channel();
/// let search = pool.submit(move || {
///     sender.send(()).unwrap();
///     while !millpond::is_cancelled() {
///         std::thread::yield_now(); // Do a little of the work.
///     }
///     "stopped early"
/// });
/// started.recv()?;
/// search.cancel();
/// assert_eq!(search.join()?, "stopped early");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
#[must_use]
pub fn is_cancelled() -> bool {
    Lineage::with_current(|lineage| lineage.is_cancelled())
}
