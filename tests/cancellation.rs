//! Cancelling work that has started, whole scopes, and scopes and graphs that stop at a failure.

mod common;

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::panic::{self, RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, iter, thread};

use common::waiting::{Task, block_on, blocked};
use common::{
    Counter, DropCounter, Gate, defer, eventually, occupy, on_both_engines, panic_message,
    panic_quietly,
};
use millpond::{Builder, Graph, JobError, Scope, Submit, ThreadPool, is_cancelled};

fn wait_for_cancel() {
    eventually("the job is cancelled", is_cancelled);
}

/// Runs `job` in a job whose handle has been cancelled since it started.
fn in_cancelled_job<T: Send + 'static>(
    pool: &ThreadPool,
    job: impl FnOnce(&ThreadPool) -> T + Send + 'static,
) -> T {
    let (gate, same_pool) = (Gate::new(), pool.clone());
    let wait = gate.job();
    let handle = pool.submit(move || {
        assert!(!is_cancelled());
        wait();
        job(&same_pool)
    });
    gate.wait_for_arrivals(1);
    assert!(!handle.cancel());
    gate.open();
    handle.join().unwrap()
}

/// A scope keeps its jobs in the pool's queue if it is opened outside, and to itself on a worker.
fn outside_and_on_a_worker(pool: &ThreadPool, test: impl Fn(&ThreadPool) + Send + 'static) {
    test(pool);
    let same_pool = pool.clone();
    pool.submit(move || test(&same_pool)).join().unwrap();
}

fn counting_panics(builder: Builder) -> (Builder, Counter) {
    let panics = Counter::new();
    let counted = panics.clone();
    (builder.on_panic(move |_| counted.bump()), panics)
}

/// Returns what each half of a fork sees, when the two run on different threads.
fn flags_of_a_stolen_fork(pool: &ThreadPool) -> (bool, bool) {
    let stolen = Gate::new();
    pool.fork(
        || (stolen.wait(), is_cancelled()).1,
        || (stolen.open(), is_cancelled()).1,
    )
}

#[test]
fn only_a_cancelled_job_sees_the_flag() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        assert!(in_cancelled_job(&pool, |_| is_cancelled()));
        assert!(!is_cancelled());
        assert!(!pool.submit(is_cancelled).join().unwrap());
        let (tell, flag) = mpsc::channel();
        pool.execute(move || tell.send(is_cancelled()).unwrap());
        assert!(!flag.recv().unwrap());
        pool.join();
        assert_eq!((pool.stats().completed, pool.stats().cancelled), (3, 0));
    });
}

#[test]
fn a_job_that_is_run_by_a_cancelled_waiter_has_a_flag_of_its_own() {
    on_both_engines(|builder| {
        let flags = in_cancelled_job(&builder.num_threads(1).build(), |pool| {
            let (mut set, keyed) = (pool.job_set(), pool.keyed());
            set.submit(is_cancelled);
            let timer = pool.submit_after(Duration::from_millis(1), is_cancelled);
            let inner = [
                pool.submit(is_cancelled).join().unwrap(),
                set.join_next().unwrap().unwrap(),
                keyed.submit(0, is_cancelled).join().unwrap(),
                timer.join().unwrap(),
                pool.map(0..3000, |_| is_cancelled()).any(|flag| flag),
            ];
            (inner, is_cancelled())
        });
        assert_eq!(flags, ([false; 5], true));
    });
}

#[test]
fn a_waiter_does_not_keep_the_flag_of_a_job_that_it_ran() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let same_pool = pool.clone();
        let waiter = pool.submit(move || {
            let inner = same_pool.scope(|s| s.spawn(|| (s.cancel(), is_cancelled()).1).join());
            (inner.unwrap(), is_cancelled())
        });
        assert_eq!(waiter.join().unwrap(), (true, false));
    });
}

