//! Reads, in batches, the turns of a transcript that the caller does not have yet. Everything in this module
//! blocks.

use std::io;
use std::path::Path;

use canopy_session::engine::claude::transcript::{Branch, Record, Replay};
use canopy_session::fold::{ImportState, Session};
use canopy_session::imported::ImportedTurn;
use canopy_wire::Millis;

use super::transcript::Lines;
use crate::launch::transcripts::Transcript;

/// How many bytes of the transcript make one batch.
const BATCH: usize = 1 << 20;

pub struct UnreadTurns {
    branch: Branch,
    /// The lines that are left to read, or `None` once all have been read.
    lines: Option<Lines>,
    replay: Replay,
    /// Records before this byte offset, or at or before this time, are not new.
    from: (u64, Option<Millis>),
}

impl UnreadTurns {
    /// Whether [`Self::for_session`], which reads the whole file, could find anything.
    pub fn may_exist(transcript: &Transcript, past: &ImportState) -> io::Result<bool> {
        let is_new =
            |it: Record| it.id() != past.through && it.at().is_none_or(|at| at > past.spoke);
        Ok(past.importing || transcript.last_message()?.is_some_and(is_new))
    }

    /// Prepares to read the turns that `session` lacks. If `is_live` says that the conversation is still open
    /// in a Claude, an unfinished turn is left for later.
    pub fn for_session(
        transcript: &Transcript,
        session: &Session,
        is_live: bool,
    ) -> io::Result<Self> {
        let branch = transcript.branch()?;
        let past = session.past();
        let running = branch.start_of_last(1).filter(|_| is_live && branch.is_unfinished());
        let end = running.unwrap_or(transcript.length);
        let (start, new) =
            branch.news(|prompt| session.has_prompt(prompt), past.through).unwrap_or((end, end));
        let lines = transcript.lines(start..end)?;
        let replay = Replay::new(&session.origin().cwd);
        Ok(Self { branch, lines: Some(lines), replay, from: (new, Some(past.spoke)) })
    }

    /// Prepares to read what the session's own agent did after the last message that the journal has.
    pub fn unrecorded(transcript: &Transcript, session: &Session) -> io::Result<Option<Self>> {
        let Some(last) = session.last_recorded_message() else { return Ok(None) };
        // Check the transcript's last message first, because finding the branch reads the whole
        // file.
        if transcript.last_message()?.is_none_or(|it| it.id() == Some(last)) {
            return Ok(None);
        }
        let branch = transcript.branch()?;
        let Some((range, new)) = branch.rest_after(last, |prompt| session.has_prompt(prompt))
        else {
            return Ok(None);
        };
        let lines = transcript.lines(range.start..range.end.min(transcript.length))?;
        let replay = Replay::new(&session.origin().cwd);
        Ok(Some(Self { branch, lines: Some(lines), replay, from: (new, None) }))
    }

    pub fn whole(transcript: &Transcript) -> io::Result<Self> {
        let branch = transcript.branch()?;
        let lines = transcript.lines(0..transcript.length)?;
        Ok(Self { branch, lines: Some(lines), replay: Replay::new(Path::new("")), from: (0, None) })
    }

    pub fn is_unfinished(&self) -> bool {
        self.branch.is_unfinished()
    }

    /// Returns the next batch of turns, each with its start time, or `None` after the last batch.
    pub fn next_batch(&mut self) -> io::Result<Option<Vec<(Millis, ImportedTurn)>>> {
        let Some(lines) = &mut self.lines else { return Ok(None) };
        let mut read = 0;
        while read < BATCH {
            let Some((offset, line)) = lines.next()? else {
                self.replay.end_turn();
                self.lines = None;
                break;
            };
            read += line.len();
            let record = Record::parse_node(line);
            let Some(record) = record.filter(|it| self.branch.holds(it, offset)) else { continue };
            self.replay.read(&record, line.len());
            if offset < self.from.0 || record.at().is_some_and(|at| Some(at) <= self.from.1) {
                self.replay.forget();
            }
        }
        Ok(Some(self.replay.take()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_last_message_says_whether_there_is_news_however_far_back_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let (file, id) = (folder.path().join(format!("{}.jsonl", Uuid::nil())), Uuid::from_u128(1));
        let prompt = json!({"parentUuid": null, "uuid": id, "type": "user",
            "timestamp": "1970-01-01T00:00:02.000Z", "message": {"content": "x".repeat(200_000)}});
        let note = json!({"parentUuid": id, "uuid": Uuid::from_u128(2), "type": "attachment",
            "timestamp": "1970-01-01T00:00:09.000Z", "padding": "x".repeat(100_000)});
        std::fs::write(&file, format!("{prompt}\n{note}\n{note}\n")).unwrap();
        let transcript = Transcript::at(file, folder.path()).unwrap();
        let has_news = |spoke, through| {
            let mut past = ImportState::default();
            (past.spoke, past.through) = (spoke, through);
            UnreadTurns::may_exist(&transcript, &past).unwrap()
        };
        assert!(has_news(1999, None));
        assert!(!has_news(2000, None) && !has_news(0, Some(id)));
    }
}
