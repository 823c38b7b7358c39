//! Workers in a background process group of a terminal.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{process, ptr};

use millpond::process::Builder;

use crate::common::{in_own_process, watchdog};
use crate::starting::wrapped;
use crate::support::*;
use crate::worker::{self, Reply, Role, Task};

const LINES: usize = 20;

pub fn be_parent(is_wrapped: bool) -> ! {
    let builder = Builder::new(move || {
        let mut command = match is_wrapped {
            // Some shells clear the signal mask of each program that they start.
            true => wrapped(r#"echo wrapped; "$@" >/dev/null; exit"#, &Role::Serve),
            false => worker::command(&Role::Serve),
        };
        command.stdout(Stdio::inherit()).stderr(Stdio::inherit());
        command
    });
    let pool = build(builder.own_process_group(true).num_workers(1));
    assert_eq!(reply(pool.submit(Task::Print(LINES))), Reply::Done);
    drop(pool);
    process::exit(0)
}

/// The two ends of a new pseudo-terminal, after `stty tostop`.
fn open_terminal() -> [File; 2] {
    let (mut screen, mut terminal, mut modes) = (0, 0, MaybeUninit::uninit());
    // SAFETY: each pointer is live or may be null, `tcgetattr` fills `modes`, and the descriptors are new.
    unsafe {
        let (name, like, size) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        assert_eq!(
            libc::openpty(&mut screen, &mut terminal, name, like, size),
            0
        );
        assert_eq!(libc::tcgetattr(terminal, modes.as_mut_ptr()), 0);
        modes.assume_init_mut().c_lflag |= libc::TOSTOP;
        assert_eq!(libc::tcsetattr(terminal, libc::TCSANOW, modes.as_ptr()), 0);
        [screen, terminal].map(|fd| File::from_raw_fd(fd))
    }
}

/// The test harness prints before the worker calls `serve`, so this covers that too.
#[test]
fn a_worker_in_its_own_group_may_print_under_tostop() {
    // `openpty` does not set close-on-exec.
    in_own_process(|| {
        for is_wrapped in [false, true] {
            watchdog("the terminal", move || {
                let [mut screen, terminal] = open_terminal();
                let fd = terminal.as_raw_fd();
                let mut command = worker::command(&Role::AtTerminal { is_wrapped });
                // SAFETY: both calls are async-signal-safe, and neither takes a pointer.
                unsafe {
                    command.pre_exec(move || {
                        match libc::setsid() == -1 || libc::ioctl(fd, libc::TIOCSCTTY as _, 0) == -1
                        {
                            true => Err(io::Error::last_os_error()),
                            false => Ok(()),
                        }
                    })
                };
                command.stdout(terminal.try_clone().unwrap());
                let mut parent = command.stderr(terminal).spawn().unwrap();
                drop(command);
                let mut shown = Vec::new();
                // On Linux, the end is an error.
                let _ = screen.read_to_end(&mut shown);
                assert!(parent.wait().unwrap().success());
                assert_says(String::from_utf8_lossy(&shown), &"\r\n".repeat(LINES));
            });
        }
    });
}
