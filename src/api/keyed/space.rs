//! The keys that have jobs, and the turns that they take.
//!
//! A key has a [`Line`] for as long as a job of it waits or runs. Unless one is running, the line has a
//! proxy in the pool's lane. The worker that pops the proxy runs the key's first job, and then queues the
//! proxy again if there is a second. So the pool is never idle while a job waits for its key, and those
//! jobs wake no worker.
//!
//! A key's `Hash` and `Eq` are called only by its submitter, before anything has changed, and its
//! `Drop` outside every lock. After the submit, a line is found by the hash and a number.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::line::Line;
use crate::api::pool::ThreadPool;
use crate::base::deadline::Deadline;
use crate::base::error::RejectReason;
use crate::base::priority::Priority;
use crate::base::sync::{Mutex, UNDER_LOOM};
use crate::base::unwind::{Payload, Reporter};
use crate::lane::Lane;
use crate::queue::EntryId;
use crate::sched::{Fate, Keeper, Permit, Pool, Taken, Waited, with_link};
use crate::store::job::{Job, Kind, Work};
use crate::task::{Owner, Task};
use crate::thread::counts::Event;
use crate::thread::lineage::{Lineage, Link};
use crate::wait::wait_list::WaitList;

const SHARDS: usize = if UNDER_LOOM { 1 } else { 32 };

/// A key's hash, and the number of the job that its line was made for.
type LineId = (u64, u64);

fn all_with(hash: u64) -> RangeInclusive<LineId> {
    (hash, 0)..=(hash, u64::MAX)
}

struct Table<K> {
    /// Unlike a `HashMap`, this shrinks as it empties, and never calls a key's methods itself.
    lines: BTreeMap<LineId, Line<K>>,
    /// How many jobs the table has ever been given.
    jobs: u64,
}

impl<K> Table<K> {
    /// The line in which the job with this number waits.
    fn find(&mut self, hash: u64, number: u64) -> Option<(LineId, &mut Line<K>)> {
        let (id, line) = self
            .lines
            .range_mut(all_with(hash))
            .find(|(_, line)| line.contains(number))?;
        Some((*id, line))
    }

    fn remove(&mut self, hash: u64, number: u64) -> Option<(LineId, Job)> {
        let (id, line) = self.find(hash, number)?;
        Some((id, line.remove(number)?))
    }

    fn pop_any(&mut self) -> Option<(LineId, Job)> {
        self.lines
            .iter_mut()
            .find_map(|(id, line)| Some((*id, line.pop()?)))
    }
}

/// Each proxy changes the reference count, so the alignment keeps that off the fields' cache line.
#[repr(align(128))]
pub(super) struct KeySpace<K> {
    pool: Arc<Pool>,
    priority: Priority,
    tables: Box<[CachePadded<Mutex<Table<K>>>]>,
    /// The pool's own threads that wait for a job whose key is busy on another thread.
    helpers: WaitList,
}

