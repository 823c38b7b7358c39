//! Parents that die, or that have changed their signals or their standard streams.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use millpond::Backend;
use millpond::process::Builder;

use crate::common::{defer, eventually, in_own_process, watchdog};
use crate::support::*;
use crate::wire::{self, FakeParent};
use crate::worker::{self, Reply, Role, Task};

fn engine(is_lock_free: bool) -> Backend {
    [Backend::Mutex, Backend::LockFree][usize::from(is_lock_free)]
}

pub fn be_parent(register: PathBuf, is_lock_free: bool, has_own_groups: bool) -> ! {
    let builder = Builder::new(|| {
        let mut command = worker::command(&Role::Serve);
        command.stdout(Stdio::inherit());
        command
    });
    let builder = builder.own_process_group(has_own_groups);
    let pool = build(builder.backend(engine(is_lock_free)).num_workers(2));
    let start_tool = |then| pool.submit(Task::StartTool(register.clone(), Box::new(then)));
    start_tool(Task::Spin);
    reply(start_tool(Task::Pid));
    Register::sign(&register, std::process::id() as Pid);
    worker::hang()
}

#[test]
fn workers_end_when_the_parent_is_killed_and_take_their_own_groups_along() {
    for has_own_groups in [false, true] {
        on_both_backends(move |backend| {
            let register = Register::new();
            let mut command = worker::command(&Role::Parent {
                register: register.path(),
                is_lock_free: backend == Backend::LockFree,
                has_own_groups,
            });
            let mut parent = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut tools = register.wait_for(3);
            tools.retain(|&pid| pid != parent.id() as Pid);
            parent.kill().unwrap();
            // The workers share the parent's stdout, so it ends only when all of them have.
            let output = parent.wait_with_output().unwrap();
            let stdout = String::from_utf8_lossy(&output.stdout);
            assert_eq!(stdout.matches("running 1 test").count(), 3);
            for tool in tools {
                if !has_own_groups {
                    send_signal(tool, libc::SIGKILL);
                }
                eventually("the tool has ended", || !is_running(tool));
            }
        });
    }
}

/// The worker's two threads race to notice the parent's end. Here the one that serves always wins.
#[test]
fn an_idle_worker_ends_its_group_if_its_channel_closes_before_its_lifeline() {
    watchdog("the worker", || {
        let mut parent = FakeParent::start(wire::ENCODING, true);
        let mut greeting = vec![0; 12 + wire::ENCODING.len()];
        parent.channel.read_exact(&mut greeting).unwrap();
        parent.channel.write_all(&wire::PARENT_KEY).unwrap();
        drop(parent.channel);
        assert_eq!(parent.worker.wait().unwrap().signal(), Some(libc::SIGKILL));
    });
}

pub fn be_timed_parent(tasks: Vec<Task>, limit: Duration, is_lock_free: bool) -> ! {
    let pool = build(builder(engine(is_lock_free), Role::Serve).job_timeout(limit));
    tasks
        .into_iter()
        .for_each(|task| _ = reply(pool.submit(task)));
    drop(pool);
    std::process::exit(0)
}

#[test]
fn a_job_is_not_charged_for_the_time_that_its_parent_was_stopped() {
    const LIMIT: Duration = Duration::from_secs(1);
    // The second reply is too large to wait in the socket whole.
    for size in [0, 4 << 20] {
        on_both_backends(move |backend| {
            let register = Register::new();
            let job = Task::Both(Box::new(register.hold()), Box::new(Task::Zeros(size)));
            let mut command = worker::command(&Role::TimedParent {
                tasks: vec![job],
                limit: LIMIT,
                is_lock_free: backend == Backend::LockFree,
            });
            let mut parent = command.spawn().unwrap();
            register.wait_for(1);
            send_signal(parent.id() as Pid, libc::SIGSTOP);
            drop(register);
            thread::sleep(LIMIT + LIMIT / 4);
            send_signal(parent.id() as Pid, libc::SIGCONT);
            assert!(parent.wait().unwrap().success());
        });
    }
}

#[test]
fn workers_outlive_the_thread_that_built_the_pool() {
    on_both_engines(|builder| {
        let built = thread::spawn(|| {
            let pool = build(builder);
            (worker_pid(&pool), pool)
        });
        let (pid, pool) = built.join().unwrap();
        for _ in 0..100 {
            assert_eq!(worker_pid(&pool), pid);
        }
    });
}

