//! The worker's side.

use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{self, Frame, Kind};
use super::handshake::{self, Terms};
use super::link::{self, Link};
use super::{codec, terminal};
use crate::base::spawn::spawn;
use crate::base::unwind;

/// Turns this process into a worker, which answers its pool's requests one at a time.
///
/// This function never returns. The process exits in one of these ways:
///
/// - When the pool stops the worker, `handler` is dropped and the exit code is 0.
/// - If `handler` panics, that job fails and the pool replaces the worker.
/// - If the parent dies, the process ends at once, even in the middle of a job.
/// - If no pool started this process, or the pool is out of reach or encodes messages differently,
///   it says so on stderr and exits with code 2.
///
/// # Examples
///
/// For several kinds of job, make the request an enum.
///
/// ```no_run
/// #[derive(serde::Deserialize)]
/// enum Task {
///     Add(i64, i64),
///     Negate(i64),
/// }
///
/// millpond::process::serve(|task| match task {
///     Task::Add(a, b) => a + b,
///     Task::Negate(a) => -a,
/// });
/// ```
pub fn serve<Request, Reply>(handler: impl FnMut(Request) -> Reply) -> !
where
    Request: DeserializeOwned,
    Reply: Serialize,
{
    match connect_and_answer(handler) {
        Err(error) if !link::has_peer_left(&error) => {
            eprintln!("millpond::process::serve: {error}");
            process::exit(2)
        }
        _ => process::exit(0),
    }
}

fn connect_and_answer<Request: DeserializeOwned, Reply: Serialize>(
    mut handler: impl FnMut(Request) -> Reply,
) -> io::Result<()> {
    let (Link { channel, lifeline }, terms) = handshake::connect()?;
    let has_own_group = terms.has_own_group;
    if has_own_group {
        terminal::ignore_stops();
    }
    spawn(Some("millpond-parent"), None, move || {
        link::exit_with_parent(lifeline, has_own_group)
    })?;

    let served = answer_each(&channel, &terms, &mut handler);
    if has_own_group {
        link::kill_group_if_orphaned(&channel);
    }
    served
}

fn answer_each<Request: DeserializeOwned, Reply: Serialize>(
    channel: &UnixStream,
    terms: &Terms,
    mut handler: impl FnMut(Request) -> Reply,
) -> io::Result<()> {
    let limit = terms.max_message_size;
    let send = |frame: Vec<u8>| (&*channel).write_all(&frame);
    send(frame::encode_text(Kind::Ready, codec::NAME))?;
    if terms.encoding != codec::NAME {
        return Err(io::Error::other(codec::mismatch("parent", &terms.encoding)));
    }
    terms.check_parent(channel)?;

    let mut requests = BufReader::new(channel);
    loop {
        let request = Frame::read(&mut requests, limit, Vec::new())?;
        let answer = || {
            let reply = handler(request.decode("request")?);
            frame::encode(reply, "reply", limit, request.into_buffer())
        };
        match unwind::catch(answer) {
            Ok(Ok(reply)) => send(reply)?,
            Ok(Err(why)) => send(frame::encode_text(Kind::BadMessage, &why))?,
            Err(payload) => {
                return send(frame::encode_text(Kind::Panic, unwind::message(&payload)));
            }
        }
    }
}
