//! Picks a turn's reply out of its events: the agent's own text, with a blank line between messages.

use crate::acp::Update;
use crate::event::Event;

#[derive(Debug)]
pub struct ReplyText {
    parts: Vec<Part>,
    /// Whether a tool call came after the last text, so that the next text starts a new part.
    after_tool: bool,
    /// How many more bytes may be kept.
    room: usize,
}

/// The text of one message, up to its end or a tool call.
#[derive(Debug)]
struct Part {
    message_id: Option<String>,
    text: String,
    is_truncated: bool,
}

impl Default for ReplyText {
    fn default() -> Self {
        Self::with_limit(usize::MAX)
    }
}

impl ReplyText {
    /// Keeps only the first `bytes` of the reply.
    pub fn with_limit(bytes: usize) -> Self {
        Self { parts: Vec::new(), after_tool: false, room: bytes }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Update { update: Update::AgentMessageChunk(chunk) } if chunk.meta.is_empty() => {
                chunk
                    .content
                    .as_text()
                    .into_iter()
                    .for_each(|it| self.append(&chunk.message_id, it));
            }
            Event::Update { update: Update::ToolCall(call) } if call.meta.is_empty() => {
                self.after_tool = true;
            }
            Event::Retracted { message_id, keep } => self.retract(message_id, *keep),
            _ => {}
        }
    }

    pub fn text(&self) -> String {
        join(&self.parts)
    }

    /// The reply from the first message for which `pick` returns something, and what it returned.
    pub fn text_from<T>(&self, pick: impl Fn(&str) -> Option<T>) -> Option<(String, T)> {
        let mut parts = self.parts.iter().enumerate();
        let (first, picked) = parts.find_map(|(place, part)| Some((place, pick(&part.text)?)))?;
        Some((join(&self.parts[first..]), picked))
    }

    /// Whether text was left out because of the limit.
    pub fn is_truncated(&self) -> bool {
        self.parts.iter().any(|part| part.is_truncated)
    }

    fn append(&mut self, message_id: &Option<String>, text: &str) {
        let after_tool = std::mem::take(&mut self.after_tool);
        let last = self.parts.last();
        if last.is_some_and(|part| part.is_truncated) {
            return;
        }
        if after_tool || last.is_none_or(|part| part.message_id != *message_id) {
            let message_id = message_id.clone();
            self.parts.push(Part { message_id, text: String::new(), is_truncated: false });
        }
        let Some(part) = self.parts.last_mut() else { return };
        let kept = text.floor_char_boundary(self.room);
        part.text.push_str(&text[..kept]);
        part.is_truncated = kept < text.len();
        self.room -= kept;
    }

    fn retract(&mut self, message_id: &str, mut keep: usize) {
        for part in &mut self.parts {
            if part.message_id.as_deref() != Some(message_id) {
                continue;
            }
            if let Some((end, _)) = part.text.char_indices().nth(keep) {
                self.room += part.text.len() - end;
                part.text.truncate(end);
                part.is_truncated = false;
            }
            keep -= part.text.chars().count();
        }
    }
}

fn join(parts: &[Part]) -> String {
    let mut joined = String::new();
    for part in parts.iter().filter(|part| !part.text.is_empty()) {
        while !joined.is_empty() && !joined.ends_with("\n\n") {
            joined.push('\n');
        }
        joined.push_str(&part.text);
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acp::{Chunk, Content};

    fn said(id: &str, text: &str) -> Event {
        let (content, message_id) = (Content::text(text), Some(id.into()));
        let chunk = Chunk { content, message_id, meta: Default::default() };
        Event::Update { update: Update::AgentMessageChunk(chunk) }
    }

    fn retracted(id: &str, keep: usize) -> Event {
        Event::Retracted { message_id: id.into(), keep }
    }

    fn check(limit: usize, events: &[Event], expected: (&str, bool)) {
        let mut reply = ReplyText::with_limit(limit);
        events.iter().for_each(|event| reply.add(event));
        assert_eq!((&*reply.text(), reply.is_truncated()), expected);
    }

    #[test]
    fn retracted_text_is_no_part_of_the_reply() {
        let events = [said("a", "né"), said("a", "e broke"), retracted("a", 3), said("b", "whole")];
        check(100, &events, ("née\n\nwhole", false));
        check(100, &[said("a", "refused"), said("b", "new"), retracted("a", 0)], ("new", false));
    }

    #[test]
    fn retracted_text_gives_its_room_back() {
        check(4, &[said("a", "too long"), said("b", "more")], ("too ", true));
        check(4, &[said("a", "too long"), retracted("a", 0), said("b", "fits")], ("fits", false));
    }
}
