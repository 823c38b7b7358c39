//! The parent's end of a worker's channel, with a time limit.
//!
//! It waits with `poll`, and never with a socket's own timeout. Linux rounds that up by as much as an
//! eighth, and macOS refuses to set it once the worker has gone, even with a reply still to be read.

#[cfg(test)]
#[path = "../../tests/unit/channel.rs"]
mod tests;

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use super::link::{self, Link};
use crate::base::deadline::Deadline;

/// Linux lets `poll` run over by a thousandth of its timeout, so a long wait is made of short ones.
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// Reads and writes fail with `TimedOut` if they would have to wait past the deadline.
pub(super) struct Channel {
    pub(super) link: Arc<Link>,
    deadline: Deadline,
    /// The time that a transfer gets once more, if it is found to be under way after the deadline.
    /// The delay is then the parent's, which may have been stopped.
    extension: Option<Duration>,
}

impl Channel {
    /// The link's channel must not block.
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            deadline: Deadline::NEVER,
            extension: None,
        }
    }

    pub(super) fn allow(&mut self, timeout: Duration) {
        self.deadline = Deadline::after(timeout);
        self.extension = Some(timeout);
    }

    /// The last step is always an `attempt`, so that nothing which has arrived is lost.
    fn transfer(
        &mut self,
        events: libc::c_short,
        mut attempt: impl FnMut(&UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut has_ended = false;
        loop {
            let is_late = self.deadline.has_passed();
            match attempt(&self.link.channel) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                transferred => {
                    if let Some(extension) = self.extension.take_if(|_| is_late) {
                        self.deadline = Deadline::after(extension);
                    }
                    return transferred;
                }
            }
            if has_ended {
                // The channel is about to close, or a fork of the worker holds it open.
                return Err(ErrorKind::BrokenPipe.into());
            }
            if is_late {
                return Err(ErrorKind::TimedOut.into());
            }
            has_ended = self.poll(events)?;
        }
    }

    /// Waits for `events` on the channel, or for a while. Returns whether the worker has ended.
    fn poll(&self, events: libc::c_short) -> io::Result<bool> {
        let mut watched = [
            watch(&self.link.channel, events),
            watch(&self.link.lifeline, libc::POLLIN),
        ];
        let timeout = self.deadline.remaining().map_or(-1, poll_timeout);
        poll(&mut watched, timeout)?;
        Ok(watched[1].revents != 0)
    }
}

pub(super) fn watch(socket: &impl AsRawFd, events: libc::c_short) -> libc::pollfd {
    libc::pollfd {
        fd: socket.as_raw_fd(),
        events,
        revents: 0,
    }
}

/// A signal ends the wait early, without an error.
pub(super) fn poll(watched: &mut [libc::pollfd], milliseconds: libc::c_int) -> io::Result<()> {
    // SAFETY: the pointer is to as many entries as the length says.
    let ready = unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, milliseconds) };
    match io::Error::last_os_error() {
        error if ready == -1 && error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// In milliseconds, rounded up so that the last of them is not spent spinning.
fn poll_timeout(remaining: Duration) -> libc::c_int {
    remaining.min(LONGEST_POLL).as_nanos().div_ceil(1_000_000) as _
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(libc::POLLIN, |mut socket| socket.read(buffer))
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer(libc::POLLOUT, |socket| link::send(socket, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
