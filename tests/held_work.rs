//! Timers, keys and periodic jobs, where they meet the pool's end, its growth and its bounds.

mod common;

use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use common::{Counter, Gate, defer, eventually, occupy, on_both_engines};
use millpond::{JobHandle, Keyed, OnDrop, ThreadPool};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_cancelled_periodic_job_may_own_the_last_handle_to_its_pool() {
    for on_drop in [OnDrop::Drain, OnDrop::Discard] {
        on_both_engines(move |builder| {
            let pool = builder.num_threads(1).on_drop(on_drop).build();
            let last = pool.clone();
            let periodic = pool.submit_every(HOUR, move || last.execute(|| ()));
            drop(pool);
            assert!(periodic.cancel());
            assert!(periodic.join().unwrap_err().is_cancelled());
        });
    }
}

#[test]
fn join_waits_for_a_timer_that_is_due_even_if_a_job_sets_it() {
    on_both_engines(|builder| {
        let (pool, ran) = (builder.num_threads(2).build(), Counter::new());
        for round in 1..=200 {
            let (same_pool, second) = (pool.clone(), ran.job());
            pool.submit_after(Duration::ZERO, move || {
                same_pool.submit_after(Duration::ZERO, second);
            });
            pool.join();
            assert_eq!(ran.get(), round);
        }
    });
}

#[test]
fn a_destructor_in_a_discard_may_join_any_held_job() {
    type Submit = fn(&ThreadPool, Box<dyn FnMut() + Send>) -> JobHandle<()>;
    let kinds: [Submit; 5] = [
        |pool, job| pool.submit(job),
        |pool, job| pool.submit_after(HOUR, job),
        |pool, job| pool.submit_after(Duration::ZERO, job),
        |pool, job| pool.submit_every(HOUR, job),
        |pool, job| pool.keyed().submit(0, job),
    ];
    on_both_engines(move |builder| {
        for (first, second) in kinds.iter().flat_map(|a| kinds.map(|b| (a, b))) {
            let pool = builder.clone().num_threads(1).build();
            let gate = occupy(&pool, 1);
            let (send_handle, handle) = mpsc::channel::<JobHandle<()>>();
            let (send_outcome, outcome) = mpsc::channel();
            let joins = defer(move || send_outcome.send(handle.recv().unwrap().join()).unwrap());
            let first = first(&pool, Box::new(move || _ = std::hint::black_box(&joins)));
            send_handle.send(second(&pool, Box::new(|| ()))).unwrap();

            assert_eq!(pool.shutdown_now(), 2);
            assert!(first.join().unwrap_err().is_cancelled());
            assert!(outcome.recv().unwrap().unwrap_err().is_cancelled());
            gate.open();
            pool.shutdown();
            let stats = pool.stats();
            assert_eq!((stats.cancelled, stats.queued, stats.scheduled), (2, 0, 0));
        }
    });
}

#[test]
fn an_elastic_pool_grows_when_one_key_fills_its_queue() {
    on_both_engines(|builder| {
        let elastic = builder.min_threads(1).num_threads(2).grow_threshold(2);
        let pool = elastic.queue_capacity(4).build();
        let gate = occupy(&pool, 1);
        let keyed = pool.keyed();
        let jobs = [(); 4].map(|()| keyed.submit("one", || ()));
        jobs.into_iter().for_each(|job| job.join().unwrap());
        gate.open();
    });
}

#[test]
fn cancelled_keys_take_no_room() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(4).build();
        let gate = occupy(&pool, 1);
        pool.execute(|| ());
        let keyed = pool.keyed();
        let submit_and_cancel = |_: &u32| keyed.try_submit(0, || ()).is_ok_and(|job| job.cancel());
        assert_eq!((0..100_000).take_while(submit_and_cancel).count(), 100_000);

        gate.open();
        pool.join();
        let gate = occupy(&pool, 1);
        assert_eq!(
            (0..9).filter(|_| pool.try_execute(|| ()).is_ok()).count(),
            4
        );
        gate.open();
    });
}

