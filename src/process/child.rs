//! One worker process, from its start until it is reaped.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::mem;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::channel::Channel;
use super::codec;
use super::error::{Ending, Fault};
use super::frame::{Frame, Kind};
use super::handshake::Listener;
use super::link::{self, Link};
use super::reap::Process;
use super::settings::Settings;
use crate::base::deadline::Deadline;
use crate::base::spawn::spawn;
use crate::base::sync::thread::JoinHandle;

/// How long a worker whose channel has closed may take to exit, before it is killed.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it kills the process if need be, and waits until it is reaped.
pub(super) struct Child {
    pub(super) process: Arc<Process>,
    /// Gives way to the channel when the worker connects.
    listener: Option<Listener>,
    channel: Option<BufReader<Channel>>,
    /// The channel's link, for the reaper.
    link: Arc<OnceLock<Arc<Link>>>,
    /// Reaps the process as soon as it ends, even while it is idle.
    reaper: Option<JoinHandle<()>>,
    reaped: Receiver<Ending>,
    pub(super) jobs_done: usize,
}

impl Child {
    /// Does not wait for the program to call `serve`.
    pub(super) fn launch(settings: &Settings) -> Result<Self, Fault> {
        let mut command = (settings.command)();
        Self::spawn(&mut command, settings)
            .map_err(|error| Fault::NoSpawn(command.get_program().into(), error))
    }

    fn spawn(command: &mut Command, settings: &Settings) -> io::Result<Self> {
        let (process, listener) = Listener::spawn(command, settings)?;
        let (process, link) = (Arc::new(process), Arc::default());
        let (reaping, reaped) = mpsc::channel();
        let mut child = Self {
            process: Arc::clone(&process),
            listener: Some(listener),
            channel: None,
            link: Arc::clone(&link),
            reaper: None,
            reaped,
            jobs_done: 0,
        };
        child.reaper = Some(spawn(Some("millpond-child"), None, move || {
            let _ = reaping.send(process.reap(|| _ = link.get().map(|link| link.hang_up())));
        })?);
        Ok(child)
    }

    fn accept(&mut self, listener: Listener, timeout: Duration) -> io::Result<()> {
        let link = Arc::new(listener.accept(&self.process, timeout)?);
        self.link.get_or_init(|| Arc::clone(&link));
        if self.process.has_ended() {
            // The reaper may have found no link.
            link.hang_up();
        }
        self.channel = Some(BufReader::new(Channel::new(link)));
        Ok(())
    }

    fn channel(&mut self) -> &mut BufReader<Channel> {
        self.channel.as_mut().expect("the worker has connected")
    }

    /// After an error, the worker is of no more use.
    pub(super) fn wait_until_ready(&mut self, settings: &Settings) -> Result<(), Fault> {
        let Some(listener) = self.listener.take() else {
            return Ok(());
        };
        let timeout = settings.start_timeout;
        let greeting = self.accept(listener, timeout).and_then(|()| {
            self.channel().get_mut().allow(timeout);
            self.receive(0, Vec::new())
        });
        let greeting = greeting.map_err(|error| match error.kind() {
            ErrorKind::TimedOut => Fault::NeverServed(timeout),
            ErrorKind::InvalidData => Fault::Garbled(error.to_string()),
            _ if link::has_peer_left(&error) => Fault::DiedStarting(self.stop()),
            _ => Fault::NoLink(error),
        })?;
        match (greeting.kind, greeting.into_text()) {
            (Kind::Ready, encoding) if encoding == codec::NAME => Ok(()),
            (Kind::Ready, encoding) => Err(Fault::OtherEncoding(encoding)),
            _ => Err(Fault::Garbled("it came before any request".into())),
        }
    }

    /// Sends a request to a ready worker, and reads its answer. After an error, it is of no more use.
    ///
    /// The answer takes the request's buffer, but not before the job has begun.
    pub(super) fn exchange(
        &mut self,
        request: &mut Vec<u8>,
        settings: &Settings,
    ) -> Result<Frame, Fault> {
        let timeout = settings.job_timeout;
        self.channel().get_mut().allow(timeout);
        if let Err(error) = self.channel().get_mut().write_all(request) {
            return Err(match error.kind() {
                ErrorKind::TimedOut => Fault::TimedOut(timeout),
                _ => Fault::DiedIdle(self.stop()),
            });
        }
        self.channel().get_mut().allow(timeout);
        let answer = match self.channel().fill_buf() {
            Err(error) if link::has_peer_left(&error) => {
                let ending = self.stop();
                // The lifeline may have closed first, so the channel's error may have come only now.
                let error = self
                    .channel()
                    .fill_buf()
                    .err()
                    .filter(was_unread)
                    .unwrap_or(error);
                return Err(if was_unread(&error) {
                    Fault::DiedIdle(ending)
                } else {
                    Fault::Died(ending)
                });
            }
            Err(error) => Err(error),
            Ok(_) => {
                // The job has ended in time, so its answer gets a limit of its own.
                self.channel().get_mut().allow(timeout);
                self.receive(settings.max_message_size, mem::take(request))
            }
        };
        answer.map_err(|error| match error.kind() {
            ErrorKind::TimedOut => Fault::TimedOut(timeout),
            ErrorKind::InvalidData => Fault::Garbled(error.to_string()),
            _ => Fault::Died(self.stop()),
        })
    }

    fn receive(&mut self, limit: usize, buffer: Vec<u8>) -> io::Result<Frame> {
        let frame = Frame::read(self.channel(), limit, buffer)?;
        match self.channel().buffer() {
            [] => Ok(frame),
            _ => Err(io::Error::new(
                ErrorKind::InvalidData,
                "more bytes follow it",
            )),
        }
    }

    /// Asks the process to exit, and returns how it ended unless it is still running after a while.
    pub(super) fn stop(&mut self) -> Ending {
        let deadline = Deadline::after(GRACE);
        if let Some(listener) = self.listener.take() {
            // Or the worker would report that it cannot reach its pool.
            let _ = self.accept(listener, GRACE);
        }
        self.link.get().inspect(|link| link.finish_sending());
        self.reaped.recv_timeout(deadline.remaining()?).ok()?
    }
}

/// Linux resets a Unix socket only if its peer closed with bytes unread.
fn was_unread(error: &io::Error) -> bool {
    cfg!(target_os = "linux") && error.kind() == ErrorKind::ConnectionReset
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill();
        match self.reaper.take() {
            Some(reaper) => _ = reaper.join(),
            None => _ = self.process.reap(|| ()),
        }
    }
}
