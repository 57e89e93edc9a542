//! A fast path for streamed text. Nearly every line from an agent is a short chunk of text, which is
//! forwarded to clients without being fully parsed.
//!
//! The chunks of one message differ only in their text. So the first is parsed, and the rest need only be
//! compared with it and have their text checked.

use std::sync::Arc;

use canopy_wire::acp::{Update, Verbatim};
use canopy_wire::json;
use canopy_wire::limits::TEXT_PIECE;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// Caches the template of the last chunk. The cache never changes which update a line gives, so it is not stored, and
/// any two caches count as equal.
#[derive(Clone, Debug, Default)]
pub(super) struct Chunks(Option<Arc<Template>>);

/// The parts of a chunk's line that come before and after its text.
#[derive(Debug)]
struct Template {
    before: String,
    after: String,
    /// How many bytes at the line's start and end are not part of the update.
    envelope: (usize, usize),
}

impl PartialEq for Chunks {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Chunks {
    pub fn read(&mut self, line: &[u8]) -> Option<Update> {
        let line = str::from_utf8(line).ok().filter(|line| line.len() <= TEXT_PIECE)?;
        let (start, end) = match self.0.as_ref().filter(|template| template.fits(line)) {
            Some(template) => template.envelope,
            None => self.0.insert(Template::of(line)?.into()).envelope,
        };
        Some(Update::Verbatim(Verbatim(line[start..line.len() - end].into())))
    }
}

impl Template {
    fn fits(&self, line: &str) -> bool {
        let text = line.strip_prefix(&self.before).and_then(|rest| rest.strip_suffix(&self.after));
        text.is_some_and(|text| {
            text.starts_with('"')
                && json::is_plain(text.as_bytes())
                && serde_json::from_str::<IgnoredAny>(text).is_ok()
        })
    }

    fn of(line: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Notification<'a> {
            method: &'a str,
            #[serde(borrow)]
            params: Params<'a>,
        }
        #[derive(Deserialize)]
        struct Params<'a> {
            #[serde(borrow)]
            update: &'a RawValue,
        }
        /// Unknown fields are refused, because they may hold what a client cannot read, such as 1e999.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Chunk<'a> {
            #[serde(rename = "sessionUpdate")]
            kind: &'a str,
            content: Text<'a>,
            #[serde(rename = "messageId")]
            _id: Option<&'a str>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Text<'a> {
            #[serde(rename = "type")]
            _kind: &'a str,
            text: &'a RawValue,
        }
        let Notification { method, params: Params { update } } = serde_json::from_str(line).ok()?;
        let Chunk { kind, content: Text { text, .. }, .. } =
            serde_json::from_str(update.get()).ok()?;
        let is_chunk = method == "session/update"
            && matches!(kind, "agent_message_chunk" | "agent_thought_chunk");
        let around = |part: &RawValue| {
            let start = part.get().as_ptr().addr() - line.as_ptr().addr();
            (&line[..start], &line[start + part.get().len()..])
        };
        let ((before, after), (opening, closing)) = (around(text), around(update));
        (is_chunk && text.get().starts_with('"') && json::is_plain(line.as_bytes())).then(|| Self {
            before: before.into(),
            after: after.into(),
            envelope: (opening.len(), closing.len()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_changes_no_result() {
        let line = |text: &str| {
            let update = format!(
                r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":{text}}}}}"#
            );
            format!(r#"{{"method":"session/update","params":{{"update":{update}}}}}"#)
        };
        let texts = [
            r#""""#,
            r#""a\n\"""#,
            r#""a" "#,
            r#""a","x":1e999"#,
            r#""\ud83d""#,
            r#""\x""#,
            "\"a\tb\"",
            "\"",
            "7",
            "",
        ];
        for text in texts {
            let mut warm = Chunks::default();
            assert!(warm.read(line(r#""first""#).as_bytes()).is_some());
            assert_eq!(
                warm.read(line(text).as_bytes()),
                Chunks::default().read(line(text).as_bytes()),
                "{text}"
            );
        }
    }
}
