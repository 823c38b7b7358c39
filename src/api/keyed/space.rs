//! The keys that have jobs, and the turns that they take.
//!
//! A key has a [`Line`] for as long as a job of it waits or runs. While its first job could start, the line has
//! one proxy in the pool's lane. The worker that pops the proxy runs that job, and the proxy is queued again as
//! soon as the next could start. So the pool is never idle while a job waits for its key, and those jobs wake no
//! worker.
//!
//! A key's `Hash` and `Eq` are called only by its submitter, before anything has changed, and its
//! `Drop` outside every lock. After the submit, a line is found by the hash and a number.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::line::Line;
use crate::api::pool::ThreadPool;
use crate::base::error::RejectReason;
use crate::base::priority::Priority;
use crate::base::sync::{Mutex, UNDER_LOOM};
use crate::base::unwind::{Payload, Reporter};
use crate::lane::Lane;
use crate::queue::EntryId;
use crate::sched::{Fate, Keeper, Pool, Taken, Waited, with_link};
use crate::store::job::{Job, Kind, Work};
use crate::task::{Owner, Task};
use crate::thread::lineage::{Lineage, Link};
use crate::thread::membership;
use crate::wait::wait_list::WaitList;
use crate::wait::watcher::Watcher;

const SHARDS: usize = if UNDER_LOOM { 1 } else { 32 };

/// In the number of a job that could not start at once, and so has a unit of the room for keys.
pub(super) const BEHIND: u64 = 1;

/// A key's hash, and the number of the job that its line was made for.
pub(super) type LineId = (u64, u64);

pub(super) fn all_with(hash: u64) -> RangeInclusive<LineId> {
    (hash, 0)..=(hash, u64::MAX)
}

pub(super) struct Table<K> {
    /// Unlike a `HashMap`, this shrinks as it empties, and never calls a key's methods itself.
    pub(super) lines: BTreeMap<LineId, Line<K>>,
    /// How many jobs the table has ever been given. A job's number is twice that, plus `BEHIND` if it applies.
    pub(super) jobs: u64,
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

    fn remove(&mut self, hash: u64, number: u64) -> Option<(LineId, (u64, Job))> {
        let (id, line) = self.find(hash, number)?;
        Some((id, (number, line.remove(number)?)))
    }

    fn pop_any(&mut self) -> Option<(LineId, (u64, Job))> {
        self.lines
            .iter_mut()
            .find_map(|(id, line)| Some((*id, line.pop()?)))
    }
}

