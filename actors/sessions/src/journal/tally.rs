//! Counts what a session's journal tells, once, however often it is folded.
//!
//! A small file beside the journal says how far the counting has come. So a replay counts nothing
//! again, and a turn that ended while no daemon ran is counted by the next. Without the file, only
//! what has happened since this daemon started is counted.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use canopy_common::metrics::series;
use canopy_journal::record::Record;
use canopy_session::engine::Spending;
use canopy_session::fold::Session;
use canopy_shim::private;
use canopy_wire::acp::Update;
use canopy_wire::event::{Ending, ErrorKind, Event, StopReason};
use canopy_wire::{Millis, Seq, json};
use serde::{Deserialize, Serialize};

const FILE: &str = "counted";

pub struct Tally {
    path: PathBuf,
    /// Earlier records are not counted.
    since: Millis,
    mark: Mark,
    unsaved: bool,
    /// Held back until `mark` is saved.
    found: Vec<Finding>,
}

/// The last record that mattered, and the stopwatches that were running after it.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    seq: Seq,
    turn: Option<Millis>,
    silence: Option<Millis>,
    requests: Vec<(String, Millis)>,
}

/// What the fold adds up by itself, and no event tells.
#[derive(Clone, Copy, PartialEq)]
pub struct Totals {
    spent: Spending,
    relaunches: u64,
}

enum Finding {
    FirstToken(Duration),
    Answer(Duration),
    Turn { outcome: StopReason, cause: Option<ErrorKind>, took: Option<Duration> },
    Growth { before: Totals, after: Totals },
}

impl Totals {
    pub fn of(session: &Session) -> Self {
        Self { spent: session.spent(), relaunches: session.relaunches() }
    }
}

impl Tally {
    /// Blocks.
    pub fn open(folder: &Path) -> Self {
        let path = folder.join(FILE);
        let saved = fs::read_to_string(&path).unwrap_or_default();
        let mark = saved.lines().next().and_then(|line| json::parse_own(line.as_bytes()).ok());
        let since = if mark.is_some() { 0 } else { canopy_common::metrics::counting_since() };
        Self { path, since, mark: mark.unwrap_or_default(), unsaved: false, found: Vec::new() }
    }

    /// Takes in a record that was just folded. For streamed text, this is a few comparisons.
    pub fn note(&mut self, record: &Record, events: &[Event], before: Totals, after: Totals) {
        if record.seq <= self.mark.seq || record.at < self.since {
            return;
        }
        let mut mattered = before != after;
        if mattered {
            self.found.push(Finding::Growth { before, after });
        }
        for event in events {
            mattered |= self.note_event(event, record.at);
        }
        if mattered {
            (self.mark.seq, self.unsaved) = (record.seq, true);
        }
    }

    pub fn has_news(&self) -> bool {
        self.unsaved
    }

    /// Moves what was found into the metrics. On a full disk, that waits for a later call. Blocks.
    pub fn publish(&mut self) {
        if self.unsaved && self.save().is_ok() {
            self.unsaved = false;
            self.found.drain(..).for_each(Finding::count);
        }
    }

    /// Returns whether the event matters.
    fn note_event(&mut self, event: &Event, at: Millis) -> bool {
        let (mark, since) =
            (&mut self.mark, |began| Duration::from_millis(at.saturating_sub(began)));
        match event {
            Event::TurnStarted { .. } => (mark.turn, mark.silence) = (Some(at), Some(at)),
            Event::Update {
                update:
                    Update::AgentMessageChunk(_)
                    | Update::AgentThoughtChunk(_)
                    | Update::Verbatim(_)
                    | Update::ToolCall(_),
            } => match mark.silence.take() {
                Some(began) => self.found.push(Finding::FirstToken(since(began))),
                None => return false,
            },
            Event::TurnEnded { ending: Ending { stop_reason, error_kind, .. }, .. } => {
                let cause = (*stop_reason == StopReason::Error)
                    .then(|| error_kind.unwrap_or(ErrorKind::Other));
                let took = mark.turn.take().map(since);
                mark.silence = None;
                self.found.push(Finding::Turn { outcome: *stop_reason, cause, took });
            }
            Event::Request(request) => mark.requests.push((request.request_id.clone(), at)),
            Event::Answered { request_id, option_id, .. } => {
                let asked = mark.requests.extract_if(.., |(id, _)| id == request_id).next();
                let answered = asked.filter(|_| option_id.is_some());
                self.found.extend(answered.map(|(_, asked)| Finding::Answer(since(asked))));
            }
            // So that the file exists before a first turn can end unseen.
            Event::Queued { .. } | Event::Agent { .. } => {}
            _ => return false,
        }
        true
    }

    /// In place and unsynced: what follows the first line means nothing, and a loss costs no work.
    fn save(&self) -> io::Result<()> {
        let mut line = json::to_vec(&self.mark);
        line.push(b'\n');
        private::file().open(&self.path)?.write_all_at(&line, 0)
    }
}

impl Finding {
    fn count(self) {
        match self {
            Self::FirstToken(took) => series::FIRST_TOKEN.only().observe(took),
            Self::Answer(took) => series::ANSWER_TIME.only().observe(took),
            Self::Turn { outcome, cause, took } => {
                series::TURNS.of(&wire_name(outcome)).counter().increment(1);
                if let Some(cause) = cause {
                    series::TURN_ERRORS.of(&wire_name(cause)).counter().increment(1);
                }
                if let Some(took) = took {
                    series::TURN_TIME.only().observe(took);
                }
            }
            Self::Growth { before, after } => {
                let more = |part: fn(Totals) -> u64| part(after).saturating_sub(part(before));
                series::RESTARTS.of("agent").counter().increment(more(|it| it.relaunches));
                series::COST.only().gauge().increment(more(|it| it.spent.micro_usd) as f64 / 1e6);
                for (kind, tokens) in [
                    ("input", more(|it| it.spent.input_tokens)),
                    ("output", more(|it| it.spent.output_tokens)),
                    ("cache_read", more(|it| it.spent.cache_read_tokens)),
                    ("cache_write", more(|it| it.spent.cache_write_tokens)),
                ] {
                    series::TOKENS.of(kind).counter().increment(tokens);
                }
            }
        }
    }
}

fn wire_name(variant: impl Serialize) -> String {
    json::to_value(&variant).as_str().unwrap_or_default().into()
}
