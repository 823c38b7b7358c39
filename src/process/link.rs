//! The two sockets between a parent and a worker, and how the worker comes by its ends.
//!
//! The *channel* carries frames. The *lifeline* carries nothing, and tells each side of the other's
//! end. The parent's end closes when the parent ends, however that happens, which even a busy worker
//! notices. The parent keeps a copy of the worker's end, and shuts that down once it has reaped the
//! worker. Neither socket is a standard stream, so the worker may use those freely, before `serve` too.

use std::env;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::codec;
use super::settings::Settings;
use crate::base::unwind;

/// Holds the size limit, the descriptor and inode of the channel and of the lifeline, the name of the
/// parent's encoding, and then `OWN_GROUP` if that applies.
const VARIABLE: &str = "MILLPOND_WORKER";
const OWN_GROUP: &str = "own-group";

/// Held while a worker's ends can be inherited, so that no other worker of any pool starts meanwhile.
///
/// Clearing close-on-exec in the child alone would take a `pre_exec`. That makes `Command` use `fork`,
/// whose cost grows with the parent's memory, in place of `posix_spawn`. The price is that a
/// program which another thread starts at that moment inherits the ends too. So the parent must not
/// rely on their closing.
static SPAWNING: Mutex<()> = Mutex::new(());

/// Relaxed throughout: it only picks the one caller that owns the inherited descriptors.
static IS_ACCEPTED: AtomicBool = AtomicBool::new(false);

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
}

/// A write that raises no `SIGPIPE`, which would end a process that does not ignore it.
pub(super) fn send(socket: &UnixStream, bytes: &[u8]) -> io::Result<usize> {
    let (fd, start) = (socket.as_raw_fd(), bytes.as_ptr().cast());
    // SAFETY: the descriptor is open and the slice is live.
    let sent = unsafe { libc::send(fd, start, bytes.len(), libc::MSG_NOSIGNAL) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// What a worker learns from its environment.
pub(super) struct Terms {
    pub(super) max_message_size: usize,
    pub(super) encoding: String,
    pub(super) has_own_group: bool,
}

/// Starts a worker. Returns it with the parent's ends, and with the worker's end of the lifeline.
pub(super) fn spawn(
    command: &mut Command,
    settings: &Settings,
) -> io::Result<(process::Child, Link, UnixStream)> {
    let _spawning = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
    let ((channel, far_channel), (lifeline, far_lifeline)) = (socket_pair()?, socket_pair()?);
    channel.set_nonblocking(true)?;
    let kept_lifeline = far_lifeline.try_clone()?;
    let mut description = settings.max_message_size.to_string();
    for end in [&far_channel, &far_lifeline] {
        let fd = end.as_raw_fd();
        description += &format!(" {fd} {}", socket_inode(fd)?);
        set_flags(end, 0)?;
    }
    description += &format!(" {}", codec::NAME);
    if settings.own_process_group {
        description += &format!(" {OWN_GROUP}");
    }
    command.env(VARIABLE, description);
    // If the user's settings make `Command` fork, and `SIGCHLD` is ignored, it panics on a failed `exec`.
    let child = unwind::catch(|| command.spawn())
        .unwrap_or_else(|_| Err(io::Error::other("it is missing or cannot be executed")))?;
    Ok((child, Link { channel, lifeline }, kept_lifeline))
}

/// Never descriptors 0 to 2, even if they are closed: a print would land in the socket, and a
/// redirection would replace it.
fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (near, far) = UnixStream::pair()?;
    // The standard library numbers a duplicate from 3.
    Ok((near.try_clone()?, far.try_clone()?))
}

/// Whether this process is a worker that has yet to `accept`.
pub(super) fn is_inherited() -> bool {
    !IS_ACCEPTED.load(Relaxed) && inherited().is_some()
}

/// The worker's ends and its terms, once.
pub(super) fn accept() -> io::Result<(Link, Terms)> {
    let ends = inherited().filter(|_| !IS_ACCEPTED.swap(true, Relaxed));
    let not_a_worker = || io::Error::other("this process was not started by a process pool");
    let (terms, fds) = ends.ok_or_else(not_a_worker)?;
    // SAFETY: the inodes show that these are the two sockets which the parent opened for this call,
    // and the flag lets it be made only once.
    let [channel, lifeline] = fds.map(|fd| unsafe { UnixStream::from_raw_fd(fd) });
    // A program that a job starts must not keep them open.
    set_flags(&channel, libc::FD_CLOEXEC)?;
    set_flags(&lifeline, libc::FD_CLOEXEC)?;
    Ok((Link { channel, lifeline }, terms))
}

/// A worker's own children inherit the variable without the sockets, hence the inodes.
fn inherited() -> Option<(Terms, [RawFd; 2])> {
    let description = env::var(VARIABLE).ok()?;
    let mut words = description.split(' ');
    let max_message_size = words.next()?.parse().ok()?;
    let mut socket = || {
        let fd = words.next()?.parse().ok()?;
        (socket_inode(fd).ok()? == words.next()?.parse::<libc::ino_t>().ok()?).then_some(fd)
    };
    let (channel, lifeline) = (socket()?, socket()?);
    let terms = Terms {
        max_message_size,
        encoding: words.next().unwrap_or_default().into(),
        has_own_group: words.next() == Some(OWN_GROUP),
    };
    (channel != lifeline).then_some((terms, [channel, lifeline]))
}

/// Fails on anything but a socket, since a file's inode may have the same number.
fn socket_inode(fd: RawFd) -> io::Result<libc::ino_t> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the pointer is to room for a `stat`. If `fd` is not open, the call says so.
    if unsafe { libc::fstat(fd, status.as_mut_ptr()) } == -1 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `fstat` has succeeded, and so filled it.
    let status = unsafe { status.assume_init() };
    match status.st_mode as libc::mode_t & libc::S_IFMT {
        libc::S_IFSOCK => Ok(status.st_ino as libc::ino_t),
        _ => Err(io::Error::from_raw_os_error(libc::ENOTSOCK)),
    }
}

fn set_flags(socket: &UnixStream, flags: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and `F_SETFD` takes an integer.
    match unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_SETFD, flags) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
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
