//! What crosses the socket: a header, and then an encoded message or text.
//!
//! The header is the three bytes of `MAGIC`, a [`Kind`], and the body's length as a little-endian
//! `u64`. A worker sends `Ready` once, with the name of its encoding, and then one frame in answer to
//! each request.
//!
//! Each side uses one buffer for a request and its answer, since fresh memory costs more than copying.

#[cfg(test)]
#[path = "../../tests/unit/frame.rs"]
mod tests;

use std::any::type_name;
use std::io::{self, ErrorKind, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;

/// The last byte is the version of the header.
const MAGIC: [u8; 3] = [0xf7, b'M', 1];
const HEADER_LEN: usize = 12;

/// A frame of up to this length is encoded with one allocation.
const SMALL_FRAME_LEN: usize = 128;

/// The most text in a frame, whatever the limit on messages.
const MAX_TEXT: usize = 64 << 10;

/// Beyond this, memory for a body is allocated only as its bytes arrive.
const TRUSTED_LEN: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Ready,
    /// A request or a reply.
    Message,
    /// The text of a panic.
    Panic,
    /// Text that says why the worker could not decode the request or encode the reply.
    BadMessage,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Ready, Self::Message, Self::Panic, Self::BadMessage];
}

#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) kind: Kind,
    body: Vec<u8>,
}

impl Frame {
    /// Fails with `InvalidData` on anything but a frame within the limit. The body overwrites `buffer`.
    pub(super) fn read(source: &mut impl Read, limit: usize, buffer: Vec<u8>) -> io::Result<Self> {
        let invalid = |why: String| io::Error::new(ErrorKind::InvalidData, why);
        let mut header = [0; HEADER_LEN];
        source.read_exact(&mut header)?;
        let [first, second, version, kind, length @ ..] = header;
        let kind = Kind::ALL.into_iter().find(|known| *known as u8 == kind);
        let (MAGIC, Some(kind)) = ([first, second, version], kind) else {
            return Err(invalid(format!("{header:02x?} is not a header")));
        };

        let limit = if kind == Kind::Message {
            limit
        } else {
            MAX_TEXT
        };
        let length = u64::from_le_bytes(length);
        if length > limit as u64 {
            return Err(invalid(format!(
                "it claims {length} bytes, over the limit of {limit}"
            )));
        }
        let (length, mut body, mut filled) = (length as usize, buffer, 0);
        body.truncate(length);
        while filled < length {
            let end = length.min(body.len().max(2 * filled).max(TRUSTED_LEN));
            body.resize(end, 0);
            source.read_exact(&mut body[filled..])?;
            filled = end;
        }
        Ok(Self { kind, body })
    }

    /// `noun` names the message in an error.
    pub(super) fn decode<T: DeserializeOwned>(&self, noun: &str) -> Result<T, String> {
        codec::decode(&self.body).map_err(|error| {
            format!(
                "could not decode the {noun} as type {}: {error}",
                type_name::<T>()
            )
        })
    }

    pub(super) fn into_buffer(self) -> Vec<u8> {
        self.body
    }

    pub(super) fn into_text(self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

/// A whole frame, which overwrites `buffer`. `noun` names the message in an error.
pub(super) fn encode(
    message: impl Serialize,
    noun: &str,
    limit: usize,
    mut buffer: Vec<u8>,
) -> Result<Vec<u8>, String> {
    buffer.clear();
    buffer.reserve(SMALL_FRAME_LEN);
    buffer.resize(HEADER_LEN, 0);
    match codec::encode(&message, &mut buffer, limit) {
        Ok(()) => Ok(fill_in_header(Kind::Message, buffer)),
        Err(codec::Error::TooLarge) => Err(format!(
            "the {noun} is too large: the size limit (max_message_size) is {limit} bytes"
        )),
        Err(error) => Err(format!("could not encode the {noun}: {error}")),
    }
}

/// A whole frame, with as much of `text` as fits.
pub(super) fn encode_text(kind: Kind, text: &str) -> Vec<u8> {
    let mut frame = vec![0; HEADER_LEN];
    frame.extend(text.bytes().take(MAX_TEXT));
    fill_in_header(kind, frame)
}

fn fill_in_header(kind: Kind, mut frame: Vec<u8>) -> Vec<u8> {
    let length = (frame.len() - HEADER_LEN) as u64;
    frame[..3].copy_from_slice(&MAGIC);
    frame[3] = kind as u8;
    frame[4..HEADER_LEN].copy_from_slice(&length.to_le_bytes());
    frame
}