#[test]
fn a_running_timer_keyed_job_and_periodic_job_see_their_cancel() {
    on_both_engines(|builder| {
        let (pool, started) = (builder.num_threads(3).build(), Gate::new());
        started.open();
        let (arrive, soon) = (started.clone(), Duration::from_millis(1));
        let job = move || {
            arrive.wait();
            wait_for_cancel();
        };
        let once = [
            pool.submit_after(soon, job.clone()),
            pool.keyed().submit(0, job.clone()),
        ];
        let periodic = pool.submit_every(soon, job);
        started.wait_for_arrivals(3);
        for handle in once {
            assert!(!handle.cancel());
            handle.join().unwrap();
        }
        periodic.cancel();
        assert!(periodic.join().unwrap_err().is_cancelled());
        assert_eq!(pool.panic_count(), 0);
    });
}

#[test]
fn a_stolen_half_inherits_the_flag_and_its_thief_does_not_keep_it() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).build();
        assert_eq!(
            in_cancelled_job(&pool, flags_of_a_stolen_fork),
            (true, true)
        );
        outside_and_on_a_worker(&pool, |pool| {
            assert_eq!(flags_of_a_stolen_fork(pool), (false, false));
        });
    });
}

#[test]
fn a_half_that_was_offered_before_a_scope_does_not_see_its_cancel() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            let (cancelled, looked) = (Gate::new(), Gate::new());
            let inside = || {
                pool.scope(|s| {
                    s.cancel();
                    cancelled.open();
                    looked.wait();
                    is_cancelled()
                })
            };
            let beside = || (cancelled.wait(), is_cancelled(), looked.open()).1;
            assert_eq!(pool.fork(inside, beside), (true, false));
        });
    });
}

#[test]
fn an_inherited_flag_shows_in_every_item_and_skips_none() {
    on_both_engines(|builder| {
        in_cancelled_job(&builder.num_threads(3).build(), |pool| {
            let flags = pool.map_collect(0..5000, |_| is_cancelled());
            assert_eq!(flags, [true; 5000]);
            let mapped = pool.scope(|s| Vec::from_iter(s.map(0..100, |_| is_cancelled())));
            assert_eq!(mapped, [true; 100]);

            let seen = Counter::new();
            let look = || is_cancelled().then(|| seen.bump()).ok_or("no flag");
            let tried = pool.try_scope(|s| {
                (0..100).for_each(|_| s.spawn(look));
                Ok(())
            });
            assert_eq!((tried, seen.get()), (Ok(()), 100));

            let chain = Graph::new((0..10_u8).map(|n| (n, n.checked_sub(1)))).unwrap();
            let steps = pool.try_run_graph(&chain, |_, _: &[&()]| look());
            assert_eq!((steps.unwrap().len(), seen.get()), (10, 110));
        });
    });
}

#[test]
fn a_stolen_job_of_a_nested_scope_inherits_the_flag() {
    on_both_engines(|builder| {
        let flags = in_cancelled_job(&builder.num_threads(3).build(), |pool| {
            let stolen = Gate::new();
            pool.scope(|s| {
                let job = s.spawn(|| (stolen.open(), flags_of_a_stolen_fork(pool)).1);
                stolen.wait();
                job.join().unwrap()
            })
        });
        assert_eq!(flags, (true, true));
    });
}

#[test]
fn the_flag_follows_forks_and_scopes_onto_another_pool() {
    on_both_engines(|builder| {
        let other = builder.clone().num_threads(1).build();
        let flags = in_cancelled_job(&builder.num_threads(1).build(), move |_| {
            let scoped = other.scope(|s| s.spawn(is_cancelled).join().unwrap());
            let submitted = other.submit(is_cancelled).join().unwrap();
            (flags_of_a_stolen_fork(&other), scoped, submitted)
        });
        assert_eq!(flags, ((true, true), true, false));
    });
}

#[test]
fn a_discard_raises_the_flag_in_every_kind_of_running_work() {
    on_both_engines(|builder| {
        let (pool, started, ended) = (builder.num_threads(6).build(), Gate::new(), Counter::new());
        started.open();
        let (arrive, leave) = (started.clone(), ended.clone());
        let job = move || {
            arrive.wait();
            wait_for_cancel();
            leave.bump();
        };
        pool.execute(job.clone());
        pool.submit(job.clone());
        pool.keyed().execute(0, job.clone());
        pool.submit_after(Duration::from_millis(1), job.clone());
        thread::scope(|threads| {
            threads.spawn(|| pool.scope(|s| drop(s.spawn(&job))));
            threads.spawn(|| pool.fork(&job, &job));
            started.wait_for_arrivals(7);
            assert_eq!(pool.shutdown_now(), 0);
        });
        pool.shutdown();
        assert_eq!(ended.get(), 7);
    });
}

