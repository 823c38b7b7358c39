//! A waiter runs what its job is waiting for, through futures and across pools, and nothing else.

mod common;

use std::thread;
use std::time::Duration;

use common::waiting::blocked;
use common::{Counter, Gate, occupy, on_both_engines};
use millpond::{Graph, ThreadPool};

type Call = fn(&ThreadPool, Box<dyn FnOnce() -> u32 + Send>) -> u32;

/// Each way to wait for a job of a pool.
const CALLS: [Call; 9] = [
    |pool, job| pool.submit(job).join().unwrap(),
    |pool, job| pool.scope(|s| s.spawn(job).join().unwrap()),
    |pool, job| {
        let mut result = 0;
        pool.scope(|s| drop(s.spawn(|| drop(s.spawn(|| result = job())))));
        result
    },
    |pool, job| {
        pool.submit_after(Duration::from_millis(1), job)
            .join()
            .unwrap()
    },
    |pool, job| {
        let keyed = pool.keyed();
        keyed.execute(0, || ());
        keyed.submit(0, job).join().unwrap()
    },
    |pool, job| pool.map([job], |job| job()).sum(),
    |pool, job| {
        pool.map([job], |job| job())
            .unordered()
            .read_in_background()
            .sum()
    },
    |pool, job| {
        let mut set = pool.job_set();
        set.submit(job);
        set.join_next().unwrap().unwrap()
    },
    |pool, job| {
        let (graph, job) = (
            Graph::new([(0, vec![]), (1, vec![0])]).unwrap(),
            std::sync::Mutex::new(Some(job)),
        );
        let step = |&node: &u32, _: &[&u32]| {
            Ok::<_, ()>(if node == 1 {
                job.lock().unwrap().take().unwrap()()
            } else {
                0
            })
        };
        pool.try_run_graph(&graph, step).unwrap()[1]
    },
];

#[test]
fn two_pools_whose_jobs_wait_for_each_others_end() {
    on_both_engines(|builder| {
        for (there, back) in CALLS
            .into_iter()
            .flat_map(|there| CALLS.map(|back| (there, back)))
        {
            let builder = builder.clone().num_threads(2);
            let (a, b) = (builder.clone().build(), builder.build());
            let job = |_| {
                let (a, b) = (a.clone(), b.clone());
                a.clone()
                    .submit(move || there(&b, Box::new(move || back(&a, Box::new(|| 1)))))
            };
            let handles = Vec::from_iter((0..8).map(job));
            assert_eq!(
                handles
                    .into_iter()
                    .flat_map(|handle| handle.join())
                    .sum::<u32>(),
                8
            );
        }
    });
}

#[test]
fn another_pools_job_is_left_to_its_workers_while_one_of_them_is_not_blocked() {
    on_both_engines(|builder| {
        for call in CALLS {
            let builder = builder.clone().num_threads(1);
            let (a, b, ran) = (builder.clone().build(), builder.build(), Counter::new());
            let (busy, count) = (occupy(&b, 1), ran.clone());
            let waiter = a.submit(move || {
                let same = b.clone();
                call(
                    &b,
                    Box::new(move || (count.bump(), same.worker_index().map_or(0, |_| 1)).1),
                )
            });
            assert!(!waiter.wait_timeout(Duration::from_millis(10)));
            assert_eq!(ran.get(), 0);
            busy.open();
            assert_eq!(waiter.join().unwrap(), 1);
        }
    });
}

#[test]
fn a_stalled_pool_gives_a_waiter_only_its_own_job_and_an_outside_thread_none() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(1);
        let (a, b, c) = (
            builder.clone().build(),
            builder.clone().build(),
            builder.build(),
        );
        let (gate, strangers) = (Gate::new(), Counter::new());
        let slow = c.submit(gate.job());
        b.execute(move || slow.join().unwrap());
        let stranger = b.submit(strangers.job());
        let outsider = blocked(move || stranger.join().unwrap());
        let same = b.clone();
        let waiter = a.submit(move || {
            same.submit(|| thread::current().id()).join().unwrap() == thread::current().id()
        });
        assert!(waiter.join().unwrap());
        assert_eq!(strangers.get(), 0);
        gate.open();
        outsider.finish();
        b.join();
        assert_eq!((b.stats().completed, b.stats().queued), (3, 0));
    });
}

#[test]
fn a_worker_can_shut_down_a_pool_whose_job_waits_for_its_own_pool() {
    on_both_engines(|builder| {
        let builder = builder.num_threads(1);
        let (a, b) = (builder.clone().build(), builder.build());
        let job = a.clone().submit(move || {
            let inner = b.submit(move || a.submit(|| 7).join().unwrap());
            b.shutdown();
            inner.join().unwrap()
        });
        assert_eq!(job.join().unwrap(), 7);
    });
}

