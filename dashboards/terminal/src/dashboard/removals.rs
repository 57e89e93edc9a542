//! Notices that another client has removed a stopped session.
//!
//! The daemon pushes only the open sessions, so the dashboard has to ask. `canopy rm` stops a session
//! and then deletes it, which makes a removal likeliest just after a session has closed. The checks
//! therefore start quickly then, and slow down.

use std::time::{Duration, Instant};

use super::app::App;
use super::tasks::{MachineTask, SessionCommand, Task};

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(20);

/// When to check next. The default starts again from the first interval.
#[derive(Default)]
pub struct RemovalPoll {
    interval: Duration,
    due: Option<Instant>,
}

impl App {
    /// Checks the stopped sessions in the list if that is due, and returns when to call this again.
    pub fn poll_removals(&mut self, now: Instant) -> Instant {
        match self.removal_poll.due {
            Some(due) if now < due => return due,
            Some(_) => self.check_stopped_sessions(),
            None => {}
        }
        let interval = (self.removal_poll.interval * 2).clamp(FIRST_INTERVAL, LONGEST_INTERVAL);
        self.removal_poll = RemovalPoll { interval, due: Some(now + interval) };
        now + interval
    }

    fn check_stopped_sessions(&mut self) {
        for machine in self.machines.online() {
            if !self.machines[machine].stopped.is_empty() {
                self.machine_tasks.push(MachineTask { machine, task: Task::Stopped });
            }
        }
        // The selected session stays in the list even when no listing has it, so it needs its own check.
        if let Some(id) = self.sidebar.selected().map(|selected| selected.id())
            && self.machines[id.machine].is_online()
            && self.machines.open().all(|open| open.id() != id)
        {
            self.machine_tasks.push(MachineTask::on(id, SessionCommand::CheckExists));
        }
    }
}
