//! Room goes to those who wait for it in turn, and neither a dead job nor a forgotten future keeps it.

mod common;

use std::future::Future;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use common::waiting::{Task, block_on, blocked, poll_with, waker};
use common::{Counter, Gate, eventually, occupy, on_both_engines};
use millpond::{Builder, JobError, ThreadPool};

type Submit = Pin<Box<dyn Future<Output = Result<(), JobError>> + Send>>;

/// Every worker held at the gate, and one job that fills the queue behind them.
fn full_pool(builder: Builder, workers: usize) -> (ThreadPool, Gate) {
    let pool = builder.num_threads(workers).queue_capacity(1).build();
    let gate = occupy(&pool, workers);
    pool.execute(|| {});
    (pool, gate)
}

/// Futures that have joined the line for room, and are never polled again.
fn forgotten_futures(pool: &ThreadPool, count: usize) -> Vec<Submit> {
    let join_line = |_| {
        let mut future: Submit = Box::pin(pool.submit_async(|| {}));
        Task::pending_on(&mut future);
        future
    };
    (0..count).map(join_line).collect()
}

#[test]
fn threads_get_room_in_the_order_in_which_they_came() {
    on_both_engines(|builder| {
        let ((pool, gate), (tx, rx)) = (full_pool(builder, 1), mpsc::channel());
        let step = Arc::new(std::sync::Barrier::new(2));
        let submitters = Vec::from_iter((0..8).map(|id| {
            let (pool, tx, step) = (pool.clone(), tx.clone(), Arc::clone(&step));
            blocked(move || pool.execute(move || (tx.send(id).unwrap(), _ = step.wait()).0))
        }));
        gate.open();
        for expected in 0..8 {
            // Elsewhere `blocked` cannot tell that a thread has joined the line.
            let id = rx.recv().unwrap();
            assert!(
                id == expected || cfg!(not(target_os = "linux")),
                "{id} for {expected}"
            );
            step.wait();
        }
        submitters.into_iter().for_each(|call| call.finish());
    });
}

#[test]
fn tasks_that_submit_in_a_loop_are_each_served_in_turn() {
    const TASKS: usize = 64;
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let served = Arc::new(Mutex::new(Vec::new()));
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            let tasks = Vec::from_iter((0..TASKS).map(|id| {
                let (pool, served) = (pool.clone(), Arc::clone(&served));
                tokio::spawn(async move {
                    while served.lock().unwrap().len() < 6 * TASKS {
                        let job = || thread::sleep(Duration::from_millis(1));
                        pool.submit_async(job).await.unwrap();
                        served.lock().unwrap().push(id);
                    }
                })
            }));
            for task in tasks {
                task.await.unwrap();
            }
        });

        // A turn can expire while the executor's thread is not scheduled, so some may get one more.
        let served = served.lock().unwrap();
        for id in 0..TASKS {
            let turns = served.iter().filter(|&&other| other == id).count();
            assert!((4..=12).contains(&turns), "task {id} had {turns} turns");
        }
    });
}

#[test]
fn a_newcomer_goes_behind_a_thread_that_has_been_woken() {
    on_both_engines(|builder| {
        for _ in 0..20 {
            let pool = builder.clone().num_threads(1).queue_capacity(1).build();
            let (gate, (tx, rx)) = (occupy(&pool, 1), mpsc::channel());
            let (filler, same_pool, first) = (pool.submit(|| {}), pool.clone(), tx.clone());
            let waiter = blocked(move || same_pool.execute(move || first.send(1).unwrap()));

            assert!(filler.cancel());
            let mut newcomer = Box::pin(pool.submit_async(move || tx.send(2).unwrap()));
            Task::pending_on(&mut newcomer);
            gate.open();
            waiter.finish();
            block_on(newcomer).unwrap();
            let order = Vec::from_iter(rx);
            assert!(
                order == [1, 2] || cfg!(not(target_os = "linux")),
                "{order:?}"
            );
        }
    });
}

