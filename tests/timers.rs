//! Jobs that run later, once or again and again.

mod common;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use common::{Counter, eventually, occupy, on_both_engines, panic_message, panic_quietly};

const SOON: Duration = Duration::from_millis(5);

#[test]
fn the_only_worker_joins_a_timer_when_it_is_due() {
    on_both_engines(|builder| {
        let (pool, start) = (builder.num_threads(1).build(), Instant::now());
        let own = pool.clone();
        let outer = pool.submit(move || own.submit_after(SOON, move || start.elapsed()).join());
        assert!(outer.join().unwrap().unwrap() >= SOON);
    });
}

#[test]
fn a_closed_pool_ends_when_its_only_timer_is_cancelled() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let never = pool.submit_after(Duration::MAX, || {});
        pool.join();
        assert!(!pool.shutdown_timeout(SOON));
        assert_eq!(pool.stats().scheduled, 1);
        assert!(never.cancel());
        pool.shutdown();
        assert_eq!((pool.stats().scheduled, pool.stats().cancelled), (0, 1));
    });
}

#[test]
fn a_periodic_job_goes_on_after_a_panic_and_ends_at_the_close() {
    on_both_engines(|builder| {
        let (pool, (tick, ticks)) = (builder.on_panic(drop).build(), mpsc::channel());
        assert!(panic_message(|| pool.submit_every(Duration::ZERO, || {})).contains("period"));
        let handle = pool.submit_every(SOON, move || {
            tick.send(()).unwrap();
            panic_quietly();
        });
        assert_eq!(ticks.iter().take(3).count(), 3);
        pool.shutdown();
        assert!(handle.join().unwrap_err().is_cancelled());
    });
}

#[test]
fn a_periodic_job_that_comes_after_a_drain_does_not_blame_a_discard() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        pool.shutdown();
        let late = pool.submit_every(Duration::from_secs(1), || ());
        let error = late.join().unwrap_err();
        assert_eq!(error.to_string(), "the job was cancelled");
    });
}

#[test]
fn a_timer_outlasts_the_keep_alive_and_a_blocked_worker() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(2);
        let elastic = builder.clone().min_threads(0).keep_alive(SOON / 5).build();
        let fixed = builder.build();
        let gate = occupy(&fixed, 1);
        for pool in [elastic, fixed] {
            let start = Instant::now();
            let timer = pool.submit_after(4 * SOON, move || start.elapsed());
            assert!(timer.join().unwrap() >= 4 * SOON);
        }
        gate.open();
    });
}

#[test]
fn a_drain_runs_timers_and_a_discard_counts_them() {
    on_both_engines(|builder| {
        let pool = builder.clone().build();
        let timer = pool.submit_after(SOON, || {});
        pool.shutdown();
        assert!(timer.is_finished() && timer.join().is_ok());

        let pool = builder.build();
        let once = pool.submit_after(Duration::MAX, || {});
        let periodic = pool.submit_every(Duration::MAX, || {});
        assert_eq!(pool.shutdown_now(), 2);
        pool.shutdown();
        assert!(once.join().unwrap_err().is_cancelled());
        assert!(periodic.join().unwrap_err().is_cancelled());
        assert_eq!((pool.stats().scheduled, pool.stats().cancelled), (0, 2));
    });
}

#[test]
fn a_run_that_lasts_ten_periods_is_neither_overlapped_nor_followed_by_a_burst() {
    on_both_engines(|builder| {
        let (pool, (log, events)) = (builder.num_threads(4).build(), mpsc::channel());
        let mut length = 10 * SOON;
        let periodic = pool.submit_every(SOON, move || {
            log.send(("start", Instant::now())).unwrap();
            thread::sleep(std::mem::take(&mut length));
            log.send(("end", Instant::now())).unwrap();
        });
        let (kinds, times): (Vec<_>, Vec<_>) = events.iter().take(2 * 7).unzip();
        periodic.cancel();
        assert!(periodic.join().unwrap_err().is_cancelled());
        assert_eq!(kinds, ["start", "end"].repeat(7));

        // Each later run has a tick of its own after the long one's end. Load only makes it later.
        for (periods, start) in (0..).zip(times[2..].iter().step_by(2)) {
            let after = *start - times[1];
            assert!(
                after >= periods * SOON,
                "run {periods} came after {after:?}"
            );
        }
    });
}

#[test]
fn timers_take_no_room_before_or_after_they_fall_due() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(2).build();
        let (gate, ran) = (occupy(&pool, 1), Counter::new());
        let set_timers = || {
            for _ in 0..5 {
                pool.submit_every(Duration::MAX, || {});
                pool.submit_after(Duration::ZERO, ran.job());
            }
        };
        let fill = || (0..9).filter(|_| pool.try_execute(|| {}).is_ok()).count();

        set_timers();
        eventually("five timers are due", || pool.stats().queued == 5);
        assert_eq!(fill(), 2);
        // Nor does a full queue refuse them, or make them wait.
        set_timers();
        gate.open();
        pool.join();
        assert_eq!((ran.get(), pool.stats().scheduled), (10, 10));

        // They have not given back room that they never took.
        let gate = occupy(&pool, 1);
        assert_eq!(fill(), 2);
        gate.open();
    });
}
