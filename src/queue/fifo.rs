//! The queue's two ends.

use std::iter;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::sync::atomic::AtomicU64 as StaticAtomicU64;

use crossbeam_utils::CachePadded;

use super::entry::{EntryId, Item, SEGMENT_LEN};
use super::epoch;
use super::list::{List, Pinned};
use super::segment::{Segment, Ticket};
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicU64, fence};
use crate::base::sync::{Arc, UNDER_LOOM, spin_loop, thread};

/// Segments go through the epoch in batches of this many, because each batch allocates.
const BATCH_LEN: usize = if UNDER_LOOM { 1 } else { 4 };

/// How often a producer looks for the segment that another is making, before it makes one too.
const SPINS_BEFORE_LINK: usize = 256;

/// One thread's position at one end of a queue. It may be used with any queue, one end only.
pub(crate) struct Cursor<T>(Option<Arc<Segment<T>>>);

impl<T> Default for Cursor<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Cursor<T> {
    /// Whether a consumer has the ticket for the item that this cursor has just pushed.
    pub(crate) fn is_awaited(&self, entry: EntryId) -> bool {
        self.0.iter().any(|tail| tail.ticketed() > entry.index())
    }

    /// For a cursor at the head: whether the queue is empty, if that is plain without moving the cursor on.
    #[inline(always)]
    pub(crate) fn sees_no_item(&self) -> bool {
        self.0.as_ref().is_some_and(|head| head.is_caught_up())
    }

    /// The same for whether the next ticket would not have to wait.
    #[inline(always)]
    pub(crate) fn sees_item(&self) -> bool {
        let is_ready =
            |head: &Segment<T>, index| index < SEGMENT_LEN && !head.slot(index).is_empty();
        (self.0.as_ref()).is_some_and(|head| is_ready(head, head.ticketed()))
    }

    #[inline]
    fn segment(&self, queue: u64) -> Option<&Segment<T>> {
        self.0.as_deref().filter(|lease| lease.label.queue == queue)
    }
}

/// How many slots a queue has ever used. 64 bits never wrap, on any platform.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tail {
    /// It never falls.
    pub(crate) claimed: u64,
    /// Those that got an item, or may yet.
    pub(crate) pushed: u64,
}

pub(crate) struct Queue<T: Item> {
    /// Unlike an address, never reused while an old lease is around.
    id: u64,
    list: List<T>,
    /// Slots that were claimed and got no item.
    wasted: CachePadded<AtomicU64>,
}

impl<T: Item> Queue<T> {
    pub(crate) fn new() -> Self {
        Self::with_batch_len(BATCH_LEN)
    }

    /// A queue that recycles its segments `batch_len` at a time.
    pub(crate) fn with_batch_len(batch_len: usize) -> Self {
        // Relaxed: only uniqueness matters.
        static NEXT_ID: StaticAtomicU64 = StaticAtomicU64::new(0);
        epoch::prepare();
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self {
            id,
            list: List::new(id, batch_len),
            wasted: CachePadded::default(),
        }
    }

    /// Moves the item into the queue, or leaves it unless the queue `is_open`. The item is passed by
    /// reference so that it is copied once: moving it down the calls and back up would cost more than
    /// the push.
    ///
    /// The slot is claimed by a `SeqCst` read-modify-write. So if the caller goes on to a `SeqCst`
    /// load, and another thread stores to that word, fences and calls `is_empty`, one of the two
    /// sees what the other did. `is_open` is such a load; see [`flush`](Self::flush).
    #[inline(always)]
    pub(crate) fn push(
        &self,
        cursor: &mut Cursor<T>,
        item: &mut Option<T>,
        is_open: impl Fn() -> bool,
    ) -> Option<EntryId> {
        loop {
            let lost = match cursor
                .segment(self.id)
                .map(|tail| tail.push(item, &is_open))
            {
                Some(Ok(entry)) => return Some(entry),
                Some(Err(index)) => Some(index),
                None => None,
            };
            if let Break(outcome) = self.recover(cursor, item, &is_open, lost) {
                return outcome;
            }
        }
    }

    /// For a producer that has no lease yet, or whose claim of the index `lost` came to nothing.
    #[cold]
    fn recover(
        &self,
        cursor: &mut Cursor<T>,
        item: &mut Option<T>,
        is_open: &dyn Fn() -> bool,
        lost: Option<usize>,
    ) -> ControlFlow<Option<EntryId>> {
        if let Some((index, tail)) = lost.zip(cursor.segment(self.id)) {
            if index < SEGMENT_LEN {
                self.waste(tail, index..index + 1, 0);
            }
            if !is_open() {
                return Break(None);
            }
            if index < SEGMENT_LEN {
                return Continue(());
            }
            if index > SEGMENT_LEN {
                wait_for_link(tail);
            }
            if let Some(linked) = self.append(tail.label.serial, item) {
                return Break(Some(cursor.0.insert(linked).entry(0)));
            }
        }
        self.lease_tail(cursor);
        Continue(())
    }

