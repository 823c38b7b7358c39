//! The jobs that wait for one key, in order.

use std::sync::Arc;

use crate::base::sparse_deque::SparseDeque;
use crate::queue::EntryId;
use crate::store::job::Job;
use crate::wait::wait_list::WaitList;

/// Each job has a number, and those rise along the line. Most keys have one job at a time, so the
/// first is stored inline.
pub(super) struct Line<K> {
    pub(super) key: K,
    /// How many of its jobs are running, and how many may.
    pub(super) running: u32,
    pub(super) limit: u32,
    /// The submitters that wait for room behind this key, and would need none there once it `is_open`.
    pub(super) blocked: Option<Arc<WaitList>>,
    /// The proxy, until a worker has popped it and found this line.
    pub(super) proxy: Option<EntryId>,
    /// Older than all the `rest`.
    first: Option<(u64, Job)>,
    rest: Option<Box<SparseDeque<Job>>>,
}

impl<K> Line<K> {
    pub(super) fn new(key: K, limit: u32, proxy: EntryId) -> Self {
        Self {
            key,
            running: 0,
            limit,
            blocked: None,
            proxy: Some(proxy),
            first: None,
            rest: None,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.iter().all(|rest| rest.is_empty())
    }

    /// Whether it has a first job, which could start.
    #[inline]
    pub(super) fn can_start(&self) -> bool {
        self.running < self.limit && !self.is_empty()
    }

    /// Whether a new job could start at once.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        let waiting =
            usize::from(self.first.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len());
        waiting + (self.running as usize) < self.limit as usize
    }

    /// Those that the caller must notify, once it has unlocked the table.
    #[inline]
    pub(super) fn take_unblocked(&mut self) -> Option<Arc<WaitList>> {
        let is_due = self.blocked.is_some() && self.is_open();
        self.blocked.take_if(|_| is_due)
    }

    #[inline]
    pub(super) fn push(&mut self, number: u64, job: Job) {
        match self.is_empty() {
            true => self.first = Some((number, job)),
            false => self.rest.get_or_insert_default().push(number, job),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(u64, Job)> {
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        let rest = self.rest.as_mut()?;
        let job = rest.first_number().zip(rest.pop());
        rest.shrink();
        job
    }

    pub(super) fn first_number(&self) -> Option<u64> {
        let first = self.first.as_ref().map(|(number, _)| *number);
        first.or_else(|| self.rest.as_ref()?.first_number())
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
