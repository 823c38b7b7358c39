//! The jobs of one key.

use std::sync::Arc;

use super::probes::{Answer, Borrowed, Fate, Gate, OpenOnDrop, Progress, Witness};
use super::{
    audit, builder, clean_up, in_either_order, on_a_worker, settle, start_asleep, start_held,
};
use crate::api::handle::JobHandle;
use crate::api::keyed::Keyed;
use crate::api::pool::ThreadPool;
use crate::base::config::Backend;
use crate::base::sync::thread;
use crate::models::check;

/// The second job joins the key's record, or makes a new one that the other worker may take. Returns
/// how many jobs had run before it was submitted.
#[test]
fn a_key_empties_against_its_next_submit() {
    check(2, 0..=1, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 2)), Progress::new());
        let (keyed, account) = (pool.keyed(), Arc::new(Borrowed::new()));
        let submit = |turn| {
            let (account, note_run) = (Arc::clone(&account), progress.job());
            keyed.execute((), move || {
                if account.touch() == turn {
                    note_run();
                }
            });
        };
        submit(0);
        in_either_order();
        let already = progress.count();
        submit(1);
        progress.wait_for(2);
        drop(keyed);
        clean_up(pool);
        already
    });
}

/// A key whose first job runs until the gate opens, and whose second waits behind it.
struct BusyKey {
    keyed: Keyed<()>,
    gate: Gate,
    first: Progress,
    second: Witness,
}

impl BusyKey {
    /// Also returns the handle of the second job, which says how many jobs it has seen before it.
    fn new(pool: &ThreadPool) -> (Self, JobHandle<usize>) {
        let (keyed, gate) = (pool.keyed(), Gate::new());
        let (first, second) = (Progress::new(), Witness::default());
        let account = Arc::new(Borrowed::new());
        let (wait, note_end, same_account) = (gate.job(), first.job(), Arc::clone(&account));
        settle(|| {
            keyed.execute((), move || {
                wait();
                same_account.touch();
                note_end();
            })
        });
        let note_run = second.job();
        let handle = settle(|| {
            keyed.submit((), move || {
                note_run();
                account.touch()
            })
        });
        (
            Self {
                keyed,
                gate,
                first,
                second,
            },
            handle,
        )
    }
}

/// The cancel removes the key's line and its proxy, which the worker may have popped. The key's next job
/// needs both that job's room and a new proxy.
fn a_keys_only_job_against_cancel(backend: Backend) -> Fate {
    let pool = start_asleep(builder(backend, 1).queue_capacity(1));
    let (keyed, witness, next) = (pool.keyed(), Witness::default(), Progress::new());
    let key = Arc::new(());
    let handle = keyed.submit(Arc::clone(&key), witness.job());
    in_either_order();
    let is_cancelled = handle.cancel();
    assert!(
        !is_cancelled || Arc::strong_count(&key) == 1,
        "the key was kept"
    );
    keyed.execute(key, next.job());
    next.wait_for(1);
    loom::stop_exploring();
    assert_eq!(witness.fate() == Fate::Dropped, is_cancelled);
    assert_eq!(handle.join().is_err(), is_cancelled);
    drop(keyed);
    audit(pool, is_cancelled.into());
    witness.fate()
}
on_both_engines!(a_keys_only_job_against_cancel, lock_free: 1, mutex: 3, [Fate::Ran, Fate::Dropped]);

/// Other work waits, so the key gives up its worker and queues a proxy, for a line that the cancel empties.
fn a_keys_next_turn_against_cancel(backend: Backend) -> Fate {
    let pool = start_asleep(builder(backend, 1));
    let ((key, handle), next) = (BusyKey::new(&pool), Progress::new());
    settle(|| pool.execute(|| {}));
    key.gate.open();
    in_either_order();
    let is_cancelled = handle.cancel();
    key.keyed.execute((), next.job());
    next.wait_for(1);
    loom::stop_exploring();
    assert_eq!(key.second.fate() == Fate::Dropped, is_cancelled);
    assert_eq!(handle.join().ok(), (!is_cancelled).then_some(1));
    drop(key.keyed);
    audit(pool, is_cancelled.into());
    key.second.fate()
}
on_both_engines!(a_keys_next_turn_against_cancel, lock_free: 1, mutex: 3, [Fate::Ran, Fate::Dropped]);

