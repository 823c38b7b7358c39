//! Workers that cannot start, and unusual ways to start one.

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millpond::BuildError;
use millpond::process::Builder;

use crate::common::{Counter, in_own_process, panic_quietly, watchdog};
use crate::support::*;
use crate::wire::{self, FakeParent};
use crate::worker::{self, Reply, Role, Task};

#[track_caller]
fn build_error(builder: Builder) -> BuildError {
    builder.try_build::<Task, Reply>().unwrap_err()
}

#[test]
fn a_setting_of_zero_is_named() {
    on_both_engines(|builder| {
        let error = |set: fn(Builder, usize) -> Builder| build_error(set(builder.clone(), 0));
        assert_says(error(Builder::num_workers), "num_workers");
        assert_says(error(Builder::jobs_per_worker), "jobs_per_worker");
        assert_says(error(Builder::max_message_size), "max_message_size");
        assert_says(error(Builder::queue_capacity), "queue_capacity");
    });
}

#[test]
fn a_command_that_cannot_start_is_named() {
    on_both_backends(|backend| {
        let error = build_error(Builder::new(|| Command::new("/no/such/worker")).backend(backend));
        assert_says(&error, "/no/such/worker");
        let cause = error.source().unwrap().source().unwrap();
        let cause: &io::Error = cause.downcast_ref().unwrap();
        assert_eq!(cause.kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_worker_that_always_dies_starting_is_tried_three_times() {
    on_both_backends(|backend| {
        let starts = Register::new();
        let error = build_error(builder(backend, Role::DieStarting(starts.path())));
        assert_says(error, "before it called `serve` (exit status: 7)");
        assert_eq!(starts.pids().len(), 3);
    });
}

#[test]
fn a_program_that_never_serves_times_out_and_is_killed() {
    in_own_process(|| {
        on_both_backends(|backend| {
            let starts = Register::new();
            let builder = builder(backend, Role::NeverServe(starts.path())).num_workers(2);
            let error = build_error(builder.start_timeout(Duration::from_millis(100)));
            assert_says(error, "did not call `serve` within 100ms");
            assert_childless();
        });
    });
}

#[test]
fn a_failed_build_stops_the_workers_that_did_start() {
    in_own_process(|| {
        on_both_backends(|backend| {
            let good = || worker::command(&Role::Serve);
            let commands = Mutex::new(vec![Command::new("/no/such/worker"), good(), good()]);
            let builder = Builder::new(move || commands.lock().unwrap().pop().unwrap());
            let error = build_error(builder.backend(backend).num_workers(3));
            assert_says(error, "/no/such/worker");
            assert_childless();
        });
    });
}

#[test]
fn jobs_fail_while_no_replacement_starts_and_then_the_pool_recovers() {
    on_both_backends(|backend| {
        let (starts, role) = (Register::new(), Arc::new(Mutex::new(Role::Serve)));
        let current = Arc::clone(&role);
        let builder = Builder::new(move || worker::command(&current.lock().unwrap()));
        let pool = build(builder.backend(backend).num_workers(1));

        *role.lock().unwrap() = Role::DieStarting(starts.path());
        failure(pool.submit(Task::Segfault));
        for _ in 0..2 {
            let error = failure(pool.submit(Task::Pid));
            assert_eq!(error.exit_status().unwrap().code(), Some(7));
        }
        *role.lock().unwrap() = Role::Serve;
        assert!(exists(worker_pid(&pool)));
        assert_eq!(starts.pids().len(), 7);
    });
}

#[test]
fn a_panic_in_making_a_replacement_does_not_cost_the_finished_job() {
    on_both_backends(|backend| {
        let calls = Counter::new();
        let builder = Builder::new(move || {
            calls.bump();
            if calls.get() == 2 {
                panic_quietly();
            }
            worker::command(&Role::Serve)
        });
        let pool = build(builder.backend(backend).num_workers(1).jobs_per_worker(1));
        assert_ne!(worker_pid(&pool), worker_pid(&pool));
    });
}

#[test]
fn a_worker_may_build_a_pool_only_once_it_serves() {
    on_both_backends(|backend| {
        let early = build(builder(backend, Role::BuildFirst));
        let answer = reply(early.submit(Task::Pid));
        assert_says(format!("{answer:?}"), "is itself a worker");

        let pool = build(builder(backend, Role::Serve));
        let (outer, inner) = (worker_pid(&pool), reply(pool.submit(Task::Nest)));
        assert!(matches!(inner, Reply::Pid(inner) if inner != outer));
    });
}

/// A shell that runs `script`, with the worker's command as its arguments.
pub fn wrapped(script: &str, role: &Role) -> Command {
    let worker = worker::command(role);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script, "sh"])
        .arg(worker.get_program())
        .args(worker.get_args())
        .envs(worker.get_envs().map(|(key, value)| (key, value.unwrap())))
        .stdout(Stdio::null());
    shell
}

#[test]
fn another_program_may_start_the_worker() {
    on_both_backends(|backend| {
        let builder = Builder::new(|| wrapped(r#""$@"; exit $(($? + 1))"#, &Role::Serve));
        let pool = build(builder.backend(backend).num_workers(1));
        let error = fatal_failure(&pool, Task::Exit(8));
        assert_eq!(error.exit_status().unwrap().code(), Some(9));
    });
}

#[test]
fn a_worker_and_its_wrapper_may_do_as_they_like_with_stdin() {
    on_both_backends(|backend| {
        let builder =
            Builder::new(|| wrapped(r#"cat; "$@" </dev/null & wait"#, &Role::ReadStdinFirst));
        assert!(exists(worker_pid(&build(builder.backend(backend)))));
    });
}

#[test]
fn a_worker_with_another_encoding_fails_the_build() {
    on_both_backends(|backend| {
        let error = build_error(builder(backend, Role::Greet("cbor-7".into())));
        assert_says(&error, wire::ENCODING);
        assert_says(&error, "its worker uses cbor-7");
        assert_says(&error, "the same release");
    });
}

#[test]
fn a_worker_refuses_a_parent_with_another_encoding() {
    watchdog("the worker", || {
        let parent = FakeParent::start("cbor-7", false);
        assert_refuses(parent.worker, "its parent uses cbor-7");
    });
}

#[test]
fn a_worker_refuses_a_parent_without_the_key() {
    watchdog("the worker", || {
        let mut parent = FakeParent::start(wire::ENCODING, false);
        parent.channel.write_all(&[b'?'; 32]).unwrap();
        assert_refuses(parent.worker, "not started by a process pool");
    });
}

#[test]
fn callers_without_the_key_neither_become_the_worker_nor_hold_it_up() {
    on_both_backends(|backend| {
        assert!(exists(worker_pid(&build(builder(
            backend,
            Role::ServeAmongStrangers
        )))));
    });
}

#[test]
fn serve_outside_a_pool_says_so_and_exits() {
    // The second is the form that release 0.1 gives it.
    for variable in ["", "1000 3 1 4 2 msgpack-readable-1", "1000 -1 1 -1 1"] {
        let mut command = worker::command(&Role::Serve);
        command
            .env("MILLPOND_WORKER", variable)
            .stderr(Stdio::piped());
        assert_refuses(command.spawn().unwrap(), "not started by a process pool");
    }
}

#[test]
fn a_program_that_a_job_starts_is_no_worker() {
    on_both_engines(|builder| {
        let pool = build(builder);
        let run = |role| format!("{:?}", reply(pool.submit(Task::Run(Box::new(role)))));
        assert_says(run(Role::Build), "exit status: 0");
        let served = run(Role::Serve);
        assert_says(&served, "exit status: 2");
        assert_says(&served, "not started by a process pool");
    });
}

#[track_caller]
fn assert_refuses(worker: Child, words: &str) {
    let output = worker.wait_with_output().unwrap();
    assert_says(String::from_utf8_lossy(&output.stderr), words);
    assert_eq!(output.status.code(), Some(2));
}
