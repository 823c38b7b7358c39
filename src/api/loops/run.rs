//! Gives each item of a loop to one thread, or drops it, and gathers what the threads make of them.

use std::ops::Range;
use std::panic;
use std::sync::{Mutex, PoisonError};

use super::items::Items;
use super::part::{Drain, Part};
use crate::api::pool::ThreadPool;
use crate::base::first::First;
use crate::base::unwind;
use crate::sched::{LoopCursor, MAX_LOOP_LEN};
use crate::thread::per_thread::PerThread;

/// Adjacent items that one thread takes, a chunk at a time. There is at least one.
pub(super) struct Run<'a, 'b, P: Part> {
    cursor: &'a mut LoopCursor<'b>,
    /// What the cursor's indexes refer to.
    window: P,
    first: Option<Drain<P>>,
    /// The index of the next item, in the whole loop.
    pub(super) position: u64,
}

impl<P: Part> Run<'_, '_, P> {
    /// Ends the loop early.
    pub(super) fn stop(&self) {
        self.cursor.stop();
    }
}

impl<P: Part> Iterator for Run<'_, '_, P> {
    type Item = Drain<P>;

    #[inline]
    fn next(&mut self) -> Option<Drain<P>> {
        let chunk = match self.first.take() {
            Some(first) => first,
            // SAFETY: the indexes come from the window's cursor.
            None => unsafe { drain(self.window, self.cursor.next_chunk()?) },
        };
        self.position += chunk.len() as u64;
        Some(chunk)
    }
}

/// # Safety
///
/// A cursor of the window's loop has just given out these indexes, which it does once.
#[inline]
unsafe fn drain<P: Part>(window: P, indexes: Range<u32>) -> Drain<P> {
    // SAFETY: so nobody else takes these items, and `run_loop` returns before their buffer goes.
    unsafe { Drain::new(window, indexes.start as usize..indexes.end as usize) }
}

impl ThreadPool {
    /// Calls `body` with runs that cover the items, unless it stops the loop. It must use each run up.
    pub(super) fn for_each_run<I: Items>(
        &self,
        items: I,
        body: impl Fn(&mut Run<'_, '_, I::Part>) + Sync,
    ) {
        let (_buffer, part) = items.into_part();
        // SAFETY: the part is new, and its buffer outlives the call.
        unsafe { self.run_part(part, body) }
    }

    /// As `for_each_run`.
    ///
    /// # Safety
    ///
    /// The caller may take all the part's items.
    pub(super) unsafe fn run_part<P: Part>(
        &self,
        mut rest: P,
        body: impl Fn(&mut Run<'_, '_, P>) + Sync,
    ) {
        let (pool, first_panic) = (self.pool(), First::new());
        let keep_panic = |payload| {
            first_panic
                .set(payload)
                .map(|later| pool.config.reporter.report(later))
        };
        pool.with_stack(|| {
            let (mut offset, mut is_stopped) = (0, false);
            while rest.len() > 0 && !is_stopped {
                let window;
                (window, rest) = rest.split_at(MAX_LOOP_LEN.into());
                let len = window.len() as u32;
                is_stopped = pool.run_loop(self.priority(), len, &|cursor| {
                    if let Err(payload) = unwind::catch(|| take_runs(cursor, window, offset, &body))
                    {
                        // The panic is kept first, so that one which the stop causes cannot get ahead of it.
                        keep_panic(payload);
                        cursor.stop();
                    }
                    while let Some(indexes) = cursor.next_unwanted() {
                        // SAFETY: the indexes come from the window's cursor.
                        _ = unwind::catch(|| drop(unsafe { drain(window, indexes) }))
                            .map_err(keep_panic);
                    }
                });
                offset += u64::from(len);
            }
        });
        // SAFETY: no window has had these items.
        _ = unwind::catch(|| unsafe { rest.drop_items() }).map_err(keep_panic);
        if let Some(payload) = first_panic.take() {
            panic::resume_unwind(payload);
        }
    }
}

#[inline]
fn take_runs<P: Part>(
    cursor: &mut LoopCursor<'_>,
    window: P,
    offset: u64,
    body: impl Fn(&mut Run<'_, '_, P>),
) {
    while let Some(indexes) = cursor.first_chunk() {
        let position = offset + u64::from(indexes.start);
        // SAFETY: the indexes come from the window's cursor.
        let first = Some(unsafe { drain(window, indexes) });
        body(&mut Run {
            cursor,
            window,
            first,
            position,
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

    /// Keeps what `fold` makes of a run. If the thread's last run ended where this one begins, `fold` is given
    /// the value of that to go on with.
    #[inline]
    pub(super) fn add<P: Part>(
        &self,
        run: &mut Run<'_, '_, P>,
        fold: impl FnOnce(Option<T>, &mut Run<'_, '_, P>) -> T,
    ) {
        let own = self.0.get(run.cursor.record());
        let mut own = own.lock().unwrap_or_else(PoisonError::into_inner);
        let goes_on = own
            .last()
            .is_some_and(|(indexes, _)| indexes.end == run.position);
        let (start, before) = match goes_on.then(|| own.pop()).flatten() {
            Some((indexes, value)) => (indexes.start, Some(value)),
            None => (run.position, None),
        };
        let value = fold(before, run);
        own.push((start..run.position, value));
    }

    /// The values in the order of their items.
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
