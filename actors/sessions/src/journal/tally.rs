//! Updates the metrics from a session's journal, counting each record once however often it is folded.
//!
//! A small file beside the journal stores how far counting has got. A replay therefore counts nothing twice,
//! and a turn that ended while no daemon ran is counted by the next daemon. Without the file, only what has
//! happened since this daemon started is counted.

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

pub struct MetricsCounter {
    path: PathBuf,
    /// Records from before this time are not counted.
    since: Millis,
    mark: Mark,
    unsaved: bool,
    /// Findings that are not added to the metrics until `mark` is saved.
    found: Vec<Observation>,
}

/// The last record that affected the tally, and the start times of the durations still being measured.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    seq: Seq,
    turn: Option<Millis>,
    silence: Option<Millis>,
    requests: Vec<(String, Millis)>,
}

/// Running totals that the fold keeps and that no event reports.
#[derive(Clone, Copy, PartialEq)]
pub struct Totals {
    spent: Spending,
    relaunches: u64,
}

enum Observation {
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

impl MetricsCounter {
    /// Loads the tally of the session in `folder`. This function blocks.
    pub fn open(folder: &Path) -> Self {
        let path = folder.join(FILE);
        let saved = fs::read_to_string(&path).unwrap_or_default();
        let mark = saved.lines().next().and_then(|line| json::parse_own(line.as_bytes()).ok());
        let since = if mark.is_some() { 0 } else { canopy_common::metrics::counting_since() };
        Self { path, since, mark: mark.unwrap_or_default(), unsaved: false, found: Vec::new() }
    }

    /// Counts a record that was just folded. For streamed text, this costs only a few comparisons.
    pub fn note(&mut self, record: &Record, events: &[Event], before: Totals, after: Totals) {
        if record.seq <= self.mark.seq || record.at < self.since {
            return;
        }
        let mut mattered = before != after;
        if mattered {
            self.found.push(Observation::Growth { before, after });
        }
        for event in events {
            mattered |= self.note_event(event, record.at);
        }
        if mattered {
            (self.mark.seq, self.unsaved) = (record.seq, true);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved
    }

    /// Saves the mark and adds the findings to the metrics. On a full disk, both wait for a later call. This
    /// function blocks.
    pub fn publish(&mut self) {
        if self.unsaved && self.save().is_ok() {
            self.unsaved = false;
            self.found.drain(..).for_each(Observation::count);
        }
    }

    /// Counts one event, and returns whether the mark must be saved because of it.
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
                Some(began) => self.found.push(Observation::FirstToken(since(began))),
                None => return false,
            },
            Event::TurnEnded { ending: Ending { stop_reason, error_kind, .. }, .. } => {
                let cause = (*stop_reason == StopReason::Error)
                    .then(|| error_kind.unwrap_or(ErrorKind::Other));
                let took = mark.turn.take().map(since);
                mark.silence = None;
                self.found.push(Observation::Turn { outcome: *stop_reason, cause, took });
            }
            Event::Request(request) => mark.requests.push((request.request_id.clone(), at)),
            Event::Answered { request_id, option_id, by } => {
                let asked = mark.requests.extract_if(.., |(id, _)| id == request_id).next();
                let answered = asked.filter(|_| option_id.is_some() || by.is_some());
                self.found.extend(answered.map(|(_, asked)| Observation::Answer(since(asked))));
            }
            // Save the mark on these events too, so that its file exists before a first turn can end while no
            // daemon runs.
            Event::Queued { .. } | Event::Agent { .. } => {}
            _ => return false,
        }
        true
    }

    /// Overwrites the file in place, without a sync. That is safe because anything after the first line is
    /// ignored, and losing the file loses none of the user's work.
    fn save(&self) -> io::Result<()> {
        let mut line = json::to_vec(&self.mark);
        line.push(b'\n');
        private::file().open(&self.path)?.write_all_at(&line, 0)
    }
}

impl Observation {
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
