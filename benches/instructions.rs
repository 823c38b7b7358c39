//! Counts the instructions in one uncontended call. Unlike a time, that does not vary with the machine's load.
//!
//! The program runs itself under callgrind, with a number of calls and then with twice as many. The
//! difference leaves out starting and stopping the pool. The one worker waits at a gate until every job has
//! been submitted, so no count includes a wake-up, a spin or a lost race.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::task::Poll;
use std::{env, fs, future};

use millpond::{Builder, Priority, ThreadPool};

const CALLS: usize = 100_000;

/// Makes this many calls.
type Load = fn(usize);

const LOADS: [(&str, Load); 10] = [
    ("execute", |calls| execute(&one_worker().build(), calls)),
    ("submit", submit),
    ("bounded", |calls| {
        execute(&one_worker().queue_capacity(4 * CALLS).build(), calls);
    }),
    ("priorities", |calls| {
        let pool = one_worker().build();
        pool.with_priority(Priority::High).execute(|| ());
        execute(&pool, calls);
    }),
    ("elastic", |calls| {
        // Below its maximum and its threshold, the pool must consider growing at each submit.
        let builder = Builder::new().min_threads(1).num_threads(2);
        execute(&builder.grow_threshold(4 * CALLS).build(), calls);
    }),
    ("elastic from 0", |calls| {
        execute(&one_worker().min_threads(0).build(), calls);
    }),
    ("first fork", |calls| in_job(move |pool| fork(pool, calls))),
    ("nested fork", |calls| {
        // The halves of the outer forks are the ones on offer, so those of the inner ones stay private.
        fn nested(pool: &ThreadPool, depth: usize, calls: usize) {
            match depth {
                0 => fork(pool, calls),
                _ => pool.fork(|| nested(pool, depth - 1, calls), || ()).0,
            }
        }
        in_job(move |pool| nested(pool, 4, calls));
    }),
    ("future", spawn_future),
    ("poll", poll),
];

fn one_worker() -> Builder {
    Builder::new().num_threads(1)
}

/// Calls `submit` while the worker waits, and then lets the worker run what was submitted.
fn behind_gate<R>(pool: &ThreadPool, submit: impl FnOnce() -> R) -> R {
    let ((arrive, arrived), (open, gate)) = (mpsc::channel(), mpsc::channel());
    pool.execute(move || {
        arrive.send(()).unwrap();
        gate.recv().unwrap()
    });
    arrived.recv().unwrap();
    let output = submit();
    open.send(()).unwrap();
    pool.join();
    output
}

fn execute(pool: &ThreadPool, calls: usize) {
    behind_gate(pool, || {
        (0..calls).for_each(|n| pool.execute(move || _ = black_box(n)));
    });
}

/// The submitter's count includes joining the handle.
fn submit(calls: usize) {
    let pool = one_worker().build();
    let submit = || Vec::from_iter((0..calls).map(|n| pool.submit(move || n)));
    for handle in behind_gate(&pool, submit) {
        black_box(handle.join().unwrap());
    }
}

fn in_job(job: impl FnOnce(&ThreadPool) + Send + 'static) {
    let pool = one_worker().build();
    let own = pool.clone();
    behind_gate(&pool, || pool.execute(move || job(&own)));
}

fn fork(pool: &ThreadPool, calls: usize) {
    (0..calls).for_each(|n| _ = pool.fork(|| black_box(n), || black_box(n)));
}

/// Futures that are ready at their first poll.
fn spawn_future(calls: usize) {
    let pool = one_worker().build();
    let spawn = || Vec::from_iter((0..calls).map(|n| pool.spawn_future(async move { n })));
    for handle in behind_gate(&pool, spawn) {
        black_box(handle.join().unwrap());
    }
}

/// One future that wakes itself at each poll.
fn poll(calls: usize) {
    let (pool, mut left) = (one_worker().build(), calls);
    let future = future::poll_fn(move |context| {
        if left == 0 {
            return Poll::Ready(());
        }
        left -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    });
    let handle = behind_gate(&pool, || pool.spawn_future(future));
    handle.join().unwrap();
}

/// The totals of the main thread and of the worker.
fn count(load: &str, calls: usize) -> Result<[f64; 2], Box<dyn Error>> {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("callgrind");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--separate-threads=yes"])
        .arg(format!("--callgrind-out-file={}", file.display()))
        .arg(env::current_exe()?)
        .args(["--run", load, &calls.to_string()])
        .status()
        .map_err(|error| format!("cannot run valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("{load} failed under valgrind: {status}").into());
    }
    let total = |thread: &str| -> Result<f64, Box<dyn Error>> {
        let text = fs::read_to_string(format!("{}-{thread}", file.display()))?;
        let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
        Ok(total.ok_or("callgrind wrote no total")?.parse()?)
    };
    Ok([total("01")?, total("02")?])
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [flag, name, calls] = &arguments[..]
        && flag == "--run"
    {
        let load = LOADS.iter().find(|(known, _)| known == name);
        load.ok_or("there is no such load")?.1(calls.parse()?);
        return Ok(());
    }
    println!("{:16}{:>10}{:>10}", "instructions", "submitter", "worker");
    for (name, _) in LOADS {
        let (once, twice) = (count(name, CALLS)?, count(name, 2 * CALLS)?);
        let [submitter, worker] = [0, 1].map(|i| (twice[i] - once[i]).max(0.0) / CALLS as f64);
        println!("{name:16}{submitter:10.0}{worker:10.0}");
    }
    Ok(())
}