#[test]
fn a_dead_worker_raises_no_sigpipe() {
    in_own_process(|| {
        set_disposition(libc::SIGPIPE, libc::SIG_DFL);
        on_both_engines(|builder| {
            let pool = build(builder);
            let pid = worker_pid(&pool);
            send_signal(pid, libc::SIGKILL);
            eventually("the worker is reaped", || !exists(pid));
            assert_ne!(worker_pid(&pool), pid);
        });
    });
}

#[test]
fn an_ignored_sigchld_costs_only_the_exit_status() {
    in_own_process(|| {
        set_disposition(libc::SIGCHLD, libc::SIG_IGN);
        on_both_engines(|builder| {
            let pool = build(builder);
            let pid = worker_pid(&pool);
            let error = failure(pool.submit(Task::Segfault));
            assert_eq!(error.exit_status(), None);
            assert_says(error, "ended during the job");

            let garbage = Task::Scribble(vec![0; 12], Box::new(Task::Spin));
            assert_says(failure(pool.submit(garbage)), "garbled");
            assert_ne!(worker_pid(&pool), pid);
            drop(pool);
            assert_childless();
        });
    });
}

#[test]
fn a_missing_program_is_named_while_sigchld_is_ignored() {
    in_own_process(|| {
        set_disposition(libc::SIGCHLD, libc::SIG_IGN);
        // A `PATH` of its own makes `Command` fork.
        for has_path in [false, true] {
            on_both_backends(move |backend| {
                let builder = Builder::new(move || {
                    let mut command = std::process::Command::new("no-such-worker");
                    command.envs(has_path.then_some(("PATH", "/no/such/directory")));
                    command
                });
                let error = builder
                    .backend(backend)
                    .try_build::<Task, Reply>()
                    .unwrap_err();
                assert_says(error, r#"could not run "no-such-worker""#);
            });
        }
    });
}

/// The cost of `fork` grows with the parent's memory, and that of `posix_spawn` does not.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn starting_a_worker_does_not_fork() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    static FORKS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }

    in_own_process(|| {
        // SAFETY: the handler touches only an atomic.
        assert_eq!(unsafe { libc::pthread_atfork(Some(count), None, None) }, 0);
        on_both_engines(|builder| {
            fatal_failure(&build(builder.own_process_group(true)), Task::Exit(1));
        });
        assert_eq!(FORKS.load(Relaxed), 0);
    });
}

/// Closes stdin and stdout, as a daemon may, until the result is dropped.
fn close_standard_streams() -> impl Sized {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let saved = [stdin.as_fd(), stdout.as_fd()].map(|fd| fd.try_clone_to_owned().unwrap());
    for fd in [0, 1] {
        // SAFETY: it takes no pointer, and the standard library lets these two be closed.
        assert_eq!(unsafe { libc::close(fd) }, 0);
    }
    defer(move || {
        for (fd, copy) in (0..).zip(saved) {
            // SAFETY: it takes no pointer, and the pool that might have used `fd` has gone.
            assert_eq!(unsafe { libc::dup2(copy.as_raw_fd(), fd) }, fd);
        }
    })
}

#[test]
fn the_channel_does_not_take_the_place_of_a_closed_standard_stream() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let _closed = close_standard_streams();
            let pool = build(builder);
            io::stdout().write_all(b"this goes nowhere\n").unwrap();
            assert_eq!(reply(pool.submit(Task::Print(100))), Reply::Done);
        });
    });
}

/// From now on, turns each `kill` by this thread or its new threads into a count.
#[cfg(target_os = "linux")]
fn intercept_kills() -> &'static std::sync::atomic::AtomicUsize {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    static KILLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        KILLS.fetch_add(1, Ordering::Relaxed);
    }

    let step = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_kill as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_TRAP, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let [on, unused, mode]: [libc::c_ulong; 3] = [1, 0, libc::SECCOMP_MODE_FILTER.into()];
    // SAFETY: the handler touches only an atomic, and `program` is live while the kernel copies it.
    unsafe {
        libc::signal(libc::SIGSYS, count as *const () as libc::sighandler_t);
        assert_eq!(
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused),
            0
        );
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program),
            0
        );
    }
    &KILLS
}

#[cfg(target_os = "linux")]
#[test]
fn the_id_of_a_worker_that_the_system_has_reaped_is_not_signalled() {
    in_own_process(|| {
        set_disposition(libc::SIGCHLD, libc::SIG_IGN);
        let kills = intercept_kills();
        on_both_engines(|builder| _ = failure(build(builder).submit(Task::Exit(1))));
        assert_eq!(kills.load(std::sync::atomic::Ordering::Relaxed), 0);
    });
}
