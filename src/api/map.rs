//! A streaming parallel map.

use std::collections::VecDeque;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;
use std::{fmt, panic};

use crate::api::pool::ThreadPool;
use crate::api::scope::Scope;
use crate::base::error::JobError;
use crate::sched::Pool;
use crate::task::{EndNotice, RawHandle, Unordered};
use crate::thread::lineage::CancelFlag;
use crate::thread::membership::PoolId;

const LOOK_AHEAD_PER_WORKER: usize = 4;
const MAX_DEFAULT_LOOK_AHEAD: usize = 1024;

/// # Mapping a stream
impl ThreadPool {
    /// Returns an iterator that runs `f` on each item in the pool, and yields the results in order.
    ///
    /// The [`Map`] reads only a few items ahead, so the input may be endless. To borrow local data,
    /// use [`Scope::map`] or [`map_collect`](Self::map_collect).
    ///
    /// If `f` panics or the pool refuses an item, [the iterator panics](Map#panics).
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// let squares: Vec<u64> = pool.map(1.., |n| n * n).take(4).collect();
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// ```
    pub fn map<I, F, T>(&self, items: I, f: F) -> Map<'static, I::IntoIter, T>
    where
        I: IntoIterator,
        I::Item: Send + 'static,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        let pool = self.clone();
        let submit = move |item, f: Function<'static, _, _>, notice: Option<EndNotice>| {
            let job = move || (f(item), f);
            match notice {
                None => pool.submit(job).0,
                Some(notice) => pool.submit(notice.attach(job)).0,
            }
        };
        Map::new(self.pool(), None, items.into_iter(), f, submit)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Like [`ThreadPool::map`], but the items, the results and `f` may borrow local data.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// let lines = vec![String::from(" one "), String::from("two  ")];
    /// let trimmed: Vec<&str> = pool.scope(|s| s.map(&lines, |line| line.trim()).collect());
    /// assert_eq!(trimmed, ["one", "two"]);
    /// ```
    pub fn map<I, F, T>(&'scope self, items: I, f: F) -> Map<'scope, I::IntoIter, T>
    where
        I: IntoIterator,
        I::Item: Send + 'scope,
        F: Fn(I::Item) -> T + Send + Sync + 'scope,
        T: Send + 'scope,
    {
        let submit = move |item, f: Function<'scope, _, _>, notice: Option<EndNotice>| {
            let job = move || (f(item), f);
            match notice {
                None => self.spawn(job).0,
                Some(notice) => self.spawn(notice.attach(job)).0,
            }
        };
        let scope = Some(self.cancel_flag());
        Map::new(self.pool(), scope, items.into_iter(), f, submit)
    }
}

/// An iterator over the results of [`ThreadPool::map`] or [`Scope::map`].
///
/// It yields the results in the order of the items, unless you call [`unordered`](Self::unordered).
/// No work starts until the first call of `next`. Each call submits items until
/// [`look_ahead`](Self::look_ahead) of them are in progress, and then waits for the oldest.
///
/// Dropping the map cancels the jobs that have not started. Until then it keeps the pool open, as a
/// clone of the pool does. If its scope is [cancelled](Scope::cancel), a map ends early, even if
/// `len` has promised more items.
///
/// On a worker of the same pool, `next` runs the oldest job itself if that job has not started.
///
/// # Panics
///
/// If a job panics, `next` resumes the panic when it reaches that item. `next` also panics if the
/// pool refused the item's job, or a shutdown discarded it.
///
/// # Examples
///
/// ```
/// let pool = millpond::ThreadPool::new(2);
/// let mut lengths = pool.map(["one", "three"], str::len);
/// assert_eq!(lengths.next(), Some(3));
/// assert_eq!(lengths.next(), Some(5));
/// assert_eq!(lengths.next(), None);
/// ```
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'a, I: Iterator, T> {
    items: Fuse<I>,
    window: Window<'a, I::Item, T>,
    look_ahead: usize,
    pool: PoolId,
    /// Raised once the map's scope, if it has one, is cancelled.
    scope: Option<CancelFlag<'a>>,
    function: Function<'a, I::Item, T>,
    /// The reference that the last job gave back.
    spare: Option<Function<'a, I::Item, T>>,
    submit: Submit<'a, I::Item, T>,
}

/// Each job takes a reference and gives it back with its result, to be used for the next. So the
/// count stays put, and its cache line does not move between threads. The box keeps a task small.
type Function<'a, A, T> = Arc<Box<dyn Fn(A) -> T + Send + Sync + 'a>>;

type Output<'a, A, T> = (T, Function<'a, A, T>);

type Handle<'a, A, T> = RawHandle<'a, Output<'a, A, T>>;

type Submit<'a, A, T> =
    Box<dyn Fn(A, Function<'a, A, T>, Option<EndNotice>) -> Handle<'a, A, T> + Send + Sync + 'a>;

/// The jobs under way.
struct Window<'a, A, T> {
    /// Oldest first. In an unordered map, these are left from before it became so.
    ordered: VecDeque<Handle<'a, A, T>>,
    unordered: Option<Unordered<'a, Output<'a, A, T>>>,
}

