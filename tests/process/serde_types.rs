//! Values that JSON loses, replies of the wrong type, and depths that must not bring a side down.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use millpond::process::ProcessPool;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;
use serde_json::json;
use serde_json::value::RawValue;

use crate::messages::scribble;
use crate::round_trips::{Internal, Marker, Side, Value, messages, present};
use crate::support::*;
use crate::wire::{self, header};
use crate::worker::{Reply, Role, Task};

messages! {
    pub enum Special {
        BeyondJson(f64, BTreeMap<(u8, u8), u8>),
        Options(Option<Option<u8>>, Option<()>, Option<Marker>, Option<serde_json::Value>),
        /// Each reads one option fewer than it writes, to tell `null` from a missing field.
        Patch(
            #[serde(deserialize_with = "present")] Option<Option<u8>>,
            #[serde(deserialize_with = "present_unit")] Option<()>,
            #[serde(deserialize_with = "present")] Option<Option<Option<u8>>>,
        ),
        Lenient(Lenient, u8),
        Untagged(Untagged),
        Tagged(Tagged),
        Raw(Raw),
    }

    #[serde(untagged)]
    pub enum Untagged {
        Point { x: u8, y: u8 },
        Map(#[serde(deserialize_with = "parsing_keys")] BTreeMap<u8, u8>),
        Text(String),
        Bytes(ByteBuf),
    }

    #[serde(tag = "type")]
    pub enum Tagged { Float { value: f32 } }

    /// Writes `None` as `{}`, and reads whatever is no duration as `None`.
    pub struct Lenient(
        #[serde(serialize_with = "or_empty", deserialize_with = "or_none")] Option<Duration>,
    );
}

fn or_empty<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => time.serialize(serializer),
        None => json!({}).serialize(serializer),
    }
}

fn or_none<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Duration>, D::Error> {
    Ok(Duration::deserialize(field).ok())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Raw(Box<RawValue>);

impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

fn parsing_keys<'de, D: Deserializer<'de>>(map: D) -> Result<BTreeMap<u8, u8>, D::Error> {
    let parse = |(key, value): (String, u8)| Ok((key.parse().map_err(D::Error::custom)?, value));
    BTreeMap::deserialize(map)?.into_iter().map(parse).collect()
}

fn present_unit<'de, D: Deserializer<'de>>(field: D) -> Result<Option<()>, D::Error> {
    Option::<bool>::deserialize(field).map(|_| Some(()))
}

fn assert_arrive<const N: usize>(values: [Special; N]) {
    on_both_backends(move |backend| {
        let builder = builder(backend, Role::EchoSpecial);
        let pool: ProcessPool<Special, Special> = builder.try_build().unwrap();
        for sent in &values {
            assert_eq!(&pool.submit(sent.clone()).join().unwrap().unwrap(), sent);
        }
    });
}

#[test]
fn some_values_that_json_loses_arrive_too() {
    assert_arrive([
        Special::BeyondJson(f64::INFINITY, [((1, 2), 3)].into()),
        // Its shortest decimal, read as an `f64` and narrowed, is the next `f32`.
        Special::Tagged(Tagged::Float {
            value: 7.038531e-26,
        }),
    ]);
}

#[test]
fn some_around_a_null_reads_back_as_none_as_in_json() {
    assert_arrive([Special::Options(Some(Some(1)), None, None, None)]);
    on_both_backends(|backend| {
        let builder = builder(backend, Role::EchoSpecial);
        let pool: ProcessPool<Special, Special> = builder.try_build().unwrap();
        let sent = Special::Options(Some(None), Some(()), Some(Marker), Some(json!(null)));
        let echo = pool.submit(sent).join().unwrap().unwrap();
        assert_eq!(echo, Special::Options(None, None, None, None));
    });
}

#[test]
fn a_field_that_tells_null_from_missing_arrives() {
    assert_arrive([Special::Patch(Some(None), Some(()), Some(None))]);
}

#[test]
fn a_field_that_discards_its_error_arrives_as_in_json() {
    let sent = Special::Lenient(Lenient(None), 7);
    let json = serde_json::to_string(&sent).unwrap();
    assert_eq!(serde_json::from_str::<Special>(&json).unwrap(), sent);
    assert_arrive([sent]);
}

#[test]
fn a_reply_that_ends_too_soon_fails_although_its_elements_discard_errors() {
    on_both_engines(|builder| {
        let pool: ProcessPool<Task, Vec<Lenient>> = builder.try_build().unwrap();
        for body in [vec![wire::SEQ], vec![wire::BYTES, 9]] {
            let frame = [header(body.len() as u64), body].concat();
            let reply = pool.submit(scribble(frame, Task::Spin)).join().unwrap();
            assert_says(reply.unwrap_err(), "could not decode the reply");
        }
    });
}

#[test]
fn a_map_with_integer_keys_does_not_match_an_earlier_struct() {
    let map = Untagged::Map([(0, 5), (1, 6)].into());
    assert_arrive([map, Untagged::Point { x: 5, y: 6 }].map(Special::Untagged));
}

#[test]
fn bytes_do_not_match_an_earlier_string() {
    let bytes = |byte: u8| Untagged::Bytes(vec![byte].into());
    assert_arrive([bytes(b'a'), bytes(0xff), Untagged::Text("a".into())].map(Special::Untagged));
}

#[test]
fn raw_json_arrives() {
    let raw = RawValue::from_string("[1,  2]".into()).unwrap();
    assert_arrive([Special::Raw(Raw(raw))]);
}

#[track_caller]
fn assert_wrong<T: DeserializeOwned + Send + 'static>(
    role: Role,
    echo: impl Serialize + Send + 'static,
) {
    let builder = builder(millpond::Backend::LockFree, role);
    let pool: ProcessPool<_, T> = builder.try_build().unwrap();
    let error = pool.submit(echo).join().unwrap().err();
    assert_says(
        error.expect("it was accepted"),
        "could not decode the reply",
    );
}

