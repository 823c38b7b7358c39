//! Parallel loops.

use super::items::Items;
use super::part::{Owned, Part};
use super::split::{self, Fold, Stop};
use crate::api::pool::ThreadPool;
use crate::base::first::First;

/// # Parallel loops
impl ThreadPool {
    /// Calls `f` on each of the [`Items`] in parallel, and returns when all calls have ended.
    ///
    /// The calls happen in no particular order. A loop is made of [forks](Self::fork), so `f` may
    /// borrow local data, the calling thread does part of the work, and the pool never refuses a
    /// loop.
    ///
    /// There is no chunk size to tune. A thread runs at most 32 items in a row without offering the
    /// rest to other threads, and only one if the items are slow.
    ///
    /// # Panics
    ///
    /// If `f` panics, this waits for the calls that have started and then resumes the panic. The
    /// items that have not started are dropped.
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
        self.map_reduce(items, f, |(), ()| ());
    }

    /// Like [`for_each`](Self::for_each), but stops early if `f` returns an error.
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
        let (stop, error) = (Stop::default(), First::new());
        // SAFETY: the loop consumes the part.
        let (_buffer, part) = unsafe { items.into_part() };
        split::run(
            self,
            part,
            &stop,
            Try {
                f,
                stop: &stop,
                error: &error,
            },
        );
        error.take().map_or(Ok(()), Err)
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
        // SAFETY: the part is consumed by the loop, or else dropped first.
        let (_buffer, part) = unsafe { items.into_part() };
        let (len, stop) = (part.len(), Stop::default());
        let mut results = Vec::with_capacity(len);
        let places = Places {
            start: results.as_mut_ptr(),
            len,
        };
        let written = split::run(self, (part, places), &stop, Collect(f));
        assert_eq!(written.map_or(0, Owned::release), len);
        // SAFETY: every place has been written, and nothing else owns the values.
        unsafe { results.set_len(len) };
        results
    }

    /// Calls `map` on each of the [`Items`] in parallel, and combines the results with `reduce`.
    ///
    /// Returns `None` if there are no items.
    ///
    /// `reduce` must be associative, because the results are grouped differently from run to run.
    /// It need not be commutative: its left argument always comes from the items just before those
    /// of its right argument.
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
        // SAFETY: the loop consumes the part.
        let (_buffer, part) = unsafe { items.into_part() };
        split::run(self, part, &Stop::default(), MapReduce { map, reduce })
    }
}

struct MapReduce<M, R> {
    map: M,
    reduce: R,
}

impl<P, M, R, T> Fold<P> for MapReduce<M, R>
where
    P: Part,
    M: Fn(P::Item) -> T + Sync,
    R: Fn(T, T) -> T + Sync,
    T: Send,
{
    type Output = T;

    #[inline(always)]
    fn chunk(&self, before: Option<T>, chunk: P) -> T {
        let results = chunk.into_items().map(&self.map);
        match before {
            Some(before) => results.fold(before, &self.reduce),
            None => results.reduce(&self.reduce).expect("a chunk is not empty"),
        }
    }

    fn join(&self, left: T, right: T) -> T {
        (self.reduce)(left, right)
    }
}

struct Try<'a, F, E> {
    f: F,
    stop: &'a Stop,
    error: &'a First<E>,
}

impl<P, F, E> Fold<P> for Try<'_, F, E>
where
    P: Part,
    F: Fn(P::Item) -> Result<(), E> + Sync,
    E: Send,
{
    type Output = ();

    #[inline(always)]
    fn chunk(&self, _: Option<()>, chunk: P) {
        if let Err(error) = chunk.into_items().try_for_each(&self.f) {
            self.stop.raise();
            self.error.set(error);
        }
    }

    fn join(&self, (): (), (): ()) {}
}

/// Memory for results, which nothing else uses. One pointer to the whole buffer underlies all its parts,
/// so that their results can be joined again.
struct Places<T> {
    start: *mut T,
    len: usize,
}

// SAFETY: it is used to send values to the buffer's owner.
unsafe impl<T: Send> Send for Places<T> {}

impl<T: Send> Part for Places<T> {
    type Item = ();

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn split_front(&mut self, count: usize) -> Self {
        assert!(count <= self.len);
        let start = self.start;
        (self.start, self.len) = (start.wrapping_add(count), self.len - count);
        Self { start, len: count }
    }

    fn into_items(self) -> impl Iterator<Item = ()> {
        (0..self.len).map(drop)
    }
}

struct Collect<F>(F);

impl<P, F, T> Fold<(P, Places<T>)> for Collect<F>
where
    P: Part,
    F: Fn(P::Item) -> T + Sync,
    T: Send,
{
    type Output = Owned<T>;

    #[inline(always)]
    fn chunk(&self, before: Option<Owned<T>>, (items, places): (P, Places<T>)) -> Owned<T> {
        // SAFETY: it owns nothing yet, and the buffer outlives the loop.
        let mut written = before.unwrap_or_else(|| unsafe { Owned::new(places.start, 0) });
        for item in items.into_items() {
            // SAFETY: `written` ends where `places` begins, and there is a place for each item.
            unsafe { written.push((self.0)(item)) };
        }
        written
    }

    fn join(&self, left: Owned<T>, right: Owned<T>) -> Owned<T> {
        // SAFETY: the two come from adjacent items, and so from adjacent places.
        unsafe { left.append(right) }
    }
}
