//! The calls that a step picks from.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{mem, thread};

use millpond::{Graph, JobHandle, Priority, ThreadPool, chunks, is_cancelled};

use crate::common::waiting::block_on;
use crate::world::{KEYS, MAX_DEPTH, Step};

pub const CALLS: [fn(&mut Step); 17] = [
    execute,
    submit,
    submit_async,
    scope,
    try_scope,
    fork,
    loops,
    map,
    set,
    graph,
    timer,
    periodic,
    keyed,
    future,
    future_that_awaits,
    handler,
    manage,
];

impl Step {
    fn pool(&mut self) -> ThreadPool {
        match self.rng.u8(..6) {
            4 | 5 => self.world.other.clone(),
            0 => self.world.pool.with_priority(Priority::High),
            1 => self.world.pool.with_priority(Priority::Low),
            _ => self.world.pool.clone(),
        }
    }

    fn delay(&mut self) -> Duration {
        Duration::from_micros(self.rng.u64(..300))
    }

    fn children(&mut self) -> (Vec<u64>, Vec<Step>) {
        let children = (0..self.rng.usize(..5)).map(|_| self.child());
        children.map(|child| (child.seed(), child)).unzip()
    }

    /// Only such a step may block on a future, which runs nothing meanwhile.
    fn is_outside(&self) -> bool {
        self.depth == MAX_DEPTH
    }

    /// Gives `submit` a child, and does one of the things that can be done with a handle.
    fn with_handle(&mut self, submit: impl FnOnce(Step) -> Option<JobHandle<u64>>) {
        let child = self.child();
        let seed = child.seed();
        let Some(handle) = submit(child) else { return };
        if self.rng.bool() {
            handle.wait_timeout(self.delay());
        }
        match self.rng.u8(..6) {
            0 => drop(handle),
            1 => drop(handle.cancel_on_drop()),
            2 => {
                let was_dropped = handle.cancel();
                match handle.join() {
                    Err(error) if error.is_cancelled() => {}
                    result => {
                        assert!(!was_dropped, "a job ran after it was cancelled");
                        self.world.check_result(seed, result);
                    }
                }
            }
            3 if self.is_outside() => self.world.check_result(seed, block_on(handle)),
            _ => self.world.check_result(seed, handle.join()),
        }
    }
}

fn execute(step: &mut Step) {
    let (pool, child) = (step.pool(), step.child());
    let job = |child: Step| move || _ = child.run_or_panic();
    match step.rng.u8(..5) {
        0 => pool.execute(job(child)),
        1 => _ = pool.try_execute(job(child)),
        2 => _ = pool.execute_timeout(job(child), step.delay()),
        3 => pool.execute_batch(step.children().1.into_iter().map(job)),
        _ => {
            let large = [child.seed(); 40];
            pool.execute(move || {
                let world = Arc::clone(&child.world);
                world.check(large == [child.run(); 40], "a large closure changed");
            });
        }
    }
}

fn submit(step: &mut Step) {
    let (pool, waits) = (step.pool(), step.rng.bool());
    step.with_handle(|child| match waits {
        true => Some(pool.submit(|| child.run_or_panic())),
        false => pool.try_submit(|| child.run_or_panic()).ok(),
    });
}

fn submit_async(step: &mut Step) {
    let (child, key) = (step.child(), (step.depth - 1, 0));
    let seed = child.seed();
    let mut submit = match step.rng.bool() {
        true => step.pool().submit_async(|| child.run_or_panic()),
        false => (step.world.keyed).submit_async(key, move || child.run_under(key)),
    };
    if step.is_outside() && step.rng.bool() {
        return step.world.check_result(seed, block_on(submit));
    }
    if step.rng.bool() {
        submit = submit.cancel_on_drop();
    }
    drop(futures::FutureExt::now_or_never(submit));
}

fn scope(step: &mut Step) {
    let ((seeds, children), cancels) = (step.children(), step.rng.u8(..4) == 0);
    let mut results = vec![0; seeds.len()];
    step.pool().scope(|s| {
        for (child, result) in children.into_iter().zip(&mut results) {
            let handle = match step.rng.bool() {
                true => s.spawn(|| *result = child.run()),
                false => s.spawn(|| _ = s.spawn(|| *result = child.run())),
            };
            if step.rng.bool() {
                handle.join().unwrap_or_else(|error| panic!("{error}"));
            }
        }
        if cancels {
            s.cancel();
        }
    });
    assert!(cancels || results == seeds);
}

