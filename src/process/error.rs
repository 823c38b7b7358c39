//! Why a worker process gave no reply.

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use super::codec;

/// The reason why a job in a [`ProcessPool`](super::ProcessPool) has no reply.
///
/// The methods identify a timeout, a kill, a panic and a crash. The other causes are that no worker
/// could be started, or that a message could not be encoded or decoded. The error's message always
/// names the cause.
///
/// # Examples
///
/// ```standalone_crate
/// # if std::env::var_os("MILLPOND_WORKER").is_some() {
/// #     millpond::process::serve(|code: i32| -> () { std::process::exit(code) });
/// # }
/// # let worker_command = || std::process::Command::new(std::env::current_exe().unwrap());
/// # let builder = millpond::process::Builder::new(worker_command).num_workers(1);
/// # let pool = builder.try_build::<i32, ()>()?;
/// // Each worker exits with the code that it is sent.
/// let error = pool.submit(3).join()?.unwrap_err();
/// assert_eq!(error.exit_status().and_then(|status| status.code()), Some(3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ProcessError(pub(super) Fault);

/// How a process ended. It is unknown if something else reaped it, as an ignored `SIGCHLD` does.
pub(super) type Ending = Option<ExitStatus>;

#[derive(Debug)]
pub(super) enum Fault {
    NoSpawn(OsString, io::Error),
    NoLink(io::Error),
    NeverServed(Duration),
    DiedStarting(Ending),
    BuiltBeforeServing,
    /// The worker's greeting names this encoding, which is not the parent's.
    OtherEncoding(String),
    /// The worker had not read the whole request, so the job has not begun.
    DiedIdle(Ending),
    Died(Ending),
    TimedOut(Duration),
    Killed,
    Panicked(String),
    /// A message could not be encoded or decoded, on either side.
    BadMessage(String),
    /// What the worker sent is not a frame, or not one that it may send.
    Garbled(String),
}

impl ProcessError {
    /// Returns `true` if the job ran past its [`job_timeout`](super::Builder::job_timeout).
    pub fn is_timeout(&self) -> bool {
        matches!(self.0, Fault::TimedOut(_))
    }

    /// Returns `true` if a cancel or `shutdown_now` killed the job's worker.
    ///
    /// This happens only under [`kill_on_cancel`](super::Builder::kill_on_cancel).
    pub fn is_killed(&self) -> bool {
        matches!(self.0, Fault::Killed)
    }

    /// Returns `true` if the job panicked. The error's message then includes the panic's message.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Fault::Panicked(_))
    }

    /// Returns the worker's exit code or signal, if the worker crashed or exited.
    ///
    /// The status is unknown, and this returns `None`, if the parent ignores `SIGCHLD`.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        match self.0 {
            Fault::DiedStarting(ending) | Fault::DiedIdle(ending) | Fault::Died(ending) => ending,
            _ => None,
        }
    }
}

impl fmt::Display for ProcessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Fault::NoSpawn(program, error) => write!(f, "could not run {program:?}: {error}"),
            Fault::NoLink(error) => write!(f, "could not connect to the worker: {error}"),
            Fault::NeverServed(timeout) => {
                write!(f, "the worker did not call `serve` within {timeout:?}")
            }
            Fault::DiedStarting(_) => f.write_str("the worker ended before it called `serve`"),
            Fault::BuiltBeforeServing => {
                f.write_str("this process is itself a worker, and has not called `serve`")
            }
            Fault::DiedIdle(_) => f.write_str("the worker ended before it read the request"),
            Fault::Died(_) => f.write_str("the worker ended during the job"),
            Fault::TimedOut(timeout) => write!(f, "the job timed out after {timeout:?}"),
            Fault::Killed => f.write_str("the job was cancelled, and its worker was killed"),
            Fault::OtherEncoding(name) => f.write_str(&codec::mismatch("worker", name)),
            Fault::Panicked(message) => write!(f, "the job panicked: {message}"),
            Fault::BadMessage(why) => f.write_str(why),
            Fault::Garbled(why) => write!(f, "the worker's reply is garbled: {why}"),
        }?;
        self.exit_status()
            .map_or(Ok(()), |status| write!(f, " ({status})"))
    }
}

impl Error for ProcessError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Fault::NoSpawn(_, error) | Fault::NoLink(error) => Some(error),
            _ => None,
        }
    }
}