// The thread may be the one that wakes the future, and the future's waker then runs on that thread.
#[test]
fn a_waker_that_parks_or_waits_takes_no_wake_up_from_a_thread_in_line() {
    on_both_engines(|builder| {
        for _ in 0..200 {
            let (pool, gate) = full_pool(builder.clone(), 1);
            let other = builder.clone().num_threads(1).build();
            let parking = waker(move || {
                thread::park_timeout(Duration::from_micros(200));
                other.submit(thread::yield_now).join().unwrap();
            });
            let mut futures = [(); 2].map(|()| Box::pin(pool.submit_async(|| {})));
            for future in &mut futures {
                assert!(poll_with(&parking, future).is_pending());
            }
            thread::scope(|threads| {
                threads.spawn(|| pool.execute(|| {}));
                gate.open();
            });
        }
    });
}

#[test]
fn forgotten_futures_strand_nobody_when_the_last_worker_retires() {
    on_both_engines(|builder| {
        let (pool, gate) = full_pool(builder.min_threads(0).keep_alive(Duration::ZERO), 1);
        let _forgotten = forgotten_futures(&pool, 2);
        let mut live = Box::pin(pool.submit_async(|| 7));
        let task = Task::pending_on(&mut live);
        gate.open();
        task.wait_for_wake();
        assert_eq!(block_on(live).unwrap(), 7);
    });
}

#[test]
fn forgotten_futures_strand_nobody_while_every_worker_is_in_a_long_job() {
    on_both_engines(|builder| {
        // At a millisecond each, these would outlast `wait_for_wake`.
        for count in [2, 50_000] {
            let pool = builder.clone().num_threads(1).queue_capacity(1).build();
            let (gate, filler) = (occupy(&pool, 1), pool.submit(|| {}));
            let _forgotten = forgotten_futures(&pool, count);
            let mut live = Box::pin(pool.submit_async(|| 7));
            let task = Task::pending_on(&mut live);

            assert!(filler.cancel());
            task.wait_for_wake();
            gate.open();
            assert_eq!(block_on(live).unwrap(), 7);
        }
    });
}

#[test]
fn forgotten_futures_among_live_ones_hold_up_none_of_them() {
    on_both_engines(|builder| {
        let (pool, gate) = full_pool(builder, 1);
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            let (mut forgotten, mut live) = (Vec::new(), Vec::new());
            for _ in 0..2000 {
                forgotten.extend(forgotten_futures(&pool, 1));
                live.push(tokio::spawn(pool.submit_async(|| {})));
                tokio::task::yield_now().await;
            }
            gate.open();
            for task in live {
                task.await.unwrap().unwrap();
            }
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn one_unit_of_room_wakes_one_of_many_blocked_threads() {
    use common::linux;

    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let (gate, filler) = (occupy(&pool, 1), pool.submit(|| {}));
        let ((started, tids), finished) = (mpsc::channel(), Gate::new());
        for _ in 0..50 {
            let (pool, started, finished) = (pool.clone(), started.clone(), finished.clone());
            thread::spawn(move || {
                started.send(linux::current_tid()).unwrap();
                pool.execute(|| {});
                finished.wait();
            });
        }
        let threads = Vec::from_iter(tids.iter().take(50));
        linux::wait_until_asleep(&threads);
        let before = linux::activity(&threads);

        assert!(filler.cancel());
        finished.wait_for_arrivals(1);
        linux::wait_until_asleep(&threads);
        let after = linux::activity(&threads);
        assert_eq!(before.iter().zip(&after).filter(|(a, b)| a != b).count(), 1);
        gate.open();
        finished.wait_for_arrivals(50);
        finished.open();
    });
}

#[test]
fn cancelled_jobs_give_their_room_back_at_once_in_any_order() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(4).build();
        let gate = occupy(&pool, 1);
        for order in [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]] {
            let handles = [(); 4].map(|()| pool.submit(|| {}));
            for (cancelled, index) in order.into_iter().enumerate() {
                assert_eq!(pool.queued_count(), 4 - cancelled);
                assert!(handles[index].cancel());
            }
            assert_eq!(pool.queued_count(), 0);
        }

        let (handles, same_pool) = ([(); 4].map(|()| pool.submit(|| {})), pool.clone());
        let submitter = blocked(move || same_pool.execute(|| {}));
        assert!(handles[2].cancel());
        submitter.finish();
        assert!(pool.try_execute(|| {}).unwrap_err().is_full());
        gate.open();
        pool.join();
        assert_eq!((pool.queued_count(), pool.stats().completed), (0, 5));
    });
}