fn try_scope(step: &mut Step) {
    let (seeds, children) = step.children();
    let result = step.pool().try_scope(|s| {
        children
            .into_iter()
            .for_each(|child| s.spawn(|| run_or_fail(child).map(drop)));
        Ok(())
    });
    assert_fails_with_one_of(&seeds, result.err());
}

fn fails(seed: u64) -> bool {
    seed % 5 == 0
}

fn run_or_fail(step: Step) -> Result<u64, u64> {
    let seed = step.run();
    if fails(seed) { Err(seed) } else { Ok(seed) }
}

fn assert_fails_with_one_of(seeds: &[u64], error: Option<u64>) {
    match error {
        Some(seed) => assert!(fails(seed) && seeds.contains(&seed)),
        None => assert!(!seeds.iter().copied().any(fails)),
    }
}

fn fork(step: &mut Step) {
    let (a, b) = (step.child(), step.child());
    let seeds = (a.seed(), b.seed());
    assert_eq!(step.pool().fork(|| a.run(), || b.run()), seeds);
}

fn loops(step: &mut Step) {
    let (pool, (seeds, children)) = (step.pool(), step.children());
    match step.rng.u8(..5) {
        4 => {
            let run = |mut all: Vec<u64>, pair: Vec<Step>| {
                (all.extend(pair.into_iter().map(Step::run)), all).1
            };
            assert_eq!(
                pool.fold(chunks(children, 2), Vec::new, run, |a, b| [a, b].concat()),
                seeds
            );
        }
        0 => assert_eq!(pool.map_collect(children, Step::run), seeds),
        1 => pool.for_each((children, &seeds), |(child, &seed)| {
            assert_eq!(child.run(), seed)
        }),
        2 => {
            let result = pool.try_for_each(children, |child| run_or_fail(child).map(drop));
            assert_fails_with_one_of(&seeds, result.err());
        }
        _ => {
            let all = pool.map_reduce(children, |child| vec![child.run()], |a, b| [a, b].concat());
            assert_eq!(all.unwrap_or_default(), seeds);
        }
    }
}

fn map(step: &mut Step) {
    let (pool, (mut seeds, children)) = (step.pool(), step.children());
    let (look_ahead, wanted) = (step.rng.usize(1..4), step.rng.usize(..6));
    let results: Vec<u64> = match step.rng.u8(..5) {
        3 => pool
            .map(children, Step::run)
            .read_in_background()
            .take(wanted)
            .collect(),
        4 => pool.scope(|s| {
            s.map(children, Step::run)
                .read_in_background()
                .take(wanted)
                .collect()
        }),
        0 => pool
            .map(children, Step::run)
            .look_ahead(look_ahead)
            .take(wanted)
            .collect(),
        1 => pool.scope(|s| s.map(children, Step::run).take(wanted).collect()),
        _ => {
            let mut results = Vec::from_iter(pool.map(children, Step::run).unordered());
            results.sort_unstable();
            seeds.sort_unstable();
            return assert_eq!(results, seeds);
        }
    };
    seeds.truncate(wanted);
    assert_eq!(results, seeds);
}

fn set(step: &mut Step) {
    let (mut set, (seeds, children)) = (step.pool().job_set(), step.children());
    children
        .into_iter()
        .for_each(|child| set.submit(|| child.run_or_panic()));
    if step.rng.u8(..4) == 0 {
        set.cancel_all();
    }
    for left in (1..=seeds.len()).rev().take(step.rng.usize(..6)) {
        assert_eq!(set.len(), left);
        let result = match step.is_outside() && step.rng.bool() {
            true => block_on(set.join_next_async()),
            false => set.join_next(),
        };
        assert!(result.unwrap().iter().all(|seed| seeds.contains(seed)));
    }
}

fn graph(step: &mut Step) {
    let (seeds, children) = step.children();
    let children = Vec::from_iter(children.into_iter().map(|child| Mutex::new(Some(child))));
    let needs = |node| (node, Vec::from_iter((0..node).filter(|_| step.rng.bool())));
    let graph = Graph::new((0..seeds.len()).map(needs)).unwrap();
    let run = |&node: &usize, _: &[&u64]| {
        let child = children[node].lock().unwrap().take();
        run_or_fail(child.unwrap())
    };
    if step.rng.bool() {
        for (outcome, seed) in step.pool().run_graph(&graph, run).iter().zip(&seeds) {
            assert!(
                outcome
                    .value()
                    .or(outcome.error())
                    .is_none_or(|own| own == seed)
            );
            assert!(!outcome.is_aborted() || step.world.is_ending());
        }
        return;
    }
    match step.pool().try_run_graph(&graph, run) {
        Ok(results) => assert_eq!(results, seeds),
        Err(error) => match error.error() {
            Some(&seed) => assert_eq!(seed, seeds[*error.key()]),
            None => assert!(step.world.is_ending()),
        },
    }
}

