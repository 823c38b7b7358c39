//! How a new worker and its parent come by their [`Link`].
//!
//! The worker inherits nothing. The parent listens at a random address, and the worker connects to it
//! twice: first the channel, and then the lifeline. An inherited socket would have to lose
//! close-on-exec, either in the parent, where any other child would get it too, or in a `pre_exec`,
//! which makes `Command` fork at a cost that grows with the parent's memory.
//!
//! Any local user can see the address, or take it once it is free. So each side begins by sending a
//! key, which the other knows from the worker's environment.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
#[cfg(target_os = "android")]
use std::os::android::net::SocketAddrExt;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs, mem};

use super::channel::{poll, watch};
use super::codec;
use super::link::{self, Link};
use super::reap::Process;
use super::settings::Settings;
use crate::base::deadline::Deadline;

/// Holds the fields of [`Terms`] in order, between spaces.
const VARIABLE: &str = "MILLPOND_WORKER";

/// How often the parent checks that a worker which has yet to connect is still alive, in milliseconds.
const CHECK_INTERVAL: libc::c_int = 10;

/// How many connections may wait to send their key.
const MAX_CALLERS: usize = 16;

const KEY_LEN: usize = 32;

/// Held while a socket is made or a worker starts, since macOS sets close-on-exec in a second step.
static SPAWNING: Mutex<()> = Mutex::new(());

/// Relaxed throughout: it only picks the one caller that connects.
static HAS_CONNECTED: AtomicBool = AtomicBool::new(false);

/// What a worker learns from its environment.
pub(super) struct Terms {
    pub(super) encoding: String,
    pub(super) max_message_size: usize,
    pub(super) has_own_group: bool,
    address: SocketAddr,
    worker_key: String,
    parent_key: String,
}

impl Terms {
    fn parse(description: &str) -> Option<Self> {
        let mut words = description.split(' ');
        Some(Self {
            encoding: words.next()?.into(),
            max_message_size: words.next()?.parse().ok()?,
            has_own_group: words.next()?.parse().ok()?,
            address: address(words.next()?).ok()?,
            worker_key: words.next()?.into(),
            parent_key: words.next()?.into(),
        })
    }

    fn inherited() -> Option<Self> {
        Self::parse(&env::var(VARIABLE).ok()?)
    }

    /// For a worker. Waits for the parent's key.
    pub(super) fn check_parent(&self, mut channel: &UnixStream) -> io::Result<()> {
        let mut key = [0; KEY_LEN];
        channel.read_exact(&mut key)?;
        (key == self.parent_key.as_bytes())
            .then_some(())
            .ok_or_else(not_a_worker)
    }
}

fn address(name: &str) -> io::Result<SocketAddr> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return SocketAddr::from_abstract_name(name);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    SocketAddr::from_pathname(format!("/tmp/{name}"))
}

/// The parent's side, until the worker has connected.
pub(super) struct Listener {
    socket: UnixListener,
    terms: Terms,
}

impl Listener {
    /// Starts a worker, and listens for it.
    pub(super) fn spawn(command: &mut Command, settings: &Settings) -> io::Result<(Process, Self)> {
        // `RandomState` is keyed from the system's secure source.
        let random = |half| RandomState::new().hash_one(half);
        let [name, ours, theirs] =
            [(); 3].map(|()| format!("{:016x}{:016x}", random(0), random(1)));
        let (limit, has_own_group) = (settings.max_message_size, settings.own_process_group);
        let description = format!(
            "{} {limit} {has_own_group} millpond-{name} {theirs} {ours}",
            codec::NAME
        );
        let terms = Terms::parse(&description).ok_or(ErrorKind::InvalidInput)?;

        let _spawning = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        // A duplicate, for the reason that `above_stdio` gives.
        let socket = UnixListener::bind_addr(&terms.address)?.try_clone()?;
        let listener = Self { socket, terms };
        listener.socket.set_nonblocking(true)?;
        if let Some(path) = listener.terms.address.as_pathname() {
            // The worker may run as another user.
            fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
        }
        let child = Process::spawn(command.env(VARIABLE, description), has_own_group)?;
        Ok((child, listener))
    }

    /// Fails with `BrokenPipe` if the worker ends first. The sockets do not block.
    pub(super) fn accept(self, worker: &Process, timeout: Duration) -> io::Result<Link> {
        let deadline = Deadline::after(timeout);
        let (mut callers, mut channel) = (Vec::new(), None);
        loop {
            let (has_ended, is_late) = (worker.has_ended(), deadline.has_passed());
            let newcomer = self.next_caller()?;
            let is_backlog_empty = newcomer.is_none();
            let evicted = callers.len().saturating_sub(MAX_CALLERS);
            for mut caller in mem::take(&mut callers)
                .into_iter()
                .skip(evicted)
                .chain(newcomer)
            {
                let mut key = [0; KEY_LEN];
                match caller.read(&mut key) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => callers.push(caller),
                    _ if key != self.terms.worker_key.as_bytes() => {}
                    _ => match channel.take() {
                        None => channel = Some(caller),
                        Some(channel) => {
                            // It fails only if the worker has gone, whose greeting may say why.
                            let _ = link::send(&channel, self.terms.parent_key.as_bytes());
                            return Ok(Link {
                                channel,
                                lifeline: caller,
                            });
                        }
                    },
                }
            }
            if is_backlog_empty && has_ended {
                return Err(ErrorKind::BrokenPipe.into());
            }
            if is_backlog_empty && is_late {
                return Err(ErrorKind::TimedOut.into());
            }
            let mut watched = vec![watch(&self.socket, libc::POLLIN)];
            watched.extend(callers.iter().map(|caller| watch(caller, libc::POLLIN)));
            poll(&mut watched, CHECK_INTERVAL)?;
        }
    }

    fn next_caller(&self) -> io::Result<Option<UnixStream>> {
        let _spawning = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        match self.socket.accept() {
            Ok((caller, _)) => caller
                .set_nonblocking(true)
                .and(above_stdio(caller))
                .map(Some),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::ConnectionAborted => Ok(None),
                _ => Err(error),
            },
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.terms.address.as_pathname().map(fs::remove_file);
    }
}

/// Never descriptors 0 to 2, even if they are closed: a print would land in the socket, and a
/// redirection would replace it. The standard library numbers a duplicate from 3.
fn above_stdio(socket: UnixStream) -> io::Result<UnixStream> {
    socket.try_clone()
}

/// Whether this process is a worker that has yet to `connect`. A job's children have the variable
/// too, but by then nothing listens.
pub(super) fn is_awaited() -> bool {
    let is_listening = |terms: Terms| UnixStream::connect_addr(&terms.address).is_ok();
    !HAS_CONNECTED.load(Relaxed) && Terms::inherited().is_some_and(is_listening)
}

/// The worker's ends and its terms, once.
pub(super) fn connect() -> io::Result<(Link, Terms)> {
    let terms = Terms::inherited().filter(|_| !HAS_CONNECTED.swap(true, Relaxed));
    let terms = terms.ok_or_else(not_a_worker)?;
    let call = || {
        let socket = above_stdio(UnixStream::connect_addr(&terms.address)?)?;
        link::send(&socket, terms.worker_key.as_bytes()).map(|_| socket)
    };
    let unreachable = |error| {
        io::Error::other(format!(
            "this process was not started by a process pool, or cannot reach it: {error}"
        ))
    };
    let (channel, lifeline) = (call().map_err(unreachable)?, call().map_err(unreachable)?);
    Ok((Link { channel, lifeline }, terms))
}

fn not_a_worker() -> io::Error {
    io::Error::other("this process was not started by a process pool of this release of millpond")
}