#[test]
fn a_drain_raises_no_flag() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, handle) = (occupy(&pool, 1), pool.submit(is_cancelled));
        pool.close();
        gate.open();
        assert!(!handle.join().unwrap());
    });
}

#[test]
fn a_cancelled_scope_returns_and_frees_its_room_while_strangers_block_every_worker() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(2).queue_capacity(9).build();
        let (gate, drops, strangers) = (occupy(&pool, 2), DropCounter::new(), Counter::new());
        pool.execute(strangers.job());
        let value = pool.scope(|s| {
            let spawn = |token| s.spawn(move || (drop(token), panic_quietly()).1);
            let early = Vec::from_iter((0..8).map(|_| spawn(drops.token())));
            assert!(pool.try_execute(|| ()).is_err());
            s.cancel();
            assert_eq!((drops.dropped(), pool.queued_count()), (8, 1));
            for _ in 0..8 {
                pool.try_execute(strangers.job()).unwrap();
            }
            // The queue is full again, but a job that is dropped needs no room.
            let late = spawn(drops.token());
            for handle in early.into_iter().chain([late]) {
                assert!(handle.join().unwrap_err().is_cancelled());
            }
            "the body's value"
        });
        assert_eq!((value, drops.dropped()), ("the body's value", 9));
        gate.open();
        pool.join();
        let stats = pool.stats();
        assert_eq!((strangers.get(), stats.cancelled, stats.queued), (9, 9, 0));
    });
}

#[test]
fn cancelling_a_scope_lets_a_blocked_submitter_in_and_spares_other_scopes() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).queue_capacity(2).build();
        let (gate, runs, same_pool) = (occupy(&pool, 1), Counter::new(), pool.clone());
        pool.scope(|outer| {
            outer.spawn(|| assert!(!is_cancelled()));
            pool.scope(|inner| {
                inner.spawn(panic_quietly);
                let job = runs.job();
                let submitter = blocked(move || same_pool.execute(job));
                inner.cancel();
                submitter.finish();
            });
            gate.open();
        });
        pool.join();
        assert_eq!((runs.get(), pool.stats().completed), (1, 3));
    });
}

#[test]
fn a_cancelled_scope_flags_and_waits_for_its_running_job() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            let (started, late_runs, mut has_ended) = (Gate::new(), Counter::new(), false);
            pool.scope(|s| {
                s.spawn(|| {
                    started.open();
                    wait_for_cancel();
                    s.spawn(late_runs.job());
                    has_ended = true;
                });
                started.wait();
                s.cancel();
            });
            assert!(has_ended && !is_cancelled());
            assert_eq!(late_runs.get(), 0);
        });
    });
}

#[test]
fn a_job_can_cancel_its_own_scope() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        outside_and_on_a_worker(&pool, |pool| {
            let (spawned, runs) = (Gate::new(), Counter::new());
            pool.scope(|s| {
                s.spawn(|| (spawned.wait(), s.cancel()).1);
                (0..600).for_each(|_| drop(s.spawn(runs.job())));
                spawned.open();
            });
            assert_eq!((runs.get(), pool.queued_count()), (0, 0));
        });
        pool.join();
        assert_eq!(pool.stats().cancelled, 1200);
    });
}

#[test]
fn a_cancel_that_races_with_spawns_runs_or_drops_each_job_once() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(3).queue_capacity(16).build();
        outside_and_on_a_worker(&pool, |pool| {
            for round in 0..200 {
                let drops = DropCounter::new();
                pool.scope(|s| {
                    for (n, token) in iter::repeat_with(|| drops.token()).take(40).enumerate() {
                        s.spawn(move || (n == round % 40).then(|| (s.cancel(), drop(token))));
                    }
                });
                assert_eq!(drops.dropped(), 40);
            }
        });
        pool.join();
        let stats = pool.stats();
        assert_eq!(stats.completed + stats.cancelled, 2 * 200 * 40 + 1);
        assert_eq!(stats.queued, 0);
    });
}

