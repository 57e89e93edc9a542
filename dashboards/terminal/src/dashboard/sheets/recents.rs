//! The sheet that searches every conversation, including those that were begun outside canopy.

use std::cmp::Reverse;

use canopy_wire::Row;
use canopy_wire::verbs::OpenSession;
use crossterm::event::KeyCode;

use super::SheetAction;
use crate::dashboard::machines::{Listed, MachineId, Machines};
use crate::dashboard::tasks::{MachineTask, Task};
use crate::dashboard::{Clock, sidebar};
use crate::render::listing;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key, Mouse};
use crate::widgets::Editor;

const PAGE: isize = 10;

pub struct Recents {
    machines: Vec<MachineId>,
    query: Editor,
    found: Vec<Listed>,
    /// The query that `found` is for.
    answered: Option<String>,
    selected: usize,
}

impl Recents {
    pub fn new(machines: Vec<MachineId>) -> Self {
        Self { machines, query: Editor::default(), found: Vec::new(), answered: None, selected: 0 }
    }

    pub fn search(&self) -> Vec<MachineTask> {
        let task = Task::Search(self.query.text().into());
        self.machines.iter().map(|&machine| MachineTask { machine, task: task.clone() }).collect()
    }

    pub fn on_found(&mut self, machine: MachineId, query: &str, rows: Vec<Row>) {
        if query != self.query.text() {
            return;
        }
        let is_current = self.is_current();
        self.found.retain(|listed| is_current && listed.machine != machine);
        self.found.extend(Listed::all(machine, rows));
        self.found.sort_by_key(|listed| Reverse(listed.row.last_active_at));
        self.answered = Some(query.into());
        self.selected = 0;
    }

    pub fn press(&mut self, key: Key) -> SheetAction {
        let step = match key {
            Key::Plain(KeyCode::Up) | Key::Ctrl('p') | Key::Mouse(Mouse::Wheel { up: true }) => -1,
            Key::Plain(KeyCode::Down) | Key::Ctrl('n') | Key::Mouse(Mouse::Wheel { up: false }) => {
                1
            }
            Key::Plain(KeyCode::PageUp) => -PAGE,
            Key::Plain(KeyCode::PageDown) => PAGE,
            Key::Plain(KeyCode::Enter) => return self.open(),
            key => {
                let before = self.query.text().to_owned();
                self.query.press(key);
                return SheetAction::Stay(if self.query.text() == before {
                    Vec::new()
                } else {
                    self.search()
                });
            }
        };
        self.selected =
            self.selected.saturating_add_signed(step).min(self.found.len().saturating_sub(1));
        SheetAction::STAY
    }

    fn is_current(&self) -> bool {
        self.answered.as_deref() == Some(self.query.text())
    }

    fn open(&self) -> SheetAction {
        // Ignore the rows of an earlier query, since they are not what the person meant.
        let Some(listed) = self.found.get(self.selected).filter(|_| self.is_current()) else {
            return SheetAction::STAY;
        };
        if !listed.row.key.is_nil() {
            return SheetAction::Show(listed.clone().into());
        }
        let cwd = listed.row.cwd.clone();
        let resume_session_id = Some(listed.row.resume_id.clone());
        let open = OpenSession { cwd, resume_session_id, ..OpenSession::default() }.into();
        SheetAction::Close(vec![MachineTask {
            machine: listed.machine,
            task: Task::Open { open, trust: None },
        }])
    }

    pub fn draw(&self, machines: &Machines, clock: Clock, frame: &mut Frame) {
        self.query.draw("Search titles, first prompts and folders", frame);
        frame.push(&Line::default());
        if self.found.is_empty() {
            let state =
                if self.answered.is_some() { "  Nothing was found." } else { "  Searching…" };
            return frame.push(&Line::new(Tone::Dim, state));
        }
        let width = frame.width();
        let room = frame.rows_left();
        let first = (self.selected + 1).saturating_sub(room);
        for (place, listed) in self.found.iter().enumerate().skip(first).take(room) {
            let row = &listed.row;
            let (tone, pointer) =
                if place == self.selected { (Tone::Strong, "❯ ") } else { (Tone::Plain, "  ") };
            let title = Line::new(Tone::Accent, pointer)
                .then(&sidebar::mark(row, clock))
                .and(tone, &row.title);
            let folder = if width < 80 { row.project.clone() } else { listing::folder(&row.cwd) };
            let age = Line::new(Tone::Dim, sidebar::last_active(row, clock));
            let right = Line::new(Tone::Dim, machines.place(listed, &folder))
                .spread(&age, (width / 3).min(38));
            frame.push(&title.spread(&right, width));
        }
    }
}
