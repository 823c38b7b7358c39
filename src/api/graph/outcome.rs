//! What became of a graph's nodes.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::{self, Debug, Display};

use crate::base::error::JobError;

/// What happened to one step in [`ThreadPool::run_graph`](crate::ThreadPool::run_graph).
///
/// # Examples
///
/// ```
/// let graph = millpond::Graph::new([("app", vec!["lib"]), ("lib", vec![])])?;
/// let outcomes = millpond::global().run_graph(&graph, |_, _: &[&()]| Err("a syntax error"));
/// assert!(outcomes[0].is_skipped());
/// assert_eq!(outcomes[1].error(), Some(&"a syntax error"));
/// # Ok::<(), millpond::GraphError>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<T, E> {
    /// The step returned `Ok` with this value.
    Done(T),
    /// The step returned `Err` with this error.
    Failed(E),
    /// The step panicked, or the pool refused or discarded it.
    Aborted(JobError),
    /// The step did not run, because one of its dependencies is not `Done`.
    Skipped,
}

impl<T, E> Outcome<T, E> {
    /// Returns `true` if the step returned `Ok`.
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }

    /// Returns `true` if the step returned `Err`.
    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Returns `true` if the step panicked, or the pool refused or discarded it.
    pub fn is_aborted(&self) -> bool {
        matches!(self, Self::Aborted(_))
    }

    /// Returns `true` if the step did not run because one of its dependencies is not done.
    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped)
    }

    /// Returns a reference to the step's value, if the step returned `Ok`.
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Done(value) => Some(value),
            _ => None,
        }
    }

    /// Returns a reference to the step's error, if the step returned `Err`.
    pub fn error(&self) -> Option<&E> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// Returns the reason why the step was aborted, if it was.
    pub fn job_error(&self) -> Option<&JobError> {
        match self {
            Self::Aborted(error) => Some(error),
            _ => None,
        }
    }

    /// Consumes the outcome and returns the step's value, if the step returned `Ok`.
    pub fn ok(self) -> Option<T> {
        match self {
            Self::Done(value) => Some(value),
            _ => None,
        }
    }

    /// Consumes the outcome and returns the step's error, if the step returned `Err`.
    pub fn err(self) -> Option<E> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}

/// The key and the failure of the step that stopped
/// [`try_run_graph`](crate::ThreadPool::try_run_graph).
///
/// # Examples
///
/// ```
/// let graph = millpond::Graph::new([("lib", [])])?;
/// let built = millpond::global().try_run_graph(&graph, |_, _: &[&()]| Err("a syntax error"));
/// let failure = built.unwrap_err();
/// assert_eq!(failure.key(), &"lib");
/// assert_eq!(failure.into_error()?, "a syntax error");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct StepError<K, E> {
    key: K,
    /// `Failed` or `Aborted`.
    outcome: Outcome<Infallible, E>,
}

impl<K, E> StepError<K, E> {
    /// `None` unless the outcome is a failure of this step's own.
    pub(super) fn new<T>(key: K, outcome: Outcome<T, E>) -> Option<Self> {
        let outcome = match outcome {
            Outcome::Failed(error) => Outcome::Failed(error),
            Outcome::Aborted(error) => Outcome::Aborted(error),
            Outcome::Done(_) | Outcome::Skipped => return None,
        };
        Some(Self { key, outcome })
    }

    /// Returns the key of the step that failed.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Returns the step's own error, or `None` if it panicked or the pool refused or discarded it.
    pub fn error(&self) -> Option<&E> {
        self.outcome.error()
    }

    /// Consumes this error, and returns the error that the step returned.
    ///
    /// # Errors
    ///
    /// Returns a [`JobError`] if the step returned nothing, because it panicked or the pool refused
    /// or discarded it.
    pub fn into_error(self) -> Result<E, JobError> {
        match self.outcome {
            Outcome::Failed(error) => Ok(error),
            Outcome::Aborted(error) => Err(error),
            Outcome::Skipped => unreachable!("a step that was skipped has not failed"),
        }
    }
}

impl<K: Debug, E: Display> Display for StepError<K, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {:?} failed: ", self.key)?;
        self.outcome.error().map_or(Ok(()), |error| error.fmt(f))?;
        (self.outcome.job_error()).map_or(Ok(()), |error| Display::fmt(error, f))
    }
}

/// The cause is part of the message and is not a `source`, so that `E` may be a `String` or a boxed
/// error.
impl<K: Debug, E: Debug + Display> Error for StepError<K, E> {}
