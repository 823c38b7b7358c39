//! Helper threads are rare, are reused, and end as workers do.

mod common;

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::{Mutex, mpsc};
use std::thread::{self, ThreadId};

use common::{Counter, defer, drop_at_thread_exit, eventually, occupy, on_both_engines};
use millpond::ThreadPool;

const LINKS: usize = 20_000;

/// Calls `last` at the end of a chain of jobs that each join the next, which is on a helper.
fn at_end_of_chain(pool: &ThreadPool, last: impl FnOnce() + Send + 'static) {
    fn descend(pool: ThreadPool, depth: usize, last: Box<dyn FnOnce() + Send>) {
        if depth == 0 {
            assert_eq!(thread::current().name(), Some("millpond-helper"));
            return last();
        }
        let own = pool.clone();
        let next = pool.submit(move || descend(own, depth - 1, last));
        next.join().unwrap();
    }
    descend(pool.clone(), LINKS, Box::new(last));
}

/// The threads that run many jobs for an outside caller that is in a fork, and then this many scopes deep with
/// a local buffer in the outermost.
fn threads_under_buffer(pool: &ThreadPool, depth: usize) -> HashSet<ThreadId> {
    fn descend(pool: &ThreadPool, depth: usize, seen: &Mutex<HashSet<ThreadId>>) {
        pool.scope(|s| match depth {
            0 => (0..LINKS)
                .for_each(|_| _ = s.spawn(|| seen.lock().unwrap().insert(thread::current().id()))),
            _ => _ = s.spawn(|| descend(pool, depth - 1, seen)),
        });
    }

    let (gate, seen) = (occupy(pool, 1), Mutex::default());
    let with_buffer = || {
        let mut buffer = [0_u8; 64 << 10];
        black_box(&mut buffer);
        descend(pool, depth - 1, &seen);
        black_box(&mut buffer);
    };
    pool.fork(|| pool.scope(|s| _ = s.spawn(with_buffer)), || ());
    gate.open();
    seen.into_inner().unwrap()
}

#[test]
fn a_local_buffer_starts_no_helper() {
    on_both_engines(|builder| {
        let threads = threads_under_buffer(&builder.num_threads(1).build(), 2);
        assert_eq!(threads, HashSet::from([thread::current().id()]));
    });
}

#[test]
fn jobs_just_past_the_limit_share_a_helper() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        // At one of these depths, each job is the first step past the limit.
        for depth in 6..=9 {
            // A machine that stalls for a second makes a helper end, and another start.
            assert!(threads_under_buffer(&pool, depth).len() <= 3);
        }
    });
}

#[test]
fn an_outside_caller_reuses_the_helper_that_has_the_stack_that_was_asked_for() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).thread_stack_size(32 << 20).build();
        let first_half = |_| pool.fork(|| thread::current().id(), || ()).0;
        let threads = HashSet::<_>::from_iter((0..1000).map(first_half));
        assert!(threads.len() <= 3 && !threads.contains(&thread::current().id()));
    });
}

#[test]
fn an_idle_helper_ends_and_its_thread_locals_can_use_the_pool() {
    on_both_engines(|builder| {
        let (pool, (report, reports)) = (builder.num_threads(1).build(), mpsc::channel());
        for _ in 0..2 {
            let (own, report) = (pool.clone(), report.clone());
            let use_pool = move || report.send(own.submit(|| 7).join().unwrap()).unwrap();
            at_end_of_chain(&pool, || drop_at_thread_exit(defer(use_pool)));
            assert_eq!(reports.recv(), Ok(7));
        }
    });
}

#[test]
fn a_shutdown_waits_for_a_helpers_thread_locals_which_may_shut_down_too() {
    on_both_engines(|builder| {
        let (pool, ends) = (builder.num_threads(1).build(), Counter::new());
        let (own, end) = (pool.clone(), ends.job());
        let shut_down = move || (own.shutdown(), end()).1;
        at_end_of_chain(&pool, || drop_at_thread_exit(defer(shut_down)));
        pool.shutdown();
        assert_eq!(ends.get(), 1);
    });
}

#[test]
fn a_helper_ends_after_the_outside_thread_that_it_served() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).thread_stack_size(32 << 20).build();
        let (own, ends) = (pool.clone(), Counter::new());
        let end = defer(ends.job());
        let caller = thread::spawn(move || own.fork(|| drop_at_thread_exit(end), || ()));
        caller.join().unwrap();
        eventually("the helper ends", || ends.get() == 1);
    });
}