/// Each proxy changes the reference count, so the alignment keeps that off the fields' cache line.
#[repr(align(128))]
pub(super) struct KeySpace<K> {
    pub(super) pool: Arc<Pool>,
    priority: Priority,
    /// The limit of each new line. Relaxed throughout: it guards no data.
    pub(super) concurrency: AtomicU32,
    tables: Box<[CachePadded<Mutex<Table<K>>>]>,
    /// The pool's own threads that wait for a job whose key is busy on another thread.
    helpers: Arc<WaitList>,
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
            helpers: Arc::default(),
            concurrency: AtomicU32::new(1),
        });
        space.pool.keepers.register(Arc::downgrade(&space) as _);
        space
    }

    #[inline]
    pub(super) fn lane(&self) -> &Lane {
        self.pool.lanes.get(self.priority)
    }

    #[inline]
    pub(super) fn table(&self, hash: u64) -> &Mutex<Table<K>> {
        &self.tables[hash as usize % SHARDS]
    }

    fn table_address(&self, hash: u64) -> usize {
        ptr::from_ref(self.table(hash)).addr()
    }

    pub(super) fn push_proxy(self: &Arc<Self>, id: LineId) -> Result<EntryId, RejectReason> {
        self.pool
            .push_proxy(self.lane(), KeyProxy(Arc::clone(self), id), false)
    }

    /// Queues a proxy if the line needs one. If that fails, a thread that is running one of its jobs goes on.
    pub(super) fn call_worker(self: &Arc<Self>, id: LineId, line: &mut Line<K>) {
        if line.proxy.is_none() && line.can_start() {
            line.proxy = self.push_proxy(id).ok();
        }
    }

    fn taken(&self, (number, job): (u64, Job)) -> Taken<'_> {
        match number & BEHIND {
            0 => Taken::new(job, Waited::WithRoom(self.lane())),
            _ => Taken::new(job, Waited::BehindKey(self.lane())),
        }
    }

    /// Runs the line's first job if that can start, and the next ones for as long as it `may_continue`.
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
            let goes_on = if has_begun {
                line.running -= 1;
                line.can_start()
                    && (may_continue(line) || {
                        self.call_worker(id, line);
                        // If the pool has no worker to give, or is discarding, this thread goes on after all.
                        line.proxy.is_none()
                    })
            } else {
                line.proxy.take_if(|_| has_popped_proxy);
                // A waiter's job may have been taken since it looked, and the later ones are not for it.
                line.can_start() && (has_popped_proxy || may_continue(line))
            };
            let job = goes_on.then(|| line.pop()).flatten();
            if job.is_some() {
                (has_begun, line.running) = (true, line.running + 1);
                self.call_worker(id, line);
            }
            let unblocked = line.take_unblocked();
            if line.running == 0 && line.is_empty() {
                emptied = table.lines.remove(&id);
            }
            drop(table);
            self.unblock(unblocked);
            job.map(|job| self.taken(job))
        };
        with_link(Link::Key(self.table_address(id.0), id.1), |_| {
            while self.pool.end(Fate::Help, &mut take_next) {
                self.notify_helpers();
            }
        });
        if has_begun {
            self.notify_helpers();
        }
        self.retire(emptied);
        has_begun
    }

    fn unblock(&self, submitters: Option<Arc<WaitList>>) {
        // A discard has turned them away already, and may hold a lock.
        if let Some(submitters) = submitters.filter(|_| !self.pool.is_discarding()) {
            membership::as_waker(self.pool.id, || submitters.notify_all());
        }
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
        take: impl FnOnce(&mut Table<K>) -> Option<(LineId, (u64, Job))>,
    ) -> bool {
        let (mut emptied, mut unblocked) = (None, None);
        let has_dropped = self.pool.end(fate, || {
            let mut table = table.lock();
            let (id, job) = take(&mut table)?;
            let line = table.lines.get_mut(&id).expect("the job was in this line");
            unblocked = line.take_unblocked();
            if line.running == 0 && line.is_empty() {
                emptied = table.lines.remove(&id);
            }
            Some(self.taken(job))
        });
        self.unblock(unblocked);
        self.retire(emptied);
        has_dropped
    }

    /// Runs the key's jobs up to the one with this number, for as long as the next can start. Returns whether it
    /// ran any.
    fn help(self: &Arc<Self>, hash: u64, number: u64) -> bool {
        let table = self.table(hash);
        let Some((id, limit)) = table
            .lock()
            .find(hash, number)
            .map(|(id, line)| (id, line.limit))
        else {
            return false;
        };
        if self.pool.is_discarding() {
            return self.drop_one(Fate::Discard, table, |table| table.remove(hash, number));
        }
        if !self.pool.role().holds_up_jobs() {
            return false;
        }
        // With a limit above 1, the job needs the earlier ones only to have started.
        let is_behind = |line: &Line<K>| {
            line.can_start() && line.proxy.is_some() && line.first_number() != Some(number)
        };
        if limit > 1 {
            self.pool.give_way(|| {
                table
                    .lock()
                    .find(hash, number)
                    .is_some_and(|(_, line)| is_behind(line))
            });
        }
        // Busy between two jobs as well, when the line may have no proxy to keep the pool from idling.
        (self.pool).as_working(|| self.take_turn(id, false, |line| line.contains(number)))
    }
}

impl<K: Eq + Send + 'static> Keeper for KeySpace<K> {
    fn discard(&self) {
        for table in &self.tables {
            while self.drop_one(Fate::Discard, table, Table::pop_any) {}
        }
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

    fn assert_joinable(&self, entry: Option<EntryId>) {
        let Some((space, entry)) = self.space.upgrade().zip(entry) else {
            return;
        };
        let line = (space.table(self.hash).lock())
            .find(self.hash, entry.number())
            .map(|(id, line)| (id, line.limit));
        if let Some((id, limit)) = line {
            let table = space.table_address(self.hash);
            assert!(
                Lineage::with_current(|lineage| lineage.jobs_of_key(table, id.1)) < limit as usize,
                "a keyed job cannot join a later job of its own key, which would wait for it"
            );
        }
    }

    fn lend_pool(&self, f: &mut dyn FnMut(&Pool)) {
        self.space.upgrade().inspect(|space| f(&space.pool));
    }

    fn watch(&self, task: &Task, watcher: &Watcher<'_>, may_run: bool) {
        if let Some(space) = self
            .space
            .upgrade()
            .filter(|_| may_run && !task.has_started())
        {
            watcher.watch(&space.helpers);
        }
    }

    fn report(&self, payload: Payload) {
        self.reporter.report(payload);
    }
}