#[test]
fn one_key_adds_no_worker_while_its_submitter_waits_for_room() {
    on_both_engines(|builder| {
        let started = Counter::new();
        let count = started.clone();
        let builder = builder.on_thread_start(move |_| count.bump());
        let pool = builder
            .min_threads(1)
            .num_threads(8)
            .queue_capacity(4)
            .build();
        let (keyed, gate) = (pool.keyed(), Gate::new());
        keyed.execute(0, gate.job());
        gate.wait_for_arrivals(1);
        (0..4).for_each(|_| keyed.execute(0, || ()));
        let mut waiting = Box::pin(keyed.submit_async(0, || ()));
        assert!(
            waiting
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );

        gate.open();
        pool.shutdown();
        assert_eq!(started.get(), 1);
    });
}

#[test]
fn a_discard_releases_a_worker_that_waits_for_a_key_that_is_busy_elsewhere() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        let (keyed, gate, ran) = (pool.keyed(), Gate::new(), Counter::new());
        keyed.execute(0, gate.job());
        keyed.execute(0, ran.job());
        let (awaited, (started, has_started)) = (keyed.submit(0, ran.job()), mpsc::channel());
        gate.wait_for_arrivals(1);
        let waiter = pool.submit(move || {
            #[cfg(target_os = "linux")]
            started.send(common::linux::current_tid()).unwrap();
            #[cfg(not(target_os = "linux"))]
            started.send(()).unwrap();
            awaited.join()
        });
        let _thread = has_started.recv().unwrap();
        #[cfg(target_os = "linux")]
        common::linux::wait_until_asleep(&[_thread]);

        assert_eq!(pool.shutdown_now(), 2);
        assert!(waiter.join().unwrap().unwrap_err().is_cancelled());
        gate.open();
        pool.shutdown();
        assert_eq!((ran.get(), pool.stats().cancelled), (0, 2));
    });
}

#[test]
fn a_worker_that_is_running_a_keys_earlier_jobs_stops_at_a_discard() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (keyed, gate, ran) = (pool.keyed(), Gate::new(), Counter::new());
        let (wait, second, third) = (gate.job(), ran.job(), ran.job());
        let waiter = pool.submit(move || {
            let first = keyed.submit(0, move || (wait(), millpond::is_cancelled()).1);
            keyed.execute(0, second);
            (keyed.submit(0, third).join(), first.join())
        });
        gate.wait_for_arrivals(1);
        assert_eq!(pool.shutdown_now(), 2);
        gate.open();

        let (awaited, saw_the_discard) = waiter.join().unwrap();
        assert!(awaited.unwrap_err().is_cancelled() && saw_the_discard.unwrap());
        pool.shutdown();
        assert_eq!((ran.get(), pool.stats().queued), (0, 0));
    });
}

#[test]
fn each_job_of_a_key_is_run_or_counted_when_a_discard_races_with_its_waiter() {
    const JOBS: usize = 50;

    on_both_engines(|builder| {
        for round in 0..80 {
            let pool = builder.clone().num_threads(1 + round % 2).build();
            let (keyed, (log, ran), (ready, is_ready)) =
                (pool.keyed(), mpsc::channel(), mpsc::channel());
            let waiter = pool.submit(move || {
                let handles = Vec::from_iter((0..JOBS).map(|n| {
                    let log = log.clone();
                    keyed.submit(0, move || log.send(n).unwrap())
                }));
                ready.send(()).unwrap();
                // The last comes first, so that one join has all the others to run.
                let outcomes = handles.into_iter().rev().map(JobHandle::join);
                outcomes.filter(Result::is_ok).count()
            });
            is_ready.recv().unwrap();
            let mut order = Vec::from_iter(ran.iter().take(round % 8));
            let discarded = pool.shutdown_now();
            let succeeded = waiter.join().unwrap();
            pool.shutdown();

            order.extend(ran.try_iter());
            assert_eq!(order, Vec::from_iter(0..succeeded));
            assert_eq!(succeeded + discarded, JOBS);
            assert_eq!(
                (pool.stats().cancelled, pool.stats().queued),
                (discarded, 0)
            );
        }
    });
}

type Job = Box<dyn FnMut() + Send>;

