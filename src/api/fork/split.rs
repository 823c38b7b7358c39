//! Runs a loop with no chunk size to choose.
//!
//! A thread runs its items in chunks, which start at one item and double while they are quick. Between
//! chunks it looks at what it has on offer, and forks the rest only if a thief could take that. So a
//! loop that nobody steals from makes a few forks, and one with slow items is split down to single ones.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::part::Part;
use crate::api::pool::ThreadPool;
use crate::base::unwind::defer;
use crate::sched::Frame;

/// The most items that a thread runs without looking for thieves. It is enough for a tiny body to
/// vectorise, and few enough that slow items which come in a row are still shared out.
const MAX_CHUNK: usize = 32;

/// A chunk that takes less than this is not worth the cache misses of sharing it.
const QUICK: Duration = Duration::from_micros(2);

/// Folds items into an `R`, in order.
pub(super) trait Fold<P>: Sync {
    type Output: Send;

    /// Adds a chunk, which is not empty, to the output of the items just before it, if there are any.
    fn chunk(&self, before: Option<Self::Output>, chunk: P) -> Self::Output;

    /// Joins the outputs of two adjacent runs of items.
    fn join(&self, left: Self::Output, right: Self::Output) -> Self::Output;
}

/// Tells the other threads of a loop to start no more chunks. Relaxed throughout: it guards no data,
/// and a fork orders it from a half that has seen it to the thread that joins that half.
#[derive(Default)]
pub(super) struct Stop(AtomicBool);

impl Stop {
    pub(super) fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    #[inline]
    fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Returns `None` if there was no item, or if the loop was stopped.
pub(super) fn run<P: Part, F: Fold<P>>(
    pool: &ThreadPool,
    items: P,
    stop: &Stop,
    fold: F,
) -> Option<F::Output> {
    Loop { pool, stop, fold }.run(items, &mut 1)
}

struct Loop<'a, F> {
    pool: &'a ThreadPool,
    stop: &'a Stop,
    fold: F,
}

impl<F> Loop<'_, F> {
    fn run<P: Part>(&self, part: P, chunk_len: &mut usize) -> Option<F::Output>
    where
        F: Fold<P>,
    {
        let (pool, guard) = (self.pool, defer(|| self.stop.raise()));
        let output = Frame::with_current(pool.lane_address(), |frame| match frame {
            Some(frame) => self.run_on(frame, part, chunk_len),
            None => pool.pool().with_frame(pool.priority(), None, |frame| {
                self.run_on(frame, part, chunk_len)
            }),
        });
        mem::forget(guard);
        output
    }

    #[inline(never)]
    fn run_on<P: Part>(
        &self,
        frame: &Frame<'_>,
        mut part: P,
        chunk_len: &mut usize,
    ) -> Option<F::Output>
    where
        F: Fold<P>,
    {
        let (mut output, mut chunk_start) = (None, None);
        while part.len() > 0 {
            if self.stop.is_raised() {
                return None;
            }
            // An item of unknown length may be slow, so every idle worker gets something first.
            let has_enough = match *chunk_len {
                1 => frame.has_offers_for_all(),
                _ => frame.has_offers(),
            };
            if !has_enough && part.len() > *chunk_len {
                let rest = self.split(part, chunk_len)?;
                return Some(self.join(output, rest));
            }

            if part.len() <= *chunk_len {
                return Some(self.fold.chunk(output, part));
            } else if *chunk_len < MAX_CHUNK {
                let start = chunk_start.unwrap_or_else(Instant::now);
                output = Some(self.fold.chunk(output, part.split_front(*chunk_len)));
                let end = *chunk_start.insert(Instant::now());
                *chunk_len = if end - start < QUICK {
                    2 * *chunk_len
                } else {
                    1
                };
            } else {
                output = Some(self.run_full_chunks(frame, output, &mut part));
            }
            if !frame.has_offers() {
                // A thief has been, perhaps because these items are slow.
                *chunk_len = 1;
            }
        }
        output
    }

    /// The loop that quick items spend their time in. It reads no clock, and its length is a constant.
    #[inline]
    fn run_full_chunks<P: Part>(
        &self,
        frame: &Frame<'_>,
        mut before: Option<F::Output>,
        part: &mut P,
    ) -> F::Output
    where
        F: Fold<P>,
    {
        loop {
            let output = self.fold.chunk(before, part.split_front(MAX_CHUNK));
            if part.len() < MAX_CHUNK || !frame.has_offers() || self.stop.is_raised() {
                return output;
            }
            before = Some(output);
        }
    }

    fn split<P: Part>(&self, mut part: P, chunk_len: &mut usize) -> Option<F::Output>
    where
        F: Fold<P>,
    {
        let left = part.split_front(part.len() / 2);
        // The right half goes on with what the left has learned, unless it is stolen before that.
        // Relaxed throughout: any value will do.
        let learned = AtomicUsize::new(1);
        let run_left = || {
            let output = self.run(left, chunk_len);
            learned.store(*chunk_len, Relaxed);
            output
        };
        let run_right = || {
            let mut chunk_len = learned.load(Relaxed);
            (self.run(part, &mut chunk_len), chunk_len)
        };
        let (left, right);
        (left, (right, *chunk_len)) = self.pool.fork(run_left, run_right);
        // Neither half is empty, so each has an output that covers all its items, unless it was stopped.
        Some(self.fold.join(left?, right?))
    }

    fn join<P: Part>(&self, left: Option<F::Output>, right: F::Output) -> F::Output
    where
        F: Fold<P>,
    {
        match left {
            Some(left) => self.fold.join(left, right),
            None => right,
        }
    }
}
