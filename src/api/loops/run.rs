//! Gives each item of a loop to one thread, or drops it, and gathers what the threads make of them.

use std::convert::Infallible;
use std::ops::Range;
use std::panic;
use std::sync::{Mutex, PoisonError};

use super::items::Items;
use super::part::{Drain, Part};
use crate::api::pool::ThreadPool;
use crate::base::first::First;
use crate::base::unwind;
use crate::sched::{ChunkLen, LoopCursor, MAX_LOOP_LEN};
use crate::thread::per_thread::PerThread;

/// Adjacent items that one thread takes, a chunk at a time. There is at least one.
pub(super) struct Run<'a, 'b, P> {
    cursor: &'a mut LoopCursor<'b>,
    /// What the cursor's indexes refer to.
    window: P,
    /// The index of the window's first item, in the whole loop.
    offset: u64,
    /// The index of the run's first item, likewise.
    pub(super) start: u64,
}

impl<P: Part> Run<'_, '_, P> {
    /// Passes `value` through `step` with each chunk, and the index at which that starts. Also returns the index
    /// after the run's last.
    #[inline]
    pub(super) fn fold<T>(
        self,
        whole: ChunkLen,
        value: T,
        mut step: impl FnMut(T, Drain<P>, u64) -> T,
    ) -> (T, u64) {
        let Self { window, offset, .. } = self;
        let Ok((value, end)) = self.cursor.try_fold_run(
            whole,
            value,
            #[inline(always)]
            |value, start, len| {
                // SAFETY: the indexes come from the window's cursor.
                let chunk = unsafe { drain(window, start, len) };
                Ok::<_, Infallible>(step(value, chunk, offset + u64::from(start)))
            },
        );
        (value, offset + u64::from(end))
    }

    /// Calls `f` with each item. An error goes to `keep`, and then stops the loop.
    #[inline]
    pub(super) fn try_for_each<E, R>(
        self,
        f: impl Fn(P::Item) -> Result<(), E>,
        keep: impl FnOnce(E) -> R,
    ) {
        let window = self.window;
        let step = |(), start, len| {
            // SAFETY: the indexes come from the window's cursor.
            let mut chunk = unsafe { drain(window, start, len) };
            unwind::returning(chunk.try_for_each(&f), chunk)
        };
        if let Err(error) = self.cursor.try_fold_run(ChunkLen::Hidden, (), step) {
            let _kept = keep(error);
            self.cursor.stop();
        }
    }
}

/// # Safety
///
/// A cursor of the window's loop has just given out these indexes, which it does once.
#[inline]
unsafe fn drain<P: Part>(window: P, start: u32, len: u32) -> Drain<P> {
    // SAFETY: so nobody else takes these items, and `run_loop` returns before their buffer goes.
    unsafe { Drain::new(window, start as usize..start as usize + len as usize) }
}

/// The items of a loop that has yet to run.
pub(super) struct Loop<'a, P: Part> {
    pool: &'a ThreadPool,
    /// The items that no thread has been given.
    rest: P,
}

impl ThreadPool {
    /// Calls `f` with a loop over the items, where the user's closures have the stack that they may need.
    #[inline]
    pub(super) fn with_loop<I: Items, R: Send>(
        &self,
        items: I,
        f: impl FnOnce(Loop<'_, I::Part>) -> R + Send,
    ) -> R {
        let (_buffer, rest) = items.into_part();
        let unrun = Loop { pool: self, rest };
        self.pool().with_stack(|| f(unrun))
    }
}

impl<P: Part> Loop<'_, P> {
    pub(super) fn len(&self) -> u128 {
        self.rest.len()
    }