#[test]
fn a_cancelled_scope_ends_its_maps_early() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            for is_unordered in [false, true] {
                pool.scope(|s| {
                    let map = s.map(0.., |n: u32| (n == 20).then(|| s.cancel()));
                    let mut map = if is_unordered { map.unordered() } else { map };
                    map.by_ref().for_each(drop);
                    assert_eq!((map.next(), map.size_hint()), (None, (0, Some(0))));
                    assert_eq!(s.map(0..5, |n| n).count(), 0);
                });
            }
        });
    });
}

#[test]
fn a_job_that_a_scoped_map_runs_behind_a_backlog_sees_the_scopes_cancel() {
    const MANY: usize = 1100;

    /// For the only worker. Returns the flag that the last job saw before and after its cancel.
    fn read_until_cancelled<'scope>(s: &'scope Scope<'scope, '_>) -> (bool, bool) {
        (0..MANY).for_each(|_| drop(s.spawn(|| ())));
        let pulled = Counter::new();
        let counted = pulled.clone();
        let items = (1..).inspect(move |_| counted.bump());
        let map = s.map(items, move |n: usize| {
            (n == MANY).then(|| {
                assert_eq!(pulled.get(), n + 3, "the map has stopped reading ahead");
                let before = is_cancelled();
                s.cancel();
                (before, is_cancelled())
            })
        });
        map.look_ahead(4).flatten().last().unwrap()
    }

    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let same_pool = pool.clone();
        let owner =
            pool.submit(move || (same_pool.scope(|s| read_until_cancelled(s)), is_cancelled()));
        assert_eq!(owner.join().unwrap(), ((false, true), false));

        // A reader that is no part of the scope has no flag for the job to inherit. Its own scope is
        // opened on another thread, so that it does not descend from the map's.
        let flags = pool.scope(|s| {
            let read = || (read_until_cancelled(s), is_cancelled());
            let on_the_worker = || pool.scope(|other| other.spawn(read).join().unwrap());
            thread::scope(|threads| threads.spawn(on_the_worker).join().unwrap())
        });
        assert_eq!(flags, ((false, true), false));
    });
}

#[test]
fn a_cancelled_scope_still_raises_a_real_panic() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let run = || pool.scope(|s| drop(s.spawn(|| (s.cancel(), panic_quietly()))));
        assert_eq!(panic_message(run), "a deliberate panic");
    });
}

#[test]
fn a_try_scope_with_no_failure_runs_everything() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            let mut numbers = [0; 50];
            let result: Result<_, ()> = pool.try_scope(|s| {
                for number in &mut numbers {
                    s.spawn(move || {
                        s.spawn(move || {
                            *number += 1;
                            Ok(())
                        });
                        Ok(())
                    });
                }
                Ok("done")
            });
            assert_eq!((result, numbers), (Ok("done"), [1; 50]));
        });
    });
}

#[test]
fn the_first_error_comes_back_and_not_one_that_it_caused() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            let (started, spawned, runs) = (Gate::new(), Gate::new(), Counter::new());
            let result = pool.try_scope(|s| {
                s.spawn(|| {
                    started.open();
                    wait_for_cancel();
                    Err("cancelled")
                });
                started.wait();
                s.spawn(|| {
                    spawned.wait();
                    Err("the cause")
                });
                (0..1000).for_each(|_| s.spawn(|| (runs.bump(), Ok(())).1));
                spawned.open();
                Ok(())
            });
            assert_eq!((result, runs.get()), (Err("the cause"), 0));
        });
    });
}

