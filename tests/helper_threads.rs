//! Helper threads are rare, are reused, and end as workers do.

mod common;

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::{Mutex, mpsc};
use std::thread::{self, ThreadId};

use common::{Counter, defer, drop_at_thread_exit, eventually, occupy, on_both_engines};
use millpond::{JobHandle, ThreadPool};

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

/// The threads that run many jobs for an outside caller that is in a fork, and then inside this many scoped jobs
/// that each have a local buffer.
fn threads_under_buffers(pool: &ThreadPool, buffers: usize) -> HashSet<ThreadId> {
    fn descend(pool: &ThreadPool, buffers: usize, seen: &Mutex<HashSet<ThreadId>>) {
        let with_buffer = || {
            let mut buffer = [0_u8; 64 << 10];
            black_box(&mut buffer);
            descend(pool, buffers - 1, seen);
            black_box(&mut buffer);
        };
        let note = || seen.lock().unwrap().insert(thread::current().id());
        pool.scope(|s| match buffers {
            0 => (0..LINKS).for_each(|_| _ = s.spawn(note)),
            _ => _ = s.spawn(with_buffer),
        });
    }

    let (gate, seen) = (occupy(pool, 1), Mutex::default());
    let in_scope = || pool.scope(|s| _ = s.spawn(|| descend(pool, buffers, &seen)));
    pool.fork(in_scope, || ());
    gate.open();
    seen.into_inner().unwrap()
}

#[test]
fn a_local_buffer_starts_no_helper() {
    on_both_engines(|builder| {
        let threads = threads_under_buffers(&builder.num_threads(1).build(), 1);
        assert_eq!(threads, HashSet::from([thread::current().id()]));
    });
}

#[test]
fn jobs_just_past_the_limit_share_a_helper() {
    on_both_engines(|builder| {
        let threads = threads_under_buffers(&builder.num_threads(1).build(), 2);
        // A machine that stalls for a second makes a helper end, and another start.
        assert!(threads.len() <= 3 && !threads.contains(&thread::current().id()));
    });
}

#[test]
fn a_chain_of_large_links_fits_a_small_stack() {
    fn cancel_chain<const LOCAL: usize>(pool: &ThreadPool, stack_size: usize) {
        let (gate, drops) = (occupy(pool, 1), Counter::new());
        let link = |before: Option<JobHandle<()>>, _| {
            let count = drops.job();
            let guard = defer(move || {
                let mut buffer = [0_u8; LOCAL];
                black_box(&mut buffer);
                assert!(before.is_none_or(|handle| handle.cancel()));
                count();
                black_box(&mut buffer);
            });
            Some(pool.submit(move || drop(guard)))
        };
        let last = (0..100).fold(None, link).unwrap();
        let canceller = thread::Builder::new().stack_size(stack_size);
        assert!(
            canceller
                .spawn(move || last.cancel())
                .unwrap()
                .join()
                .unwrap()
        );
        assert_eq!(drops.get(), 100);
        gate.open();
    }

    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        cancel_chain::<{ 16 << 10 }>(&pool, 128 << 10);
        cancel_chain::<{ 64 << 10 }>(&pool, 512 << 10);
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
#[cfg_attr(windows, ignore = "no thread starts or ends during the destructor")]
fn an_exiting_worker_reuses_its_helper_and_a_shutdown_waits_for_that() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).thread_stack_size(4 << 20).build();
        let (own, ends, (report, reports)) = (pool.clone(), Counter::new(), mpsc::channel());
        let end = defer(ends.job());
        let forks = move || {
            own.fork(|| drop_at_thread_exit(end), || ());
            let first_half = |_| own.fork(|| thread::current().id(), || ()).0;
            report
                .send(HashSet::<_>::from_iter((0..1000).map(first_half)))
                .unwrap();
        };
        pool.execute(move || drop_at_thread_exit(defer(forks)));
        pool.shutdown();
        assert_eq!(ends.get(), 1);
        assert!(reports.recv().unwrap().len() <= 3);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_process_does_not_wait_for_its_parents_helper() {
    fn use_a_pool() {
        let pool = millpond::Builder::new()
            .num_threads(1)
            .thread_stack_size(4 << 20)
            .build();
        assert_eq!(pool.fork(|| 1, || 2), (1, 2));
        pool.shutdown();
    }

    common::in_own_process(|| {
        use_a_pool();
        let mut status = -1;
        // SAFETY: the other threads are blocked and hold no lock, and the pointer is to a live integer.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    use_a_pool();
                    libc::_exit(0)
                }
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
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