impl<K: Eq + Send + 'static> KeySpace<K> {
    pub(super) fn new(handle: &ThreadPool) -> Arc<Self> {
        let table = |_| {
            let lines = BTreeMap::new();
            CachePadded::new(Mutex::new(Table { lines, jobs: 0 }))
        };
        let space = Arc::new(Self {
            pool: handle.pool().to_arc(),
            priority: handle.priority(),
            tables: (0..SHARDS).map(table).collect(),
            helpers: WaitList::default(),
        });
        space.pool.keepers.register(Arc::downgrade(&space) as _);
        space
    }

    #[inline]
    fn lane(&self) -> &Lane {
        self.pool.lanes.get(self.priority)
    }

    #[inline]
    fn table(&self, hash: u64) -> &Mutex<Table<K>> {
        &self.tables[hash as usize % SHARDS]
    }

    fn table_address(&self, hash: u64) -> usize {
        ptr::from_ref(self.table(hash)).addr()
    }

    /// Puts the job at the end of its key's line, and returns its number. A refused job stays with the caller.
    pub(super) fn submit(
        self: &Arc<Self>,
        permit: Permit<'_>,
        hash: u64,
        key: K,
        job: &mut Option<Job>,
    ) -> Result<Option<EntryId>, RejectReason> {
        let mut key = Some(key);
        let submitted = match self.add(hash, &mut key, job) {
            Ok(number) => {
                permit.keep();
                // The job has taken room without a push, and may have filled the lane.
                self.pool.grow_if_due();
                Ok(Some(EntryId::new(number)))
            }
            Err(reason) => {
                drop(permit);
                self.pool.refuse(job, reason).map(|()| None)
            }
        };
        self.pool.config.reporter.guard(|| drop(key));
        submitted
    }

    /// Takes the job unless it is refused, and the key if that has no line.
    fn add(
        self: &Arc<Self>,
        hash: u64,
        key: &mut Option<K>,
        job: &mut Option<Job>,
    ) -> Result<u64, RejectReason> {
        let Table { lines, jobs } = &mut *self.table(hash).lock_with_backoff();
        self.pool.admit()?;
        let number = *jobs;
        *jobs += 1;
        let line = match lines
            .range_mut(all_with(hash))
            .find(|(_, line)| Some(&line.key) == key.as_ref())
        {
            Some((_, line)) => line,
            None => {
                let proxy = self.push_proxy((hash, number))?;
                let key = key.take().expect("the caller has a key");
                lines.entry((hash, number)).or_insert(Line::new(key, proxy))
            }
        };
        line.push(number, job.take().expect("the caller has a job"));
        self.pool.record(Event::Kept);
        Ok(number)
    }

    fn push_proxy(self: &Arc<Self>, id: LineId) -> Result<EntryId, RejectReason> {
        self.pool
            .push_proxy(self.lane(), KeyProxy(Arc::clone(self), id), false)
    }

    /// Runs the line's first job unless one is running, and the next ones for as long as it `may_continue`.
    /// A worker that has popped the line's proxy says so. Returns whether there was a job.
    fn take_turn(
        self: &Arc<Self>,
        id: LineId,
        has_popped_proxy: bool,
        may_continue: impl Fn(&Line<K>) -> bool,
    ) -> bool {
        let (mut has_begun, mut emptied) = (false, None);
        let mut take_next = || {
            let mut table = self.table(id.0).lock_with_backoff();
            let line = table.lines.get_mut(&id)?;
            if !has_begun {
                line.proxy.take_if(|_| has_popped_proxy);
                // A waiter's job may have been taken since it looked, and the later ones are not for it.
                if line.is_running || !has_popped_proxy && !may_continue(line) {
                    return None;
                }
            } else if line.is_empty() {
                emptied = table.lines.remove(&id);
                return None;
            } else if !may_continue(line) {
                // If the pool has no worker to give, or is discarding, this thread goes on after all.
                line.proxy = line.proxy.or_else(|| self.push_proxy(id).ok());
                line.is_running = line.proxy.is_none();
                if !line.is_running {
                    return None;
                }
            }
            (has_begun, line.is_running) = (true, true);
            Some(Taken::new(line.pop()?, Waited::WithRoom(self.lane())))
        };
        with_link(Link::Key(self.table_address(id.0), id.1), |_| {
            while self.pool.end(Fate::Help, &mut take_next) {
                self.notify_helpers();
            }
        });
        self.notify_helpers();
        self.retire(emptied);
        has_begun
    }

    /// Drops a line that has been removed.
    fn retire(&self, line: Option<Line<K>>) {
        if let Some(Line { key, proxy, .. }) = line {
            let lanes = &self.pool.lanes;
            drop(proxy.map(|proxy| lanes.while_busy(|| lanes.remove(self.lane(), proxy))));
            self.pool.config.reporter.guard(|| drop(key));
        }
    }

    #[inline]
    fn notify_helpers(&self) {
        if self.helpers.has_waiters() {
            self.helpers.notify_all();
        }
    }

    /// Cancels or discards the job that `take` picks from this table, and returns whether there was one.
    fn drop_one(
        &self,
        fate: Fate,
        table: &Mutex<Table<K>>,
        take: impl FnOnce(&mut Table<K>) -> Option<(LineId, Job)>,
    ) -> bool {
        let mut emptied = None;
        let has_dropped = self.pool.end(fate, || {
            let mut table = table.lock();
            let (id, job) = take(&mut table)?;
            if table.lines[&id].is_empty() && !table.lines[&id].is_running {
                emptied = table.lines.remove(&id);
            }
            Some(Taken::new(job, Waited::WithRoom(self.lane())))
        });
        self.retire(emptied);
        has_dropped
    }

    /// Runs the key's jobs up to the one with this number, but for those that other threads run.
    fn help(self: &Arc<Self>, hash: u64, number: u64) -> bool {
        let find = || {
            self.table(hash)
                .lock()
                .find(hash, number)
                .map(|(id, line)| (id, line.is_running))
        };
        let holds_up_jobs = self.pool.role().holds_up_jobs();
        while let Some((id, _)) = find() {
            if self.pool.is_discarding() {
                return self.drop_one(Fate::Discard, self.table(hash), |table| {
                    table.remove(hash, number)
                });
            }
            assert!(
                !Lineage::with_current(|lineage| lineage.is_under(self.table_address(hash), id.1)),
                "a keyed job cannot join a later job of its own key, which would wait for it"
            );
            if !holds_up_jobs {
                break;
            }
            // Busy between two jobs as well, when the line may have no proxy to keep the pool from idling.
            let take_turn = || self.take_turn(id, false, |line| line.contains(number));
            if !self.pool.as_working(take_turn) {
                self.helpers.wait_until(Deadline::NEVER, || {
                    find().is_none_or(|(_, is_running)| !is_running)
                });
            }
        }
        false
    }
}

