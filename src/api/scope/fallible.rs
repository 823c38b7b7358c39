//! A scope that stops at its first error.

use std::{fmt, panic};

use super::spawn::{Scope, require_all};
use super::state::ScopeState;
use crate::api::pool::ThreadPool;
use crate::base::first::First;
use crate::base::unwind::{self, Payload};
use crate::thread::counts::Event;
use crate::thread::membership::record;

/// # Jobs that borrow and can fail
impl ThreadPool {
    /// Like [`scope`](Self::scope), but `f` and the jobs return a `Result`, and one failure stops
    /// them all.
    ///
    /// The first error or panic, from `f` or from a job, [cancels](Scope::cancel) the scope. Later
    /// errors are dropped, and later panics go to [`on_panic`](crate::Builder::on_panic).
    ///
    /// # Errors
    ///
    /// Returns the first error, once every job has ended.
    ///
    /// # Panics
    ///
    /// If the first failure is a panic, this resumes it once every job has ended. It also panics if
    /// the pool refused a job, or a shutdown discarded one, and the scope was not cancelled.
    ///
    /// # Examples
    ///
    /// ```
    /// let result = millpond::global().try_scope(|s| {
    ///     for text in ["1", "two", "3"] {
    ///         s.spawn(move || text.parse::<u32>().map(drop));
    ///     }
    ///     Ok("all are numbers")
    /// });
    /// assert_eq!(result.unwrap_err().to_string(), "invalid digit found in string");
    /// ```
    #[track_caller]
    pub fn try_scope<'env, F, T, E>(&self, f: F) -> Result<T, E>
    where
        F: for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>) -> Result<T, E>,
        E: Send + 'env,
    {
        let first = First::new();
        let (output, failures) = ScopeState::with(self, |state, frame| {
            let (scope, first) = (Scope::new(state), &first);
            let scope = TryScope { scope, first };
            let output = state.run(frame, || scope.check(unwind::catch(|| f(&scope))));
            (output, state.group.failures())
        });
        let output = match first.take() {
            None => Ok(Ok(output.expect("the body has not failed"))),
            Some(Failure::Panic(payload)) => unwind::returning(Err(payload), output),
            Some(Failure::Error(error)) => unwind::returning(Ok(Err(error)), output),
        };
        let has_error = matches!(output, Ok(Err(_)));
        require_all(failures.raise(&self.pool().config.reporter, output, has_error))
    }
}

enum Failure<E> {
    Error(E),
    Panic(Payload),
}

/// Spawns jobs that may borrow local data and may fail with an `E`.
///
/// [`ThreadPool::try_scope`] creates it.
pub struct TryScope<'scope, 'env: 'scope, E> {
    scope: Scope<'scope, 'env>,
    first: &'scope First<Failure<E>>,
}

impl<'scope, E: Send> TryScope<'scope, '_, E> {
    /// Queues `job`. If the job returns an error or panics, the scope is cancelled.
    ///
    /// If the queue is full, this blocks until there is room, as [`ThreadPool::execute`] does. A
    /// job may spawn more jobs in the same scope.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut port = 0_u16;
    /// millpond::global().try_scope(|s| {
    ///     s.spawn(|| "8080".parse().map(|parsed| port = parsed));
    ///     Ok(())
    /// })?;
    /// assert_eq!(port, 8080);
    /// # Ok::<(), std::num::ParseIntError>(())
    /// ```
    pub fn spawn<F>(&'scope self, job: F)
    where
        F: FnOnce() -> Result<(), E> + Send + 'scope,
    {
        self.scope.spawn(move || {
            self.check(unwind::catch(job).inspect_err(|_| record(Event::Panicked)));
        });
    }

    /// Drops the jobs that have not started, as [`Scope::cancel`] does.
    ///
    /// Cancelling is not an error, so the scope can still return `Ok`.
    ///
    /// # Examples
    ///
    /// ```
    /// let result = millpond::global().try_scope(|s| {
    ///     s.cancel();
    ///     s.spawn(|| Err("this job never runs"));
    ///     Ok("done")
    /// });
    /// assert_eq!(result, Ok("done"));
    /// ```
    pub fn cancel(&self) {
        self.scope.cancel();
    }

    /// Returns the value, or else records the failure and cancels the scope. It never unwinds.
    fn check<T>(&self, result: Result<Result<T, E>, Payload>) -> Option<T> {
        let failure = match result {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => Failure::Error(error),
            Err(payload) => Failure::Panic(payload),
        };
        // The failure is recorded first, so that one which the cancel causes cannot get ahead of it.
        let (later, reporter) = (self.first.set(failure), &self.scope.pool().config.reporter);
        self.cancel();
        match later {
            Some(Failure::Error(error)) => reporter.guard(|| drop(error)),
            Some(Failure::Panic(payload)) => reporter.report(payload),
            None => {}
        }
        None
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryScope").finish_non_exhaustive()
    }
}

// As for `Scope`.
impl<E> panic::RefUnwindSafe for TryScope<'_, '_, E> {}
