//! Keys keep tenants apart: each has a limit of workers, and none can take the room of the others.

mod common;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use common::waiting::{Task, block_on, blocked};
use common::{Counter, Gate, eventually, occupy, on_both_engines, panic_message};

#[test]
fn a_stuck_key_with_a_full_backlog_shuts_out_only_itself() {
    on_both_engines(|builder| {
        let (pool, stuck, ran) = (
            builder.num_threads(4).queue_capacity(64).build(),
            Gate::new(),
            Counter::new(),
        );
        let keyed = pool.keyed();
        keyed.execute("stuck", stuck.job());
        stuck.wait_for_arrivals(1);
        (0..64).for_each(|_| keyed.try_execute("stuck", ran.job()).unwrap());
        assert!(keyed.try_execute("stuck", ran.job()).unwrap_err().is_full());
        for _ in 0..100 {
            assert_eq!(pool.try_submit(|| 1).unwrap().join().unwrap(), 1);
            assert_eq!(keyed.submit("other", || 2).join().unwrap(), 2);
            assert_eq!(block_on(keyed.submit_async("third", || 3)).unwrap(), 3);
        }
        assert_eq!((ran.get(), pool.stats().rejected), (0, 1));
        stuck.open();
        pool.join();
        assert_eq!(ran.get(), 64);
    });
}

#[test]
fn no_more_than_twice_the_capacity_waits_and_all_room_comes_back() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(5).build();
        for cancels in [false, true, false] {
            let (busy, keyed) = (occupy(&pool, 1), pool.keyed().concurrency(2));
            let handles =
                Vec::from_iter((0..100).filter_map(|n| keyed.try_submit(n % 3, || ()).ok()));
            assert_eq!((handles.len(), pool.queued_count()), (10, 10));
            assert!(pool.try_execute(|| ()).unwrap_err().is_full());
            assert!(handles.iter().all(|handle| !cancels || handle.cancel()));
            busy.open();
            pool.join();
        }
    });
}

#[test]
fn a_submitter_that_waits_behind_its_key_goes_on_when_that_key_comes_free() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(3).queue_capacity(1).build();
        let (keyed, stuck, slow) = (pool.keyed(), Gate::new(), Gate::new());
        keyed.execute("stuck", stuck.job());
        stuck.wait_for_arrivals(1);
        keyed.execute("stuck", || ());
        keyed.execute("slow", slow.job());
        slow.wait_for_arrivals(1);

        let same = keyed.clone();
        let thread = blocked(move || same.submit("slow", || 1).join().unwrap());
        let mut future = keyed.submit_async("slow", || 2);
        let task = Task::pending_on(&mut future);
        eventually("both are counted", || pool.stats().blocked == 2);
        slow.open();
        assert_eq!(thread.finish(), 1);
        task.wait_for_wake();
        assert_eq!((block_on(future).unwrap(), pool.stats().blocked), (2, 0));
        stuck.open();
    });
}

#[test]
fn a_close_turns_away_those_who_wait_behind_a_key() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let (keyed, stuck) = (pool.keyed(), Gate::new());
        keyed.execute(0, stuck.job());
        stuck.wait_for_arrivals(1);
        keyed.execute(0, || ());
        let thread = blocked(move || keyed.submit(0, || ()).join());
        pool.close();
        assert!(thread.finish().unwrap_err().is_closed());
        stuck.open();
    });
}

#[test]
fn blocked_counts_the_threads_and_tasks_that_wait_for_room() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let busy = occupy(&pool, 1);
        pool.execute(|| ());
        let (same, mut future) = (pool.clone(), pool.submit_async(|| ()));
        assert_eq!(pool.stats().blocked, 0);
        Task::pending_on(&mut future);
        let thread = blocked(move || same.execute(|| ()));
        eventually("both are counted", || pool.stats().blocked == 2);
        drop(future);
        assert_eq!(pool.stats().blocked, 1);
        busy.open();
        thread.finish();
        assert_eq!(pool.stats().blocked, 0);
    });
}

#[test]
fn each_key_gets_just_its_concurrency_and_its_jobs_start_in_order() {
    on_both_engines(|builder| {
        let (pool, started) = (
            builder.num_threads(8).build(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let (keyed, gates) = (
            pool.keyed().concurrency(3),
            Vec::from_iter((0..10).map(|_| Gate::new())),
        );
        for (n, gate) in gates.iter().cloned().enumerate() {
            let started = Arc::clone(&started);
            keyed.execute("ada", move || {
                started.lock().unwrap().push(n);
                gate.wait();
            });
        }
        for done in 0..=7 {
            gates[done..done + 3]
                .iter()
                .for_each(|gate| gate.wait_for_arrivals(1));
            assert_eq!(keyed.submit("bo", || 1).join().unwrap(), 1);
            assert_eq!(started.lock().unwrap().len(), done + 3);
            gates[done].open();
        }
        gates.iter().for_each(Gate::open);
        pool.join();
        assert_eq!(started.lock().unwrap()[3..], [3, 4, 5, 6, 7, 8, 9]);
    });
}

#[test]
fn the_limit_holds_among_cancels_and_joins_from_workers() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(6).queue_capacity(4).build();
        let (keyed, running) = (
            pool.keyed().concurrency(2),
            Arc::new([0, 0].map(AtomicUsize::new)),
        );
        pool.for_each(0..3000, |n: usize| {
            let running = Arc::clone(&running);
            let handle = keyed.submit(n % 2, move || {
                let others = running[n % 2].fetch_add(1, Relaxed);
                std::hint::spin_loop();
                running[n % 2].fetch_sub(1, Relaxed);
                others
            });
            assert!(n % 5 == 0 && handle.cancel() || handle.join().unwrap() < 2);
        });
        pool.join();
        assert_eq!(pool.queued_count(), 0);
    });
}

#[test]
fn a_job_may_join_a_later_one_of_its_key_only_while_the_key_has_a_place_for_it() {
    fn depth(keyed: &millpond::Keyed<u8>) -> usize {
        let same = keyed.clone();
        let job = move || std::panic::catch_unwind(|| depth(&same)).map_or(1, |below| below + 1);
        keyed.submit(0, job).join().unwrap()
    }
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).on_panic(drop).build();
        let keyed = pool.keyed().concurrency(3);
        let outer = pool.submit(move || depth(&keyed));
        assert_eq!(outer.join().unwrap(), 3);
        // The job that could not be joined would go on for ever.
        pool.shutdown_now();
    });
}

#[test]
fn a_joiner_leaves_an_earlier_job_that_need_only_start_to_an_idle_worker() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(4).build();
        // A round in which the system holds the idle workers back is repeated.
        eventually("the join returns while the earlier job runs", || {
            let (keyed, (done, is_done)) =
                (pool.keyed().concurrency(2), std::sync::mpsc::channel());
            let joiner = pool.submit(move || {
                let earlier = keyed.submit(0, move || {
                    is_done.recv_timeout(std::time::Duration::from_millis(500))
                });
                keyed.submit(0, || ()).join().unwrap();
                done.send(()).is_ok() && earlier.join().unwrap().is_ok()
            });
            joiner.join().unwrap()
        });
    });
}

#[test]
fn a_concurrency_of_zero_panics() {
    let message = panic_message(|| millpond::ThreadPool::new(1).keyed::<u8>().concurrency(0));
    assert_eq!(message, "concurrency must be at least 1");
}
