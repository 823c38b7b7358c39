//! How a value becomes the body of a frame, and back.
//!
//! The format is JSON's data model in binary. Serde's tagged, untagged and flattened types read a
//! value before they know its type, and choose by what they are shown. So the decoder shows them what
//! `serde_json` would: every simple key as a string, and bytes as a sequence of numbers.
//!
//! JSON text would write bytes number by number, and turn an infinite float into `null`.

mod decode;
mod depth;
mod encode;
mod input;

use std::fmt;

pub(super) use decode::decode;
pub(super) use encode::encode;

/// Names this layout in the handshake. It must change whenever the layout does.
pub(super) const NAME: &str = "binary-json-2";

/// The first byte of a value. A byte below all of these is itself a number.
///
/// A *varint* has seven bits to a byte, lowest first, and the top bit set in all but its last byte.
mod tag {
    /// `None` and `()` alike. `Some` is not written, since a type may read fewer options than it writes.
    pub(super) const NULL: u8 = 0xf2;
    pub(super) const FALSE: u8 = 0xf3;
    pub(super) const TRUE: u8 = 0xf4;
    /// A varint follows.
    pub(super) const UNSIGNED: u8 = 0xf5;
    /// A varint of the number's complement follows.
    pub(super) const NEGATIVE: u8 = 0xf6;
    /// The float's bits follow, in little-endian order.
    pub(super) const F32: u8 = 0xf7;
    pub(super) const F64: u8 = 0xf8;
    /// A varint and that many bytes of UTF-8 follow.
    pub(super) const STR: u8 = 0xf9;
    /// A varint, that many bytes and `END` follow.
    pub(super) const BYTES: u8 = 0xfa;
    /// Values follow, until `END`.
    pub(super) const SEQ: u8 = 0xfb;
    /// Keys and values follow in turn, until `END`.
    pub(super) const MAP: u8 = 0xfc;
    pub(super) const END: u8 = 0xfd;
}

/// Says that the `peer` has named another layout.
pub(super) fn mismatch(peer: &str, theirs: &str) -> String {
    format!(
        "this process uses the encoding {NAME}, and its {peer} uses {theirs}: \
         build both with the same release of millpond"
    )
}

type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(super) enum Error {
    TooLarge,
    Other(Box<str>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => f.write_str("it passes the size limit"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Error {}

impl From<depth::TooDeep> for Error {
    fn from(why: depth::TooDeep) -> Self {
        serde::ser::Error::custom(why)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self::Other(why.to_string().into())
    }
}

impl serde::de::Error for Error {
    #[cold]
    fn custom<T: fmt::Display>(why: T) -> Self {
        depth::escape_if_too_deep();
        serde::ser::Error::custom(why)
    }
}
