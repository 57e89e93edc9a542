//! Reads the prompt and the reply of a finished turn, truncated to fit an activity event. Reading blocks.

use canopy_journal::event_cache::{self, Damaged};
use canopy_journal::record::Record;
use canopy_session::fold::Span;
use canopy_wire::acp::text_of;
use canopy_wire::event::Event;
use canopy_wire::reply::ReplyText;
use canopy_wire::{ActivityEvent, ActivityKind, json};
use memchr::memmem;

use crate::events::history::History;

const LONGEST_TEXT: usize = 32_000;
/// How many bytes of a reply are searched for a message that names its addressee.
const SEARCHED: usize = 4 * LONGEST_TEXT;
const LONGEST_NAME: usize = 200;
const SALUTATIONS: [&str; 3] = ["written for:", "宛先:", "宛先："];
/// Only lines that contain one of these markers are parsed. That skips tool results, which are most of a
/// turn.
const MARKERS: [&str; 4] =
    [r#""event":"turn_"#, r#""event":"retracted""#, r#""agent_message_chunk""#, r#""tool_call""#];

/// Truncates `text` to `LONGEST_TEXT` bytes, and also returns whether anything was cut off.
pub fn cut(text: &str) -> (String, bool) {
    (text[..text.floor_char_boundary(LONGEST_TEXT)].into(), text.len() > LONGEST_TEXT)
}

pub fn events_of(line: &Record) -> Result<Vec<Event>, Damaged> {
    json::parse_own(&[b"[", line.payload, b"]"].concat()).map_err(|_| Damaged)
}

pub fn fill_in(activity: &mut ActivityEvent, history: &History, span: Span) -> Result<(), Damaged> {
    let turn = Turn::read(history, span, activity.reply_id.as_deref())?;
    if let Some((prompt, truncated)) = turn.prompt {
        activity.prompt = Some(prompt);
        activity.prompt_truncated = truncated;
    }
    if activity.event == ActivityKind::TurnDone {
        let reply = turn.reply.unwrap_or_default();
        let (text, reader) = reply.text_from(addressee).unzip();
        let (text, truncated) = cut(text.unwrap_or_else(|| reply.text()).trim_start_matches('\n'));
        activity.text_truncated = truncated || reply.is_truncated();
        activity.text = Some(text);
        activity.addressed_to = reader;
    }
    Ok(())
}

#[derive(Default)]
struct Turn {
    prompt: Option<(String, bool)>,
    /// The reply so far, or `None` until the turn has started.
    reply: Option<ReplyText>,
}

impl Turn {
    fn read(history: &History, span: Span, reply_id: Option<&str>) -> Result<Self, Damaged> {
        let markers = MARKERS.map(memmem::Finder::new);
        let mut range =
            history.offset_after(span.0.max(history.after))?..history.offset_after(span.1)?;
        let mut turn = Self::default();
        while !range.is_empty() {
            let lines = history.chunk(range.clone())?;
            range.start += lines.len() as u64;
            for line in event_cache::lines(&lines) {
                let line = line?;
                // Once the reply is cut, only a retraction or the turn's end can matter.
                let is_cut = turn.reply.as_ref().is_some_and(ReplyText::is_truncated);
                let markers = if is_cut { &markers[..2] } else { &markers };
                if markers.iter().all(|it| it.find(line.payload).is_none()) {
                    continue;
                }
                // The first and last records may hold the end or start of a neighbouring turn too.
                for event in events_of(&line)? {
                    match (&event, &mut turn.reply) {
                        (Event::TurnStarted { reply_id: id, content }, None)
                            if id.as_deref() == reply_id =>
                        {
                            turn.prompt = content.as_deref().map(|content| cut(&text_of(content)));
                            turn.reply = Some(ReplyText::with_limit(SEARCHED));
                        }
                        (Event::TurnEnded { .. }, Some(_)) => return Ok(turn),
                        (event, Some(reply)) => reply.add(event),
                        (_, None) => {}
                    }
                }
            }
        }
        Ok(turn)
    }
}

/// Returns the addressee that a message names in its first line, ignoring any Markdown emphasis.
pub fn addressee(message: &str) -> Option<String> {
    let line = message.trim_start().lines().next()?.trim_start_matches(['#', '>', '*', '_', ' ']);
    let rest = SALUTATIONS.iter().find_map(|salutation| {
        let (opening, rest) = line.split_at_checked(salutation.len())?;
        opening.eq_ignore_ascii_case(salutation).then_some(rest)
    })?;
    let name = rest.trim_matches(|it: char| it.is_whitespace() || "*_.。:：".contains(it));
    (!name.is_empty()).then(|| name.chars().take(LONGEST_NAME).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_line_names_a_reader() {
        for (message, reader) in [
            ("Written for: Ada\nHello", Some("Ada")),
            ("\n\n> **WRITTEN FOR:** the lead.\r\nHello", Some("the lead")),
            ("## 宛先：田中さん。", Some("田中さん")),
            ("Hello\nWritten for: Ada", None),
            ("Written for: **\nAda", None),
            ("宛", None),
        ] {
            assert_eq!(addressee(message).as_deref(), reader, "{message}");
        }
    }
}
