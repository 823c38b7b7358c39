//! The keys that have jobs, and the turns that they take.
//!
//! A key has a *record* for as long as a job of it waits or runs. Unless one is running, the record
//! has a *proxy* in the pool's queue. The worker that pops the proxy runs the key's first job, and
//! then queues the proxy again if there is a second. So the pool is never idle while a job waits for
//! its key, and those jobs wake no worker.
//!
//! A key's `Hash` and `Eq` are called only by its submitter, before anything has changed, and its
//! `Drop` outside every lock. After the submit, a record is found by the hash and a number.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::{mem, ptr};

use crossbeam_utils::CachePadded;

use super::line::Line;
use crate::deadline::Deadline;
use crate::error::{RejectReason, Rejected};
use crate::job::{Claim, Completion, Job, Work};
use crate::runtime::{
    Accepted, Denial, EntryId, HeldJobs, HeldKind, Holder, KeyId, Lineage, Link, Permit,
    Registration, Runtime, nest, with_link,
};
use crate::sync::{Mutex, UNDER_LOOM};
use crate::task::{TaskEntry, TaskOwner, TaskRef};
use crate::unwind::{Payload, Reporter};
use crate::wait_list::WaitList;

const SHARDS: usize = if UNDER_LOOM { 1 } else { 32 };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RecordId {
    hash: u64,
    /// The number of the job that the record was made for.
    number: u64,
}

impl RecordId {
    fn all_with(hash: u64) -> RangeInclusive<Self> {
        Self { hash, number: 0 }..=Self {
            hash,
            number: u64::MAX,
        }
    }
}

struct Record<K> {
    key: K,
    line: Line,
    is_running: bool,
    /// The proxy, until a worker has popped it and found this record.
    proxy: Option<EntryId>,
}

impl<K> Record<K> {
    /// Takes the first job, unless one is running.
    #[inline]
    fn start(&mut self) -> Option<Job> {
        (!mem::replace(&mut self.is_running, true)).then(|| self.line.pop())?
    }
}

struct Shard<K> {
    /// Unlike a `HashMap`, this shrinks as it empties, and never calls a key's methods itself.
    records: BTreeMap<RecordId, Record<K>>,
    /// How many jobs the shard has ever been given.
    jobs: u64,
}

impl<K> Shard<K> {
    /// The record in which the job with this number waits.
    fn find(&mut self, hash: u64, number: u64) -> Option<(RecordId, &mut Record<K>)> {
        let mut alike = self.records.range_mut(RecordId::all_with(hash));
        let (id, record) = alike.find(|(_, record)| record.line.contains(number))?;
        Some((*id, record))
    }

    fn remove(&mut self, hash: u64, number: u64) -> Option<(RecordId, Job)> {
        let (id, record) = self.find(hash, number)?;
        Some((id, record.line.remove(number)?))
    }

    fn pop_any(&mut self) -> Option<(RecordId, Job)> {
        (self.records.iter_mut()).find_map(|(id, record)| Some((*id, record.line.pop()?)))
    }
}

/// Each proxy changes the reference count, so the alignment keeps that off the fields' cache line.
#[repr(align(128))]
pub(super) struct KeySpace<K> {
    runtime: Runtime,
    shards: Box<[CachePadded<Mutex<Shard<K>>>]>,
    /// The pool's own threads that wait for a job whose key is busy on another thread.
    helpers: WaitList,
    _registration: Registration,
}

