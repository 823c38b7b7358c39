//! The loops that users call.

use super::collect;
use super::items::Items;
use super::run::Outputs;
use super::tree::Forest;
use crate::api::pool::ThreadPool;
use crate::base::first::First;
use crate::base::unwind;
use crate::sched::ChunkLen;

/// # Parallel loops
impl ThreadPool {
    /// Calls `f` on each of the [`Items`] in parallel, and returns when all calls have ended.
    ///
    /// The calls happen in no particular order. As with a [fork](Self::fork), `f` may borrow local
    /// data, the calling thread does part of the work, the pool never refuses a loop, and you may
    /// hold a lock across it.
    ///
    /// There is no chunk size to tune. A thread runs at most 32 items in a row without offering the
    /// rest to other threads, and only one if the items are slow. A worker that helps with the loop
    /// leaves it as often for a job of a higher [priority](Self::with_priority).
    ///
    /// # Panics
    ///
    /// If `f` panics, this waits for the calls that have started and then resumes the panic.
    /// [`is_cancelled`](crate::is_cancelled) returns `true` in those calls, and the items that have
    /// not started are dropped.
    ///
    /// # Examples
    ///
    /// ```
    /// let mut squares = vec![0; 100];
    /// millpond::global().for_each((0..100, &mut squares), |(n, square)| *square = n * n);
    /// assert_eq!(squares[9], 81);
    /// ```
    pub fn for_each<I, F>(&self, items: I, f: F)
    where
        I: Items,
        F: Fn(I::Item) + Sync,
    {
        let f = &f;
        self.with_loop(items, |items| {
            items.run(|run| _ = run.fold(ChunkLen::Hidden, (), |(), chunk, _| chunk.for_each(f)))
        });
    }

    /// Like [`for_each`](Self::for_each), but stops early if `f` returns an error.
    ///
    /// [`is_cancelled`](crate::is_cancelled) then returns `true` in the calls that are still running.
    ///
    /// # Errors
    ///
    /// Returns an error from `f`. If several items fail, it may be the error of any of them.
    ///
    /// # Panics
    ///
    /// Resumes a panic of `f`, as `for_each` does.
    ///
    /// # Examples
    ///
    /// ```
    /// let words = ["1", "2", "three"];
    /// let parsed = millpond::global().try_for_each(&words, |word| word.parse::<u8>().map(drop));
    /// assert!(parsed.is_err());
    /// ```
    pub fn try_for_each<I, F, E>(&self, items: I, f: F) -> Result<(), E>
    where
        I: Items,
        F: Fn(I::Item) -> Result<(), E> + Sync,
        E: Send,
    {
        let error = First::new();
        // The error is kept before the stop, so that one which the stop causes cannot get ahead of it.
        self.with_loop(items, |items| {
            items.run(|run| run.try_for_each(&f, |failure| error.set(failure)))
        });
        unwind::returning(error.take().map_or(Ok(()), Err), f)
    }

    /// Calls `f` on each of the [`Items`] in parallel, and returns the results in the same order.
    ///
    /// # Panics
    ///
    /// Resumes a panic of `f`, as [`for_each`](Self::for_each) does. The results so far are
    /// dropped.
    ///
    /// # Examples
    ///
    /// ```
    /// let lengths = millpond::global().map_collect(&["one", "three"], |word| word.len());
    /// assert_eq!(lengths, [3, 5]);
    /// ```
    pub fn map_collect<I, F, T>(&self, items: I, f: F) -> Vec<T>
    where
        I: Items,
        F: Fn(I::Item) -> T + Sync,
        T: Send,
    {
        let results = self.with_loop(items, |items| collect::map_collect(items, &f));
        unwind::returning(results, f)
    }

    /// Calls `map` on each of the [`Items`] in parallel, and combines the results with `reduce`.
    ///
    /// Returns `None` if there are no items.
    ///
    /// `reduce` should be associative. It need not be commutative: its left argument always comes
    /// from the items just before those of its right argument. The grouping depends only on the
    /// number of items, so a sum of floats has the same bits on every run and on every pool.
    ///
    /// To build up a large value, such as a list or a histogram, use [`fold`](Self::fold).
    ///
    /// # Panics
    ///
    /// Resumes a panic of `map` or `reduce`, as [`for_each`](Self::for_each) does.
    ///
    /// # Examples
    ///
    /// ```
    /// let digits = millpond::global().map_reduce(0..10, |n| n.to_string(), |a, b| a + &b);
    /// assert_eq!(digits.unwrap(), "0123456789");
    /// ```
    pub fn map_reduce<I, M, R, T>(&self, items: I, map: M, reduce: R) -> Option<T>
    where
        I: Items,
        M: Fn(I::Item) -> T + Sync,
        R: Fn(T, T) -> T + Sync,
        T: Send,
    {
        let total = self.with_loop(items, |items| {
            let outputs = Outputs::<Forest<T>>::new();
            items.run(|run| {
                outputs.fold(
                    run,
                    ChunkLen::Known,
                    Forest::default,
                    #[inline(always)]
                    |mut forest, chunk, start| {
                        forest.extend(start, chunk.map(&map), &reduce);
                        forest
                    },
                );
            });
            outputs
                .combine(self, |left, right| left.append(right, &reduce))?
                .finish(&reduce)
        });
        unwind::returning(total, (map, reduce))
    }

    /// Adds the [`Items`] to a few accumulators in parallel, and combines those into one.
    ///
    /// A thread makes an accumulator with `init`, and passes it through `fold` with a row of
    /// adjacent items, in order. Each thread needs only a few accumulators, so they may be large, or
    /// hold scratch space. `combine` then gets them in the order of their items. If there are no
    /// items, this returns `init()`.
    ///
    /// Where one accumulator ends and the next begins differs from run to run. For a sum of floats
    /// that never changes, use [`map_reduce`](Self::map_reduce).
    ///
    /// # Panics
    ///
    /// Resumes a panic of any of the closures, as [`for_each`](Self::for_each) does.
    ///
    /// # Examples
    ///
    /// ```
    /// let keep_odd = |mut kept: Vec<u32>, n| {
    ///     kept.extend((n % 2 == 1).then_some(n));
    ///     kept
    /// };
    /// let odd = millpond::global().fold(0..10, Vec::new, keep_odd, |a, b| [a, b].concat());
    /// assert_eq!(odd, [1, 3, 5, 7, 9]);
    /// ```
    pub fn fold<I, N, F, C, A>(&self, items: I, init: N, fold: F, combine: C) -> A
    where
        I: Items,
        N: Fn() -> A + Sync,
        F: Fn(A, I::Item) -> A + Sync,
        C: Fn(A, A) -> A + Sync,
        A: Send,
    {
        let total = self.with_loop(items, |items| {
            let outputs = Outputs::new();
            items.run(|run| {
                outputs.fold(run, ChunkLen::Known, &init, |accumulator, chunk, _| {
                    chunk.fold(accumulator, &fold)
                })
            });
            outputs.combine(self, &combine).unwrap_or_else(&init)
        });
        unwind::returning(total, (init, fold, combine))
    }
}
