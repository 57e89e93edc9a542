//! Sheets: panels that open over the sessions, and have the focus until they are closed.

mod background;
mod chooser;
mod field;
mod help;
mod new_session;
mod pager;
mod recents;
mod review;
mod review_rows;

use std::time::Instant;

use canopy_client::Error;
use crossterm::event::KeyCode;
use pager::Pager;

use super::Clock;
use super::machines::{Listed, MachineId, Machines, SessionId};
use super::paint::Hint;
use super::tasks::{MachineTask, SessionCommand, Task, TaskOutput};
use crate::conversation::command_queue::Command;
use crate::render::accounts;
use crate::tty::{Frame, Key};
use crate::widgets::Editor;

pub use background::Background;
pub use chooser::Chooser;
pub use new_session::NewSession;
pub use recents::Recents;
pub use review::Review;

pub enum Sheet {
    Help(Pager),
    Tree(Tree),
    Digest(Pager),
    Changes(Box<Review>),
    Limits(MachineId, Pager),
    Background(Background),
    Recents(Recents),
    NewSession(Box<NewSession>),
    Chooser(Chooser),
    Rename(SessionId, Editor),
}

pub struct Tree {
    pub machine: MachineId,
    pub asked_at: Option<Instant>,
    pager: Pager,
}

/// What the dashboard does after a sheet has handled a key.
pub enum SheetAction {
    Stay(Vec<MachineTask>),
    Close(Vec<MachineTask>),
    Show(Box<Listed>),
}

impl SheetAction {
    const STAY: Self = Self::Stay(Vec::new());
    const CLOSE: Self = Self::Close(Vec::new());
}

impl Sheet {
    pub fn help() -> Self {
        Self::Help(Pager::default())
    }

    pub fn tree(machine: MachineId) -> Self {
        Self::Tree(Tree { machine, asked_at: None, pager: Pager::default() })
    }

    pub fn rename(id: SessionId, title: &str) -> Self {
        let mut editor = Editor::default();
        editor.set(title);
        Self::Rename(id, editor)
    }

    /// Whether the sheet hides the conversation.
    pub fn is_large(&self) -> bool {
        !matches!(self, Self::NewSession(_) | Self::Chooser(_) | Self::Rename(..))
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Help(_) => "Keys",
            Self::Tree(_) => "Supervision tree",
            Self::Digest(_) => "Digest",
            Self::Changes(..) => "Changes",
            Self::Limits(..) => "Usage limits",
            Self::Background(_) => "Background tasks",
            Self::Recents(_) => "Every conversation",
            Self::NewSession(_) => "New session",
            Self::Chooser(chooser) => chooser.title,
            Self::Rename(..) => "Rename",
        }
    }

    pub fn keys(&self) -> Vec<Hint> {
        let close = ("esc", "close");
        match self {
            Self::Changes(review) => review.keys(),
            Self::Help(_) | Self::Tree(_) | Self::Digest(_) | Self::Limits(..) => {
                vec![close, ("↑↓", "scroll"), ("space", "page")]
            }
            Self::Background(_) => background::KEYS.into(),
            Self::Recents(_) => vec![("↑↓", "select"), ("enter", "open"), close],
            Self::NewSession(form) => form.keys(),
            Self::Chooser(_) => chooser::KEYS.into(),
            Self::Rename(..) => vec![("enter", "save"), close, ("^U", "clear")],
        }
    }

    pub fn press(&mut self, key: Key) -> SheetAction {
        match self {
            Self::Changes(review) => review.press(key),
            _ if matches!(key, Key::Plain(KeyCode::Esc) | Key::Ctrl('c')) => SheetAction::CLOSE,
            Self::Help(pager)
            | Self::Digest(pager)
            | Self::Tree(Tree { pager, .. })
            | Self::Limits(_, pager) => pager.press(&key),
            Self::Background(background) => background.press(&key),
            Self::Recents(recents) => recents.press(key),
            Self::NewSession(form) => SheetAction::Stay(form.press(key).into_iter().collect()),
            Self::Chooser(chooser) => {
                chooser.press(&key).map_or(SheetAction::STAY, SheetAction::Close)
            }
            Self::Rename(id, editor) => match editor.press(key) {
                Some(title) if title.trim().is_empty() => SheetAction::CLOSE,
                Some(title) => SheetAction::Close(vec![MachineTask::on(
                    *id,
                    SessionCommand::Conversation(Command::Rename(title)),
                )]),
                None => SheetAction::STAY,
            },
        }
    }

    /// Passes a task's result to the sheet. Returns the error if the sheet has nowhere to show it.
    pub fn on_task_result(
        &mut self,
        machine: MachineId,
        task: &Task,
        outcome: Result<TaskOutput, Error>,
    ) -> Option<Error> {
        match (self, task, outcome) {
            (Self::Tree(tree), Task::Tree, outcome) => tree.pager.show_output(outcome),
            (Self::Digest(pager), Task::Digest, outcome) => pager.show_output(outcome),
            (Self::Recents(recents), Task::Search(query), Ok(TaskOutput::Rows(rows))) => {
                recents.on_found(machine, query, rows)
            }
            (Self::NewSession(form), _, Ok(_)) if !form.is_for(machine) => {}
            (Self::NewSession(form), _, Ok(TaskOutput::LaunchOptions(options))) => {
                form.on_launch_options(*options)
            }
            (Self::NewSession(form), Task::Browse { parent, .. }, Ok(TaskOutput::Names(names))) => {
                form.on_folders(parent, names)
            }
            (Self::NewSession(form), Task::Open { .. }, Err(error)) => {
                form.on_refused();
                return Some(error);
            }
            (_, _, outcome) => return outcome.err(),
        }
        None
    }

    pub fn draw(&mut self, machines: &Machines, clock: Clock, frame: &mut Frame) {
        match self {
            Self::Help(pager) => {
                pager.show(help::lines(frame.width()));
                pager.draw(frame);
            }
            Self::Limits(machine, pager) => {
                pager.show(accounts::limits(&machines[*machine].limits, clock.wall.as_secs()));
                pager.draw(frame);
            }
            Self::Tree(Tree { pager, .. }) | Self::Digest(pager) => pager.draw(frame),
            Self::Changes(review) => review.draw(frame),
            Self::Background(background) => background.draw(frame),
            Self::Recents(recents) => recents.draw(machines, clock, frame),
            Self::NewSession(form) => form.draw(frame),
            Self::Chooser(chooser) => chooser.draw(frame),
            Self::Rename(_, editor) => editor.draw("A title", frame),
        }
    }
}
