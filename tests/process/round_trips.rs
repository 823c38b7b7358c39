//! Whatever survives `serde_json` survives a round trip to a worker, for generated values.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fastrand::Rng;
use millpond::process::ProcessPool;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::support::*;
use crate::worker::Role;

macro_rules! messages {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}
pub(crate) use messages;

messages! {
    /// Every part of serde's data model, and each way to wrap a value in an attribute.
    pub enum Value {
        Unit,
        Nothing(()),
        UnitStruct(Marker),
        Bool(bool),
        Small(i8, u8, i16, u16, i32, u32),
        Wide(i64, u64),
        Signed128(i128),
        Unsigned128(u128),
        Floats(f32, f64),
        Char(char),
        Text(String),
        Bytes(ByteBuf),
        Ip(IpAddr),
        Socket(SocketAddr),
        Time(Duration),
        Options(Option<Option<Box<Value>>>),
        Array([u8; 0], [u16; 2]),
        List(Vec<Value>),
        Streamed(#[serde(serialize_with = "of_unknown_length")] Vec<Value>),
        ByName(BTreeMap<String, Value>),
        ByNumber(BTreeMap<i128, Value>),
        ByAddress(BTreeMap<IpAddr, Value>),
        Keys(Keys),
        KeysAsText(KeysAsText),
        BytesAsNumbers(#[serde(serialize_with = "serde_bytes::serialize")] Vec<u8>),
        Patch {
            #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
            field: Option<Option<u8>>,
        },
        Newtype(Wrapper),
        Fields {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            skipped: Option<u8>,
            #[serde(rename = "other name")]
            renamed: Pair,
        },
        Internal(Box<Internal>),
        Adjacent(Box<Adjacent>),
        Untagged(Box<Untagged>),
        Flattened(Box<Flattened>),
    }

    pub struct Marker;
    pub struct Wrapper(Box<Value>);
    pub struct Pair(u8, Box<Value>);
    pub struct Named { inner: Value }

    #[serde(tag = "type")]
    pub enum Internal { Unit, Marker(Marker), Newtype(Named), Struct { ip: IpAddr, inner: Value } }

    #[serde(tag = "t", content = "c")]
    pub enum Adjacent { Unit, Marker(Marker), Newtype(Value), Tuple(u8, Value), Struct { inner: Value } }

    #[serde(untagged)]
    pub enum Untagged {
        Marker(Marker),
        Ip(IpAddr),
        Whole(u64),
        Negative(i64),
        Float(f64),
        Tuple(bool, Value),
        List(Vec<u8>),
        Struct { inner: Value },
        Point { x: u8, y: u8 },
        Text(String),
        Bytes(ByteBuf),
        Keys(KeysAsText),
    }

    /// Each kind of key that JSON accepts.
    pub enum Keys {
        Text(Map<String>), Char(Map<char>), Bool(Map<bool>),
        I8(Map<i8>), I16(Map<i16>), I32(Map<i32>), I64(Map<i64>), I128(Map<i128>),
        U8(Map<u8>), U16(Map<u16>), U32(Map<u32>), U64(Map<u64>), U128(Map<u128>),
        F32(Map<Float<f32>>), F64(Map<Float<f64>>),
        Newtype(Map<Id>), Variant(Map<Side>), Optional(Map<Option<i16>>),
    }

    #[derive(Eq, PartialOrd, Ord)]
    pub struct Id(u64);
    #[derive(Eq, PartialOrd, Ord)]
    pub enum Side { Left, Right }
    #[serde(transparent)]
    pub struct Float<F>(F);

    pub struct Flattened {
        own: u128,
        #[serde(flatten)]
        named: Named,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
}

type Map<K> = BTreeMap<K, u8>;

impl<F: PartialEq> Eq for Float<F> {}

impl<F: PartialOrd> Ord for Float<F> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap()
    }
}

impl<F: PartialOrd> PartialOrd for Float<F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A map that writes keys of any kind and reads them as strings, as one must inside an untagged enum.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Map<String>", untagged)]
pub enum KeysAsText {
    Written(#[serde(serialize_with = "without_variant")] Keys),
    Read(Map<String>),
}

impl From<Map<String>> for KeysAsText {
    fn from(map: Map<String>) -> Self {
        Self::Read(map)
    }
}

impl PartialEq for KeysAsText {
    fn eq(&self, other: &Self) -> bool {
        // One float has several spellings.
        let respell = |(key, value): (String, u8)| match key.parse::<f64>() {
            Ok(float) if key.contains(['.', 'e']) => (format!("{float:?}"), value),
            _ => (key, value),
        };
        let [ours, theirs] = [self, other].map(|map| {
            let map: Map<String> =
                serde_json::from_str(&serde_json::to_string(map).unwrap()).unwrap();
            Map::from_iter(map.into_iter().map(respell))
        });
        ours == theirs
    }
}

fn without_variant<S: Serializer>(keys: &Keys, serializer: S) -> Result<S::Ok, S::Error> {
    macro_rules! each {
        ($($kind:ident)*) => { match keys { $(Keys::$kind(map) => map.serialize(serializer),)* } };
    }
    each!(Text Char Bool I8 I16 I32 I64 I128 U8 U16 U32 U64 U128 F32 F64 Newtype Variant Optional)
}

/// The usual way to tell `null` from a missing field.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

fn of_unknown_length<S: Serializer>(values: &[Value], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().filter(|_| true))
}

/// Of any width, so that each length of encoding comes up.
fn bits(rng: &mut Rng) -> u128 {
    rng.u128(..) >> rng.u32(..128)
}

fn signed(rng: &mut Rng) -> i128 {
    rng.i128(..) >> rng.u32(..128)
}

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..12)).map(|_| rng.char(..)).collect()
}