impl<'a, A, T> Window<'a, A, T> {
    fn new() -> Self {
        Self {
            ordered: VecDeque::new(),
            unordered: None,
        }
    }

    fn len(&self) -> usize {
        self.ordered.len() + self.unordered.as_ref().map_or(0, Unordered::len)
    }

    fn push(&mut self, submit: impl FnOnce(Option<EndNotice>) -> Handle<'a, A, T>) {
        match &mut self.unordered {
            None => self.ordered.push_back(submit(None)),
            Some(unordered) => unordered.insert(|notice| submit(Some(notice))),
        }
    }

    fn join_next(&mut self) -> Option<Result<Output<'a, A, T>, JobError>> {
        let oldest = self.ordered.pop_front().map(RawHandle::join);
        oldest.or_else(|| self.unordered.as_mut()?.join_next())
    }
}

impl<A, T> Drop for Window<'_, A, T> {
    fn drop(&mut self) {
        for handle in &self.ordered {
            handle.cancel();
        }
    }
}

impl<'a, I: Iterator, T> Map<'a, I, T> {
    fn new(
        pool: &Pool,
        scope: Option<CancelFlag<'a>>,
        items: I,
        function: impl Fn(I::Item) -> T + Send + Sync + 'a,
        submit: impl Fn(I::Item, Function<'a, I::Item, T>, Option<EndNotice>) -> Handle<'a, I::Item, T>
        + Send
        + Sync
        + 'a,
    ) -> Self {
        let look_ahead = pool.sizing.max().saturating_mul(LOOK_AHEAD_PER_WORKER);
        Self {
            items: items.fuse(),
            window: Window::new(),
            look_ahead: look_ahead.min(MAX_DEFAULT_LOOK_AHEAD),
            pool: pool.id,
            scope,
            function: Arc::new(Box::new(function)),
            spare: None,
            submit: Box::new(submit),
        }
    }

    /// Sets how many items the map may have read from its input but not yet yielded.
    ///
    /// The default is 4 for each worker that the pool may have, up to 1,024. A larger value keeps
    /// the workers busy behind a slow item, and a smaller one saves memory.
    ///
    /// # Panics
    ///
    /// Panics if `items` is 0.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// for block in pool.map(0..16, |n| vec![n; 1 << 20]).look_ahead(4) {
    ///     assert_eq!(block.len(), 1 << 20);
    /// }
    /// ```
    #[track_caller]
    pub fn look_ahead(mut self, items: usize) -> Self {
        assert!(items > 0, "look_ahead must be at least 1");
        self.look_ahead = items;
        self
    }

    /// Makes the map yield results as their jobs finish, so that a slow item delays no other.
    ///
    /// # Examples
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(4);
    /// let mut squares: Vec<u32> = pool.map(1..=3, |n| n * n).unordered().collect();
    /// squares.sort();
    /// assert_eq!(squares, [1, 4, 9]);
    /// ```
    pub fn unordered(mut self) -> Self {
        self.window
            .unordered
            .get_or_insert_with(|| Unordered::new(self.pool));
        self
    }

    fn is_cancelled(&self) -> bool {
        self.scope.is_some_and(CancelFlag::is_raised)
    }

    fn next_result(&mut self) -> Option<Result<T, JobError>> {
        let wanted = self.look_ahead.saturating_sub(self.window.len());
        for item in self.items.by_ref().take(wanted) {
            let function = self.spare.take();
            let function = function.unwrap_or_else(|| Arc::clone(&self.function));
            self.window
                .push(|notice| (self.submit)(item, function, notice));
        }
        let result = self.window.join_next()?;
        Some(result.map(|(value, function)| {
            self.spare = Some(function);
            value
        }))
    }
}

impl<I: Iterator, T> Iterator for Map<'_, I, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if self.is_cancelled() {
            return None;
        }
        let result = self.next_result()?;
        match result.map_err(JobError::try_into_panic) {
            Ok(value) => Some(value),
            Err(Ok(payload)) => panic::resume_unwind(payload),
            Err(Err(_)) if self.is_cancelled() => None,
            Err(Err(error)) => panic!("a map could not run all its jobs: {error}"),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.is_cancelled() {
            return (0, Some(0));
        }
        let ((low, high), under_way) = (self.items.size_hint(), self.window.len());
        let high = high.and_then(|high| high.checked_add(under_way));
        (low.saturating_add(under_way), high)
    }
}

impl<I: ExactSizeIterator, T> ExactSizeIterator for Map<'_, I, T> {}

impl<I: Iterator, T> FusedIterator for Map<'_, I, T> {}

impl<I: Iterator, T> fmt::Debug for Map<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("look_ahead", &self.look_ahead)
            .field("under_way", &self.window.len())
            .finish_non_exhaustive()
    }
}
