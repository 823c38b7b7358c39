mod chunks;
mod deque;
mod engine;
mod halves;
mod idleness;
mod levels;
mod overdraft;
mod parking;
mod pool;
mod queue;
mod ranges;
mod spurious;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

/// Explores every schedule of `model` with up to `preemptions` forced switches, and checks that its
/// results are exactly the `expected` ones. No limit on time or schedules can cut it short.
fn check<T: Ord + Debug + Send + 'static>(
    preemptions: usize,
    expected: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_duration = None;
    builder.max_permutations = None;
    builder.max_branches = 10_000;

    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let record = Arc::clone(&seen);
    builder.check(move || {
        let outcome = crate::base::sync::thread::run_model(&model);
        record.lock().unwrap().insert(outcome);
    });
    assert_eq!(*seen.lock().unwrap(), BTreeSet::from_iter(expected));
}

/// Explores what follows twice: with this thread going first, and with the others. loom can miss a
/// race between a load and a later thread's load-then-CAS, but finds it from the other side.
fn in_either_order() {
    // loom also tries a spurious return from this wait, and yields as it does so.
    let coin = loom::sync::Notify::new();
    coin.notify();
    coin.wait();
}
