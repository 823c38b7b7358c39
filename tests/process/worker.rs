//! What this binary does when a test starts it as a child.

use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, hint, thread};

use millpond::Backend;
use millpond::process::serve;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::common::{defer, eventually, this_program};
use crate::round_trips::Value;
use crate::serde_types::Special;
use crate::support::{Pid, Register, build, builder, send_signal, set_disposition, worker_pid};
use crate::wire;

const ROLE: &str = "MILLPOND_TEST_ROLE";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Serve,
    /// Signs the register, and exits with code 7.
    DieStarting(PathBuf),
    /// Signs the register, and hangs.
    NeverServe(PathBuf),
    ServeAfter(Duration),
    /// Signs the register when its handler is dropped.
    SignOnStop(PathBuf),
    HangOnStop,
    /// Builds a pool, and then answers each request with the error.
    BuildFirst,
    EchoValues,
    EchoSpecial,
    EchoJson,
    /// Greets as a worker with this encoding would, and hangs.
    Greet(String),
    /// Connects to its pool without the key, and then serves.
    ServeAmongStrangers,
    /// Has a worker in a group of its own print.
    AtTerminal {
        is_wrapped: bool,
    },
    /// Builds a pool, and exits.
    Build,
    /// Checks that its stdin is empty, and then serves.
    ReadStdinFirst,
    /// Gives its only worker these jobs under this time limit, and exits with 0 if all succeed.
    TimedParent {
        tasks: Vec<Task>,
        limit: Duration,
        is_lock_free: bool,
    },
    /// Owns a pool with an idle worker and one that spins. Each has started a tool and signed for it.
    /// It signs too, once the first is idle.
    Parent {
        register: PathBuf,
        is_lock_free: bool,
        has_own_groups: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Pid,
    Echo(ByteBuf),
    Zeros(usize),
    Sleep(Duration),
    Sign(PathBuf, Box<Task>),
    WaitForRemoval(PathBuf),
    /// Replies as the second does.
    Both(Box<Task>, Box<Task>),
    Segfault,
    Exit(i32),
    Panic(String),
    Spin,
    Print(usize),
    ReadStdin,
    /// Writes to the channel behind the back of `serve`.
    Scribble(#[serde(with = "serde_bytes")] Vec<u8>, Box<Task>),
    /// Forks a child that keeps every descriptor, and signs for it.
    Fork(PathBuf),
    /// Forks a child that keeps every descriptor, signs for it, and crashes.
    ForkAndCrash(PathBuf),
    /// Starts a program that sleeps, and signs for it.
    StartTool(PathBuf, Box<Task>),
    /// Replies with a listing of what a program started by the job has open.
    ListDescriptors,
    /// Replies with the id of a worker of a pool of its own.
    Nest,
    /// Runs this program in a role, and replies with its exit code and its stderr.
    Run(Box<Role>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Pid(Pid),
    Bytes(ByteBuf),
    Text(String),
}

pub fn command(role: &Role) -> Command {
    let mut command = this_program();
    command
        .args(["worker::entry", "--exact", "--ignored", "--nocapture"])
        .env(ROLE, serde_json::to_string(role).unwrap())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

#[test]
#[ignore = "not a test, but the entry point of the child processes"]
fn entry() {
    let Ok(role) = env::var(ROLE) else { return };
    forbid_core_dumps();
    match serde_json::from_str(&role).unwrap() {
        Role::Serve => serve(perform),
        Role::DieStarting(register) => {
            Register::sign(&register, own_pid());
            process::exit(7)
        }
        Role::NeverServe(register) => {
            Register::sign(&register, own_pid());
            hang()
        }
        Role::ServeAfter(delay) => {
            thread::sleep(delay);
            serve(perform)
        }
        Role::SignOnStop(register) => serve_and_then(move || Register::sign(&register, own_pid())),
        Role::HangOnStop => serve_and_then(|| hang()),
        Role::Build => _ = worker_pid(&build(builder(Backend::LockFree, Role::Serve))),
        Role::BuildFirst => {
            // Of plain workers, so that a broken guard cannot start processes without end.
            let built = builder(Backend::LockFree, Role::Serve).try_build::<Task, Reply>();
            let error = built.unwrap_err().to_string();
            serve(|_: Task| Reply::Text(error.clone()))
        }
        Role::Parent {
            register,
            is_lock_free,
            has_own_groups,
        } => crate::parent::be_parent(register, is_lock_free, has_own_groups),
        Role::TimedParent {
            tasks,
            limit,
            is_lock_free,
        } => crate::parent::be_timed_parent(tasks, limit, is_lock_free),
        Role::EchoValues => serve(|value: Value| value),
        Role::EchoSpecial => serve(|value: Special| value),
        Role::EchoJson => serve(|value: serde_json::Value| value),
        Role::AtTerminal { is_wrapped } => crate::terminal::be_parent(is_wrapped),
        Role::Greet(encoding) => {
            let [mut channel, _lifeline] = wire::connect_as_worker();
            let length = (encoding.len() as u64).to_le_bytes();
            let greeting = [&[0xf7, b'M', 1, 0][..], &length, encoding.as_bytes()].concat();
            channel.write_all(&greeting).unwrap();
            hang()
        }
        Role::ServeAmongStrangers => {
            let _silent = [(); 40].map(|()| wire::connect());
            let _wrong = [(); 2].map(|()| {
                let mut stranger = wire::connect();
                stranger.write_all(&[b'0'; 32]).unwrap();
                stranger
            });
            serve(perform)
        }
        Role::ReadStdinFirst => {
            assert_eq!(perform(Task::ReadStdin), Reply::Bytes(Vec::new().into()));
            serve(perform)
        }
    }
}

fn serve_and_then(on_stop: impl FnOnce()) -> ! {
    let guard = defer(on_stop);
    serve(move |task| {
        let _owned = &guard;
        perform(task)
    })
}

fn perform(task: Task) -> Reply {
    match task {
        Task::Pid => return Reply::Pid(own_pid()),
        Task::Echo(bytes) => return Reply::Bytes(bytes),
        Task::Zeros(length) => return Reply::Bytes(vec![0; length].into()),
        Task::Sleep(duration) => thread::sleep(duration),
        Task::Sign(register, next) => {
            Register::sign(&register, own_pid());
            return perform(*next);
        }
        Task::WaitForRemoval(path) => eventually("the job is released", || !path.exists()),
        Task::Both(first, second) => {
            perform(*first);
            return perform(*second);
        }
        Task::Segfault => segfault(),
        Task::Exit(code) => process::exit(code),
        Task::Panic(message) => panic!("{message}"),
        Task::Spin => {
            // Past the watchdog, but not for ever: a failed test may leave it running.
            let start = Instant::now();
            while start.elapsed() < Duration::from_secs(120) {
                hint::spin_loop();
            }
        }
        Task::Print(length) => {
            io::stdout().write_all(&vec![b'\n'; length]).unwrap();
            io::stderr().write_all(&vec![b'\n'; length]).unwrap();
        }
        Task::ReadStdin => {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes).unwrap();
            return Reply::Bytes(bytes.into());
        }
        Task::Scribble(bytes, next) => {
            scribble(&bytes);
            return perform(*next);
        }
        Task::Fork(register) => Register::sign(&register, fork_sleeper()),
        Task::ForkAndCrash(register) => {
            Register::sign(&register, fork_sleeper());
            segfault()
        }
        Task::StartTool(register, next) => {
            #[allow(clippy::zombie_processes, reason = "the tool is to outlive the job")]
            let tool = Command::new("sleep")
                .arg("120")
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            Register::sign(&register, tool.id() as Pid);
            return perform(*next);
        }
        Task::ListDescriptors => {
            let listing = Command::new("ls").args(["-l", "/proc/self/fd"]).output();
            return Reply::Text(String::from_utf8(listing.unwrap().stdout).unwrap());
        }
        Task::Run(role) => {
            let mut program = command(&role);
            let output = program.stderr(Stdio::piped()).output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Reply::Text(format!("{}: {stderr}", output.status));
        }
        Task::Nest => return Reply::Pid(worker_pid(&build(builder(Backend::Mutex, Role::Serve)))),
    }
    Reply::Done
}

fn own_pid() -> Pid {
    process::id() as Pid
}

pub fn hang() -> ! {
    loop {
        thread::park();
    }
}

fn segfault() -> ! {
    // Rust's own handler would let a signal pass that no instruction has caused.
    set_disposition(libc::SIGSEGV, libc::SIG_DFL);
    send_signal(own_pid(), libc::SIGSEGV);
    hang()
}

fn forbid_core_dumps() {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) }, 0);
}

fn scribble(bytes: &[u8]) {
    // The channel is the first socket that this process has opened, rather than inherited.
    let is_socket = |fd: &i32| {
        let found = fs::metadata(format!("/dev/fd/{fd}"));
        // SAFETY: it takes no pointer, and fails if `fd` is not open.
        let flags = unsafe { libc::fcntl(*fd, libc::F_GETFD) };
        flags == libc::FD_CLOEXEC && found.is_ok_and(|found| found.file_type().is_socket())
    };
    let channel = (3..1024).find(is_socket).unwrap();
    // SAFETY: the slice is live, and `serve` keeps the descriptor open during a job.
    let written = unsafe { libc::write(channel, bytes.as_ptr().cast(), bytes.len()) };
    assert_eq!(written, bytes.len() as isize);
}

fn fork_sleeper() -> Pid {
    // SAFETY: the child makes only async-signal-safe calls.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::sleep(120);
            libc::_exit(0);
        }
        assert!(pid > 0);
        pid
    }
}
