//! A crash, an exit, a panic or a timeout fails one job, and the worker is replaced.

use std::time::{Duration, Instant};

use crate::common::eventually;
use crate::messages::scribble;
use crate::support::*;
use crate::wire::{self, header};
use crate::worker::{Reply, Role, Task};

/// Jobs that must not time out take far less, even on a busy machine.
const TIMEOUT: Duration = Duration::from_millis(600);

#[test]
fn a_segfault_fails_its_job_with_the_signal_and_is_not_run_again() {
    on_both_engines(|builder| {
        let (pool, runs) = (build(builder), Register::new());
        let error = fatal_failure(&pool, runs.then(Task::Segfault));
        assert_eq!(signal_of(&error), Some(libc::SIGSEGV));
        assert!(!error.is_timeout() && !error.is_panic());
        assert_says(error, "SIGSEGV");
        assert_eq!(runs.pids().len(), 1);
    });
}

#[test]
fn an_exit_fails_its_job_with_the_code() {
    on_both_engines(|builder| {
        let pool = build(builder);
        for code in [0, 42] {
            let error = fatal_failure(&pool, Task::Exit(code));
            assert_eq!(error.exit_status().unwrap().code(), Some(code));
        }
    });
}

#[test]
fn a_panic_fails_its_job_with_the_message() {
    on_both_engines(|builder| {
        let pool = build(builder.max_message_size(1 << 20));
        let error = fatal_failure(&pool, Task::Panic("out of cheese".into()));
        assert!(error.is_panic() && error.exit_status().is_none());
        assert_says(error, "out of cheese");

        let error = fatal_failure(&pool, Task::Panic("#".repeat(100_000)));
        assert_eq!(error.to_string().matches('#').count(), 64 << 10);
    });
}

#[test]
fn a_job_that_spins_times_out_and_is_not_run_again() {
    on_both_engines(|builder| {
        let (pool, runs) = (build(builder.job_timeout(TIMEOUT)), Register::new());
        let start = Instant::now();
        let error = fatal_failure(&pool, runs.then(Task::Spin));
        assert!(error.is_timeout() && start.elapsed() >= TIMEOUT);
        assert_eq!(runs.pids().len(), 1);
    });
}

#[test]
fn a_worker_that_stops_reading_times_out() {
    on_both_engines(|builder| {
        let pool = build(builder.job_timeout(TIMEOUT));
        let pid = worker_pid(&pool);
        send_signal(pid, libc::SIGSTOP);
        let request = Task::Echo(vec![0; 16 << 20].into());
        assert!(failure(pool.submit(request)).is_timeout());
        assert!(!exists(pid));
    });
}

#[test]
fn the_timeout_counts_neither_the_queue_nor_the_start() {
    on_both_backends(|backend| {
        let slow_start = builder(backend, Role::ServeAfter(TIMEOUT + TIMEOUT / 10));
        let pool = build(slow_start.job_timeout(TIMEOUT));
        let [crash, first, second] = [Task::Exit(1), Task::Sleep(TIMEOUT / 20), Task::Zeros(0)]
            .map(|task| pool.submit(task));
        assert!(!failure(crash).is_timeout());
        assert_eq!(reply(first), Reply::Done);
        assert_eq!(reply(second), Reply::Bytes(Vec::new().into()));
    });
}

#[test]
fn a_worker_killed_in_a_job_fails_only_that_job() {
    on_both_engines(|builder| {
        let pool = build(builder.num_workers(2));
        let (doomed, spared) = (Register::new(), Register::new());
        let [killed, bystander] = [doomed.hold(), spared.hold()].map(|task| pool.submit(task));
        spared.wait_for(1);
        let queued = pool.submit(Task::Sleep(Duration::ZERO));
        send_signal(doomed.wait_for(1)[0], libc::SIGKILL);

        assert_eq!(signal_of(&failure(killed)), Some(libc::SIGKILL));
        assert_eq!(reply(queued), Reply::Done);
        assert_eq!(doomed.pids().len(), 1);
        drop(spared);
        assert_eq!(reply(bystander), Reply::Done);
    });
}