#[test]
fn a_negative_reply_is_no_u128() {
    crate::common::watchdog("the pool", || assert_wrong::<u128>(Role::EchoJson, -1));
}

#[test]
fn a_reply_that_json_would_refuse_as_the_wrong_type_fails() {
    messages! { enum Misread { Unsigned128(i128), Signed128(u128), Bytes(u128), Text(Vec<u8>) } }
    messages! { enum AsText { Bytes(String) } }

    crate::common::watchdog("the pool", || {
        for echo in [
            Value::Unsigned128(u128::MAX),
            Value::Signed128(i128::MIN),
            Value::Bytes(vec![1; 16].into()),
            Value::Text("text".into()),
        ] {
            assert_wrong::<Misread>(Role::EchoValues, echo);
        }
        assert_wrong::<AsText>(Role::EchoValues, Value::Bytes(vec![b'a'].into()));
        assert_wrong::<Side>(Role::EchoJson, 0);
        assert_wrong::<Internal>(Role::EchoJson, json!({ "type": 0 }));
        assert_wrong::<(u8, u8)>(Role::EchoJson, [1, 2, 3]);
        assert_wrong::<BTreeMap<u8, u8>>(Role::EchoJson, json!({ "1": 1, "01": 2 }));
    });
}

/// Has a worker send `body` as its reply, and checks that only that job fails.
fn assert_too_deep<T: DeserializeOwned + Send + 'static>(body: Vec<u8>) {
    on_both_engines(move |builder| {
        let pool: ProcessPool<Task, T> = builder.try_build().unwrap();
        let frame = [header(body.len() as u64), body.clone()].concat();
        for _ in 0..2 {
            let reply = pool.submit(scribble(frame.clone(), Task::Spin));
            assert_says(reply.join().unwrap().err().unwrap(), "depth limit");
        }
    });
}

messages! {
    pub enum Chain { End, N(Box<Chain>) }
    struct Tail(Option<Box<Tail>>);
}

/// `{"N": {"N": ... "End"}}`
fn chain_bytes(depth: usize) -> Vec<u8> {
    let open = [vec![wire::MAP], wire::text("N")].concat();
    [
        open.repeat(depth),
        wire::text("End"),
        vec![wire::END; depth],
    ]
    .concat()
}