    /// Moves in as many of the first items as one claim in the cursor's segment can take, in
    /// order, and returns how many. If that is none, `push` will refuse or move the cursor on.
    pub(crate) fn push_many(
        &self,
        cursor: &Cursor<T>,
        items: &mut [Option<T>],
        is_open: impl Fn() -> bool,
    ) -> usize {
        let Some(tail) = cursor.segment(self.id) else {
            return 0;
        };
        let (indexes, pushed) = tail.push_many(items, is_open);
        if pushed < indexes.len() {
            self.waste(tail, indexes, pushed);
        }
        pushed
    }

    /// Accounts for the slots of a claim that got no item, because they were skipped or the queue is closed.
    #[cold]
    fn waste(&self, tail: &Segment<T>, indexes: Range<usize>, pushed: usize) {
        let wasted = indexes.len() - pushed + tail.pass_skipped(indexes.end);
        for _ in indexes.filter(|&index| tail.slot(index).skip()) {
            self.list.count_cleared(tail);
        }
        // Release: pairs with the Acquire in `tail`, which thus sees these claims.
        self.wasted.fetch_add(wasted as u64, Release);
    }

    /// Links a segment that starts with `item`, if any, after the one with this serial. Fails if another
    /// thread links one first.
    fn append(&self, serial: u64, item: &mut Option<T>) -> Option<Arc<Segment<T>>> {
        let guard = epoch::pin();
        let tail = Some(self.list.tail(&guard)).filter(|tail| tail.label.serial == serial)?;
        let successor = self.list.successor(&tail);
        if item.is_some() {
            assert!(
                successor.push(item, || true).is_ok(),
                "the segment is unshared"
            );
        }
        let unlinked = match self.list.link(&tail, successor) {
            Ok(linked) => return Some(linked.lease()),
            Err(unlinked) => unlinked,
        };
        // SAFETY: nobody else has seen the segment, and its tickets are reset before anybody does.
        unsafe { unlinked.slot(0).take(item) };
        self.list.give_back(unlinked);
        None
    }

    /// For a thread that has just closed the queue. From now on each push either has a slot that the
    /// caller can see, or finds that the queue is not open.
    pub(crate) fn flush(&self) {
        // Pairs with the claim in `Segment::push`, and the load of `is_open` after it.
        fence(SeqCst);
        let spent =
            |tail: Pinned<'_, T>| (tail.claimed() == SEGMENT_LEN).then_some(tail.label.serial);
        let spent = spent(self.list.tail(&epoch::pin()));
        // A producer that is past the end has no slot yet, and may have found the queue open.
        spent.and_then(|serial| self.append(serial, &mut None));
    }

    /// Takes an item out, unless a consumer or another remover has been quicker. The cursor is a
    /// producer's, and only spares a pin.
    #[inline]
    pub(crate) fn remove(&self, cursor: &Cursor<T>, entry: EntryId) -> Option<T> {
        let remove_from = |segment: &Segment<T>| {
            let item = segment.slot(entry.index()).remove();
            item.inspect(|_| self.list.count_cleared(segment))
        };
        match cursor.segment(self.id) {
            Some(leased) if leased.label.serial == entry.serial() => remove_from(leased),
            _ => remove_from(&*self.list.find(entry.serial(), &epoch::pin())?),
        }
    }

    /// False once nothing can be removed from the segment that `entry` went into.
    pub(crate) fn has_segment_of(&self, entry: EntryId) -> bool {
        self.list.find(entry.serial(), &epoch::pin()).is_some()
    }

