//! Splits an encoded message into tokens.

use std::{mem, str};

use serde::de::Error as _;

use super::{Error, Result, tag};

/// A simple value, or the start of a collection.
pub(super) enum Token<'de> {
    Null,
    Bool(bool),
    Unsigned(u128),
    Negative(i128),
    F32(f32),
    F64(f64),
    Str(&'de str),
    Seq,
    Map,
}

impl<'de> Token<'de> {
    /// The number or `bool` that a key spells, or else its text.
    pub(super) fn parse(key: &'de str) -> Self {
        // Or else "1", "01" and "+1" would be one key.
        if matches!(
            key.trim_start_matches('-').as_bytes(),
            [b'+', ..] | [b'0', b'0'..=b'9', ..]
        ) {
            return Self::Str(key);
        }
        (key.parse().map(Self::Unsigned))
            .or_else(|_| key.parse().map(Self::Negative))
            .or_else(|_| key.parse().map(Self::F64))
            .or_else(|_| key.parse().map(Self::Bool))
            .unwrap_or(Self::Str(key))
    }
}

pub(super) struct Input<'de> {
    rest: &'de [u8],
    /// How many of the next bytes belong to a `BYTES` value, and so are numbers whatever they hold.
    raw: usize,
}

impl<'de> Input<'de> {
    pub(super) fn new(rest: &'de [u8]) -> Self {
        Self { rest, raw: 0 }
    }

    #[inline]
    pub(super) fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    /// The next tag.
    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        if self.raw > 0 {
            Some(tag::UNSIGNED)
        } else {
            self.rest.first().copied()
        }
    }

    /// Passes the next tag, if it is this one.
    #[inline]
    pub(super) fn skip(&mut self, tag: u8) -> bool {
        self.peek() == Some(tag) && self.take(1).is_ok()
    }

    #[inline(always)]
    pub(super) fn token(&mut self) -> Result<Token<'de>> {
        let [first] = self.array()?;
        if first < tag::NULL || self.raw > 0 {
            self.raw = self.raw.saturating_sub(1);
            return Ok(Token::Unsigned(first.into()));
        }
        self.tagged_token(first)
    }

    fn tagged_token(&mut self, first: u8) -> Result<Token<'de>> {
        Ok(match first {
            tag::NULL => Token::Null,
            tag::FALSE | tag::TRUE => Token::Bool(first == tag::TRUE),
            tag::UNSIGNED => Token::Unsigned(self.varint()?),
            tag::NEGATIVE => Token::Negative(!self.varint::<i128>()?),
            tag::F32 => Token::F32(f32::from_le_bytes(self.array()?)),
            tag::F64 => Token::F64(f64::from_le_bytes(self.array()?)),
            tag::STR => {
                let len = self.varint()?;
                Token::Str(str::from_utf8(self.take(len)?).map_err(Error::custom)?)
            }
            tag::BYTES => {
                self.raw = self.varint()?;
                Token::Seq
            }
            tag::SEQ => Token::Seq,
            tag::MAP => Token::Map,
            _ => {
                return Err(Error::custom(format_args!(
                    "no value starts with {first:#x}"
                )));
            }
        })
    }

    /// All the bytes of the `BYTES` value that has just begun.
    pub(super) fn take_raw(&mut self) -> Result<&'de [u8]> {
        let len = mem::take(&mut self.raw);
        self.take(len)
    }

    #[inline]
    fn take(&mut self, len: usize) -> Result<&'de [u8]> {
        let halves = self.rest.split_at_checked(len);
        let (taken, rest) = halves.ok_or_else(|| Error::custom("it ends too soon"))?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(Error::custom)
    }

    #[inline]
    fn varint<T: TryFrom<u128>>(&mut self) -> Result<T> {
        let too_large = || Error::custom("a number is out of range");
        let mut number = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let [byte] = self.array()?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().map_err(|_| too_large());
            }
        }
        Err(too_large())
    }
}