#[cfg(feature = "futures")]
mod through_futures {
    use std::pin::Pin;
    use std::sync::Barrier;

    use futures::StreamExt as _;
    use futures::future::{Either, select};
    use futures::stream::FuturesUnordered;

    use super::*;

    type Boxed = Pin<Box<dyn Future<Output = u32> + Send>>;

    /// Each way for a future to wait for a job.
    const AWAITS: [fn(ThreadPool) -> Boxed; 8] = [
        |pool| Box::pin(async move { pool.submit(|| 1).await.unwrap() }),
        |pool| Box::pin(async move { pool.submit_async(|| 1).await.unwrap() }),
        |pool| {
            Box::pin(async move {
                pool.submit_after(Duration::from_millis(2), || 1)
                    .await
                    .unwrap()
            })
        },
        |pool| Box::pin(async move { (pool.sleep(Duration::from_millis(2)).await, 1).1 }),
        |pool| Box::pin(async move { pool.spawn_future(AWAITS[2](pool.clone())).await.unwrap() }),
        |pool| {
            let keyed = pool.keyed();
            keyed.execute(0, || ());
            Box::pin(async move { keyed.submit_async(0, || 1).await.unwrap() })
        },
        |pool| {
            let mut set = pool.job_set();
            (0..3).for_each(|n| set.submit(move || n % 2));
            Box::pin(async move {
                let mut sum = 0;
                while let Some(result) = set.join_next_async().await {
                    sum += result.unwrap();
                }
                sum
            })
        },
        // This gives each handle a waker of its own, and polls only those that are woken.
        |pool| {
            let handles = FuturesUnordered::from_iter(
                (0..50).map(|n| pool.submit(move || u32::from(n == 7))),
            );
            Box::pin(handles.fold(0, |sum, result| async move { sum + result.unwrap() }))
        },
    ];

    #[test]
    fn every_item_of_a_loop_joins_a_future_that_awaits_a_job() {
        on_both_engines(|builder| {
            for (workers, awaits) in [1, 3]
                .into_iter()
                .flat_map(|n| AWAITS.map(|awaits| (n, awaits)))
            {
                let pool = builder.clone().num_threads(workers).build();
                let item = |_| pool.spawn_future(awaits(pool.clone())).join().unwrap();
                let run = || pool.map_reduce(0..8, item, |a, b| a + b);
                assert_eq!(run(), Some(8));
                assert_eq!(pool.scope(|s| s.spawn(run).join().unwrap()), Some(8));
            }
        });
    }

    #[test]
    fn a_future_that_was_polled_before_the_join_is_helped_too() {
        on_both_engines(|builder| {
            for awaits in AWAITS {
                let (pool, polled) = (builder.clone().num_threads(1).build(), Gate::new());
                let (own, hold) = (pool.clone(), occupy(&pool, 1));
                // The worker polls the future, and then takes the joiner before anything that the future submits.
                let future = pool.spawn_future({
                    let polled = polled.clone();
                    async move { (polled.open(), awaits(own).await).1 }
                });
                let joiner = pool.submit(move || (polled.wait(), future.join().unwrap()).1);
                hold.open();
                assert_eq!(joiner.join().unwrap(), 1);
            }
        });
    }

    #[test]
    fn a_future_on_another_pool_may_await_a_job_of_the_joiners() {
        on_both_engines(|builder| {
            for awaits in AWAITS {
                let builder = builder.clone().num_threads(1);
                let (a, b) = (builder.clone().build(), builder.build());
                let job = a.clone().submit(move || {
                    b.spawn_future(async move { awaits(a).await })
                        .join()
                        .unwrap()
                });
                assert_eq!(job.join().unwrap(), 1);
            }
        });
    }

    #[test]
    fn the_joiner_leaves_what_the_future_no_longer_awaits_and_is_not_held_by_a_loser() {
        on_both_engines(|builder| {
            let (pool, ran) = (builder.num_threads(1).build(), Counter::new());
            let (own, count) = (pool.clone(), ran.clone());
            let race = async move {
                let stranger = own.submit(count.job());
                let Either::Left(_) = select(own.submit(|| ()), own.submit(count.job())).await
                else {
                    unreachable!("the older job runs first");
                };
                let endless = own.spawn_future(std::future::poll_fn(|context| {
                    context.waker().wake_by_ref();
                    std::task::Poll::<()>::Pending
                }));
                let far_off = own.submit_after(Duration::MAX, || ()).cancel_on_drop();
                select(
                    select(endless.cancel_on_drop(), far_off),
                    own.sleep(Duration::from_millis(2)),
                )
                .await;
                (stranger.is_finished(), count.get())
            };
            let joiner = pool
                .clone()
                .submit(move || pool.spawn_future(race).join().unwrap());
            assert_eq!(joiner.join().unwrap(), (false, 0));
        });
    }

