//! Merges the reports of Claude's hooks with the text of Claude's replies, in the order in which they happened.
//!
//! The text is read from Claude's transcript. There is a hook for it, but Claude stops streaming its replies to the
//! screen while that hook is set. The transcript lags by a moment, so the report of a tool call is held until the
//! transcript has that call, and with it the text that came before. Holding a report does not delay Claude.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use canopy_journal::terminal::{HookInput, Report, TranscriptLine};
use canopy_wire::json;

/// The longest that a report waits for the transcript to have its tool call.
const CALL_WAIT: Duration = Duration::from_secs(2);
/// The longest that the report of an interruption waits for the transcript to have the words that were cut off.
const INTERRUPTION_WAIT: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const CALLS_KEPT: usize = 64;
const UNSENT_LIMIT: usize = 16 << 20;

#[derive(Default)]
pub struct Reports {
    /// The lines that are ready for stdout. They gather here while the host has no holder.
    pub ready: BytesMut,
    waiting: VecDeque<Waiting>,
    transcript: PathBuf,
    /// How many bytes of the transcript have been read.
    offset: u64,
    /// The ids of the latest tool calls in the transcript.
    calls: VecDeque<String>,
    /// Whether the transcript has recorded an interruption since the last hook.
    has_interruption: bool,
}

struct Waiting {
    line: Vec<u8>,
    awaited: Option<Awaited>,
    until: Instant,
}

/// The record whose arrival in the transcript ends a report's wait.
enum Awaited {
    Call(String),
    Interruption,
}

impl Reports {
    pub fn add(&mut self, report: &Report) {
        self.queue([json::to_vec(report), b"\n".into()].concat());
    }

    /// Whether so many reports have gathered that Claude must wait, as any agent does when its pipe is full.
    pub fn is_full(&self) -> bool {
        self.ready.len() >= UNSENT_LIMIT
    }

    fn queue(&mut self, line: Vec<u8>) {
        self.waiting.push_back(Waiting { line, awaited: None, until: Instant::now() });
        self.release();
    }

    /// Queues a hook's report. Call [`Self::read_transcript`] first, so that earlier words are reported before it.
    /// Returns whether a subagent ran the hook.
    pub fn add_hook(&mut self, id: u64, input: &[u8]) -> bool {
        let hook: HookInput = json::parse_own(input).unwrap_or_default();
        let is_main = hook.agent_id.is_none();
        if is_main && hook.transcript_path != self.transcript {
            // Start at the transcript's end, because its existing records belong to earlier turns.
            self.offset = hook.transcript_path.metadata().map_or(0, |file| file.len());
            self.transcript = hook.transcript_path;
        }
        let (awaited, wait) = match &*hook.hook_event_name {
            "PreToolUse" if is_main => (hook.tool_use_id.map(Awaited::Call), CALL_WAIT),
            "Interrupt" if is_main => (Some(Awaited::Interruption), INTERRUPTION_WAIT),
            _ => (None, Duration::ZERO),
        };
        let line = Report::hook_line(id, crate::now(), input);
        self.waiting.push_back(Waiting { line, awaited, until: Instant::now() + wait });
        self.release();
        self.has_interruption = false;
        !is_main
    }

    /// When to call [`Self::read_transcript`] next, if a report is waiting for it.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.front().map(|_| Instant::now() + POLL_INTERVAL)
    }

    pub fn read_transcript(&mut self) {
        if let Ok(mut file) = File::open(&self.transcript)
            && file.seek(SeekFrom::Start(self.offset)).is_ok()
        {
            let mut lines = BufReader::new(file);
            let mut line = Vec::new();
            while lines.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                self.offset += line.len() as u64;
                self.read_line(&line);
                line.clear();
            }
        }
        self.release();
    }

    /// Stops waiting, because Claude has exited.
    pub fn finish(&mut self) {
        self.read_transcript();
        self.waiting.drain(..).for_each(|report| self.ready.extend_from_slice(&report.line));
    }

    fn read_line(&mut self, line: &[u8]) {
        if TranscriptLine::is_interruption(line) {
            self.has_interruption = true;
            return self.release();
        }
        let Some(TranscriptLine { has_words, calls }) = TranscriptLine::parse(line) else {
            if TranscriptLine::is_about_input(line) {
                self.queue(Report::record_line(line));
            }
            return;
        };
        if has_words {
            self.ready.extend_from_slice(&Report::record_line(line));
        }
        self.calls.extend(calls);
        self.release();
        self.calls.drain(..self.calls.len().saturating_sub(CALLS_KEPT));
    }

    /// Releases the reports at the front whose wait is over.
    fn release(&mut self) {
        let now = Instant::now();
        let is_due = |report: &mut Waiting| {
            let has_arrived = |awaited: &Awaited| match awaited {
                Awaited::Call(id) => self.calls.contains(id),
                Awaited::Interruption => self.has_interruption,
            };
            report.until <= now || report.awaited.as_ref().is_some_and(has_arrived)
        };
        while let Some(report) = self.waiting.pop_front_if(is_due) {
            self.ready.extend_from_slice(&report.line);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn reply(block: &str) -> String {
        format!(r#"{{"type":"assistant","message":{{"content":[{block}]}}}}"#)
    }

    #[test]
    fn a_report_that_outruns_the_transcript_goes_between_the_words_before_and_after_it() {
        let words = |text: &str| reply(&format!(r#"{{"type":"text","text":"{text}"}}"#));
        let interruption = r#"{"message":{"role":"user","content":[{"type":"text","text":"[Request interrupted by user]"}]}}"#;
        let call = reply(r#"{"type":"tool_use","id":"call"}"#);
        for (event, record) in [("PreToolUse", &*call), ("Interrupt", interruption)] {
            let mut transcript = tempfile::NamedTempFile::new().unwrap();
            let path = transcript.path().display();
            let hook = format!(
                r#"{{"hook_event_name":"{event}","tool_use_id":"call","transcript_path":"{path}"}}"#
            );
            let mut reports = Reports::default();
            reports.add_hook(1, hook.as_bytes());
            // The wait must not run out, however slow this machine is.
            reports.waiting.iter_mut().for_each(|it| it.until += Duration::from_secs(3600));
            writeln!(transcript, "{}\n{record}\n{}", words("earlier"), words("later")).unwrap();
            reports.read_transcript();
            let ready = String::from_utf8_lossy(&reports.ready);
            let places = ["earlier", event, "later"].map(|it| ready.find(it).unwrap());
            assert!(places.is_sorted(), "{ready}");
        }
    }
}