#[test]
fn an_error_or_a_panic_of_the_body_cancels_the_jobs() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, runs) = (occupy(&pool, 1), Counter::new());
        let run = |end: fn() -> Result<(), u8>| {
            pool.try_scope(|s| {
                (0..10).for_each(|_| s.spawn(|| (runs.bump(), Ok(())).1));
                end()
            })
        };
        assert_eq!(run(|| Err(1)), Err(1));
        let message = panic_message(|| run(|| (panic_quietly(), Ok(())).1));
        assert_eq!(message, "a deliberate panic");
        assert_eq!((runs.get(), pool.stats().cancelled), (0, 20));
        gate.open();
    });
}

#[test]
fn whichever_comes_first_of_an_error_and_a_panic_comes_back() {
    type End = fn() -> Result<(), &'static str>;
    on_both_engines(|builder| {
        let (builder, reported) = counting_panics(builder);
        let pool = builder.num_threads(1).build();
        let run = |job: End, body: End| {
            pool.try_scope(|s| {
                s.spawn(job);
                wait_for_cancel();
                body()
            })
        };
        let early_panic: End = || panic::resume_unwind(Box::new("early"));
        let late_panic: End = || panic::resume_unwind(Box::new("late"));

        assert_eq!(run(|| Err("early"), || Err("late")), Err("early"));
        assert_eq!(panic_message(|| run(early_panic, || Err("late"))), "early");
        assert_eq!(reported.get(), 0);
        assert_eq!(run(|| Err("early"), late_panic), Err("early"));
        assert_eq!(panic_message(|| run(early_panic, late_panic)), "early");
        pool.join();
        assert_eq!((reported.get(), pool.panic_count()), (2, 2));
    });
}

#[test]
fn a_destructor_that_panics_in_the_cancel_does_not_replace_the_error() {
    on_both_engines(|builder| {
        let (builder, reported) = counting_panics(builder);
        let pool = builder.num_threads(1).build();
        let (gate, bomb) = (occupy(&pool, 1), defer(panic_quietly));
        let result: Result<(), _> = pool.try_scope(|s| {
            s.spawn(move || (drop(bomb), Ok(())).1);
            Err("the cause")
        });
        assert_eq!((result, reported.get()), (Err("the cause"), 1));
        gate.open();
    });
}

#[test]
fn cancelling_a_try_scope_is_not_an_error_but_a_refusal_is_a_panic() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let gate = occupy(&pool, 1);
        let cancelled = pool.try_scope(|s| {
            s.spawn(|| Err("it ran"));
            s.cancel();
            Ok(1)
        });
        assert_eq!(cancelled, Ok(1));
        gate.open();
        pool.close();
        let refused = || pool.try_scope(|s| (s.spawn(|| Err("it ran")), Ok(())).1);
        assert!(panic_message(refused).contains("the pool is closed"));
    });
}

#[test]
fn try_run_graph_returns_each_value_in_the_order_of_the_keys() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(2).build(), |pool| {
            let nodes = [(8, vec![2, 4]), (2, vec![1]), (4, vec![1]), (1, vec![])];
            let sum =
                |key: &u32, inputs: &[&u32]| Ok::<_, ()>(key + inputs.iter().copied().sum::<u32>());
            let values = pool.try_run_graph(&Graph::new(nodes).unwrap(), sum);
            assert_eq!(values.unwrap(), [16, 3, 5, 1]);
        });
    });
}

#[test]
fn try_run_graph_names_the_first_failure_and_starts_nothing_more() {
    on_both_engines(|builder| {
        outside_and_on_a_worker(&builder.num_threads(3).build(), |pool| {
            let nodes = [(0, None), (1, None), (2, None), (3, Some(1)), (4, Some(2))];
            let (started, runs) = (Gate::new(), Counter::new());
            started.open();
            let result = pool.try_run_graph(&Graph::new(nodes).unwrap(), |&key, _: &[&()]| {
                runs.bump();
                started.wait();
                started.wait_for_arrivals(3);
                match key {
                    2 => Err("the cause"),
                    0 => (wait_for_cancel(), Err("cancelled")).1,
                    _ => (wait_for_cancel(), Ok(())).1,
                }
            });
            let error = result.unwrap_err();
            assert_eq!((error.key(), error.error()), (&2, Some(&"the cause")));
            assert_eq!(error.to_string(), "step 2 failed: the cause");
            assert_eq!((error.into_error().unwrap(), runs.get()), ("the cause", 3));
        });
    });
}

