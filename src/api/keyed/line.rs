//! The jobs that wait for one key, in order.

use crate::base::sparse_deque::SparseDeque;
use crate::queue::EntryId;
use crate::store::job::Job;

/// Each job has a number, and those rise along the line. Most keys have one job at a time, so the
/// first is stored inline.
pub(super) struct Line<K> {
    pub(super) key: K,
    pub(super) is_running: bool,
    /// The proxy, until a worker has popped it and found this line.
    pub(super) proxy: Option<EntryId>,
    /// Older than all the `rest`.
    first: Option<(u64, Job)>,
    rest: Option<Box<SparseDeque<Job>>>,
}

impl<K> Line<K> {
    pub(super) fn new(key: K, proxy: EntryId) -> Self {
        Self {
            key,
            is_running: false,
            proxy: Some(proxy),
            first: None,
            rest: None,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.iter().all(|rest| rest.is_empty())
    }

    #[inline]
    pub(super) fn push(&mut self, number: u64, job: Job) {
        match self.is_empty() {
            true => self.first = Some((number, job)),
            false => self.rest.get_or_insert_default().push(number, job),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Job> {
        if let Some((_, job)) = self.first.take() {
            return Some(job);
        }
        let rest = self.rest.as_mut()?;
        let job = rest.pop();
        rest.shrink();
        job
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        self.first.iter().any(|(first, _)| *first == number)
            || self.rest.iter().any(|rest| rest.has_any(number..=number))
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Job> {
        match self.first.take_if(|(first, _)| *first == number) {
            Some((_, job)) => Some(job),
            None => self.rest.as_mut()?.remove(number),
        }
    }
}
