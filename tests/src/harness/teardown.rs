//! The end of a test: leave nothing running, and explain a failure.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use rustix::process::Signal;
use serde_json::json;

use super::pattern::excerpt;
use super::wait::{await_ok, poll};
use super::{Client, Process, World, read};

const LINES_SHOWN: usize = 30;

impl Drop for World {
    fn drop(&mut self) {
        let outcome =
            (!thread::panicking()).then(|| catch_unwind(AssertUnwindSafe(|| self.close())));
        if matches!(outcome, Some(Ok(()))) {
            return;
        }
        self.explain();
        poll(|| {
            let all = [self.processes(), Process::all_with_home(&self.home)].concat();
            all.iter().for_each(|process| process.signal(Signal::KILL));
            self.vacated()
        })
        .ok();
        if let Some(Err(panic)) = outcome {
            resume_unwind(panic);
        }
    }
}

impl World {
    /// Stops everything as a user would, which must be enough.
    fn close(&self) {
        if self.vacated().is_err() {
            if Client::dial(&self.socket()).is_err() {
                self.start_daemon();
            }
            self.call("stop_daemon", json!({"sessions": true}));
            await_ok("leaked processes to end", || self.vacated());
        }
        let log = self.log();
        let panics = log.matches("panicked at").count();
        assert_eq!(panics, log.matches("\nfailpoint ").count(), "the daemon panicked unasked");
    }

    fn vacated(&self) -> Result<(), Vec<Process>> {
        let left = self.processes();
        if left.is_empty() { Ok(()) } else { Err(left) }
    }

    fn explain(&self) {
        eprintln!("--- processes: {:?}", self.processes());
        show_tail("the daemon's log", &self.log());
        let sessions = self.canopy_home.join("sessions").read_dir().into_iter().flatten().flatten();
        for journal in sessions.take(3).map(|session| session.path().join("journal")) {
            show_tail(&journal.display().to_string(), &read(&journal));
        }
    }
}

fn show_tail(title: &str, text: &str) {
    eprintln!("--- the end of {title}");
    let lines: Vec<&str> = text.lines().collect();
    for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
        eprintln!("{}", excerpt(line.escape_debug().to_string().replace("\\\"", "\""), 300));
    }
}