/// Either thread may drop the second job, and the discard counts it all the same.
fn a_keys_next_turn_against_discard(backend: Backend) -> Fate {
    let pool = start_asleep(builder(backend, 1));
    let (key, handle) = BusyKey::new(&pool);
    key.gate.open();
    in_either_order();
    let discarded = pool.shutdown_now();
    loom::stop_exploring();
    thread::wait_until_at_most(0);
    assert_eq!(discarded, usize::from(key.second.fate() == Fate::Dropped));
    assert_eq!(discarded, usize::from(handle.join().is_err()));
    drop(key.keyed);
    audit(pool, discarded);
    key.second.fate()
}
on_both_engines!(a_keys_next_turn_against_discard, lock_free: 2, mutex: 2, [Fate::Ran, Fate::Dropped]);

/// The key is busy, so the new job needs no proxy, and no lane can refuse it. Returns whether it was accepted.
fn a_keyed_submit_against_discard(backend: Backend) -> bool {
    let (pool, witness) = (start_asleep(builder(backend, 1)), Witness::default());
    let (key, _handle) = BusyKey::new(&pool);
    let (keyed, job) = (key.keyed.clone(), witness.job());
    let submitter = thread::spawn(move || keyed.try_execute((), job).is_ok());
    in_either_order();
    let discarded = pool.shutdown_now();
    let is_accepted = submitter.join().unwrap();
    loom::stop_exploring();
    assert_eq!(
        discarded,
        1 + usize::from(is_accepted),
        "missed by the discard"
    );
    assert_eq!(witness.fate(), Fate::Dropped);
    key.gate.open();
    drop(key.keyed);
    audit(pool, discarded);
    is_accepted
}
on_both_engines!(a_keyed_submit_against_discard, lock_free: 4, mutex: 4, [false, true]);

/// The same for a key that has no line yet, whose proxy may be refused or dropped.
fn a_new_key_against_discard(backend: Backend) -> bool {
    let ((pool, gate), witness) = (start_held(builder(backend, 1)), Witness::default());
    let (same_pool, job) = (pool.clone(), witness.job());
    let submitter = thread::spawn(move || same_pool.keyed().try_execute((), job).is_ok());
    in_either_order();
    let discarded = pool.shutdown_now();
    let is_accepted = submitter.join().unwrap();
    loom::stop_exploring();
    assert_eq!(discarded, usize::from(is_accepted), "missed by the discard");
    assert_eq!(witness.fate(), Fate::Dropped);
    gate.open();
    audit(pool, discarded);
    is_accepted
}
on_both_engines!(a_new_key_against_discard, lock_free: 2, mutex: 3, [false, true]);

/// The key's worker goes on to a job that does not end, so the waiter must hear that the key is free and run
/// its job itself. Returns how many jobs had ended when it began to wait.
fn a_worker_waits_for_a_key(backend: Backend) -> usize {
    let pool = start_asleep(builder(backend, 2));
    let ((key, handle), go, other) = (BusyKey::new(&pool), Gate::new(), Gate::new());
    let (wait, first) = (go.job(), key.first.clone());
    let waiter = settle(|| {
        Answer::of(&pool, move || {
            wait();
            in_either_order();
            (first.count(), handle.join().unwrap())
        })
    });
    settle(|| pool.execute(other.job()));
    go.open();
    key.gate.open();
    let (already, seen) = waiter.wait();
    loom::stop_exploring();
    assert_eq!(seen, 1, "run out of turn");
    other.open();
    drop(key.keyed);
    audit(pool, 0);
    already
}
on_both_engines!(a_worker_waits_for_a_key, lock_free: 1, mutex: 2, 0..=1);

/// The key stays busy, so only the discard can end the wait.
fn a_worker_waits_for_a_key_against_discard(backend: Backend) -> usize {
    let pool = start_asleep(builder(backend, 2));
    let (key, handle) = BusyKey::new(&pool);
    let waiter = on_a_worker(&pool, || {
        handle.join().is_err_and(|error| error.is_cancelled())
    });
    in_either_order();
    let discarded = pool.shutdown_now();
    assert!(waiter.wait());
    loom::stop_exploring();
    key.gate.open();
    drop(key.keyed);
    audit(pool, 1);
    discarded
}
on_both_engines!(a_worker_waits_for_a_key_against_discard, lock_free: 1, mutex: 2, [1]);

