//! Jobs that run one at a time for each key.

mod common;

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use common::waiting::{Task, block_on};
use common::{Counter, Gate, eventually, occupy, on_both_engines, panic_message, panic_quietly};
use millpond::{Keyed, Priority};

#[test]
fn a_key_goes_on_in_order_after_a_refusal_a_cancel_and_a_panic() {
    on_both_engines(|builder| {
        let pool = builder
            .num_threads(2)
            .queue_capacity(2)
            .on_panic(drop)
            .build();
        let (keyed, gate, (log, ran)) = (pool.keyed(), occupy(&pool, 2), mpsc::channel());
        let job = |n| {
            let log = log.clone();
            move || log.send(n).unwrap()
        };
        keyed.execute(0, job(1));
        let cancelled = keyed.submit(0, job(2));
        keyed.execute(0, panic_quietly);
        assert!(keyed.try_execute(0, job(3)).unwrap_err().is_full());
        assert!(cancelled.cancel());
        keyed.try_execute(0, job(4)).unwrap();
        assert_eq!(pool.stats().queued, 3);
        gate.open();
        pool.join();
        assert_eq!(Vec::from_iter(ran.try_iter()), [1, 4]);
        let stats = pool.stats();
        assert_eq!((stats.rejected, stats.cancelled, stats.panicked), (1, 1, 1));
    });
}

#[test]
fn joining_a_later_job_of_ones_own_key_panics_with_the_cause() {
    on_both_engines(|builder| {
        let keyed = builder.num_threads(1).build().keyed();
        let own = keyed.clone();
        let outer = keyed.submit(0, move || panic_message(|| own.submit(0, || {}).join()));
        assert!(outer.join().unwrap().contains("its own key"));
    });
}

/// All of these hash alike, and some panic in one of their methods.
#[derive(Clone)]
struct Key(&'static str);

impl Key {
    fn panic_if(&self, name: &str) {
        (self.0 == name).then(panic_quietly);
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, _: &mut H) {
        self.panic_if("hash");
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.panic_if("eq");
        other.panic_if("eq");
        self.0 == other.0
    }
}

impl Eq for Key {}

impl Drop for Key {
    fn drop(&mut self) {
        self.panic_if("drop");
    }
}

#[test]
fn keys_that_hash_alike_survive_one_that_blocks_and_others_that_panic() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(2).queue_capacity(1);
        let pool = builder.on_panic(drop).build();
        let (keyed, gate) = (pool.keyed(), Gate::new());
        keyed.execute(Key("blocked"), gate.job());
        gate.wait_for_arrivals(1);
        for name in ["hash", "eq"] {
            panic_message(|| keyed.execute(Key(name), || {}));
        }
        for name in ["drop", "other"] {
            keyed.submit(Key(name), || {}).join().unwrap();
        }
        gate.open();
        pool.join();
        assert_eq!((pool.stats().completed, pool.stats().queued), (3, 0));
    });
}

#[test]
fn a_panic_in_the_drop_of_a_key_is_reported_wherever_the_key_is_dropped() {
    on_both_engines(|builder| {
        let (reports, ran) = (Counter::new(), Counter::new());
        let count = reports.clone();
        let builder = builder.num_threads(1).queue_capacity(1);
        let pool = builder.on_panic(move |_| count.bump()).build();
        let (keyed, gate) = (pool.keyed(), occupy(&pool, 1));

        assert!(keyed.submit(Key("drop"), ran.job()).cancel());
        assert_eq!(reports.get(), 1, "its only job was cancelled");
        keyed.execute(Key("drop"), ran.job());
        keyed.execute(Key("drop"), ran.job());
        assert_eq!(reports.get(), 2, "an equal key was there already");
        let refused = keyed.try_execute(Key("drop"), ran.job());
        assert!(refused.unwrap_err().is_full());
        assert_eq!(reports.get(), 3, "its job was refused");
        gate.open();
        pool.join();
        assert_eq!((reports.get(), ran.get()), (4, 2), "its last job has run");

        let gate = occupy(&pool, 1);
        keyed.execute(Key("drop"), ran.job());
        pool.with_priority(millpond::Priority::Low)
            .keyed()
            .execute(Key("other"), ran.job());
        assert_eq!(pool.shutdown_now(), 2);
        assert_eq!(reports.get(), 5, "its job was discarded");
        gate.open();
        pool.shutdown();
        assert_eq!((reports.get(), ran.get()), (5, 2));
    });
}

#[test]
fn a_key_that_is_refilled_for_ever_starves_no_other_work() {
    fn refill(keyed: &Keyed<u32>, runs: Counter) {
        let own = keyed.clone();
        keyed.execute(0, move || {
            runs.bump();
            refill(&own, runs);
        });
    }

    on_both_engines(|builder| {
        let (pool, runs) = (builder.num_threads(1).build(), Counter::new());
        let keyed = pool.keyed();
        refill(&keyed, runs.clone());
        let low = pool.with_priority(Priority::Low);
        for n in 1..=50 {
            // Each of these arrives while the only worker is going through the busy key.
            let before = runs.get();
            eventually("the busy key goes on", || runs.get() > before);
            assert_eq!(keyed.submit(n, move || n).join().unwrap(), n);
            assert_eq!(pool.submit(move || n).join().unwrap(), n);
            assert_eq!(low.submit(move || n).join().unwrap(), n);
        }
        pool.shutdown_now();
        pool.shutdown();
    });
}