impl<K: Eq + Send + 'static> KeySpace<K> {
    pub(super) fn new(runtime: &Runtime) -> Arc<Self> {
        let shard = |_| {
            let records = BTreeMap::new();
            CachePadded::new(Mutex::new(Shard { records, jobs: 0 }))
        };
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            runtime: runtime.clone(),
            shards: (0..SHARDS).map(shard).collect(),
            helpers: WaitList::new(),
            _registration: runtime.held(HeldKind::Keyed).register(this.clone()),
        })
    }

    #[inline]
    fn held(&self) -> HeldJobs<'_> {
        self.runtime.held(HeldKind::Keyed)
    }

    #[inline]
    fn shard(&self, hash: u64) -> &Mutex<Shard<K>> {
        &self.shards[hash as usize % SHARDS]
    }

    fn key_id(&self, id: RecordId) -> KeyId {
        KeyId {
            shard: ptr::from_ref(self.shard(id.hash)).addr(),
            line: id.number,
        }
    }

    /// Puts the job at the end of its key's line, and returns its number.
    pub(super) fn submit(
        self: &Arc<Self>,
        permit: Permit<'_>,
        hash: u64,
        key: K,
        job: Job,
    ) -> Result<Accepted, Rejected<Job>> {
        let (mut key, mut job) = (Some(key), Some(job));
        let added = self.add(hash, &mut key, &mut job);
        let submitted = match added {
            Ok(number) => {
                permit.keep();
                self.held().grow_if_due();
                Ok(Some(EntryId::new(number)))
            }
            Err(denial) => {
                drop(permit);
                let job = job.expect("a denied job stays put");
                self.held().deny(job, denial).map(|()| None)
            }
        };
        self.runtime.reporter().guard(|| drop(key));
        submitted
    }

    /// Takes the job unless it is denied, and the key if that has no record.
    fn add(
        self: &Arc<Self>,
        hash: u64,
        key: &mut Option<K>,
        job: &mut Option<Job>,
    ) -> Result<u64, Denial> {
        let held = self.held();
        let Shard { records, jobs } = &mut *self.shard(hash).lock_with_backoff();
        held.admit()?;
        let number = *jobs;
        *jobs += 1;
        let mut alike = records.range_mut(RecordId::all_with(hash));
        let record = match alike.find(|(_, record)| Some(&record.key) == key.as_ref()) {
            Some((_, record)) => record,
            None => {
                let id = RecordId { hash, number };
                // If the pool has changed since it admitted the job, it is asked again.
                let deny = |reason| held.admit().err().unwrap_or(Denial::Refused(reason));
                let proxy = self.push_proxy(id).map_err(deny)?;
                records.entry(id).or_insert(Record {
                    key: key.take().expect("the caller has a key"),
                    line: Line::default(),
                    is_running: false,
                    proxy: Some(proxy),
                })
            }
        };
        record
            .line
            .push(number, job.take().expect("the caller has a job"));
        held.note_waiting();
        Ok(number)
    }

    fn push_proxy(self: &Arc<Self>, id: RecordId) -> Result<EntryId, RejectReason> {
        let space = Arc::clone(self);
        (self.held().push(Proxy { space, id })).map_err(|rejected| rejected.reason)
    }

    /// For a worker that has popped the record's proxy.
    fn take_turn(self: &Arc<Self>, id: RecordId) {
        let mut shard = self.shard(id.hash).lock_with_backoff();
        if self.held().is_discarding() {
            drop(shard);
            return self.discard();
        }
        let Some(record) = shard.records.get_mut(&id) else {
            return;
        };
        record.proxy = None;
        let job = record.start();
        drop(shard);
        self.run(id, job, |_| self.held().may_continue());
    }

    /// Runs a job that `Record::start` has returned, and the next ones while it `may_continue`.
    fn run(
        self: &Arc<Self>,
        id: RecordId,
        mut job: Option<Job>,
        may_continue: impl Fn(&Line) -> bool,
    ) {
        while job.is_some() {
            with_link(Link::Key(self.key_id(id)), |_| self.held().run(&mut job));
            job = self.end_job(id, &may_continue);
            self.notify_helpers();
        }
    }

    /// Returns the key's next job, or else leaves that to another turn.
    fn end_job(
        self: &Arc<Self>,
        id: RecordId,
        may_continue: impl Fn(&Line) -> bool,
    ) -> Option<Job> {
        let held = self.held();
        let mut shard = self.shard(id.hash).lock_with_backoff();
        let record = shard
            .records
            .get_mut(&id)
            .expect("a running key has a record");
        record.is_running = false;
        if record.line.is_empty() {
            let record = shard.records.remove(&id);
            drop(shard);
            self.retire(record);
            return None;
        }
        if !held.is_discarding() && !may_continue(&record.line) {
            record.proxy = record.proxy.or_else(|| self.push_proxy(id).ok());
            if record.proxy.is_some() {
                return None;
            }
        }
        // Here the pool has had no worker to give, if it is not discarding.
        if !held.is_discarding() {
            return record.start();
        }
        drop(shard);
        self.discard();
        None
    }

    /// Drops a record that has been removed.
    fn retire(&self, record: Option<Record<K>>) {
        if let Some(Record { key, proxy, .. }) = record {
            drop(proxy.and_then(|proxy| self.held().remove(proxy)));
            self.runtime.reporter().guard(|| drop(key));
        }
    }

    #[inline]
    fn notify_helpers(&self) {
        if self.helpers.has_waiters() {
            self.helpers.notify_all();
        }
    }

    /// Takes out the job that `take` picks from this shard, to be dropped.
    fn withdraw(
        &self,
        shard: &Mutex<Shard<K>>,
        take: impl FnOnce(&mut Shard<K>) -> Option<(RecordId, Job)>,
    ) -> Option<Job> {
        let (job, emptied) = self.held().while_busy(|| {
            let mut shard = shard.lock();
            let (id, job) = take(&mut shard)?;
            let is_over = |record: &Record<K>| record.line.is_empty() && !record.is_running;
            let emptied = is_over(&shard.records[&id]).then(|| shard.records.remove(&id));
            drop(shard);
            self.held().note_withdrawn();
            Some((job, emptied.flatten()))
        })?;
        self.retire(emptied);
        Some(job)
    }

    /// As `withdraw`, on behalf of a discard that has begun. Returns whether it dropped a job.
    fn discard_one(
        &self,
        shard: &Mutex<Shard<K>>,
        take: impl FnOnce(&mut Shard<K>) -> Option<(RecordId, Job)>,
    ) -> bool {
        let count = |_: &_| self.held().count_discarded();
        let job = self.withdraw(shard, |shard| take(shard).inspect(count));
        let drop_guarded = |job| nest(|| self.runtime.reporter().guard(|| drop(job)));
        job.map(drop_guarded).is_some()
    }

    /// Runs the key's jobs up to the one with this number, but for those that other threads run.
    fn help(self: &Arc<Self>, hash: u64, number: u64) {
        let find = || {
            let mut shard = self.shard(hash).lock();
            shard
                .find(hash, number)
                .map(|(id, record)| (id, record.is_running))
        };
        let Some((id, _)) = find() else { return };
        if self.held().is_discarding() {
            self.discard_one(self.shard(hash), |shard| shard.remove(hash, number));
            return;
        }
        assert!(
            !Lineage::with_current(|lineage| lineage.is_under(self.key_id(id))),
            "a keyed job cannot join a later job of its own key, which would wait for it"
        );
        let is_busy = || find().is_some_and(|(_, is_running)| is_running);
        self.held().help(|| {
            loop {
                let mut shard = self.shard(hash).lock();
                let waiting = shard
                    .find(hash, number)
                    .filter(|_| !self.held().is_discarding());
                let Some((_, record)) = waiting else { return };
                let job = record.start();
                drop(shard);
                match job {
                    Some(_) => self.run(id, job, |line| line.contains(number)),
                    None => _ = self.helpers.wait_until(Deadline::NEVER, || !is_busy()),
                }
            }
        });
    }
}