/// A job whose destructor calls `before`, joins the handle that it is sent, and counts a cancellation.
fn joins_when_dropped(
    cancelled: &Counter,
    before: impl FnOnce() + Send + 'static,
) -> (Job, mpsc::Sender<JobHandle<()>>) {
    let (count, (send, sibling)) = (cancelled.job(), mpsc::channel::<JobHandle<()>>());
    let joins = defer(move || {
        before();
        if sibling
            .recv()
            .is_ok_and(|sibling| sibling.join().is_err_and(|error| error.is_cancelled()))
        {
            count();
        }
    });
    (Box::new(move || _ = std::hint::black_box(&joins)), send)
}

#[test]
fn a_discard_drops_a_chain_of_siblings_whose_destructors_each_join_the_next() {
    const JOBS: usize = 40;
    type Submit = fn(&ThreadPool, &Keyed<usize>, usize, Job) -> JobHandle<()>;
    let kinds: [Submit; 5] = [
        |_, keyed, _, job| keyed.submit(0, job),
        |_, keyed, n, job| keyed.submit(n, job),
        |pool, _, _, job| pool.submit_after(HOUR, job),
        |pool, _, _, job| pool.submit_every(HOUR, job),
        |pool, keyed, n, job| match n % 3 {
            0 => keyed.submit(0, job),
            1 => pool.submit_after(HOUR, job),
            _ => pool.submit_after(Duration::ZERO, job),
        },
    ];
    on_both_engines(move |builder| {
        for (submit, is_reversed) in kinds.iter().flat_map(|kind| [(kind, false), (kind, true)]) {
            let pool = builder.clone().num_threads(1).build();
            let (keyed, gate, cancelled) = (pool.keyed(), occupy(&pool, 1), Counter::new());
            let mut chain = Vec::from_iter((0..JOBS).map(|n| {
                let (job, sibling) = joins_when_dropped(&cancelled, || ());
                (submit(&pool, &keyed, n, job), sibling)
            }));
            if is_reversed {
                chain.reverse();
            }
            let (handles, siblings): (Vec<_>, Vec<_>) = chain.into_iter().unzip();
            for (sibling, next) in siblings.into_iter().zip(handles.into_iter().skip(1)) {
                sibling.send(next).unwrap();
            }

            assert_eq!(pool.shutdown_now(), JOBS);
            assert_eq!(cancelled.get(), JOBS - 1);
            gate.open();
            pool.shutdown();
            let stats = pool.stats();
            assert_eq!(
                (stats.cancelled, stats.queued, stats.scheduled),
                (JOBS, 0, 0)
            );
        }
    });
}

// A key's worker drops the key's other jobs itself, while the discarding thread may be waiting for one.
#[test]
fn a_destructor_on_a_worker_may_join_a_held_job_that_the_discard_has_yet_to_reach() {
    type Submit = fn(&ThreadPool) -> JobHandle<()>;
    let kinds: [Submit; 5] = [
        |pool| pool.submit(|| ()),
        |pool| pool.keyed().submit(0, || ()),
        |pool| pool.submit_after(Duration::ZERO, || ()),
        |pool| pool.submit_after(HOUR, || ()),
        |pool| pool.submit_every(HOUR, || ()),
    ];
    on_both_engines(move |builder| {
        for submit in kinds {
            let pool = builder.clone().num_threads(1).build();
            let (keyed, gate) = (pool.keyed(), Gate::new());
            let (cancelled, dropping) = (Counter::new(), Counter::new());
            keyed.execute(0, gate.job());
            gate.wait_for_arrivals(1);

            let (second, its_sibling) = joins_when_dropped(&cancelled, dropping.job());
            let (first, sibling) = joins_when_dropped(&cancelled, move || {
                gate.open();
                eventually("the worker drops the second job", || dropping.get() == 1);
            });
            keyed.execute(0, first);
            sibling.send(keyed.submit(0, second)).unwrap();
            its_sibling.send(submit(&pool)).unwrap();

            assert_eq!(pool.shutdown_now(), 3);
            pool.shutdown();
            assert_eq!((cancelled.get(), pool.stats().cancelled), (2, 3));
        }
    });
}