    /// Draws a ticket without a look at the queue, which would move the counter's cache line twice. It
    /// fails only at the end of the last segment.
    #[inline(always)]
    pub(crate) fn draw_ticket<'a>(&self, cursor: &'a mut Cursor<T>) -> Option<Ticket<'a, T>> {
        let index = loop {
            if let Some(index) = cursor.segment(self.id).and_then(Segment::draw_ticket) {
                break index;
            }
            self.seek_head(cursor)?;
        };
        // SAFETY: the index has just been drawn from the cursor's segment.
        Some(unsafe { Ticket::new(cursor.0.as_deref()?, index) })
    }

    /// Takes the first item. It seldom skips a slot, and fails only if the queue is empty.
    #[inline]
    pub(crate) fn pop(&self, cursor: &mut Cursor<T>) -> Option<T> {
        let mut item = None;
        while item.is_none() && !self.is_empty(cursor) {
            self.draw_ticket(cursor)
                .map(|ticket| ticket.redeem(&mut item));
        }
        item
    }

    /// Skips the slots at which consumers are waiting, so that they take no item that is pushed later.
    pub(crate) fn recall_tickets(&self) {
        let guard = epoch::pin();
        let tail = self.list.tail(&guard);
        (tail.claimed()..tail.ticketed()).for_each(|index| _ = tail.slot(index).skip());
    }

    /// A hint that a ticket would not have to wait. Unlike `is_empty`, it leaves the producers' counter alone.
    #[inline]
    pub(crate) fn is_ready(&self, cursor: &mut Cursor<T>) -> bool {
        self.ask_head(cursor, |head, index| !head.slot(index).is_empty())
    }

    /// Whether every claimed slot has a consumer, or has had one.
    #[inline(always)]
    pub(crate) fn is_empty(&self, cursor: &mut Cursor<T>) -> bool {
        !self.ask_head(cursor, |head, index| {
            !head.slot(index).is_empty() || head.claimed() > index
        })
    }

    /// Asks about the first slot that has no ticket. The answer is false if there is no such slot.
    #[inline(always)]
    fn ask_head(
        &self,
        cursor: &mut Cursor<T>,
        question: impl Fn(&Segment<T>, usize) -> bool,
    ) -> bool {
        loop {
            if let Some(head) = cursor.segment(self.id) {
                if let index @ ..SEGMENT_LEN = head.ticketed() {
                    return question(head, index);
                }
            }
            if self.seek_head(cursor).is_none() {
                return false;
            }
        }
    }

    /// Moves on a cursor that has no ticket left to draw. Fails if it is at the last segment.
    #[cold]
    fn seek_head(&self, cursor: &mut Cursor<T>) -> Option<()> {
        if cursor.segment(self.id).is_some_and(Segment::is_last) {
            return None;
        }
        cursor.0 = Some(self.list.head(&epoch::pin()).lease());
        Some(())
    }

    pub(crate) fn tail(&self) -> Tail {
        // Acquire: pairs with the Release in `waste`.
        let wasted = self.wasted.load(Acquire);
        let guard = epoch::pin();
        let tail = self.list.tail(&guard);
        let claimed = tail.label.start + tail.claimed() as u64;
        let pushed = claimed - wasted;
        Tail { claimed, pushed }
    }

    /// At least as many as the items that have no consumer yet, since it counts removed ones too, and perhaps
    /// a segment of others. The cursor is a producer's, and usually spares a pin.
    #[inline]
    pub(crate) fn span(&self, cursor: &mut Cursor<T>) -> u64 {
        let tail = match cursor.segment(self.id).is_some_and(Segment::is_last) {
            true => cursor.0.as_deref().expect("the cursor has a lease"),
            false => self.lease_tail(cursor),
        };
        let head = match tail.ticketed() {
            0 => self.list.head_start(),
            ticketed => tail.label.start + ticketed as u64,
        };
        (tail.label.start + tail.claimed() as u64).saturating_sub(head)
    }

    #[cold]
    fn lease_tail<'a>(&self, cursor: &'a mut Cursor<T>) -> &'a Segment<T> {
        cursor.0.insert(self.list.tail(&epoch::pin()).lease())
    }

    /// How many items have no consumer yet. It stops counting once it has reached `limit`.
    pub(crate) fn count_waiting(&self, limit: u64) -> u64 {
        let (guard, mut count) = (epoch::pin(), 0);
        for segment in self.list.iter(&guard) {
            count += segment.waiting() as u64;
            if count >= limit {
                break;
            }
        }
        count
    }

    /// Whether a burst has left memory that `trim` would give back.
    pub(crate) fn is_worth_trimming(&self) -> bool {
        self.list.is_worth_trimming()
    }

    pub(crate) fn trim(&self) {
        self.list.trim();
    }
}

/// Gives the producer that was first past the end of `tail` a moment to link the next segment.
fn wait_for_link<T>(tail: &Segment<T>) {
    // Two producers in step are slower than one. This core may have something better to run, such as a
    // consumer.
    if tail.is_last() && !UNDER_LOOM {
        thread::yield_now();
        (0..SPINS_BEFORE_LINK)
            .take_while(|_| tail.is_last())
            .for_each(|_| spin_loop());
    }
}

impl<T: Item> Drop for Queue<T> {
    fn drop(&mut self) {
        let mut cursor = Cursor::default();
        iter::from_fn(|| self.pop(&mut cursor)).for_each(drop);
    }
}