    #[test]
    fn the_joiner_leaves_an_awaited_job_to_an_idle_worker_and_so_sees_a_timeout() {
        on_both_engines(|builder| {
            let pool = builder.num_threads(4).build();
            // A round in which the system holds the idle workers back is repeated.
            common::eventually("the timeout ends the join", || {
                let (own, (done, is_done)) = (pool.clone(), std::sync::mpsc::channel::<()>());
                let slow = move || _ = is_done.recv_timeout(Duration::from_millis(500));
                let race = async move {
                    matches!(
                        select(own.submit(slow), own.sleep(Duration::from_millis(2))).await,
                        Either::Right(_)
                    )
                };
                let own = pool.clone();
                let has_timed_out = pool
                    .submit(move || own.spawn_future(race).join().unwrap())
                    .join()
                    .unwrap();
                drop(done);
                has_timed_out
            });
        });
    }

    #[test]
    fn the_joiner_of_a_future_that_awaits_a_set_can_reach_each_of_its_jobs() {
        on_both_engines(|builder| {
            let (pool, gate) = (builder.num_threads(2).build(), Gate::new());
            let own = pool.clone();
            let all = async move {
                let mut set = own.job_set();
                set.submit(gate.job());
                gate.wait_for_arrivals(1);
                set.submit(|| ());
                set.submit(move || gate.open());
                while set.join_next_async().await.is_some() {}
            };
            pool.clone()
                .submit(move || pool.spawn_future(all).join().unwrap())
                .join()
                .unwrap();
        });
    }

    #[test]
    fn a_long_chain_of_futures_needs_neither_stack_nor_quadratic_time() {
        fn chain(pool: ThreadPool, depth: u32) -> Boxed {
            Box::pin(async move {
                match depth {
                    0 => 0,
                    _ => {
                        1 + pool
                            .spawn_future(chain(pool.clone(), depth - 1))
                            .await
                            .unwrap()
                    }
                }
            })
        }
        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let joiner = pool.clone().submit(move || {
                pool.spawn_future(chain(pool.clone(), 50_000))
                    .join()
                    .unwrap()
            });
            assert_eq!(joiner.join().unwrap(), 50_000);
        });
    }

    #[test]
    fn a_handle_that_outlives_one_future_is_helped_in_the_next() {
        use std::pin::Pin;
        use std::task::{Context, Waker};

        on_both_engines(|builder| {
            let pool = builder.num_threads(1).build();
            let joiner = pool.clone().submit(move || {
                // One type of future, so that the second is likely to get the address of the first.
                let pass = |mut handle: millpond::JobHandle<u32>, only_peeks: bool| {
                    let future = async move {
                        let large = [0_u8; 500];
                        let outcome = if only_peeks {
                            _ = Pin::new(&mut handle).poll(&mut Context::from_waker(Waker::noop()));
                            Err(handle)
                        } else {
                            Ok(handle.await.unwrap())
                        };
                        std::hint::black_box(&large);
                        outcome
                    };
                    pool.spawn_future(future).join().unwrap()
                };
                let handle = pool.submit_after(Duration::from_millis(50), || 7);
                pass(pass(handle, true).unwrap_err(), false).ok()
            });
            assert_eq!(joiner.join().unwrap(), Some(7));
        });
    }

    #[test]
    fn a_joiner_is_woken_when_the_key_of_an_awaited_job_comes_free() {
        on_both_engines(|builder| {
            let (pool, gate) = (builder.num_threads(2).build(), Gate::new());
            let (keyed, own, held) = (pool.keyed(), pool.clone(), Gate::new());
            keyed.execute(0, gate.job());
            gate.wait_for_arrivals(1);
            let both = std::sync::Arc::new(Barrier::new(2));
            let waiting = both.clone();
            let future = async move { (keyed.submit(0, || 1), waiting.wait()).0.await.unwrap() };
            let joiner = pool.submit(move || own.spawn_future(future).join().unwrap());
            both.wait();
            // The key's worker goes on to this, and leaves the awaited job behind it.
            pool.execute(held.job());
            gate.open();
            assert_eq!(joiner.join().unwrap(), 1);
            held.open();
        });
    }
}
