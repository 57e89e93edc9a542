//! The sheet of a session's background tasks: a list, and below it the output of the selected task.

use std::time::{Duration, Instant};

use canopy_client::Error;
use canopy_wire::verbs::BackgroundTask;
use crossterm::event::KeyCode;

use super::SheetAction;
use crate::conversation::command_queue::Command;
use crate::dashboard::machines::SessionId;
use crate::dashboard::paint::Hint;
use crate::dashboard::tasks::{MachineTask, SessionCommand};
use crate::render::tasks;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

pub const KEYS: [Hint; 3] = [("↑↓", "select"), ("x", "stop it"), ("esc", "close")];
const READ_EVERY: Duration = Duration::from_secs(1);

pub struct Background {
    id: SessionId,
    tasks: Vec<BackgroundTask>,
    /// The id of the selected task. It stays selected after it has ended, so that a key meant for
    /// it cannot stop the task that takes its place in the list.
    selected: Option<String>,
    output: Vec<Line>,
    /// When to read the output again. It is `None` while a read is under way.
    read_at: Option<Instant>,
}

impl Background {
    pub fn new(id: SessionId, now: Instant) -> Self {
        Self { id, tasks: Vec::new(), selected: None, output: Vec::new(), read_at: Some(now) }
    }

    /// Updates the list of tasks. Returns a request for the selected task's output, if it is time
    /// to read that again.
    pub fn refresh(&mut self, tasks: &[BackgroundTask], now: Instant) -> Option<MachineTask> {
        self.tasks = tasks.into();
        let first = || Some(tasks.first()?.id.clone());
        self.selected = self.selected.take().or_else(first);
        self.read_at.take_if(|at| *at <= now)?;
        let Some(task_id) = self.selected.clone() else {
            self.read_at = Some(now + READ_EVERY);
            return None;
        };
        Some(self.command(Command::ReadTask { task_id }))
    }

    pub fn on_output(&mut self, task_id: &str, output: Result<Vec<Line>, Error>, now: Instant) {
        let is_selected = self.selected.as_deref() == Some(task_id);
        self.read_at = Some(if is_selected { now + READ_EVERY } else { now });
        if is_selected {
            self.output = output.unwrap_or_else(|it| vec![Line::new(Tone::Dim, it.to_string())]);
        }
    }

    pub fn press(&mut self, key: &Key) -> SheetAction {
        let place = self.tasks.iter().position(|task| Some(&task.id) == self.selected.as_ref());
        let next = match (key, place) {
            (Key::Plain(KeyCode::Up) | Key::Char('k'), _) => {
                place.map_or(0, |it| it.saturating_sub(1))
            }
            (Key::Plain(KeyCode::Down) | Key::Char('j'), _) => place.map_or(0, |it| it + 1),
            (Key::Char('x'), Some(place)) => {
                let task_id = self.tasks[place].id.clone();
                return SheetAction::Stay(vec![self.command(Command::StopTask { task_id })]);
            }
            (Key::Char('q'), _) => return SheetAction::CLOSE,
            _ => return SheetAction::STAY,
        };
        if let Some(task) = self.tasks.get(next).filter(|_| Some(next) != place) {
            self.selected = Some(task.id.clone());
            self.output.clear();
            self.read_at = self.read_at.map(|at| at - READ_EVERY);
        }
        SheetAction::STAY
    }

    pub fn draw(&self, frame: &mut Frame) {
        if self.tasks.is_empty() {
            frame.push(&Line::new(Tone::Dim, tasks::NONE));
        }
        for (task, line) in self.tasks.iter().zip(tasks::list(&self.tasks)) {
            let pointer = if Some(&task.id) == self.selected.as_ref() { "❯ " } else { "  " };
            frame.push(&Line::new(Tone::Accent, pointer).then(&line).clipped());
        }
        frame.push(&Line::default());
        let width = frame.width();
        let room = frame.rows_left();
        let last_rows =
            self.output.iter().rev().flat_map(|line| line.rows(width).into_iter().rev());
        frame.rows.extend(Vec::from_iter(last_rows.take(room)).into_iter().rev());
    }

    fn command(&self, command: Command) -> MachineTask {
        MachineTask::on(self.id, SessionCommand::Conversation(command))
    }
}
