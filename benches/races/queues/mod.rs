//! The queue alone: threads push 16-byte items, and others poll for them. Nobody sleeps.

mod textbook;

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{iter, thread};

use crossbeam_deque::{Injector, Steal};
use crossbeam_queue::SegQueue;
use crossbeam_utils::Backoff;

use super::{ours, peer};
use crate::queue::{self, Cursor, Queue};
use crate::support::grid::Shape;
use crate::support::race::Race;
pub use textbook::Textbook;

type Item = [u64; 2];

/// Each thread brings a `Cursor` of its own to each end.
pub trait Fifo<T>: Sync + Send + 'static {
    type Cursor;

    fn new() -> Self;
    fn cursor() -> Self::Cursor;
    fn push(&self, cursor: &mut Self::Cursor, item: T);
    fn pop(&self, cursor: &mut Self::Cursor) -> Option<T>;

    /// As `pop`, but it may miss an item whose push is under way. Workers mostly use this.
    fn pop_quickly(&self, cursor: &mut Self::Cursor) -> Option<T> {
        self.pop(cursor)
    }
}

impl queue::entry::Item for Item {
    fn is_removable(&self) -> bool {
        false
    }
}

impl<T: queue::entry::Item> Fifo<T> for Queue<T> {
    type Cursor = Cursor<T>;

    fn new() -> Self {
        Queue::new()
    }

    fn cursor() -> Cursor<T> {
        Cursor::default()
    }

    #[inline]
    fn push(&self, cursor: &mut Cursor<T>, item: T) {
        Queue::push(self, cursor, &mut Some(item), || true).unwrap();
    }

    #[inline]
    fn pop(&self, cursor: &mut Cursor<T>) -> Option<T> {
        Queue::pop(self, cursor)
    }

    #[inline]
    fn pop_quickly(&self, cursor: &mut Cursor<T>) -> Option<T> {
        self.is_ready(cursor).then(|| Queue::pop(self, cursor))?
    }
}

macro_rules! fifo {
    ($type:ty, $new:expr, $push:expr, $pop:expr) => {
        impl<T: Send + 'static> Fifo<T> for $type {
            type Cursor = ();

            fn new() -> Self {
                $new
            }

            fn cursor() {}

            #[inline]
            fn push(&self, (): &mut (), item: T) {
                $push(self, item);
            }

            #[inline]
            fn pop(&self, (): &mut ()) -> Option<T> {
                $pop(self)
            }
        }
    };
}

type Flume<T> = (flume::Sender<T>, flume::Receiver<T>);

fifo!(Textbook<T>, Self::default(), Textbook::push, Textbook::pop);
fifo!(SegQueue<T>, Self::default(), SegQueue::push, SegQueue::pop);
fifo!(Injector<T>, Self::default(), Injector::push, |queue| {
    // `Retry` means that the steal lost a race, and not that the queue is empty.
    iter::repeat_with(|| Injector::steal(queue))
        .find(|steal| !steal.is_retry())
        .and_then(Steal::success)
});
fifo!(
    Flume<T>,
    flume::unbounded(),
    |(sender, _): &Self, item| assert!(sender.send(item).is_ok()),
    |(_, receiver): &Self| receiver.try_recv().ok()
);

pub fn races() -> Vec<Race> {
    let race = |threads| {
        let shape = Shape::new(threads, threads);
        Race {
            load: "queue alone",
            cell: shape.to_string(),
            entrants: vec![
                ours("millpond", move |items| time::<Queue<Item>>(threads, items)),
                peer("SegQueue", move |items| {
                    time::<SegQueue<Item>>(threads, items)
                }),
                peer("Injector", move |items| {
                    time::<Injector<Item>>(threads, items)
                }),
                peer("flume", move |items| time::<Flume<Item>>(threads, items)),
                peer("textbook", move |items| {
                    time::<Textbook<Item>>(threads, items)
                }),
                ours("1x1 ring", time_ring),
            ],
        }
    };
    [1, 2, 4].map(race).into()
}

fn time<Q: Fifo<Item>>(threads: usize, items: u64) -> Duration {
    let queue = &Q::new();
    let ends = (0..threads).map(|_| {
        let push = move || {
            let mut cursor = Q::cursor();
            move |item| queue.push(&mut cursor, item)
        };
        let pop = move || {
            let mut cursor = Q::cursor();
            move || queue.pop_quickly(&mut cursor)
        };
        (push, pop)
    });
    transfer(ends.collect(), items)
}

/// The machine's limit: one producer, one consumer, and no locked instruction.
fn time_ring(items: u64) -> Duration {
    let (mut producer, mut consumer) = rtrb::RingBuffer::new(1 << 16);
    let push = || move |item| poll(|| producer.push(item).ok());
    transfer(vec![(push, || move || consumer.pop().ok())], items)
}

#[inline]
fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let backoff = Backoff::new();
    loop {
        match attempt() {
            Some(output) => return output,
            None => backoff.snooze(),
        }
    }
}

/// Each pair makes one producer's end and one consumer's, on the threads that use them.
fn transfer<P: FnMut(Item), C: FnMut() -> Option<Item>>(
    ends: Vec<(impl FnOnce() -> P + Send, impl FnOnce() -> C + Send)>,
    items: u64,
) -> Duration {
    let pairs = ends.len() as u64;
    let start_line = &Barrier::new(ends.len() * 2);
    let spans = thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, (producer, consumer)) in (0..).zip(ends) {
            let share = (items + index) / pairs;
            let producing = scope.spawn(move || {
                let mut push = producer();
                start_line.wait();
                let start = Instant::now();
                (0..share).for_each(|_| push([1; 2]));
                start
            });
            let consuming = scope.spawn(move || {
                let mut pop = consumer();
                start_line.wait();
                assert_eq!((0..share).map(|_| poll(&mut pop)[1]).sum::<u64>(), share);
                Instant::now()
            });
            threads.extend([producing, consuming]);
        }
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    *spans.iter().max().unwrap() - *spans.iter().min().unwrap()
}
