//! The calls that make a map, and the iterator that they return.

use std::iter::FusedIterator;
use std::sync::Arc;
use std::{fmt, panic};

use super::input::Input;
use super::reader::{Background, Reader, Spawn};
use super::window::{Function, Handle, Window};
use crate::api::pool::ThreadPool;
use crate::api::scope::Scope;
use crate::base::deadline::Deadline;
use crate::base::error::JobError;
use crate::base::spawn::spawn;
use crate::base::unwind::Reporter;
use crate::sched::Pool;
use crate::task::EndNotice;
use crate::thread::lineage::CancelFlag;
use crate::thread::membership::PoolId;
use crate::wait::spin;
use crate::wait::wait_list::WaitList;
use crate::wait::watcher::Watcher;

const LOOK_AHEAD_PER_WORKER: usize = 4;
const MAX_DEFAULT_LOOK_AHEAD: usize = 1024;
const READER: &str = "millpond-reader";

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
        let spawn: Spawn<'static> = Box::new(|read| spawn(Some(READER), None, read).map(drop));
        Map::new(self.pool(), None, spawn, items.into_iter(), f, submit)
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
        let scope = Some(self.cancellation());
        let spawn: Spawn<'scope> = Box::new(|read| self.spawn_thread(READER, read));
        Map::new(self.pool(), scope, spawn, items.into_iter(), f, submit)
    }
}

/// An iterator over the results of [`ThreadPool::map`] or [`Scope::map`].
///
/// It yields the results in the order of the items, unless you call [`unordered`](Self::unordered).
/// No work starts until the first call of `next`. Each call submits items until
/// [`look_ahead`](Self::look_ahead) of them are in progress, and then waits for the oldest. If the
/// input is slow, it yields a finished result before it reads again. So a result waits for at most one
/// slow read, and with [`read_in_background`](Self::read_in_background) for none.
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
    /// `None` once the `reader` has it.
    input: Option<Input<I>>,
    reader: Option<Box<dyn Reader<'a, I::Item> + 'a>>,
    /// How many items the reader has been allowed that have yet to be taken from it.
    allowed: usize,
    spawn: Spawn<'a>,
    window: Window<'a, I::Item, T>,
    look_ahead: usize,
    pool: PoolId,
    reporter: Reporter,
    /// Raised once the map's scope, if it has one, is cancelled, after which the list is notified.
    scope: Option<(CancelFlag<'a>, Arc<WaitList>)>,
    function: Function<'a, I::Item, T>,
    /// The reference that the last job gave back.
    spare: Option<Function<'a, I::Item, T>>,
    submit: Submit<'a, I::Item, T>,
}

type Submit<'a, A, T> =
    Box<dyn Fn(A, Function<'a, A, T>, Option<EndNotice>) -> Handle<'a, A, T> + Send + Sync + 'a>;

impl<'a, I: Iterator, T> Map<'a, I, T> {
    fn new(
        pool: &Pool,
        scope: Option<(CancelFlag<'a>, Arc<WaitList>)>,
        spawn: Spawn<'a>,
        items: I,
        function: impl Fn(I::Item) -> T + Send + Sync + 'a,
        submit: impl Fn(I::Item, Function<'a, I::Item, T>, Option<EndNotice>) -> Handle<'a, I::Item, T>
        + Send
        + Sync
        + 'a,
    ) -> Self {
        let look_ahead = pool.sizing.max().saturating_mul(LOOK_AHEAD_PER_WORKER);
        Self {
            input: Some(Input::new(items)),
            reader: None,
            allowed: 0,
            spawn,
            window: Window::new(),
            look_ahead: look_ahead.min(MAX_DEFAULT_LOOK_AHEAD),
            pool: pool.id,
            reporter: pool.config.reporter.clone(),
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
        self.window.make_unordered();
        self
    }

    /// Makes the map read its input on a thread of its own, so that no result waits for a read.
    ///
    /// Use it for an input that blocks, such as a channel or a socket, or that waits for the map's
    /// results. The thread starts at the first call of `next`, and stays within the
    /// [`look_ahead`](Self::look_ahead). If the input panics, `next` resumes that panic after the
    /// results of the earlier items.
    ///
    /// Dropping the map does not wait for a read that is under way. A [scope](Scope::map) does wait
    /// for that when it ends, since the input may borrow.
    ///
    /// # Examples
    ///
    /// Here each item is sent only when the last result has come back.
    ///
    /// ```
    /// let (sender, numbers) = std::sync::mpsc::channel();
    /// sender.send(1)?;
    /// let doubled = millpond::global().map(numbers, |n| 2 * n).read_in_background();
    /// let last = doubled.inspect(|&n| sender.send(n).unwrap()).nth(9);
    /// assert_eq!(last, Some(1024));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_in_background(mut self) -> Self
    where
        I: Send + 'a,
        I::Item: Send,
    {
        if let Some(input) = self.input.take() {
            self.reader = Some(Box::new(Background::new(
                input.items,
                self.pool,
                self.reporter.clone(),
            )));
        }
        self
    }

    fn is_cancelled(&self) -> bool {
        self.scope.iter().any(|(flag, _)| flag.is_raised())
    }

    #[inline]
    fn start(&mut self, item: I::Item) {
        let function = self.spare.take();
        let function = function.unwrap_or_else(|| Arc::clone(&self.function));
        self.window
            .push(|notice| (self.submit)(item, function, notice));
    }

    fn room(&self) -> usize {
        self.look_ahead.saturating_sub(self.window.len())
    }

    #[inline]
    fn read(&mut self) -> Option<I::Item> {
        let (room, input) = (self.room(), self.input.as_mut()?);
        let is_due = input.is_slow && self.window.has_ready();
        (room > 0 && !is_due).then(|| input.read())?
    }

    /// Lets the reader read as far ahead as the map may.
    #[inline]
    fn allow_reads(&mut self) {
        let more = self.room().saturating_sub(self.allowed);
        if let Some(reader) = self.reader.as_ref().filter(|_| more > 0) {
            reader.allow(more);
            self.allowed += more;
        }
    }

    /// Starts the reader's items as they come, until there is nothing left to wait for but a result.
    /// Returns `None` if the scope is cancelled first.
    fn follow_reader(&mut self) -> Option<()> {
        self.reader.as_mut()?.start(&self.spawn);
        self.allow_reads();
        while !self.is_cancelled() {
            let reader = self.reader.as_mut()?;
            if let Some(item) = reader.take() {
                self.allowed -= 1;
                self.start(item);
                continue;
            }
            if self.allowed == 0
                || self.window.has_ready()
                || reader.has_ended(self.window.len() == 0)
            {
                return Some(());
            }
            if !spin::until(Deadline::NEVER, || {
                self.window.has_ready() || reader.has_news()
            }) {
                Watcher::wait_unless(|watcher| {
                    watcher.watch(reader.news());
                    let is_cancelled = self.scope.iter().any(|(flag, list)| {
                        watcher.watch(list);
                        flag.is_raised()
                    });
                    is_cancelled || reader.has_news() || self.window.help_or_watch(watcher)
                });
            }
        }
        None
    }

    fn next_result(&mut self) -> Option<Result<T, JobError>> {
        while let Some(item) = self.read() {
            self.start(item);
        }
        if self.reader.is_some() {
            self.follow_reader()?;
        }
        let result = self.window.join_next()?;
        self.allow_reads();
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
        let input = self.input.as_ref().map(|input| input.items.size_hint());
        let hint = input.or_else(|| Some(self.reader.as_ref()?.size_hint()));
        let ((low, high), under_way) = (hint.unwrap_or_default(), self.window.len());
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
