//! How a job gets into its key's line, and which room it needs for that.
//!
//! A job that could start at once takes the lane's room, and one that must wait behind others takes the room for
//! keys. Which it is can change while its submitter waits, so each attempt asks again under the table's lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker, ready};

use super::line::Line;
use super::space::{BEHIND, KeySpace, Table, all_with};
use crate::base::deadline::Deadline;
use crate::base::error::RejectReason;
use crate::lane::{Room, Waiter};
use crate::queue::EntryId;
use crate::sched::{Permit, WaitPolicy};
use crate::store::job::Job;
use crate::thread::counts::Event;
use crate::wait::signal::Signal;
use crate::wait::spin;
use crate::wait::watcher::Watch;

/// The job's number, unless a discard has dropped it at once. A refused job stays with the caller.
type Submitted = Result<Option<EntryId>, RejectReason>;

/// A unit of room, and whether that is the room for keys.
type Held<'a> = Option<(Permit<'a>, bool)>;

/// What came of one attempt.
enum Attempt {
    Ended(Submitted),
    NeedsRoom { is_behind: bool },
}

/// One job on its way in.
pub(super) struct Admission<K> {
    hash: u64,
    /// Until a new line takes it.
    key: Option<K>,
    waiter: Option<Waiter>,
    /// Wakes the submitter once it would no longer be behind.
    watch: Option<Watch>,
}

impl<K: Eq + Send + 'static> Admission<K> {
    pub(super) fn new(hash: u64, key: K) -> Self {
        Self {
            hash,
            key: Some(key),
            waiter: None,
            watch: None,
        }
    }

    /// For a thread, which blocks for room if it `waits`.
    #[inline]
    pub(super) fn submit(
        mut self,
        space: &Arc<KeySpace<K>>,
        job: &mut Option<Job>,
        waits: bool,
    ) -> Submitted {
        let mut held = None;
        let submitted = loop {
            let is_behind = match self.attempt(space, job, held.take(), None) {
                Attempt::Ended(submitted) => break submitted,
                Attempt::NeedsRoom { is_behind } => is_behind,
            };
            if waits {
                let room = room(space, is_behind);
                spin::until(Deadline::NEVER, || {
                    room.iter()
                        .any(|room| room.free() > 0 || room.waiters() > 0)
                });
                break self.block(space, job);
            }
            match space
                .pool
                .reserve(room(space, is_behind), WaitPolicy::Never)
            {
                Ok(permit) => held = Some((permit, is_behind)),
                Err(reason) => break Err(reason),
            }
        };
        self.end(space);
        submitted
    }

    #[cold]
    fn block(&mut self, space: &Arc<KeySpace<K>>, job: &mut Option<Job>) -> Submitted {
        Signal::with(|signal| {
            loop {
                match self.poll(space, job, &signal.waker(), &Room::thread_waiter) {
                    Poll::Ready(submitted) => return submitted,
                    Poll::Pending => signal.wait(Deadline::NEVER),
                }
            }
        })
    }

    /// As `submit`, without blocking. `join_line` makes the submitter's place in a line for room.
    pub(super) fn poll(
        &mut self,
        space: &Arc<KeySpace<K>>,
        job: &mut Option<Job>,
        waker: &Waker,
        join_line: &dyn Fn(&Arc<Room>) -> Waiter,
    ) -> Poll<Submitted> {
        let mut held = None;
        let submitted = loop {
            let is_behind = match self.attempt(space, job, held.take(), Some(waker)) {
                Attempt::Ended(submitted) => break submitted,
                Attempt::NeedsRoom { is_behind } => is_behind,
            };
            match ready!(space.pool.poll_reserve(
                room(space, is_behind),
                &mut self.waiter,
                waker,
                join_line
            )) {
                Ok(permit) => held = Some((permit, is_behind)),
                Err(reason) => break Err(reason),
            }
        };
        self.end(space);
        Poll::Ready(submitted)
    }

    fn end(&mut self, space: &KeySpace<K>) {
        (self.waiter, self.watch) = (None, None);
        space.pool.config.reporter.guard(|| self.key = None);
    }

    /// Adds the job if the room that it needs is `held`, or is spare. If it is behind, `waker` learns when it is not.
    #[inline]
    fn attempt<'a>(
        &mut self,
        space: &'a Arc<KeySpace<K>>,
        job: &mut Option<Job>,
        mut held: Held<'a>,
        waker: Option<&Waker>,
    ) -> Attempt {
        // Wakers and permits run foreign code, so they are made and dropped outside the lock.
        let (mut waker, old_watch) = (waker.cloned(), self.watch.take());
        let added = self.add(space, job, &mut held, &mut waker);
        drop((held, waker, old_watch));
        match added {
            Ok(attempt) => {
                // The job has taken room without a push, and may have filled the lane.
                space.pool.grow_if_due();
                attempt
            }
            Err(reason) => Attempt::Ended(space.pool.refuse(job, reason).map(|()| None)),
        }
    }

    #[inline]
    fn add<'a>(
        &mut self,
        space: &'a Arc<KeySpace<K>>,
        job: &mut Option<Job>,
        held: &mut Held<'a>,
        waker: &mut Option<Waker>,
    ) -> Result<Attempt, RejectReason> {
        let Table { lines, jobs } = &mut *space.table(self.hash).lock_with_backoff();
        space.pool.admit()?;
        let line = lines
            .range_mut(all_with(self.hash))
            .find(|(_, line)| Some(&line.key) == self.key.as_ref());
        let is_behind = line.as_ref().is_some_and(|(_, line)| !line.is_open());
        if held.is_none() {
            *held = Permit::try_new(room(space, is_behind)).map(|permit| (permit, is_behind));
        }
        // A job that could start at once may keep the room for keys, but never the other way round.
        let Some(&(_, has_key_room)) = held
            .as_ref()
            .filter(|(_, has_key_room)| *has_key_room || !is_behind)
        else {
            if let Some((_, line)) = line.filter(|_| is_behind) {
                let list = line.blocked.get_or_insert_default();
                self.watch = waker
                    .take()
                    .map(|waker| Watch::new(Arc::clone(list), waker));
            }
            return Ok(Attempt::NeedsRoom { is_behind });
        };
        let number = 2 * *jobs + u64::from(has_key_room) * BEHIND;
        *jobs += 1;
        let (id, line) = match line {
            Some((&id, line)) => (id, line),
            None => {
                let id = (self.hash, number);
                let (proxy, limit) = (space.push_proxy(id)?, space.concurrency.load(Relaxed));
                let key = self.key.take().expect("the job has a key");
                (id, lines.entry(id).or_insert(Line::new(key, limit, proxy)))
            }
        };
        line.push(number, job.take().expect("the caller has a job"));
        space.pool.record(Event::Kept);
        space.call_worker(id, line);
        held.take()
            .into_iter()
            .for_each(|(permit, _)| permit.keep());
        Ok(Attempt::Ended(Ok(Some(EntryId::new(number)))))
    }
}

fn room<K: Eq + Send + 'static>(space: &KeySpace<K>, is_behind: bool) -> &Option<Arc<Room>> {
    match is_behind {
        true => &space.lane().key_room,
        false => &space.lane().room,
    }
}
