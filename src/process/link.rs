//! The two sockets between a parent and a worker.
//!
//! The *channel* carries frames. The *lifeline* carries nothing, and tells each side of the other's
//! end. The parent's end closes when the parent ends, however that happens, which even a busy worker
//! notices. Neither socket is a standard stream, so the worker may use those freely.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// One side's ends.
pub(super) struct Link {
    pub(super) channel: UnixStream,
    pub(super) lifeline: UnixStream,
}

impl Link {
    /// Tells the worker that no request will follow, and makes any attempt to send one fail.
    pub(super) fn finish_sending(&self) {
        // It fails only if the worker has gone already.
        let _ = self.channel.shutdown(Shutdown::Write);
    }

    /// For a worker that has ended, although a fork of it may hold its ends. Makes a request fail, so
    /// that it can go to a new worker, and ends a wait on the channel.
    pub(super) fn hang_up(&self) {
        self.finish_sending();
        // On the channel itself, macOS would discard a reply or a panic's message that is unread.
        let _ = self.lifeline.shutdown(Shutdown::Read);
    }
}

/// A write that raises no `SIGPIPE`, which would end a process that does not ignore it.
pub(super) fn send(socket: &UnixStream, bytes: &[u8]) -> io::Result<usize> {
    let (fd, start) = (socket.as_raw_fd(), bytes.as_ptr().cast());
    // SAFETY: the descriptor is open and the slice is live.
    let sent = unsafe { libc::send(fd, start, bytes.len(), libc::MSG_NOSIGNAL) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

pub(super) fn has_peer_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

/// For a worker. Blocks until the parent has gone, and then ends the process.
pub(super) fn exit_with_parent(mut lifeline: UnixStream, has_own_group: bool) -> ! {
    let _ = io::copy(&mut lifeline, &mut io::sink());
    if has_own_group {
        kill_own_group();
    }
    // SAFETY: it takes no pointer. Unlike `exit`, it runs nothing that a stuck job could block.
    unsafe { libc::_exit(1) }
}

/// For a worker that has a group of its own, and is about to exit. It may have seen the parent's end
/// on the channel first, and `exit_with_parent` would then be too late.
pub(super) fn kill_group_if_orphaned(channel: &UnixStream) {
    // A parent that only stops a worker goes on reading, and ends the group itself.
    if send(channel, &[]).is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        kill_own_group();
    }
}

fn kill_own_group() {
    // SAFETY: it takes no pointer. The id 0 stands for the caller's group.
    unsafe { libc::kill(0, libc::SIGKILL) };
}