#[test]
fn try_run_graph_names_a_step_that_panicked_or_was_discarded_or_refused() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let run = |pool: &ThreadPool| {
            let graph = Graph::new([("app", Some("lib")), ("lib", None)]).unwrap();
            let step = |_: &_, _: &[&()]| (panic_quietly(), Ok::<_, String>(())).1;
            let error = pool.try_run_graph(&graph, step).unwrap_err();
            assert_eq!((error.key(), error.error()), (&"lib", None));
            error.into_error().unwrap_err()
        };
        assert!(run(&pool).is_panic());

        let (gate, same_pool) = (occupy(&pool, 1), pool.clone());
        let runner = thread::spawn(move || run(&same_pool));
        eventually("the step is queued", || pool.queued_count() == 1);
        pool.shutdown_now();
        assert!(runner.join().unwrap().is_cancelled());
        assert!(run(&pool).is_closed());
        gate.open();
    });
}

#[test]
fn an_outcome_can_be_read_without_a_match() {
    on_both_engines(|builder| {
        let graph = Graph::new([(0, None), (1, None), (2, None), (3, Some(1))]).unwrap();
        let step = |&key: &u8, _: &[&u8]| match key {
            0 => Ok(10),
            1 => Err("failed"),
            _ => (panic_quietly(), Ok(0)).1,
        };
        let mut outcomes = builder.num_threads(1).build().run_graph(&graph, step);
        for (n, it) in outcomes.iter().enumerate() {
            let kinds = [
                it.is_done(),
                it.is_failed(),
                it.is_aborted(),
                it.is_skipped(),
            ];
            assert_eq!(kinds, [0, 1, 2, 3].map(|kind| kind == n));
            assert_eq!(it.value(), (n == 0).then_some(&10));
            assert_eq!(it.error(), (n == 1).then_some(&"failed"));
            assert_eq!(it.job_error().is_some_and(JobError::is_panic), n == 2);
        }
        assert_eq!(outcomes.remove(0).ok(), Some(10));
        assert_eq!(outcomes.remove(0).err(), Some("failed"));
    });
}

#[test]
fn a_handle_that_cancels_on_drop_drops_or_flags_its_job() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        assert_eq!(pool.submit(|| 1).cancel_on_drop().join().unwrap(), 1);

        let (started, runs) = (Gate::new(), Counter::new());
        let arrived = started.clone();
        let running = pool.submit(move || (arrived.open(), wait_for_cancel()));
        started.wait();
        drop(pool.submit(runs.job()).cancel_on_drop());
        drop(pool.keyed().submit(0, runs.job()).cancel_on_drop());
        let timer = pool.submit_after(Duration::from_secs(3600), runs.job());
        drop(timer.cancel_on_drop());
        drop(running.cancel_on_drop());
        pool.shutdown();
        let stats = pool.stats();
        assert_eq!((runs.get(), stats.cancelled, stats.panicked), (0, 3, 0));
    });
}

#[test]
fn no_call_that_timed_out_with_cancel_on_drop_runs() {
    on_both_engines(|builder| {
        // Half of the calls are queued when they time out, and the others still wait for room.
        let pool = builder.num_threads(4).queue_capacity(30).build();
        let (gate, runs) = (occupy(&pool, 4), Counter::new());
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().build().unwrap().block_on(async {
            let calls = (0..60).map(|_| {
                let call = pool.submit_async(runs.job()).cancel_on_drop();
                tokio::spawn(async { tokio::time::timeout(Duration::from_millis(5), call).await })
            });
            for call in Vec::from_iter(calls) {
                assert!(call.await.unwrap().is_err());
            }
        });
        assert_eq!(pool.queued_count(), 0);
        for _ in 0..30 {
            pool.try_execute(|| ()).unwrap();
        }
        gate.open();
        pool.join();
        assert_eq!(runs.get(), 0);
    });
}

