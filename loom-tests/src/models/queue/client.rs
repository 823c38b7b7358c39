//! Runs scripts against one queue, and audits what they pushed and popped.

use std::array;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::item::{self, Item};
use crate::base::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::base::sync::thread::{self, JoinHandle};
use crate::queue::{Cursor, EntryId, Queue, SEGMENT_LEN};

/// What the racers' cursors hold at the start.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The head segment. They need not pin, so no fence stands in for an ordering of the queue's.
    Leased,
    /// Nothing, so they go through the list and keep no segment from being reused.
    Cold,
}

/// One thread's use of the queue.
pub struct Client {
    /// loom's `Arc` would add orderings and schedules.
    pub queue: Rc<Queue<Item>>,
    tail: Cursor<Item>,
    head: Cursor<Item>,
    /// The id and the entry of each accepted item.
    pub pushed: Vec<(usize, EntryId)>,
    pub popped: Vec<usize>,
    pub removed: Vec<usize>,
}

impl Client {
    /// A new queue that has seen this many pushes and pops.
    pub fn after(pushes: usize, pops: usize) -> Self {
        Self::with_batch_len(1, pushes, pops)
    }

    /// As `after`, on a queue that recycles `batch_len` segments at a time.
    pub fn with_batch_len(batch_len: usize, pushes: usize, pops: usize) -> Self {
        item::reset_counts();
        let mut client = Self::of(Rc::new(Queue::with_batch_len(batch_len)));
        client.push(pushes);
        client.pop(pops);
        client.release();
        client
    }

    fn of(queue: Rc<Queue<Item>>) -> Self {
        Self {
            queue,
            tail: Cursor::default(),
            head: Cursor::default(),
            pushed: Vec::new(),
            popped: Vec::new(),
            removed: Vec::new(),
        }
    }

    pub fn try_push(&mut self, is_removable: bool, is_open: impl Fn() -> bool) -> bool {
        let mut item = Some(Item::new(is_removable));
        let id = item.as_ref().unwrap().id();
        let entry = self.queue.push(&mut self.tail, &mut item, is_open);
        assert!(
            entry.is_some() == item.is_none(),
            "an item must be either accepted or handed back"
        );
        self.pushed.extend(entry.map(|entry| (id, entry)));
        entry.is_some()
    }

    /// Pushes as `execute_batch` does, and returns how many items went in by the one claim. That
    /// gives no entries, so the ids stand in, and this must be the only producer.
    pub fn push_batch(&mut self, len: usize) -> usize {
        let mut items = Vec::from_iter((0..len).map(|_| Some(Item::new(false))));
        let ids = items.iter().flatten().map(Item::id);
        self.pushed
            .extend(ids.map(|id| (id, EntryId::new(id as u64))));
        let batched = self.queue.push_many(&self.tail, &mut items, || true);
        let (moved, left) = items.split_at_mut(batched);
        assert!(
            moved.iter().all(Option::is_none) && left.iter().all(Option::is_some),
            "not the first items that were taken"
        );
        for item in left {
            self.queue.push(&mut self.tail, item, || true).unwrap();
        }
        batched
    }

    pub fn try_pop(&mut self) -> bool {
        let item = self.queue.pop(&mut self.head);
        item.map(|item| self.popped.push(item.id())).is_some()
    }

    /// As a worker does: draws a ticket without a look, and skips its slot if that is empty.
    pub fn take(&mut self) -> bool {
        let mut item = None;
        if let Some(ticket) = self.queue.draw_ticket(&mut self.head) {
            ticket.redeem(&mut item);
        }
        item.map(|item| self.popped.push(item.id())).is_some()
    }

    /// Removes what was pushed to this position, in a queue in which no link has been lost.
    pub fn remove(&mut self, position: usize) -> bool {
        self.remove_entry(EntryId::new((SEGMENT_LEN + position) as u64))
    }

    pub fn remove_entry(&mut self, entry: EntryId) -> bool {
        let item = self.queue.remove(&self.tail, entry);
        item.map(|item| self.removed.push(item.id())).is_some()
    }

    /// Whether the segment with this position is still in the list, if no link has been lost.
    pub fn has_segment_of(&self, position: usize) -> bool {
        self.queue
            .has_segment_of(EntryId::new((SEGMENT_LEN + position) as u64))
    }