#[test]
fn a_key_that_is_reused_as_it_empties_never_runs_two_jobs_at_once() {
    const JOBS: usize = 2_000;

    on_both_engines(|builder| {
        let pool = builder.num_threads(3).build();
        let (keyed, (log, ran)) = (pool.keyed(), mpsc::channel());
        let is_running = Arc::new(AtomicBool::new(false));
        for n in 0..JOBS {
            let (log, is_running) = (log.clone(), Arc::clone(&is_running));
            keyed.execute(0, move || {
                assert!(!is_running.swap(true, Relaxed));
                log.send(n).unwrap();
                // So that the next submit comes before, during and after the end of this job.
                (0..n % 64 * 16).for_each(|_| std::hint::spin_loop());
                if n % 16 == 0 {
                    thread::yield_now();
                }
                is_running.store(false, Relaxed);
            });
            // Spinning for a while meets the job's end, which a wake-up would mostly miss.
            let spun = (0..1000).find_map(|_| ran.try_recv().ok());
            assert_eq!(spun.unwrap_or_else(|| ran.recv().unwrap()), n);
        }
        pool.join();
        assert_eq!((pool.stats().completed, pool.stats().panicked), (JOBS, 0));
    });
}

#[test]
fn the_only_worker_joins_a_keyed_job_by_running_the_earlier_jobs_of_its_key_and_no_others() {
    on_both_engines(|builder| {
        let (pool, (log, ran)) = (builder.num_threads(1).build(), mpsc::channel());
        let (own, keyed) = (pool.clone(), pool.keyed());
        pool.execute(move || {
            let job = |name| {
                let log = log.clone();
                move || log.send(name).unwrap()
            };
            own.execute(job("no key"));
            keyed.execute(1, job("another key"));
            keyed.execute(0, job("first"));
            keyed.submit(0, job("second"));
            let awaited = keyed.submit(0, job("awaited"));
            keyed.execute(0, job("later"));
            awaited.join().unwrap();
            job("joined")();
        });
        pool.join();
        let ran = Vec::from_iter(ran.try_iter());
        assert_eq!(ran[..4], ["first", "second", "awaited", "joined"]);
        assert_eq!(ran[4..], ["no key", "another key", "later"]);
    });
}

#[test]
fn a_closed_pool_does_not_finish_between_two_jobs_of_a_key_that_a_forks_caller_runs() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, own, keyed) = (occupy(&pool, 1), pool.clone(), pool.keyed());
        keyed.execute(0, move || {
            // The worker passes the key's proxy, and finds nothing more to do.
            let last = own.submit(|| ());
            own.close();
            gate.open();
            eventually("the worker is idle", || {
                last.is_finished() && own.active_count() == 0
            });
        });
        let second = keyed.submit(0, || 2);
        let (result, ()) = pool.fork(|| second.join(), || ());
        assert_eq!(result.unwrap(), 2);
    });
}

#[test]
fn try_submit_hands_a_keyed_job_back_when_the_queue_is_full_or_closed() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let (keyed, gate) = (pool.keyed(), occupy(&pool, 1));
        let accepted = keyed.try_submit(0, || 1).unwrap();
        keyed.try_submit(0, || 0).unwrap();
        for key in [0, 1] {
            let rejected = keyed.try_submit(key, || 2).unwrap_err();
            assert!(rejected.is_full());
            assert_eq!(rejected.into_inner()(), 2);
        }
        gate.open();
        assert_eq!(accepted.join().unwrap(), 1);
        assert_eq!(keyed.try_submit(1, || 3).unwrap().join().unwrap(), 3);

        pool.shutdown();
        let rejected = keyed.try_submit(0, || 4).unwrap_err();
        assert!(rejected.is_closed());
        assert_eq!(rejected.into_inner()(), 4);
        assert_eq!((pool.stats().completed, pool.stats().rejected), (4, 3));
    });
}

#[test]
fn submit_async_takes_its_place_in_the_key_once_it_is_polled_and_has_room() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(1).build();
        let (keyed, gate, (log, ran)) = (pool.keyed(), occupy(&pool, 1), mpsc::channel());
        let job = |n| {
            let log = log.clone();
            move || log.send(n).map(|()| n).unwrap()
        };
        let [mut third, mut dropped, mut second] =
            [3, 0, 2].map(|n| Box::pin(keyed.submit_async(0, job(n))));
        keyed.submit(0, job(1));
        Task::pending_on(&mut second);
        Task::pending_on(&mut dropped);
        let waits_for_room = Task::pending_on(&mut third);
        drop(dropped);
        assert_eq!(pool.stats().queued, 2);

        gate.open();
        waits_for_room.wait_for_wake();
        assert_eq!(
            (block_on(third).unwrap(), block_on(second).unwrap()),
            (3, 2)
        );
        pool.shutdown();
        assert!(
            block_on(keyed.submit_async(0, job(4)))
                .unwrap_err()
                .is_closed()
        );
        assert_eq!(Vec::from_iter(ran.try_iter()), [1, 2, 3]);
    });
}

#[test]
fn jobs_that_wait_for_their_key_neither_add_nor_hold_a_worker() {
    on_both_engines(|builder| {
        let elastic = builder.min_threads(0).num_threads(8).grow_threshold(0);
        let pool = elastic.keep_alive(Duration::MAX).build();
        let (keyed, gate, ran) = (pool.keyed(), Gate::new(), Counter::new());
        keyed.execute(0, gate.job());
        gate.wait_for_arrivals(1);
        (0..1000).for_each(|_| keyed.execute(0, ran.job()));
        let stats = pool.stats();
        assert_eq!((stats.threads, stats.active, stats.queued), (1, 1, 1000));

        gate.open();
        pool.join();
        assert_eq!((pool.stats().threads, ran.get()), (1, 1000));
    });
}