    /// Calls `body` with runs that cover the items, unless it stops the loop.
    pub(super) fn run(mut self, body: impl Fn(Run<'_, '_, P>) + Sync) {
        let (pool, priority, first_panic) = (self.pool.pool(), self.pool.priority(), First::new());
        let keep_panic = |payload| {
            first_panic
                .set(payload)
                .map(|later| pool.config.reporter.report(later))
        };
        let (mut offset, mut is_stopped) = (0, false);
        while self.len() > 0 && !is_stopped {
            let window;
            (window, self.rest) = self.rest.split_at(MAX_LOOP_LEN.into());
            let len = window.len() as u32;
            is_stopped = pool.run_loop(priority, len, &|cursor| {
                if let Err(payload) = unwind::catch(|| take_runs(cursor, window, offset, &body)) {
                    // The panic is kept first, so that one which the stop causes cannot get ahead of it.
                    keep_panic(payload);
                    cursor.stop();
                }
                while let Some(indexes) = cursor.next_unwanted() {
                    // SAFETY: the indexes come from the window's cursor.
                    let unwanted = unsafe { drain(window, indexes.start, indexes.len() as u32) };
                    _ = unwind::catch(|| drop(unwanted)).map_err(keep_panic);
                }
            });
            offset += u64::from(len);
        }
        _ = unwind::catch(|| drop(self)).map_err(keep_panic);
        if let Some(payload) = first_panic.take() {
            panic::resume_unwind(payload);
        }
    }
}

impl<P: Part> Drop for Loop<'_, P> {
    fn drop(&mut self) {
        // SAFETY: no window has had these items, and `with_loop` keeps their buffer.
        unsafe { self.rest.drop_items() };
    }
}

#[inline]
fn take_runs<P: Part>(
    cursor: &mut LoopCursor<'_>,
    window: P,
    offset: u64,
    body: impl Fn(Run<'_, '_, P>),
) {
    while let Some(start) = cursor.next_run() {
        let start = offset + u64::from(start);
        body(Run {
            cursor,
            window,
            offset,
            start,
        });
    }
}

/// What the threads have made of their runs, each value with the indexes that it covers. A thread uses only
/// its own lock.
pub(super) struct Outputs<T>(PerThread<Mutex<Vec<Output<T>>>>);

type Output<T> = (Range<u64>, T);

impl<T> Outputs<T> {
    pub(super) fn new() -> Self {
        Self(PerThread::default())
    }

    /// Folds a run, and keeps the value. If the thread's last run ended where this one begins, it goes on with
    /// the value of that, and otherwise with one from `init`.
    #[inline]
    pub(super) fn fold<P: Part>(
        &self,
        run: Run<'_, '_, P>,
        whole: ChunkLen,
        init: impl FnOnce() -> T,
        step: impl FnMut(T, Drain<P>, u64) -> T,
    ) {
        let own = self.0.get(run.cursor.record());
        let mut own = own.lock().unwrap_or_else(PoisonError::into_inner);
        let goes_on = own
            .last()
            .is_some_and(|(indexes, _)| indexes.end == run.start);
        let (start, value) = match goes_on.then(|| own.pop()).flatten() {
            Some((indexes, value)) => (indexes.start, value),
            None => (run.start, init()),
        };
        let (value, end) = run.fold(whole, value, step);
        own.push((start..end, value));
    }

    /// Combines the values in the order of their items. That may be as slow as the loop was, so many are combined
    /// in parallel.
    pub(super) fn combine(self, pool: &ThreadPool, combine: impl Fn(T, T) -> T + Sync) -> Option<T>
    where
        T: Send,
    {
        let mut values = Vec::from_iter(self.into_ordered().map(Some));
        combine_into_first(pool, &mut values, &|left, right| {
            *left = left
                .take()
                .zip(right.take())
                .map(|(left, right)| combine(left, right));
        });
        values.first_mut()?.take()
    }

    pub(super) fn into_ordered(self) -> impl Iterator<Item = T> {
        let mut all = Vec::new();
        for (own, _) in self.0.iter() {
            all.append(&mut own.lock().unwrap_or_else(PoisonError::into_inner));
        }
        // Unlike the other sorts, this one keeps no array of values on the stack.
        all.sort_by_cached_key(|(indexes, _)| indexes.start);
        all.into_iter().map(|(_, value)| value)
    }
}

/// The values stay where they are, so that large ones take no stack.
fn combine_into_first<T: Send>(
    pool: &ThreadPool,
    values: &mut [T],
    merge: &(dyn Fn(&mut T, &mut T) + Sync),
) {
    match values {
        [] => {}
        [first, rest @ ..] if rest.len() < 3 => rest.iter_mut().for_each(|next| merge(first, next)),
        _ => {
            let (left, right) = values.split_at_mut(values.len() / 2);
            pool.fork(
                || combine_into_first(pool, left, merge),
                || combine_into_first(pool, right, merge),
            );
            merge(&mut left[0], &mut right[0]);
        }
    }
}
