//! Reads a conversation's last turns as text, from its events or from a transcript. These functions block.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, UNIX_EPOCH};

use canopy_journal::event_cache::{self, Damaged};
use canopy_sessions::activity::{addressee, events_of};
use canopy_sessions::events::history::History;
use canopy_sessions::launch::transcripts::{Transcript, UnreadTurns};
use canopy_wire::acp::text_of;
use canopy_wire::event::Event;
use canopy_wire::reply::ReplyText;
use canopy_wire::verbs::PastTurn;
use canopy_wire::{Millis, Seq};

/// The most bytes kept of one prompt or reply, so that even `MOST_TURNS` turns fit in one line on the wire.
const TURN_TEXT: usize = 64 * 1024;

pub fn of_events(history: &History, after: Seq, limit: usize) -> Result<Vec<PastTurn>, Damaged> {
    let mut turns = Turns::new(limit);
    let mut left = history.offset_after(after)?..history.length;
    while !left.is_empty() {
        let lines = history.chunk(left.clone())?;
        left.start += lines.len() as u64;
        for line in event_cache::lines(&lines) {
            let line = line?;
            events_of(&line)?.iter().for_each(|event| turns.add(line.at, event));
        }
    }
    Ok(turns.finish())
}

pub fn of_transcript(transcript: &Transcript, limit: usize) -> std::io::Result<Vec<PastTurn>> {
    let mut turns = Turns::new(limit);
    let mut unread = UnreadTurns::whole(transcript)?;
    let mut in_turn = false;
    while let Some(batch) = unread.next_batch()? {
        for (at, imported) in batch {
            if imported.prompt.is_some() || (!in_turn && !imported.updates.is_empty()) {
                let (reply_id, content) =
                    imported.prompt.map(|it| (it.reply_id, it.content)).unzip();
                turns.add(at, &Event::TurnStarted { reply_id, content });
                in_turn = true;
            }
            imported
                .updates
                .into_iter()
                .for_each(|update| turns.add(at, &Event::Update { update }));
            in_turn &= imported.ending.is_none();
        }
    }
    Ok(turns.finish())
}

/// Keeps the text of the last few turns.
struct Turns {
    kept: VecDeque<PastTurn>,
    limit: usize,
    reply: ReplyText,
    undone: HashSet<String>,
}

impl Turns {
    fn new(limit: usize) -> Self {
        Self {
            kept: VecDeque::new(),
            limit,
            reply: ReplyText::with_limit(TURN_TEXT),
            undone: HashSet::new(),
        }
    }

    fn add(&mut self, at: Millis, event: &Event) {
        if let Event::TurnStarted { reply_id, content } = event {
            self.end_turn();
            let mut prompt = content.as_deref().map(text_of);
            let at = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(at));
            self.kept.push_back(PastTurn {
                text_truncated: prompt.as_mut().is_some_and(shorten),
                prompt,
                reply_id: reply_id.clone(),
                at: at.to_string(),
                ..PastTurn::default()
            });
            self.kept.drain(..self.kept.len().saturating_sub(self.limit));
        } else if let Event::Undone { reply_id } = event {
            self.undone.insert(reply_id.clone());
        } else if let Event::Redone { reply_id } = event {
            self.undone.remove(reply_id);
        } else {
            self.reply.add(event);
        }
    }

    fn end_turn(&mut self) {
        let reply = std::mem::replace(&mut self.reply, ReplyText::with_limit(TURN_TEXT));
        if let Some(turn) = self.kept.back_mut() {
            turn.reply = reply.text();
            turn.text_truncated |= reply.is_truncated();
            turn.addressed_to = turn.reply.split("\n\n").find_map(addressee);
        }
    }

    fn finish(mut self) -> Vec<PastTurn> {
        self.end_turn();
        self.kept.retain(|turn| turn.reply_id.as_ref().is_none_or(|id| !self.undone.contains(id)));
        self.kept.into()
    }
}

/// Truncates `text` to [`TURN_TEXT`] bytes, and returns whether it was longer.
fn shorten(text: &mut String) -> bool {
    let is_long = text.len() > TURN_TEXT;
    text.truncate(text.floor_char_boundary(TURN_TEXT));
    is_long
}