fn ip(rng: &mut Rng) -> IpAddr {
    match rng.bool() {
        true => rng.u32(..).to_be_bytes().into(),
        false => bits(rng).to_be_bytes().into(),
    }
}

fn keys(rng: &mut Rng) -> Keys {
    fn map<K: Ord>(rng: &mut Rng, key: fn(&mut Rng) -> K) -> Map<K> {
        (0..rng.usize(..4))
            .map(|_| (key(rng), rng.u8(..)))
            .collect()
    }
    match rng.u8(..19) {
        0 => Keys::Text(map(rng, text)),
        1 => Keys::Char(map(rng, |rng| rng.char(..))),
        2 => Keys::Bool(map(rng, Rng::bool)),
        3 => Keys::I8(map(rng, |rng| signed(rng) as _)),
        4 => Keys::I16(map(rng, |rng| signed(rng) as _)),
        5 => Keys::I32(map(rng, |rng| signed(rng) as _)),
        6 => Keys::I64(map(rng, |rng| signed(rng) as _)),
        7 => Keys::I128(map(rng, signed)),
        8 => Keys::U8(map(rng, |rng| bits(rng) as _)),
        9 => Keys::U16(map(rng, |rng| bits(rng) as _)),
        10 => Keys::U32(map(rng, |rng| bits(rng) as _)),
        11 => Keys::U64(map(rng, |rng| bits(rng) as _)),
        12 => Keys::U128(map(rng, bits)),
        13 => Keys::F32(map(rng, |rng| Float(signed(rng) as f32 / 8.0))),
        14 => Keys::F64(map(rng, |rng| Float(signed(rng) as f64 * rng.f64()))),
        15 => Keys::Newtype(map(rng, |rng| Id(bits(rng) as _))),
        16 => Keys::Variant(map(rng, |rng| {
            rng.choice([Side::Left, Side::Right]).unwrap()
        })),
        17 => Keys::Optional(map(rng, |rng| Some(rng.i16(..)))),
        // These are also the indices of a struct's fields.
        _ => Keys::U8([(0, rng.u8(..)), (1, rng.u8(..))].into()),
    }
}

