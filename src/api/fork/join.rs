//! Runs two closures side by side.

use std::panic;

use super::half::Half;
use crate::api::pool::ThreadPool;
use crate::base::unwind::{self, Payload};
use crate::sched::Frame;

/// # Fork-join
impl ThreadPool {
    /// Runs `a` and `b`, in parallel if a thread is free, and returns both results.
    ///
    /// Both closures, the *halves* of the fork, may borrow local data. The calling thread runs `a`,
    /// and then runs `b` too unless another thread has taken it. So a fork is never refused and
    /// never waits for a free worker, even if the pool is full or closed. It does not count as a
    /// job in [`stats`](Self::stats). A fork inside another fork usually takes a few nanoseconds
    /// and allocates nothing.
    ///
    /// - The halves must not wait for each other, because they may run one after the other.
    /// - You may hold a lock across a fork, as long as the halves do not take it. While the caller
    ///   waits for another thread to finish `b`, it helps only with work that comes from `b`.
    /// - Inside either half, as inside a job, [`join`](Self::join) panics, a shutdown closes the
    ///   pool without waiting, and a submit never waits for room.
    /// - A closed pool accepts jobs only from its workers. If the halves must be able to submit
    ///   during a shutdown, fork inside a job.
    ///
    /// # Panics
    ///
    /// If a half panics, this waits until both have ended and then resumes the panic. If both
    /// panic, it resumes the panic of `a`, and that of `b` goes to
    /// [`on_panic`](crate::Builder::on_panic).
    ///
    /// # Examples
    ///
    /// ```
    /// fn sum(pool: &millpond::ThreadPool, numbers: &[u64]) -> u64 {
    ///     if numbers.len() <= 100 {
    ///         return numbers.iter().sum();
    ///     }
    ///     let (left, right) = numbers.split_at(numbers.len() / 2);
    ///     let (left, right) = pool.fork(|| sum(pool, left), || sum(pool, right));
    ///     left + right
    /// }
    ///
    /// let numbers = Vec::from_iter(1..=1000);
    /// assert_eq!(sum(millpond::global(), &numbers), 500_500);
    /// ```
    #[inline(always)]
    pub fn fork<A, B, RA, RB>(&self, a: A, b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        Frame::with_current(
            self.lane_address(),
            #[inline(always)]
            |frame| match frame {
                Some(frame) => self.fork_on(frame, a, b),
                None => self.fork_on_new_frame(a, b),
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn fork_on_new_frame<RA: Send, RB: Send>(
        &self,
        a: impl FnOnce() -> RA + Send,
        b: impl FnOnce() -> RB + Send,
    ) -> (RA, RB) {
        let pool = self.pool();
        pool.with_stack(|| pool.with_frame(self.priority(), 0, |frame| self.fork_on(frame, a, b)))
    }

    #[inline(always)]
    fn fork_on<RA, RB: Send>(
        &self,
        frame: &Frame<'_>,
        a: impl FnOnce() -> RA,
        b: impl FnOnce() -> RB + Send,
    ) -> (RA, RB) {
        let half = Half::new(b);
        // SAFETY: nothing unwinds between here and the `finish` on either path below, and `half` stays
        // where it is. The forks inside `a` have popped their own halves by then.
        let index = unsafe { frame.push(half.header()) };
        match unwind::catch(a) {
            // SAFETY: the half has been pushed at `index`, and is finished once.
            Ok(a) => (a, unsafe { half.finish(frame, index) }),
            Err(payload) => {
                // SAFETY: as above.
                let b = unwind::catch(|| unsafe { half.finish(frame, index) });
                self.resume_after(payload, b)
            }
        }
    }

    /// Raises the panic of `a`, once `b` has ended.
    #[cold]
    #[inline(never)]
    fn resume_after<RB>(&self, panic_of_a: Payload, b: Result<RB, Payload>) -> ! {
        let reporter = &self.pool().config.reporter;
        match b {
            Ok(output) => reporter.guard(|| drop(output)),
            Err(payload) => reporter.report(payload),
        }
        panic::resume_unwind(panic_of_a)
    }
}
