//! The decoder, which shows a type what `serde_json` would show it.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};

use super::depth::{self, Depth};
use super::input::{Input, Token};
use super::{Error, Result, tag};

/// `serde_json::RawValue` asks for a newtype of this name, and expects the map that it wrote.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

pub(in super::super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut input = Input::new(body);
    let value = depth::guard(|depth| {
        T::deserialize(Decoder {
            input: &mut input,
            depth,
            is_key: false,
        })
    })??;
    match input.peek() {
        Some(_) => Err(Error::custom("more bytes follow it")),
        None => Ok(value),
    }
}

/// Decodes one value.
struct Decoder<'a, 'de> {
    input: &'a mut Input<'de>,
    depth: Depth,
    is_key: bool,
}

impl<'de> Decoder<'_, 'de> {
    /// A decoder for one element, key or field of this value.
    #[inline]
    fn part(&mut self, is_key: bool) -> Decoder<'_, 'de> {
        Decoder {
            input: self.input,
            is_key,
            ..*self
        }
    }

    #[inline]
    fn deeper(mut self, is_collection: bool) -> Result<Self> {
        self.depth = self.depth.deeper(is_collection)?;
        Ok(self)
    }

    fn until_end<T>(mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = visit(&mut self);
        // Even after an error, which a field may discard, as JSON allows.
        match self.input.skip(tag::END) {
            true => value,
            false => value.and_then(|_| Err(Error::custom("it has more elements than expected"))),
        }
    }

    /// The next element or key, unless the collection ends here.
    #[inline]
    fn next<S: DeserializeSeed<'de>>(&mut self, seed: S, is_key: bool) -> Result<Option<S::Value>> {
        if self.input.peek() == Some(tag::END) {
            return Ok(None);
        }
        let before = self.input.bytes_left();
        let value = seed.deserialize(self.part(is_key))?;
        // An element that discards its error could otherwise repeat without end.
        match self.input.bytes_left() < before {
            true => Ok(Some(value)),
            false => Err(Error::custom("an element is missing, or was not read")),
        }
    }

    /// For a type that asks for a number or a `bool`, which in a key is text.
    #[inline(always)]
    fn scalar(&mut self) -> Result<Token<'de>> {
        Ok(match self.input.token()? {
            Token::Str(text) if self.is_key => Token::parse(text),
            token => token,
        })
    }

    #[inline(always)]
    fn visit<V: Visitor<'de>>(self, token: Token<'de>, visitor: V) -> Result<V::Value> {
        match token {
            Token::Null => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            // Serde's buffer has no wider integers, and would fail even on a field that is ignored.
            Token::Unsigned(wide) => match wide.try_into() {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visitor.visit_f64(wide as f64),
            },
            Token::Negative(wide) => match wide.try_into() {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => visitor.visit_f64(wide as f64),
            },
            Token::F32(number) => visitor.visit_f64(widen(number)),
            Token::F64(number) => visitor.visit_f64(number),
            Token::Str(text) => visitor.visit_borrowed_str(text),
            Token::Seq => self.deeper(true)?.until_end(|seq| visitor.visit_seq(seq)),
            Token::Map => self.deeper(true)?.until_end(|map| visitor.visit_map(map)),
        }
    }
}

/// By way of its shortest decimal, as in JSON, unless rounding twice would change it.
fn widen(number: f32) -> f64 {
    let decimal = format!("{number:e}").parse().ok();
    decimal
        .filter(|wide| *wide as f32 == number)
        .unwrap_or(number.into())
}

macro_rules! scalars {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
            let token = self.scalar()?;
            self.visit(token, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'_, 'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let token = self.input.token()?;
        self.visit(token, visitor)
    }

    serde::forward_to_deserialize_any! {
        char str string unit unit_struct seq tuple tuple_struct map struct ignored_any
    }

    scalars! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_bool
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64
    }

    fn deserialize_u128<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.scalar()? {
            Token::Unsigned(number) => visitor.visit_u128(number),
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_i128<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.scalar()? {
            Token::Unsigned(n) => visitor.visit_i128(n.try_into().map_err(Error::custom)?),
            Token::Negative(number) => visitor.visit_i128(number),
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.input.token()? {
            Token::F32(number) => visitor.visit_f32(number),
            Token::Str(key) if self.is_key => {
                visitor.visit_f32(key.parse().map_err(Error::custom)?)
            }
            token => self.visit(token, visitor),
        }
    }

    /// Serde would take a number for the index of a field or a variant.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.input.token()? {
            Token::Str(name) => visitor.visit_borrowed_str(name),
            _ => Err(Error::custom("a field or a variant has no name")),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_bytes = self.input.peek() == Some(tag::BYTES);
        match self.input.token()? {
            Token::Str(text) => visitor.visit_borrowed_bytes(text.as_bytes()),
            _ if is_bytes => {
                self.until_end(|all| visitor.visit_borrowed_bytes(all.input.take_raw()?))
            }
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.input.skip(tag::NULL) {
            true => visitor.visit_none(),
            false => visitor.visit_some(self.deeper(false)?),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        match name {
            RAW_VALUE => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self.deeper(false)?),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.input.token()? {
            Token::Str(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Token::Map => (self.deeper(false)?)
                .until_end(|map| visitor.visit_enum(MapAccessDeserializer::new(map))),
            token => self.visit(token, visitor),
        }
    }
}

impl<'de> SeqAccess<'de> for Decoder<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed, false)
    }
}

impl<'de> MapAccess<'de> for Decoder<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed, true)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.part(false))
    }
}