#[test]
fn a_job_that_its_waiter_runs_gives_its_room_back_as_it_starts() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(2).build();
        let (own, joining, child) = (pool.clone(), Gate::new(), Gate::new());
        let (wait, child_job) = (joining.job(), child.job());
        pool.execute(move || {
            own.execute(|| {});
            let handle = own.submit(child_job);
            wait();
            handle.join().unwrap();
        });
        joining.wait_for_arrivals(1);
        let same_pool = pool.clone();
        let submitter = blocked(move || same_pool.execute(|| {}));

        joining.open();
        submitter.finish();
        assert_eq!((pool.queued_count(), pool.active_count()), (2, 1));
        child.open();
    });
}

#[test]
fn jobs_that_are_cancelled_behind_a_live_one_take_no_room() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(3).build();
        let gate = occupy(&pool, 1);
        pool.execute(|| {});
        let cancels = (0..100_000).map_while(|_| pool.try_submit(|| {}).ok());
        assert_eq!(cancels.filter(|handle| handle.cancel()).count(), 100_000);
        assert_eq!(pool.queued_count(), 1);
        gate.open();
        pool.join();

        let gate = occupy(&pool, 1);
        let accepted = (0..).take_while(|_| pool.try_execute(|| {}).is_ok());
        assert_eq!(accepted.count(), 3);
        gate.open();
    });
}

#[test]
fn the_capacity_holds_while_cancels_race_with_workers() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).queue_capacity(3).build();
        let (runs, cancels) = (Counter::new(), Counter::new());
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| {
                    for _ in 0..3000 {
                        pool.submit(runs.job()).cancel().then(|| cancels.bump());
                        assert!(pool.queued_count() <= 3);
                    }
                });
            }
        });
        pool.join();
        assert_eq!((runs.get() + cancels.get(), pool.queued_count()), (9000, 0));

        let gate = occupy(&pool, 2);
        let accepted = (0..).take_while(|_| pool.try_execute(|| {}).is_ok());
        assert_eq!(accepted.count(), 3);
        gate.open();
        eventually("the queue empties", || pool.queued_count() == 0);
    });
}

/// That is how an executor which runs on the pool wakes its tasks.
#[test]
fn a_waker_may_submit_when_its_turn_comes_from_an_expiry() {
    on_both_engines(|builder| {
        let (pool, gate) = full_pool(builder, 1);
        let _forgotten = forgotten_futures(&pool, 1);
        let (own, polls) = (pool.clone(), Counter::new());
        let count = polls.clone();
        let mut live = Box::pin(pool.submit_async(|| {}));
        assert!(poll_with(&waker(move || own.execute(count.job())), &mut live).is_pending());
        gate.open();
        eventually("the waker's job has run", || polls.get() == 1);
    });
}

#[test]
fn a_waker_that_a_cancel_calls_may_drop_the_pool() {
    on_both_engines(|builder| {
        let (builder, on_drop) = (builder.num_threads(1), millpond::OnDrop::Drain);
        let pool = builder.queue_capacity(1).on_drop(on_drop).build();
        let gate = occupy(&pool, 1);
        let handle = pool.submit(|| {});
        let mut waiting = Box::pin(pool.submit_async(|| {}));
        let last_clone = Mutex::new(Some(pool));
        let drop_pool = waker(move || drop(last_clone.lock().unwrap().take()));
        assert!(poll_with(&drop_pool, &mut waiting).is_pending());
        assert!(handle.cancel());
        gate.open();
        assert!(block_on(waiting).unwrap_err().is_closed());
    });
}

#[test]
fn jobs_that_their_waiter_runs_behind_a_live_one_take_no_room() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1000).build();
        let own = pool.clone();
        let accepted = pool.submit(move || {
            own.execute(|| ());
            (0..70_000).for_each(|n| assert_eq!(own.submit(move || n).join().unwrap(), n));
            (0..2000).filter(|_| own.try_execute(|| ()).is_ok()).count()
        });
        assert_eq!(accepted.join().unwrap(), 999);
    });
}