impl<K: Eq + Send + 'static> Keeper for KeySpace<K> {
    fn discard(&self) {
        for table in &self.tables {
            while self.drop_one(Fate::Discard, table, Table::pop_any) {}
        }
        self.notify_helpers();
    }
}

struct KeyProxy<K>(Arc<KeySpace<K>>, LineId);

impl<K: Eq + Send + 'static> Work for KeyProxy<K> {
    const KIND: Kind = Kind::Proxy;

    fn run(self) {
        let pool = &self.0.pool;
        // A worker may go straight on to the key's next job if nothing else waits for it.
        self.0.take_turn(self.1, true, |_| {
            pool.lanes.span() == 0 && !pool.sizing.has_surplus()
        });
    }
}

/// The owner of a task that waits for its key. Its handle's entry is the job's number.
pub(super) struct KeyOwner<K> {
    space: Weak<KeySpace<K>>,
    hash: u64,
    reporter: Reporter,
}

impl<K> KeyOwner<K> {
    pub(super) fn new(space: &Arc<KeySpace<K>>, hash: u64) -> Self {
        Self {
            space: Arc::downgrade(space),
            hash,
            reporter: space.pool.config.reporter.clone(),
        }
    }
}

impl<K: Eq + Send + 'static> Owner for KeyOwner<K> {
    fn end(&self, task: &Task, entry: Option<EntryId>, fate: Fate) -> bool {
        let number = entry.filter(|_| !task.has_started()).map(EntryId::number);
        let Some((number, space)) = number.and_then(|number| Some((number, self.space.upgrade()?)))
        else {
            return false;
        };
        match fate {
            Fate::Help => space.help(self.hash, number),
            _ => space.drop_one(fate, space.table(self.hash), |table| {
                table.remove(self.hash, number)
            }),
        }
    }

    fn report(&self, payload: Payload) {
        self.reporter.report(payload);
    }
}