fn several<T, C: FromIterator<T>>(rng: &mut Rng, depth: u32, key: fn(&mut Rng, Value) -> T) -> C {
    let (len, depth) = rng.choice([(0, 0), (2, depth), (17, 0)]).unwrap();
    let element = |_| {
        let value = value(rng, depth);
        key(rng, value)
    };
    (0..len).map(element).collect()
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    let Some(depth) = depth.checked_sub(1) else {
        return leaf(rng);
    };
    let inner = value(rng, depth);
    match rng.u8(..15) {
        0 => Value::Options(
            rng.choice([None, Some(None), Some(Some(inner.into()))])
                .unwrap(),
        ),
        1 => Value::List(several(rng, depth, |_, value| value)),
        2 => Value::Streamed(several(rng, depth, |_, value| value)),
        3 => Value::ByName(several(rng, depth, |rng, value| (text(rng), value))),
        4 => Value::ByNumber(several(rng, depth, |rng, value| (signed(rng), value))),
        5 => Value::ByAddress(several(rng, depth, |rng, value| (ip(rng), value))),
        6 => Value::Newtype(Wrapper(inner.into())),
        7 => Value::Fields {
            skipped: rng.bool().then_some(1),
            renamed: Pair(rng.u8(..), inner.into()),
        },
        8 | 9 => Value::Internal(Box::new(match rng.u8(..4) {
            0 => Internal::Unit,
            1 => Internal::Marker(Marker),
            2 => Internal::Newtype(Named { inner }),
            _ => Internal::Struct { ip: ip(rng), inner },
        })),
        10 => Value::Adjacent(Box::new(match rng.u8(..5) {
            0 => Adjacent::Unit,
            1 => Adjacent::Marker(Marker),
            2 => Adjacent::Newtype(inner),
            3 => Adjacent::Tuple(rng.u8(..), inner),
            _ => Adjacent::Struct { inner },
        })),
        11 | 12 => Value::Untagged(Box::new(match rng.u8(..14) {
            0 => Untagged::Marker(Marker),
            1 => Untagged::Ip(ip(rng)),
            2 => Untagged::Whole(bits(rng) as u64),
            3 => Untagged::Negative(rng.i64(..0)),
            4 => Untagged::Float(rng.u8(..).into()),
            5 => Untagged::Tuple(rng.bool(), inner),
            6 => Untagged::List(vec![1; rng.usize(..3)]),
            7 => Untagged::Struct { inner },
            8 => Untagged::Point {
                x: rng.u8(..),
                y: rng.u8(..),
            },
            9 => Untagged::Text(text(rng)),
            10 => Untagged::Bytes(text(rng).into_bytes().into()),
            _ => Untagged::Keys(KeysAsText::Written(keys(rng))),
        })),
        _ => Value::Flattened(Box::new(Flattened {
            own: bits(rng),
            named: Named { inner },
            rest: several(rng, depth, |rng, value| (text(rng), value)),
        })),
    }
}

fn leaf(rng: &mut Rng) -> Value {
    let n = signed(rng);
    match rng.u8(..24) {
        0 => Value::Unit,
        1 => Value::Nothing(()),
        2 => Value::UnitStruct(Marker),
        3 => Value::Bool(rng.bool()),
        4 => Value::Small(n as _, n as _, n as _, n as _, n as _, n as _),
        5 => Value::Wide(n as _, n as _),
        6 => Value::Signed128(n),
        7 => Value::Unsigned128(bits(rng)),
        8 => Value::Floats(rng.f32(), n as f64 * rng.f64()),
        9 => Value::Char(rng.char(..)),
        10 => Value::Text(text(rng)),
        11 => Value::Bytes(text(rng).into_bytes().into()),
        12 => Value::Ip(ip(rng)),
        13 => Value::Socket((ip(rng), rng.u16(..)).into()),
        14 => Value::Time(Duration::new(rng.u32(..).into(), rng.u32(..))),
        15 => Value::Array([], [rng.u16(..); 2]),
        16 => Value::BytesAsNumbers(text(rng).into_bytes()),
        17 => Value::Patch {
            field: rng.choice([None, Some(None), Some(Some(n as u8))]).unwrap(),
        },
        18 | 19 => Value::KeysAsText(KeysAsText::Written(keys(rng))),
        _ => Value::Keys(keys(rng)),
    }
}

#[test]
fn whatever_survives_json_arrives_intact() {
    const SEEDS: u64 = 3000;
    on_both_backends(|backend| {
        let builder = builder(backend, Role::EchoValues);
        let pool: ProcessPool<Value, Value> = builder.try_build().unwrap();
        let mut survivors = 0;
        for seed in 0..SEEDS {
            let sent = value(&mut Rng::with_seed(seed), seed as u32 % 4);
            let json = serde_json::to_string(&sent).unwrap();
            if serde_json::from_str(&json).is_ok_and(|read: Value| read == sent) {
                survivors += 1;
                let echo = pool.submit(sent.clone()).join().unwrap();
                assert_eq!(echo.map_err(|error| error.to_string()), Ok(sent), "{seed}");
            }
        }
        assert!(survivors > SEEDS * 2 / 3, "only {survivors} were compared");
    });
}