#[test]
fn a_worker_killed_while_idle_is_reaped_at_once_and_costs_no_job() {
    on_both_engines(|builder| {
        let pool = build(builder);
        let pid = worker_pid(&pool);
        send_signal(pid, libc::SIGKILL);
        eventually("the worker is reaped", || !exists(pid));
        assert_ne!(worker_pid(&pool), pid);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_submit_right_after_an_idle_worker_is_killed_runs_once() {
    /// A worker that is still entering `read` could take the request with it.
    fn is_asleep(pid: Pid) -> bool {
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads.all(|thread| {
            let status = std::fs::read_to_string(thread.unwrap().path().join("status"));
            status.unwrap().contains("State:\tS")
        })
    }

    on_both_engines(|builder| {
        let (pool, runs) = (build(builder), Register::new());
        let mut pid = worker_pid(&pool);
        for round in 0..150 {
            eventually("the worker is idle", || is_asleep(pid));
            send_signal(pid, libc::SIGKILL);
            // Some requests fit the socket's buffer, and some do not.
            let task = runs.then(Task::Echo(vec![0; (round % 2) << 20].into()));
            reply(pool.submit(task));
            assert!(!exists(pid));
            assert_eq!(runs.pids().len(), round + 1);
            pid = runs.pids()[round];
        }
    });
}

#[test]
fn a_crash_is_noticed_while_a_descendant_holds_the_channel() {
    on_both_engines(|builder| {
        let (pool, descendants) = (build(builder), Register::new());
        let error = fatal_failure(&pool, Task::ForkAndCrash(descendants.path()));
        drop(pool);
        let descendant = descendants.pids()[0];
        assert!(exists(descendant));
        send_signal(descendant, libc::SIGKILL);
        assert_eq!(signal_of(&error), Some(libc::SIGSEGV));
    });
}

#[test]
fn failures_among_many_jobs_touch_no_other() {
    on_both_engines(|builder| {
        let pool = build(builder.num_workers(3));
        let task = |n: u8| match n % 10 {
            3 => Task::Segfault,
            7 => Task::Panic(n.to_string()),
            _ => Task::Echo(vec![n].into()),
        };
        let handles: Vec<_> = (0..100).map(|n| (n, pool.submit(task(n)))).collect();
        for (n, handle) in handles {
            match task(n) {
                Task::Echo(bytes) => assert_eq!(reply(handle), Reply::Bytes(bytes)),
                Task::Panic(message) => assert_says(failure(handle), &message),
                _ => assert_eq!(signal_of(&failure(handle)), Some(libc::SIGSEGV)),
            }
        }
        pool.join();
        let stats = pool.stats();
        let counts = (stats.threads, stats.completed, stats.panicked);
        assert_eq!(counts, (3, 100, 10));
    });
}

#[test]
fn a_death_while_idle_costs_no_job_although_a_descendant_holds_the_channel() {
    on_both_engines(|builder| {
        let (pool, descendants) = (build(builder), Register::new());
        reply(pool.submit(Task::Fork(descendants.path())));
        let _kill = crate::common::defer(|| send_signal(descendants.pids()[0], libc::SIGKILL));
        let pid = worker_pid(&pool);
        send_signal(pid, libc::SIGKILL);
        eventually("the worker is reaped", || !exists(pid));
        assert_ne!(worker_pid(&pool), pid);
    });
}

#[test]
fn a_job_is_not_charged_for_the_time_that_its_reply_takes_to_cross() {
    const LIMIT: Duration = Duration::from_secs(2);
    on_both_engines(|builder| {
        let pool = build(builder.job_timeout(LIMIT));
        let after_a_while = |task| Task::Both(Box::new(Task::Sleep(LIMIT * 11 / 20)), task);
        let body = wire::text("Done");
        let start = header(body.len() as u64);
        let rest = after_a_while(scribble(body, Task::Exit(0)).into());
        let job = after_a_while(scribble(start, rest).into());
        assert_eq!(reply(pool.submit(job)), Reply::Done);
    });
}

#[test]
fn a_reply_that_stops_halfway_times_out() {
    on_both_engines(|builder| {
        let pool = build(builder.job_timeout(Duration::from_millis(300)));
        assert!(failure(pool.submit(scribble(header(100), Task::Spin))).is_timeout());
    });
}

#[test]
fn a_limit_that_takes_several_waits_does_not_end_with_the_first() {
    const LIMIT: Duration = Duration::from_millis(1300);
    on_both_engines(|builder| {
        let (pool, start) = (build(builder.job_timeout(LIMIT)), Instant::now());
        let error = failure(pool.submit(Task::Sleep(Duration::from_secs(120))));
        assert!(error.is_timeout() && start.elapsed() >= LIMIT);
    });
}