    pub fn push(&mut self, items: usize) {
        (0..items).for_each(|_| assert!(self.try_push(false, || true), "an open queue refused"));
    }

    pub fn push_removable(&mut self, items: usize) {
        (0..items).for_each(|_| assert!(self.try_push(true, || true), "an open queue refused"));
    }

    pub fn pop(&mut self, attempts: usize) {
        for _ in 0..attempts {
            self.try_pop();
        }
    }

    pub fn drain(&mut self) {
        while self.try_pop() {}
    }

    pub fn release(&mut self) {
        self.tail = Cursor::default();
        self.head = Cursor::default();
    }

    pub fn skips(&self) -> u64 {
        let tail = self.queue.tail();
        tail.claimed - tail.pushed
    }

    /// Segments allocated less segments linked: a lost link adds one, and a reuse takes one away.
    pub fn surplus_segments(&self) -> isize {
        let linked = self.queue.tail().claimed.div_ceil(SEGMENT_LEN as u64);
        item::segments_allocated() as isize - linked as isize
    }

    /// Runs each script on a thread of its own. Only the scripts are interleaved: joining and
    /// leaving the epoch collector would take up most of the schedules, and are not our code.
    ///
    /// loom can miss a race between a load and a later thread's load-then-CAS, so the scripts are
    /// dealt to the threads in both orders.
    pub fn race<const N: usize>(&self, start: Start, scripts: [fn(&mut Self); N]) -> [Self; N] {
        loom::stop_exploring();
        let coin = Rc::new(AtomicBool::new(false));
        let scripts = Rc::new(RefCell::new(scripts));
        let running = Rc::new(Cell::new(N));
        let racers = array::from_fn(|index| {
            let mut client = Self::of(Rc::clone(&self.queue));
            let (coin, scripts, running) = (coin.clone(), scripts.clone(), running.clone());
            let main = loom::thread::current();
            let racer = thread::spawn(move || {
                client.warm_up(start);
                main.unpark();
                if index == 0 {
                    // Nothing orders this before the load below, so loom tries both values.
                    coin.store(true, Relaxed);
                }
                loom::thread::park();
                scripts.borrow()[index](&mut client);
                if running.replace(running.get() - 1) == 1 {
                    main.unpark();
                }
                loom::thread::park();
                client
            });
            loom::thread::park();
            racer
        });

        loom::explore();
        let is_reversed = coin.load(Relaxed);
        if is_reversed {
            scripts.borrow_mut().reverse();
        }
        racers.iter().for_each(JoinHandle::resume);
        loom::thread::park();
        loom::stop_exploring();

        let mut clients = racers.map(|racer| {
            racer.resume();
            racer.join().unwrap()
        });
        if is_reversed {
            clients.reverse();
        }
        clients
    }

    fn warm_up(&mut self, start: Start) {
        if start == Start::Cold {
            // This joins the collector. A look at the head would also move that on, before the race.
            self.queue.tail();
            return;
        }
        // To a producer, the head segment is either the tail or a stale lease.
        self.queue.is_empty(&mut self.tail);
        self.queue.is_empty(&mut self.head);
    }

    /// Drains the queue, and checks that each item came out once and in the order it went in.
    pub fn audit<const N: usize>(mut self, racers: [Self; N]) {
        let before_the_drain = self.popped.len();
        self.drain();
        let clients = || racers.iter().chain([&self]);

        let positions = BTreeMap::from_iter(clients().flat_map(|client| client.pushed.clone()));
        let mut popped = Vec::from_iter(
            clients().flat_map(|client| client.popped.iter().chain(&client.removed)),
        );
        popped.sort();
        assert!(positions.keys().eq(popped), "not popped once each");
        assert_eq!(
            self.queue.tail().pushed,
            positions.len() as u64,
            "pushes miscounted"
        );

        for client in clients() {
            let in_order = client.pushed.is_sorted_by(|a, b| a.1 < b.1);
            assert!(in_order, "pushed out of order");
        }
        let (before, after) = self.popped.split_at(before_the_drain);
        for racer in &racers {
            let popped = before.iter().chain(&racer.popped).chain(after);
            let in_order = popped.is_sorted_by_key(|id| positions[id]);
            assert!(in_order, "popped out of order");
        }
        item::assert_all_dropped();
    }
}
