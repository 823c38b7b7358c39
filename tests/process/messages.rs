//! What crosses the channel: large, wrong and garbled messages, and what must not cross it.

use std::fs::File;

use millpond::process::{Builder, ProcessPool};
use serde::de::IgnoredAny;

use crate::support::*;
use crate::wire::{self, header};
use crate::worker::{self, Reply, Role, Task};

pub fn scribble(bytes: Vec<u8>, next: Task) -> Task {
    Task::Scribble(bytes, Box::new(next))
}

#[test]
fn messages_of_16_mib_arrive_intact_back_to_back() {
    on_both_engines(|builder| {
        let pool = build(builder);
        // A prime period, so that a lost or repeated block shows.
        let message = |seed| {
            let mut period = vec![0; 4099];
            fastrand::Rng::with_seed(seed).fill(&mut period);
            period.repeat(4096).into()
        };
        let handles = [1, 2, 3].map(|seed| (seed, pool.submit(Task::Echo(message(seed)))));
        for (seed, handle) in handles {
            assert!(reply(handle) == Reply::Bytes(message(seed)));
        }
    });
}

#[test]
fn a_job_may_print_and_reads_an_empty_stdin() {
    on_both_backends(|backend| {
        let output = Register::new();
        let path = output.path();
        let builder = Builder::new(move || {
            let mut command = worker::command(&Role::Serve);
            command.stdout(File::options().append(true).open(&path).unwrap());
            command.stdin(File::open(&path).unwrap());
            command
        });
        let pool = build(builder.backend(backend).num_workers(1));
        let [print, read] = [Task::Print(1 << 20), Task::ReadStdin].map(|task| pool.submit(task));
        assert_eq!(reply(print), Reply::Done);
        assert_eq!(reply(read), Reply::Bytes(Vec::new().into()));
        assert!(output.path().metadata().unwrap().len() >= 1 << 20);
    });
}

#[test]
fn a_message_over_the_limit_fails_its_job_and_spares_the_worker() {
    on_both_engines(|builder| {
        let pool = build(builder.max_message_size(1000));
        let pid = worker_pid(&pool);
        let request = failure(pool.submit(Task::Echo(vec![0; 1000].into())));
        assert_says(&request, "request is too large");
        assert_says(&request, "1000 bytes");
        let too_large = failure(pool.submit(Task::Zeros(1000)));
        assert_says(too_large, "reply is too large");

        let fits = reply(pool.submit(Task::Zeros(980)));
        assert_eq!(fits, Reply::Bytes(vec![0; 980].into()));
        assert_eq!(worker_pid(&pool), pid);
    });
}

#[test]
fn a_message_of_the_wrong_type_names_the_type() {
    on_both_engines(|builder| {
        let pool: ProcessPool<Task, bool> = builder.clone().try_build().unwrap();
        let error = pool.submit(Task::Pid).join().unwrap().unwrap_err();
        assert_says(error, "could not decode the reply as type bool");

        let pool: ProcessPool<bool, Reply> = builder.try_build().unwrap();
        let error = failure(pool.submit(true));
        assert_says(&error, "could not decode the request as type");
        assert_says(&error, "Task");
    });
}

#[test]
fn garbage_fails_its_job_and_the_worker_is_killed() {
    on_both_engines(|builder| {
        let pool = build(builder);
        let no_value = [header(1), vec![0xff]].concat();
        for (garbage, next, cause) in [
            (b"this is no frame".to_vec(), Task::Spin, "is not a header"),
            (b"?".to_vec(), Task::Pid, "is not a header"),
            (no_value, Task::Spin, "could not decode the reply"),
        ] {
            assert_says(fatal_failure(&pool, scribble(garbage, next)), cause);
        }
    });
}

#[test]
fn a_length_over_the_default_limit_is_refused_unread() {
    on_both_engines(|builder| {
        let pool = build(builder);
        for length in [(256 << 20) + 1, u64::MAX] {
            let error = fatal_failure(&pool, scribble(header(length), Task::Spin));
            assert_says(error, "over the limit of 268435456");
        }
    });
}

#[test]
fn a_worker_that_dies_halfway_through_a_reply_fails_with_its_status() {
    on_both_engines(|builder| {
        let pool = build(builder.max_message_size(usize::MAX));
        // To allocate what the last one claims would abort this process.
        for start in [
            header(100)[..5].to_vec(),
            [header(100), vec![0; 50]].concat(),
            header(usize::MAX as u64 / 2),
        ] {
            let error = fatal_failure(&pool, scribble(start, Task::Segfault));
            assert_eq!(signal_of(&error), Some(libc::SIGSEGV));
        }
    });
}

#[test]
fn a_reply_nested_without_end_does_not_overflow_the_stack() {
    on_both_engines(|builder| {
        let pool: ProcessPool<Task, IgnoredAny> = builder.try_build().unwrap();
        let sequences = [header(50_000), vec![wire::SEQ; 50_000]].concat();
        let handle = pool.submit(scribble(sequences, Task::Spin));
        assert_says(handle.join().unwrap().unwrap_err(), "depth limit");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_takes_a_small_multiple_of_its_message_in_memory() {
    const SIZE: usize = 48 << 20;

    fn peak_bytes(pid: Pid) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let kibibytes: usize = rest.split_whitespace().next().unwrap().parse().unwrap();
        kibibytes << 10
    }

    crate::common::in_own_process(|| {
        on_both_engines(|builder| {
            let pool = build(builder);
            reply(pool.submit(Task::Echo(vec![1; SIZE].into())));
            for pid in [std::process::id() as Pid, worker_pid(&pool)] {
                let peak = peak_bytes(pid);
                assert!((SIZE..4 * SIZE).contains(&peak), "{peak} bytes");
            }
        });
    });
}
