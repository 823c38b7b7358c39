//! Reads a map's input on a thread of its own, no further ahead than the map allows.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, mem, panic};

use crate::base::unwind::{self, Payload, Reporter};
use crate::thread::membership::{PoolId, StandIn};
use crate::wait::wait_list::WaitList;

/// Starts a thread that may borrow for `'a`, and whose function does not unwind.
pub(super) type Spawn<'a> =
    Box<dyn Fn(Box<dyn FnOnce() + Send + 'a>) -> io::Result<()> + Send + Sync + 'a>;

/// A map's end of its reader. It hides the input's type, so that a map is `Send` or `Sync` on the same terms with
/// and without one.
pub(super) trait Reader<'a, A>: Send + Sync {
    /// Starts the thread, unless it has been started.
    fn start(&mut self, spawn: &Spawn<'a>);

    /// Lets the thread read this many more items.
    fn allow(&self, items: usize);

    /// The next item, if that has been read.
    fn take(&mut self) -> Option<A>;

    /// Whether every item has been taken. Raises the input's panic, if it has had one and `may_panic`.
    fn has_ended(&mut self, may_panic: bool) -> bool;

    /// Whether `take` or `has_ended` has something new to say.
    fn has_news(&self) -> bool;

    /// Notified when that comes true.
    fn news(&self) -> &Arc<WaitList>;

    fn size_hint(&self) -> (usize, Option<usize>);
}

struct State<A> {
    items: VecDeque<A>,
    /// How many more items the thread may begin to read.
    allowance: usize,
    /// What came of the input, once it has ended.
    end: Option<Result<(), Payload>>,
    is_dropped: bool,
}

struct Shared<A> {
    state: Mutex<State<A>>,
    is_allowed: Condvar,
    news: Arc<WaitList>,
    reporter: Reporter,
}

impl<A> Shared<A> {
    fn lock(&self) -> MutexGuard<'_, State<A>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_all(&self, mut input: impl Iterator<Item = A>) {
        loop {
            let must_wait = |state: &mut State<A>| state.allowance == 0 && !state.is_dropped;
            let waited = self.is_allowed.wait_while(self.lock(), must_wait);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            if state.is_dropped {
                return;
            }
            state.allowance -= 1;
            drop(state);
            let Some(item) = input.next() else {
                return;
            };
            let mut state = self.lock();
            if state.is_dropped {
                // The item's destructor runs outside the lock.
                return drop(state);
            }
            state.items.push_back(item);
            drop(state);
            self.tell_map();
        }
    }

    fn tell_map(&self) {
        if self.news.has_waiters() {
            self.news.notify_all();
        }
    }
}

/// A panic that the map has not raised goes to the hook.
impl<A> Drop for Shared<A> {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(payload)) = state.end.take() {
            self.reporter.report(payload);
        }
    }
}

pub(super) struct Background<I: Iterator> {
    /// The input, until the thread has it. The lock is never taken, and only makes it `Sync`.
    input: Option<Mutex<I>>,
    shared: Arc<Shared<I::Item>>,
    pool: PoolId,
    /// The input's own hint, less what has been taken.
    hint: (usize, Option<usize>),
}

impl<I: Iterator> Background<I> {
    pub(super) fn new(input: I, pool: PoolId, reporter: Reporter) -> Self {
        let state = State {
            items: VecDeque::new(),
            allowance: 0,
            end: None,
            is_dropped: false,
        };
        Self {
            hint: input.size_hint(),
            pool,
            input: Some(Mutex::new(input)),
            shared: Arc::new(Shared {
                state: Mutex::new(state),
                is_allowed: Condvar::new(),
                news: Arc::default(),
                reporter,
            }),
        }
    }
}

impl<'a, I: Iterator<Item: Send> + Send + 'a> Reader<'a, I::Item> for Background<I> {
    fn start(&mut self, spawn: &Spawn<'a>) {
        if let Some(input) = self.input.take() {
            let (input, shared) = (
                input.into_inner().unwrap_or_else(PoisonError::into_inner),
                Arc::clone(&self.shared),
            );
            // The map waits for the thread, and the input may wait for a pool.
            let stand_in = StandIn::for_current_thread(self.pool);
            let started = spawn(Box::new(move || {
                let end = unwind::catch(|| stand_in.run(|| shared.read_all(input)));
                shared.lock().end = Some(end);
                shared.tell_map();
            }));
            if let Err(error) = started {
                self.shared.lock().end = Some(Ok(()));
                panic!("a map could not start a thread to read its input: {error}");
            }
        }
    }

    fn allow(&self, items: usize) {
        let mut state = self.shared.lock();
        if state.allowance == 0 {
            self.shared.is_allowed.notify_one();
        }
        state.allowance += items;
    }

    fn take(&mut self) -> Option<I::Item> {
        let item = self.shared.lock().items.pop_front();
        let (low, high) = self.hint;
        item.inspect(|_| {
            self.hint = (
                low.saturating_sub(1),
                high.map(|high| high.saturating_sub(1)),
            )
        })
    }

    fn has_ended(&mut self, may_panic: bool) -> bool {
        let mut state = self.shared.lock();
        let has_ended = state.items.is_empty() && state.end.is_some();
        if has_ended && may_panic {
            self.hint = (0, Some(0));
            if let Some(Err(payload)) = state.end.replace(Ok(())) {
                drop(state);
                panic::resume_unwind(payload);
            }
        }
        has_ended
    }

    fn has_news(&self) -> bool {
        let state = self.shared.lock();
        !state.items.is_empty() || state.end.is_some()
    }

    fn news(&self) -> &Arc<WaitList> {
        &self.shared.news
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.hint
    }
}

/// It does not wait for the thread, which may be blocked in a read.
impl<I: Iterator> Drop for Background<I> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.is_dropped = true;
        let unused = mem::take(&mut state.items);
        drop(state);
        self.shared.is_allowed.notify_one();
        drop(unused);
    }
}
