//! Starting a process, and killing and reaping it from different threads without signalling a stranger.
//!
//! A process's id, which is also that of the group that it leads, may be reused once the process has
//! been reaped. So a signal is sent only under the lock that reaping takes.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::thread;
use std::time::Duration;

use super::error::Ending;
use super::terminal;
use crate::base::sync::Mutex;
use crate::base::unwind;

pub(super) struct Process {
    id: libc::pid_t,
    leads_group: bool,
    /// `None` once the process has been reaped.
    child: Mutex<Option<process::Child>>,
}

impl Process {
    pub(super) fn spawn(command: &mut Command, leads_group: bool) -> io::Result<Self> {
        let _restore = leads_group.then(|| {
            command.process_group(0);
            terminal::block_stops()
        });
        // If the user's settings make `Command` fork, and `SIGCHLD` is ignored, it panics on a failed `exec`.
        let child = unwind::catch(|| command.stdin(Stdio::null()).spawn())
            .unwrap_or_else(|_| Err(io::Error::other("it is missing or cannot be executed")))?;
        Ok(Self {
            id: child.id() as libc::pid_t,
            leads_group,
            child: Mutex::new(Some(child)),
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        let child = self.child.lock();
        child.is_none() || !matches!(self.wait_unreaped(libc::WNOHANG), Ok(0 | libc::CLD_STOPPED))
    }

    /// Kills the process, and its group if it leads one.
    pub(super) fn kill(&self) {
        let child = self.child.lock();
        // The wait fails if something else has reaped the process, as an ignored `SIGCHLD` does.
        if child.is_some() && self.wait_unreaped(libc::WNOHANG).is_ok() {
            let group = self.leads_group.then_some(-self.id);
            for target in group.into_iter().chain([self.id]) {
                // SAFETY: it takes no pointer, and the id is that of a child that is not reaped yet.
                unsafe { libc::kill(target, libc::SIGKILL) };
            }
        }
    }

    /// Waits for the process to end, calls `on_end`, and then kills what is left of its group.
    pub(super) fn reap(&self, on_end: impl FnOnce()) -> Ending {
        loop {
            match self.wait_unreaped(0) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // macOS reports a stopped process too, and goes on doing so until it continues.
                Ok(libc::CLD_STOPPED) => thread::sleep(Duration::from_millis(10)),
                _ => break,
            }
        }
        on_end();
        if self.leads_group {
            self.kill();
        }
        self.child.lock().take()?.try_wait().ok()?
    }

    /// Waits for the process to end, but leaves it to be reaped. Returns the event's `si_code`.
    fn wait_unreaped(&self, flags: libc::c_int) -> io::Result<libc::c_int> {
        let mut event = MaybeUninit::<libc::siginfo_t>::zeroed();
        let flags = libc::WEXITED | libc::WNOWAIT | flags;
        // SAFETY: the pointer is to a `siginfo_t`.
        match unsafe { libc::waitid(libc::P_PID, self.id as _, event.as_mut_ptr(), flags) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: zeros are a valid `siginfo_t`, and so is whatever `waitid` has written.
            _ => Ok(unsafe { event.assume_init() }.si_code),
        }
    }
}