#[test]
fn a_reply_of_enums_a_million_deep_fails_only_its_job() {
    assert_too_deep::<Chain>(chain_bytes(1_000_000));
}

#[test]
fn a_wrong_reply_to_a_type_that_recurses_without_reading_fails_only_its_job() {
    assert_too_deep::<Tail>(vec![1]);
}

#[test]
fn a_wrong_reply_to_an_untagged_enum_that_holds_itself_fails_only_its_job() {
    messages! { #[serde(untagged)] enum Grouped { Number(u8), Group(Box<Grouped>) } }
    assert_too_deep::<Grouped>(wire::text("no number"));
}

#[test]
fn collections_may_nest_1023_deep() {
    let nested = |depth| [vec![wire::SEQ; depth], vec![wire::END; depth]].concat();
    assert_too_deep::<IgnoredAny>(nested(1024));
    on_both_engines(move |builder| {
        let pool: ProcessPool<Task, IgnoredAny> = builder.try_build().unwrap();
        let frame = [header(2 * 1023), nested(1023)].concat();
        pool.submit(scribble(frame, Task::Exit(0)))
            .join()
            .unwrap()
            .unwrap();
    });
}

#[test]
fn a_type_with_large_frames_is_stopped_by_the_stack_that_it_uses() {
    #[derive(Deserialize)]
    struct Heavy(#[allow(dead_code)] Option<Box<Padded>>);
    struct Padded;

    impl<'de> Deserialize<'de> for Padded {
        fn deserialize<D: serde::Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
            let mut padding = [0_u8; 100_000];
            std::hint::black_box(&mut padding);
            let inner = Heavy::deserialize(decoder);
            std::hint::black_box(&mut padding);
            inner.map(|_| Self)
        }
    }

    assert_too_deep::<Heavy>(vec![1]);
}

#[test]
fn a_reply_that_claims_billions_of_elements_allocates_nothing_for_them() {
    /// Reserves what it is told to expect, as many collections outside `std` do.
    #[derive(Debug)]
    struct Trusting;

    impl<'de> Visitor<'de> for Trusting {
        type Value = Self;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a collection")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Self, A::Error> {
            Err(A::Error::custom(format!(
                "room for {:?}",
                elements.size_hint()
            )))
        }
    }

    impl<'de> Deserialize<'de> for Trusting {
        fn deserialize<D: serde::Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
            decoder.deserialize_any(Self)
        }
    }

    on_both_engines(|builder| {
        let pool: ProcessPool<Task, Option<Trusting>> = builder.try_build().unwrap();
        // Only bytes and text state a length.
        for (tag, why) in [(wire::BYTES, "room for None"), (wire::STR, "ends too soon")] {
            let frame = [header(6), vec![tag, 0xff, 0xff, 0xff, 0xff, 0x0f]].concat();
            let reply = pool.submit(scribble(frame, Task::Spin)).join().unwrap();
            assert_says(reply.unwrap_err(), why);
        }
    });
}

#[test]
fn a_reply_of_enums_thousands_deep_arrives() {
    on_both_engines(|builder| {
        let pool: ProcessPool<Task, Chain> = builder.try_build().unwrap();
        let body = chain_bytes(4000);
        let frame = [header(body.len() as u64), body].concat();
        let reply = pool.submit(scribble(frame, Task::Exit(0))).join().unwrap();
        let mut chain = reply.unwrap();
        for _ in 0..4000 {
            let Chain::N(next) = chain else {
                panic!("the chain is short")
            };
            chain = *next;
        }
        assert_eq!(chain, Chain::End);
    });
}

#[test]
fn a_request_without_end_is_refused_at_a_limit() {
    enum Endless {
        Long,
        Deep,
    }

    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::Long => serializer.collect_seq(std::iter::repeat(7)),
                Self::Deep => serializer.serialize_some(self),
            }
        }
    }

    on_both_engines(|builder| {
        let builder = builder.max_message_size(1000);
        let pool: ProcessPool<Endless, Reply> = builder.try_build().unwrap();
        assert_says(failure(pool.submit(Endless::Long)), "request is too large");
        assert_says(failure(pool.submit(Endless::Deep)), "depth limit");
    });
}
