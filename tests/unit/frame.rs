//! Seeded tests of the frame reader on whole, truncated and garbled input.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const LIMIT: usize = 4096;

type Message = (u64, Option<String>, BTreeMap<i16, Vec<u8>>);

fn message(rng: &mut Rng) -> Message {
    let text = (0..rng.usize(..20)).map(|_| rng.char(..)).collect();
    let entries = (0..rng.usize(..4)).map(|_| (rng.i16(..), vec![rng.u8(..); rng.usize(..40)]));
    let entries = entries.collect();
    (rng.u64(..), rng.bool().then_some(text), entries)
}

fn for_each_seed(check: impl Fn(&mut Rng, Message, Vec<u8>)) {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let message = message(&mut rng);
        let bytes = encode(&message, "test", LIMIT, Vec::new()).unwrap();
        check(&mut rng, message, bytes);
    }
}

#[test]
fn frames_read_back_however_their_bytes_are_split() {
    for_each_seed(|rng, message, bytes| {
        let twice = bytes.repeat(2);
        let (front, back) = twice.split_at(rng.usize(..twice.len()));
        let mut source = front.chain(back);
        for _ in 0..2 {
            let frame = Frame::read(&mut source, LIMIT, vec![0xc1; rng.usize(..200)]).unwrap();
            assert_eq!(frame.decode("test"), Ok(message.clone()));
        }
    });
}

#[test]
fn a_truncated_frame_is_an_unexpected_end() {
    for_each_seed(|_, _, bytes| {
        for length in 0..bytes.len() {
            let error = Frame::read(&mut &bytes[..length], LIMIT, Vec::new()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        }
    });
}

#[test]
fn a_garbled_frame_is_an_error_or_no_larger_than_what_arrived() {
    for_each_seed(|rng, _, whole| {
        for _ in 0..50 {
            let mut bytes = whole.clone();
            for _ in 0..rng.usize(1..4) {
                bytes[rng.usize(..whole.len())] = rng.u8(..);
            }
            match Frame::read(&mut &bytes[..], usize::MAX, Vec::new()) {
                Ok(frame) => {
                    assert_eq!(bytes[..3], MAGIC);
                    assert!(bytes[HEADER_LEN..].starts_with(&frame.body));
                    let decoded = frame.decode::<Message>("test");
                    assert!(
                        decoded
                            .err()
                            .is_none_or(|why| why.contains("could not decode"))
                    );
                }
                Err(_) => assert_ne!(bytes[..HEADER_LEN], whole[..HEADER_LEN]),
            }
        }
    });
}

#[test]
fn the_limit_is_exact_on_both_sides() {
    for_each_seed(|_, message, bytes| {
        let length = bytes.len() - HEADER_LEN;
        assert_eq!(
            encode(&message, "test", length, Vec::new()).as_ref(),
            Ok(&bytes)
        );
        assert!(
            encode(&message, "test", length - 1, Vec::new())
                .unwrap_err()
                .contains("too large")
        );

        assert!(Frame::read(&mut &bytes[..], length, Vec::new()).is_ok());
        let error = Frame::read(&mut &bytes[..HEADER_LEN], length - 1, Vec::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
    });
}