fn timer(step: &mut Step) {
    let (pool, delay, start) = (step.pool(), step.delay(), Instant::now());
    if step.rng.u8(..4) == 0 {
        let child = step.child();
        return drop(
            pool.submit_after(Duration::MAX, || child.run())
                .cancel_on_drop(),
        );
    }
    step.with_handle(|child| {
        Some(pool.submit_after(delay, move || {
            child
                .world
                .check(start.elapsed() >= delay, "a timer ran early");
            child.run_or_panic()
        }))
    });
}

fn periodic(step: &mut Step) {
    let (mut children, period) = (step.children().1, step.delay() + Duration::from_micros(50));
    let handle =
        (step.pool()).submit_every(period, move || _ = children.pop().map(Step::run_or_panic));
    if step.rng.u8(..8) > 0 {
        thread::sleep(step.delay());
        handle.cancel();
        assert!(!handle.join().unwrap_err().is_panic());
    }
}

fn keyed(step: &mut Step) {
    let (keyed, key) = (
        step.world.keyed.clone(),
        (step.depth - 1, step.rng.usize(..KEYS)),
    );
    let job = |child: Step| move || _ = child.run_under(key);
    let shared = step.world.shared.clone();
    match step.rng.u8(..6) {
        4 | 5 => step.with_handle(|child| Some(shared.submit(key, || child.run_or_panic()))),
        0 => keyed.execute(key, job(step.child())),
        1 => _ = keyed.try_execute(key, job(step.child())),
        2 => step.with_handle(|child| Some(keyed.submit(key, move || child.run_under(key)))),
        _ => step.with_handle(|child| keyed.try_submit(key, move || child.run_under(key)).ok()),
    }
}

/// A future that is woken by itself, or by a thread of its own.
fn future(step: &mut Step) {
    let (pool, wakes_itself) = (step.pool(), step.rng.bool());
    let mut has_waited = false;
    let wait = poll_fn(move |context| {
        if mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        match wakes_itself {
            true => waker.wake(),
            false => _ = thread::spawn(|| waker.wake()),
        }
        Poll::Pending
    });
    step.with_handle(|child| {
        Some(pool.spawn_future(async {
            wait.await;
            child.run_or_panic()
        }))
    });
}

fn future_that_awaits(step: &mut Step) {
    let (pool, inner, sleep) = (step.pool(), step.pool(), step.pool().sleep(step.delay()));
    let (sleeps, is_timer) = (step.rng.bool(), step.rng.bool());
    step.with_handle(|child| {
        let (world, seed) = (Arc::clone(&child.world), child.seed());
        Some(pool.spawn_future(async move {
            if sleeps {
                sleep.await;
            }
            let result = match is_timer {
                true => {
                    inner
                        .submit_after(Duration::ZERO, || child.run_or_panic())
                        .await
                }
                false => inner.submit(|| child.run_or_panic()).await,
            };
            world.check_result(seed, result);
            seed
        }))
    });
}

/// A handler makes no call, so that the two pools never wait for each other.
fn handler(step: &mut Step) {
    let handlers = step.world.handlers.clone();
    let leaf = |child: Step| Step::new(&child.world, child.seed(), 0);
    match step.rng.u8(..5) {
        0 => _ = handlers.send(leaf(step.child())),
        1 => _ = handlers.try_send(leaf(step.child())),
        2 => _ = handlers.send_timeout(leaf(step.child()), step.delay()),
        3 => step.with_handle(|child| handlers.try_submit(leaf(child)).ok()),
        _ => step.with_handle(|child| Some(handlers.submit(leaf(child)))),
    }
}

fn manage(step: &mut Step) {
    let mut pool = step.pool();
    match step.rng.u8(..4) {
        0 => pool.set_num_threads(step.rng.usize(1..=4)),
        1 => step
            .world
            .handlers
            .clone()
            .set_num_threads(step.rng.usize(1..=4)),
        2 if step.is_outside() => {
            assert!(!is_cancelled() && pool.worker_index().is_none());
            pool.join_timeout(step.delay());
        }
        // A count that had gone below zero would wrap round.
        _ => assert!(pool.stats().queued < 1 << 20),
    }
}
