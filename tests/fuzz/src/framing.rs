//! Byte streams that are cut into messages: how the bytes arrive must not matter.

use bytes::{Bytes, BytesMut};
use canopy_journal::holder::{FromHolder, Greeting, Message, ToHolder};
use canopy_wire::{Lines, pack};
use tokio_util::codec::Decoder;

use crate::Dice;

const LIMIT: usize = 10_000;

pub fn z_frames(dice: &mut Dice) {
    let (mut sent, mut stream) = (Vec::new(), Vec::new());
    for _ in 0..dice.below(4) {
        let mut line = [b"{", &dice.bytes(30).repeat(1 + dice.below(300))[..]].concat();
        line.retain(|byte| *byte != b'\n');
        stream.extend(pack(line.clone(), !dice.one_in(4)));
        sent.push(line);
    }
    let lines = |stream: &[u8], step| {
        let mut lines = Lines::unpacking(LIMIT);
        in_steps(stream, step, |buffer| lines.decode(buffer).map(|line| line.map(Vec::from)))
    };
    assert_eq!(lines(&stream, 1 + dice.below(200)), (sent, true));

    (0..dice.below(4)).for_each(|_| dice.damage(&mut stream));
    let body = dice.bytes(100);
    stream.extend(format!("Z {} {}\n", body.len(), dice.below(2 * LIMIT)).as_bytes());
    stream.extend(body);
    let whole = lines(&stream, usize::MAX);
    assert!(whole.0.iter().all(|line| line.len() <= LIMIT));
    assert_eq!(lines(&stream, 1 + dice.below(200)), whole);
}

pub fn holder_link(dice: &mut Dice) {
    let assign = br#"{"socket":"s","session_folder":"/","exits_when_asked":true,"task":{"Launch":
        {"program":"p","args":["a"],"cwd":"/","env":{"A":"b"},"overrides":[["A",null]],"remote":null}}}"#;
    let assign = ToHolder::from_frame(b'A', Bytes::from_static(assign)).unwrap().unwrap();
    let commit = ToHolder::Commit { decision: "{}".into(), input: dice.bytes(30).to_vec().into() };
    messages(&[assign, commit, ToHolder::Terminate], dice);

    let greeting = FromHolder::Greeting(Greeting { version: 1, env: Default::default() });
    let refused = FromHolder::Refused(String::from_utf8_lossy(dice.bytes(30)).into());
    messages(
        &[greeting, refused, FromHolder::Blocked(None), FromHolder::Grew, FromHolder::Committed],
        dice,
    );
}

fn messages<M: Message + Clone + PartialEq + std::fmt::Debug>(kinds: &[M], dice: &mut Dice) {
    let encode = |messages: &[M]| {
        let mut stream = BytesMut::new();
        messages.iter().for_each(|message| message.encode(&mut stream));
        stream.to_vec()
    };
    let sent: Vec<M> = (0..dice.below(6)).map(|_| dice.pick(kinds).clone()).collect();
    let mut stream = encode(&sent);
    assert_eq!(in_steps(&stream, 1 + dice.below(20), M::decode), (sent, true));

    (0..dice.below(4)).for_each(|_| dice.damage(&mut stream));
    let whole = in_steps(&stream, usize::MAX, M::decode);
    assert_eq!(in_steps(&stream, 1 + dice.below(20), M::decode), whole);
    assert_eq!(in_steps(&encode(&whole.0), usize::MAX, M::decode).0, whole.0);
}

/// The messages, and whether the stream was sound to its end.
fn in_steps<M, E>(
    stream: &[u8],
    step: usize,
    mut decode: impl FnMut(&mut BytesMut) -> Result<Option<M>, E>,
) -> (Vec<M>, bool) {
    let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
    for piece in stream.chunks(step) {
        buffer.extend_from_slice(piece);
        while let Some(message) = decode(&mut buffer).transpose() {
            let Ok(message) = message else { return (messages, false) };
            messages.push(message);
        }
    }
    (messages, true)
}
