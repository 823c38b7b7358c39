//! The encoder.

use std::fmt::Debug;

use serde::ser::{self, Serialize, Serializer};

use super::depth::Depth;
use super::{Error, Result, tag};

/// Appends `value` to `bytes`, and stops as soon as it would take more than `limit` of them.
pub(in super::super) fn encode(
    value: &impl Serialize,
    bytes: &mut Vec<u8>,
    limit: usize,
) -> Result {
    let max_len = limit.saturating_add(bytes.len());
    value.serialize(Encoder {
        bytes,
        max_len,
        depth: Depth::outermost(),
        is_key: false,
        is_variant: false,
    })
}

/// Encodes one value.
struct Encoder<'a> {
    bytes: &'a mut Vec<u8>,
    max_len: usize,
    depth: Depth,
    is_key: bool,
    /// The value is the content of a variant, whose map ends with it.
    is_variant: bool,
}

impl Encoder<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result {
        if bytes.len() > self.max_len - self.bytes.len() {
            return Err(Error::TooLarge);
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn write_varint(&mut self, tag: u8, mut number: u128) -> Result {
        self.write(&[tag])?;
        while number >= 0x80 {
            self.write(&[number as u8 | 0x80])?;
            number >>= 7;
        }
        self.write(&[number as u8])
    }

    /// For a key. `Debug` keeps a whole float from looking like an integer.
    #[inline(never)]
    fn write_as_text(&mut self, key: &dyn Debug) -> Result {
        self.part().serialize_str(&format!("{key:?}"))
    }

    /// An encoder for one element, key or field of this value.
    #[inline]
    fn part(&mut self) -> Encoder<'_> {
        Encoder {
            bytes: self.bytes,
            is_key: false,
            is_variant: false,
            ..*self
        }
    }

    #[inline]
    fn key(mut self) -> Self {
        self.is_key = true;
        self
    }

    #[inline]
    fn deeper(mut self, is_collection: bool) -> Result<Self> {
        self.depth = self.depth.deeper(is_collection)?;
        Ok(self)
    }

    #[inline]
    fn begin(mut self, tag: u8) -> Result<Self> {
        self.write(&[tag])?;
        self.deeper(true)
    }

    /// Begins a variant with content, which is a map from its name to that content.
    fn begin_variant(mut self, name: &str) -> Result<Self> {
        self.write(&[tag::MAP])?;
        self.part().serialize_str(name)?;
        self.is_variant = true;
        self.deeper(false)
    }

    #[inline]
    fn finish(mut self) -> Result {
        self.write(&[tag::END; 2][..1 + usize::from(self.is_variant)])
    }
}

macro_rules! scalars {
    ($($($method:ident($type:ty))+ => |$this:ident, $value:ident| $write:expr;)*) => {$($(
        #[inline]
        fn $method(mut self, $value: $type) -> Result {
            let $this = &mut self;
            if $this.is_key { $this.write_as_text(&$value) } else { $write }
        }
    )+)*};
}

impl Serializer for Encoder<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool) => |this, v| this.write(&[if v { tag::TRUE } else { tag::FALSE }]);
        serialize_f32(f32) => |this, v| this.write(&[tag::F32]).and(this.write(&v.to_le_bytes()));
        serialize_f64(f64) => |this, v| this.write(&[tag::F64]).and(this.write(&v.to_le_bytes()));
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        => |this, v| match (v as u128) < tag::NULL.into() {
            true => this.write(&[v as u8]),
            false => this.write_varint(tag::UNSIGNED, v as u128),
        };
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        => |this, v| match v < 0 {
            true => this.write_varint(tag::NEGATIVE, !v as u128),
            false => this.part().serialize_u128(v as u128),
        };
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(mut self, value: &str) -> Result {
        self.write_varint(tag::STR, value.len() as u128)?;
        self.write(value.as_bytes())
    }

    fn serialize_bytes(mut self, value: &[u8]) -> Result {
        self.write_varint(tag::BYTES, value.len() as u128)?;
        // With room for the `END`s that follow, which could otherwise double a large buffer.
        self.bytes.reserve(value.len().min(self.max_len) + 64);
        self.write(value)?;
        self.finish()
    }

    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self.deeper(false)?)
    }

    fn serialize_unit(mut self) -> Result {
        self.write(&[tag::NULL])
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self.deeper(false)?)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        let mut map = self.begin_variant(variant)?;
        value.serialize(map.part())?;
        map.write(&[tag::END])
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.begin(tag::SEQ)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.begin(tag::SEQ)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self> {
        self.begin(tag::SEQ)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Self> {
        self.begin_variant(variant)?.begin(tag::SEQ)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        self.begin(tag::MAP)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self> {
        self.begin(tag::MAP)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Self> {
        self.begin_variant(variant)?.begin(tag::MAP)
    }
}

macro_rules! collections {
    ($($trait:ident { $($method:ident($($name:ident)?) $(as $key:ident)?),+ })*) => {$(
        impl ser::$trait for Encoder<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Result {
                $(self.part().serialize_str($name)?;)?
                value.serialize(self.part()$(.$key())?)
            })+

            #[inline]
            fn end(self) -> Result {
                self.finish()
            }
        }
    )*};
}

collections! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
    SerializeMap { serialize_key() as key, serialize_value() }
}