impl<K: Eq + Send + 'static> Holder for KeySpace<K> {
    fn discard(&self) {
        // One at a time, so that a destructor which joins a later job finds it.
        for shard in &self.shards {
            while self.discard_one(shard, Shard::pop_any) {}
        }
        self.notify_helpers();
    }
}

/// A key's entry in the pool's queue.
struct Proxy<K> {
    space: Arc<KeySpace<K>>,
    id: RecordId,
}

impl<K: Eq + Send + 'static> Work for Proxy<K> {
    const MUST_BE_CLAIMED: bool = true;

    fn claim(&mut self) -> Claim {
        Claim::Proxy
    }

    fn run(self) -> Completion {
        self.space.take_turn(self.id);
        Completion::Recorded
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
            reporter: space.runtime.reporter().clone(),
        }
    }

    fn locate(&self, task: &TaskRef, number: Option<EntryId>) -> Option<(Arc<KeySpace<K>>, u64)> {
        let number = number.filter(|_| !task.is_claimed())?;
        Some((self.space.upgrade()?, number.number()))
    }
}

impl<K: Eq + Send + 'static> TaskOwner for KeyOwner<K> {
    type EndGuard = ();

    fn end_guard(&self) {}

    fn cancel(&self, task: &TaskRef, number: Option<EntryId>) -> bool {
        let located = self.locate(task, number);
        let job = located.and_then(|(space, number)| {
            space.withdraw(space.shard(self.hash), |shard| {
                shard.remove(self.hash, number)
            })
        });
        job.map(|job| job.into_inner::<TaskEntry>().cancel())
            .is_some()
    }

    fn help(&self, task: &TaskRef, number: Option<EntryId>) {
        if let Some((space, number)) = self.locate(task, number) {
            space.help(self.hash, number);
        }
    }

    fn report(&self, payload: Payload) {
        self.reporter.report(payload);
    }
}
