//! The format of the event cache. Events are serialized once, with a line for each record that has any.
//!
//! A line is a [`Record`] whose payload is events joined by commas, and whose `seq` is the cursor after them.
//! A journal record whose events would overflow a wire line takes several lines, numbered from its first
//! `seq`. The last of those lines always has the record's last number, so that this cursor means the same to
//! every version of the fold.

use canopy_wire::acp::{Chunk, Content, Update, Verbatim};
use canopy_wire::event::Event;
use canopy_wire::limits::{TEXT_PIECE, WIRE_PAYLOAD};
use canopy_wire::{Seq, json};
use serde_json::json;

use crate::record::{Kind, Record};

/// A batch of lines to append to the event cache.
#[derive(Default)]
pub struct Batch {
    lines: Vec<u8>,
    events: Vec<u8>,
}

/// The error for a line of the event cache that differs from what was written.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the cache of events is damaged")]
pub struct Damaged;

impl Batch {
    /// Adds the lines for `record`, which yielded `events`.
    pub fn add(&mut self, record: &Record, events: &[Event]) {
        let mut spare = record.seq;
        for event in events {
            match event {
                Event::Update { update } if let Some(pieces) = split_text(update) => {
                    pieces.for_each(|update| {
                        self.add_event(&Event::Update { update }, record, &mut spare)
                    });
                }
                _ => self.add_event(event, record, &mut spare),
            }
        }
        self.end_line(record.last(), record);
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self { lines: Vec::with_capacity(bytes), events: Vec::new() }
    }

    pub fn into_lines(self) -> Vec<u8> {
        self.lines
    }

    fn add_event(&mut self, event: &Event, record: &Record, spare: &mut Seq) {
        let before = self.events.len();
        self.events.extend((before > 0).then_some(b','));
        match event {
            // Copy the update directly, because serde would parse it all again to validate it.
            Event::Update { update: Update::Verbatim(Verbatim(update)) } => {
                [r#"{"event":"update","update":"#, update, "}"]
                    .iter()
                    .for_each(|part| self.events.extend(part.as_bytes()));
            }
            _ => json::write(&mut self.events, event),
        }
        if self.events.len() <= WIRE_PAYLOAD {
            return;
        }
        self.events.truncate(before);
        if before == 0 {
            let mut cut = json::to_value(event);
            cut["cut"] = json!({"seq": record.seq});
            self.events = json::fit(&cut, WIRE_PAYLOAD);
        } else {
            self.end_line(*spare, record);
            *spare += 1;
            self.add_event(event, record, spare);
        }
    }

    fn end_line(&mut self, seq: Seq, record: &Record) {
        if !self.events.is_empty() {
            Record { seq, at: record.at, kind: Kind::Output, payload: &self.events }
                .encode(&mut self.lines);
            self.events.clear();
        }
    }
}

/// Splits a text chunk that is too long into several. Returns `None` for any other update.
fn split_text(update: &Update) -> Option<impl Iterator<Item = Update>> {
    let (chunk, wrap): (_, fn(Chunk) -> Update) = match update {
        Update::UserMessageChunk(chunk) => (chunk, Update::UserMessageChunk),
        Update::AgentMessageChunk(chunk) => (chunk, Update::AgentMessageChunk),
        Update::AgentThoughtChunk(chunk) => (chunk, Update::AgentThoughtChunk),
        _ => return None,
    };
    let mut rest = chunk.content.as_text().filter(|text| text.len() > TEXT_PIECE)?;
    Some(std::iter::from_fn(move || {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(TEXT_PIECE));
        let (message_id, meta) = (chunk.message_id.clone(), chunk.meta.clone());
        (!piece.is_empty()).then(|| wrap(Chunk { content: Content::text(piece), message_id, meta }))
    }))
}

/// Decodes each complete line of `log`.
pub fn lines(log: &[u8]) -> impl Iterator<Item = Result<Record<'_>, Damaged>> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', log).map(move |end| {
        Record::decode(&log[std::mem::replace(&mut start, end + 1)..end]).ok_or(Damaged)
    })
}

/// Parses the events in the complete lines of `log`.
pub fn parse<T: serde::de::DeserializeOwned>(log: &[u8]) -> Result<Vec<T>, Damaged> {
    let mut array = Vec::new();
    join(log, &mut array)?;
    json::parse_own(&array).map_err(|_| Damaged)
}

/// Builds one `events` frame from one or more complete lines, which together must fit a wire line. Returns
/// the frame's `seq` and its bytes.
pub fn frame(log: &[u8]) -> Result<(Seq, Vec<u8>), Damaged> {
    let mut frame = Vec::with_capacity(log.len() + 64);
    frame.extend(br#"{"type":"events","events":"#);
    let seq = join(log, &mut frame)?.ok_or(Damaged)?;
    frame.extend(format!(r#","seq":{seq}}}"#).as_bytes());
    Ok((seq, frame))
}

/// Writes the events as an array, and returns the last line's `seq`.
fn join(log: &[u8], out: &mut Vec<u8>) -> Result<Option<Seq>, Damaged> {
    let mut last = None;
    out.push(b'[');
    for line in lines(log) {
        let line = line?;
        out.extend(last.replace(line.seq).map(|_| b','));
        out.extend(line.payload);
    }
    out.push(b']');
    Ok(last)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use canopy_wire::acp::{ToolCall, ToolContent};
    use canopy_wire::limits::WIRE_LINE;
    use canopy_wire::reply::ReplyText;

    const RECORD: Record<'_> = Record { seq: 500, at: 0, kind: Kind::Output, payload: b"anything" };

    fn log_of(update: Update) -> Vec<u8> {
        let mut batch = Batch::default();
        batch.add(&RECORD, &[Event::Update { update }]);
        let log = batch.into_lines();
        assert!(
            log.split_inclusive(|byte| *byte == b'\n')
                .all(|line| frame(line).unwrap().1.len() < WIRE_LINE)
        );
        log
    }

    #[test]
    fn long_text_is_split_and_none_is_lost() {
        let text = "né".repeat(7_000_000);
        let chunk =
            Chunk { content: Content::text(&*text), message_id: None, meta: Default::default() };
        let log = log_of(Update::AgentMessageChunk(chunk));
        assert_eq!(
            lines(&log).map(|line| line.unwrap().seq).collect::<Vec<_>>(),
            [RECORD.seq, RECORD.last()]
        );
        let mut reply = ReplyText::default();
        parse::<Event>(&log).unwrap().iter().for_each(|event| reply.add(event));
        assert!(reply.text() == text);
    }

    #[test]
    fn a_huge_tool_result_is_cut_and_says_where_the_whole_is() {
        let content = vec![ToolContent::Content { content: Content::text("x".repeat(20_000_000)) }];
        let log =
            log_of(Update::ToolCallUpdate(Box::new(ToolCall { content, ..Default::default() })));
        let frame: Value = json::parse(&frame(&log).unwrap().1).unwrap();
        assert_eq!(
            (&frame["seq"], &frame["events"][0]["cut"]["seq"]),
            (&RECORD.last().into(), &RECORD.seq.into())
        );
    }
}