/// The other worker comes for the proxy. Returns whether the waiter ran the job.
fn a_worker_waits_for_a_key_against_its_proxy(backend: Backend) -> bool {
    let pool = start_asleep(builder(backend, 2));
    let keyed = pool.keyed();
    let waiter = on_a_worker(&pool, move || {
        let handle = keyed.submit((), || thread::current().id());
        in_either_order();
        handle.join().unwrap() == thread::current().id()
    });
    let has_helped = waiter.wait();
    loom::stop_exploring();
    audit(pool, 0);
    has_helped
}
on_both_engines!(a_worker_waits_for_a_key_against_its_proxy, lock_free: 1, mutex: 2, [false, true]);

/// The cancel empties the line, which must stay while its first job runs. Otherwise the next job would get
/// a new line, and the other worker.
#[test]
fn a_cancel_leaves_a_key_busy() {
    check(1, [1], || {
        let pool = start_asleep(builder(Backend::Mutex, 2));
        let (key, handle) = BusyKey::new(&pool);
        assert!(settle(|| handle.cancel()));
        let first = key.first.clone();
        let next = key.keyed.submit((), move || first.count());
        in_either_order();
        key.gate.open();
        let ended_before = next.join().unwrap();
        loom::stop_exploring();
        drop(key.keyed);
        audit(pool, 1);
        ended_before
    });
}

/// The second job's destructor ends the first, whose worker must not go on to the third.
#[test]
fn discard_against_a_key_that_it_frees() {
    check(2, [2], || {
        let (pool, witness) = (start_asleep(builder(Backend::Mutex, 1)), Witness::default());
        let (keyed, gate) = (pool.keyed(), Gate::new());
        let (wait, opener) = (gate.clone(), OpenOnDrop(gate));
        settle(|| keyed.execute((), move || wait.wait_in_order()));
        keyed.execute((), move || drop(opener));
        keyed.execute((), witness.job());
        let discarded = pool.shutdown_now();
        loom::stop_exploring();
        thread::wait_until_at_most(0);
        assert_eq!(witness.fate(), Fate::Dropped);
        drop(keyed);
        audit(pool, 2);
        discarded
    });
}

/// Another key keeps the room for keys full, so the submitter gets in only if it hears that its own key is free.
/// Returns how many jobs of that key had ended before the submit.
#[test]
fn a_blocked_submitter_against_its_key_coming_free() {
    check(2, 0..=1, || {
        let pool = start_asleep(builder(Backend::Mutex, 2).queue_capacity(1));
        let (keyed, gate, other) = (pool.keyed(), Gate::new(), Gate::new());
        let (first, second) = (Progress::new(), Progress::new());
        settle(|| keyed.execute("other", other.job()));
        settle(|| keyed.execute("other", || {}));
        let (wait, note_end) = (gate.job(), first.job());
        settle(|| {
            keyed.execute("own", move || {
                wait();
                note_end();
            })
        });
        gate.open();
        in_either_order();
        let already = first.count();
        keyed.execute("own", second.job());
        second.wait_for(1);
        loom::stop_exploring();
        other.open();
        drop(keyed);
        audit(pool, 0);
        already
    });
}

/// The same for a key that a cancel frees, while the worker is held. The job then needs the cancelled one's room.
#[test]
fn a_blocked_submitter_against_a_cancel_that_frees_its_key() {
    check(3, [Fate::Ran], || {
        let (pool, gate) = start_held(builder(Backend::Mutex, 1).queue_capacity(2));
        let (keyed, witness) = (pool.keyed(), Witness::default());
        let handle = settle(|| {
            (0..3).for_each(|_| keyed.execute("other", || {}));
            keyed.submit("own", || {})
        });
        let (same_keyed, job) = (keyed.clone(), witness.job());
        let submitter = thread::spawn(move || same_keyed.execute("own", job));
        in_either_order();
        assert!(handle.cancel());
        submitter.join().unwrap();
        loom::stop_exploring();
        gate.open();
        drop(keyed);
        audit(pool, 1);
        witness.fate()
    });
}

/// The first job does not end, so the second needs a proxy of its own, from its submitter or from the first one's
/// worker. Returns how many jobs had begun before it was submitted.
#[test]
fn two_workers_share_a_key() {
    check(2, 0..=1, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 2)), Progress::new());
        let (keyed, gate) = (pool.keyed().concurrency(2), Gate::new());
        let (note_start, wait) = (progress.job(), gate.job());
        keyed.execute((), move || {
            note_start();
            wait();
        });
        in_either_order();
        let already = progress.count();
        keyed.execute((), progress.job());
        progress.wait_for(2);
        loom::stop_exploring();
        gate.open();
        drop(keyed);
        audit(pool, 0);
        already
    });
}
