//! The jobs that a map has submitted, and whose results it has not yielded.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::error::JobError;
use crate::task::{EndNotice, RawHandle, Unordered};
use crate::wait::watcher::Watcher;

/// Each job takes a reference and gives it back with its result, to be used for the next. So the
/// count stays put, and its cache line does not move between threads. The box keeps a task small.
pub(super) type Function<'a, A, T> = Arc<Box<dyn Fn(A) -> T + Send + Sync + 'a>>;

pub(super) type Output<'a, A, T> = (T, Function<'a, A, T>);

pub(super) type Handle<'a, A, T> = RawHandle<'a, Output<'a, A, T>>;

pub(super) struct Window<'a, A, T> {
    /// Oldest first. In an unordered map, these are left from before it became so.
    ordered: VecDeque<Handle<'a, A, T>>,
    unordered: Option<Unordered<'a, Output<'a, A, T>>>,
}

impl<'a, A, T> Window<'a, A, T> {
    pub(super) fn new() -> Self {
        Self {
            ordered: VecDeque::new(),
            unordered: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ordered.len() + self.unordered.as_ref().map_or(0, Unordered::len)
    }

    pub(super) fn push(&mut self, submit: impl FnOnce(Option<EndNotice>) -> Handle<'a, A, T>) {
        match &mut self.unordered {
            None => self.ordered.push_back(submit(None)),
            Some(unordered) => unordered.insert(|notice| submit(Some(notice))),
        }
    }

    pub(super) fn make_unordered(&mut self) {
        self.unordered.get_or_insert_with(Unordered::new);
    }

    /// Whether `join_next` has a result to return.
    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        match self.ordered.front() {
            Some(oldest) => oldest.is_finished(),
            None => self.unordered.as_ref().is_some_and(Unordered::has_ready),
        }
    }

    /// Returns whether a result is ready, or this call has helped with one. If not, either will end the wait.
    pub(super) fn help_or_watch(&mut self, watcher: &Watcher<'_>) -> bool {
        match self.ordered.front_mut() {
            Some(oldest) => oldest.help_or_watch(watcher),
            None => {
                (self.unordered.as_mut()).is_some_and(|unordered| unordered.help_or_watch(watcher))
            }
        }
    }

    pub(super) fn join_next(&mut self) -> Option<Result<Output<'a, A, T>, JobError>> {
        let oldest = self.ordered.pop_front().map(RawHandle::join);
        oldest.or_else(|| self.unordered.as_mut()?.join_next())
    }
}

impl<A, T> Drop for Window<'_, A, T> {
    fn drop(&mut self) {
        for handle in &self.ordered {
            handle.cancel();
        }
    }
}