#[test]
fn a_dropped_submit_runs_only_if_it_was_queued_and_does_not_cancel_on_drop() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, kept, lost) = (occupy(&pool, 1), Counter::new(), Counter::new());
        let keyed = pool.keyed();
        drop(pool.submit_async(lost.job()));
        drop(pool.submit_async(lost.job()).cancel_on_drop());
        Task::pending_on(&mut pool.submit_async(kept.job()));
        Task::pending_on(&mut pool.submit_async(lost.job()).cancel_on_drop());
        Task::pending_on(&mut keyed.submit_async(0, lost.job()).cancel_on_drop());
        gate.open();
        block_on(keyed.submit_async(0, kept.job()).cancel_on_drop()).unwrap();
        pool.join();
        assert_eq!((kept.get(), lost.get(), pool.stats().cancelled), (2, 0, 2));
    });
}

#[test]
fn submit_has_the_auto_traits_of_a_handle() {
    fn check<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static>() {}
    check::<Submit<u8>>();
    check::<Submit<(Cell<u8>, PhantomPinned)>>();
    check::<Submit<Box<dyn FnOnce(Rc<u8>) + Send>>>();

    // The future borrows nothing, so it outlives the handle to its pool and does not keep that open.
    on_both_engines(|builder| {
        let call = builder.num_threads(1).build().submit_async(|| 1);
        assert!(block_on(call).unwrap_err().is_closed());
    });
}

#[test]
fn a_job_error_becomes_an_io_error_that_is_not_retried() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let (gate, handle) = (occupy(&pool, 1), pool.submit(|| ()));
        assert!(handle.cancel());
        let error = io::Error::from(handle.join().unwrap_err());
        assert_eq!(error.kind(), io::ErrorKind::Other);
        assert_eq!(error.to_string(), "the job was cancelled");
        assert!(error.downcast::<JobError>().unwrap().is_cancelled());
        gate.open();
    });
}

/// A cancel that went through the queue would take minutes.
#[test]
fn scopes_fail_behind_a_long_queue_without_going_through_it() {
    on_both_engines(|builder| {
        let pool = builder.num_threads(1).build();
        let gate = occupy(&pool, 1);
        pool.execute_batch((0..1_000_000).map(|_| || ()));
        for _ in 0..20_000 {
            let failed = pool.try_scope(|s| {
                s.spawn(|| unreachable!());
                Err::<(), _>("no")
            });
            assert_eq!(failed, Err("no"));
        }
        assert_eq!(pool.shutdown_now(), 1_000_000);
        gate.open();
    });
}

#[test]
fn a_spawn_that_waits_for_room_returns_when_its_scope_is_cancelled() {
    on_both_engines(|builder| {
        let (pool, ran) = (
            builder.num_threads(1).queue_capacity(1).build(),
            Counter::new(),
        );
        let busy = occupy(&pool, 1);
        pool.execute(|| ());
        pool.scope(|s| {
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    common::eventually("the spawn waits", || pool.stats().blocked == 1);
                    s.cancel();
                });
                assert!(s.spawn(ran.job()).join().unwrap_err().is_cancelled());
            });
        });
        let stats = pool.stats();
        assert_eq!(
            (ran.get(), stats.blocked, stats.cancelled, stats.rejected),
            (0, 0, 1, 0)
        );
        busy.open();
    });
}

#[test]
fn a_destructor_that_joins_a_later_job_of_a_cancelled_scope_finds_it_cancelled() {
    on_both_engines(|builder| {
        let (pool, seen) = (builder.num_threads(1).build(), Counter::new());
        let busy = occupy(&pool, 1);
        let cancel_with_join = || {
            pool.scope(|s| {
                let (sender, later) = std::sync::mpsc::channel::<millpond::ScopedJobHandle<()>>();
                let seen = &seen;
                let joins = common::defer(move || {
                    assert!(later.recv().unwrap().join().unwrap_err().is_cancelled());
                    seen.bump();
                });
                s.spawn(move || drop(joins));
                sender.send(s.spawn(|| ())).unwrap();
                std::thread::scope(|threads| drop(threads.spawn(|| s.cancel())));
            });
        };
        cancel_with_join();
        pool.fork(cancel_with_join, || ());
        assert_eq!(seen.get(), 2);
        busy.open();
    });
}
