//! A short list of choices. The one that is selected at first is always harmless.

use std::path::PathBuf;

use canopy_client::Error;
use canopy_wire::Row;
use canopy_wire::acp::Selectable;
use canopy_wire::verbs::{OpenSession, SessionRef};

use crate::dashboard::machines::MachineId;
use crate::dashboard::paint::Hint;
use crate::dashboard::tasks::{MachineTask, Task};
use crate::render::request::spelled;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};
use crate::widgets::Menu;

pub const KEYS: [Hint; 3] = [("↑↓", "select"), ("enter", "choose"), ("esc", "close")];

pub struct Chooser {
    pub title: &'static str,
    text: Vec<Line>,
    choices: Vec<Choice>,
    menu: Menu,
}

struct Choice {
    label: String,
    note: String,
    shortcut: Option<char>,
    machine_task: Option<MachineTask>,
}

impl Chooser {
    pub fn confirm(verb: &'static str, row: &Row, effect: &str, machine_task: MachineTask) -> Self {
        let text =
            vec![Line::new(Tone::Strong, &row.title).clipped(), Line::new(Tone::Plain, effect)];
        Self::no_or_yes(verb, text, ("Cancel", None), (verb, machine_task))
    }

    pub fn fork_instead(machine: MachineId, conversation: String, refusal: &Error) -> Self {
        let task = Task::Fork(SessionRef { key: None, session_id: Some(conversation) });
        let text = vec![Line::new(Tone::Plain, refusal.to_string())];
        Self::no_or_yes(
            "Open elsewhere",
            text,
            ("Cancel", None),
            ("Fork it, and go on from a copy", MachineTask { machine, task }),
        )
    }

    pub fn trust(machine: MachineId, open: Box<OpenSession>, files: &[PathBuf]) -> Self {
        let name =
            |file: &PathBuf| Line::new(Tone::Accent, spelled(&file.to_string_lossy())).indented(2);
        let text = [Line::new(Tone::Strong, "This folder has agent settings of its own:")]
            .into_iter()
            .chain(files.iter().map(name))
            .chain([Line::new(Tone::Plain, "They can run commands and allow tools.")]);
        let machine_task = |trust| MachineTask {
            machine,
            task: Task::Open { open: open.clone(), trust: Some(trust) },
        };
        let (no, yes) = (
            ("Start without them", Some(machine_task(false))),
            ("Trust this folder", machine_task(true)),
        );
        let mut chooser = Self::no_or_yes("Trust", text.collect(), no, yes);
        // This chooser opens unasked, perhaps while a prompt is being typed, so it has no letter
        // shortcuts.
        for choice in &mut chooser.choices {
            choice.shortcut = None;
            choice.note.clear();
        }
        chooser
    }

    pub fn setting(
        title: &'static str,
        offered: &[Selectable],
        current: Option<&str>,
        machine_task: impl Fn(String) -> MachineTask,
    ) -> Self {
        let place = offered.iter().position(|it| Some(it.value.as_str()) == current);
        let choice = |it: &Selectable| {
            let is_current = Some(it.value.as_str()) == current;
            Choice {
                label: it.name.clone(),
                note: if is_current { " · now".into() } else { String::new() },
                shortcut: None,
                machine_task: (!is_current).then(|| machine_task(it.value.clone())),
            }
        };
        let menu = Menu { selected: place.unwrap_or(0) };
        Self { title, text: Vec::new(), choices: offered.iter().map(choice).collect(), menu }
    }

    fn no_or_yes(
        title: &'static str,
        mut text: Vec<Line>,
        no: (&str, Option<MachineTask>),
        yes: (&str, MachineTask),
    ) -> Self {
        let choice = |label: &str, key, machine_task| Choice {
            label: label.into(),
            note: format!(" ({key})"),
            shortcut: Some(key),
            machine_task,
        };
        text.push(Line::default());
        let choices = vec![choice(no.0, 'n', no.1), choice(yes.0, 'y', Some(yes.1))];
        Self { title, text, choices, menu: Menu::default() }
    }

    /// Returns the chosen option's tasks, once a choice is made.
    pub fn press(&mut self, key: &Key) -> Option<Vec<MachineTask>> {
        let by_letter =
            self.choices.iter().position(|it| it.shortcut.map(Key::Char).as_ref() == Some(key));
        let place = by_letter.or_else(|| self.menu.press(key, self.choices.len()))?;
        Some(self.choices[place].machine_task.iter().cloned().collect())
    }

    pub fn draw(&self, frame: &mut Frame) {
        self.text.iter().for_each(|line| frame.push(line));
        self.menu.draw(
            self.choices.iter().map(|it| (it.label.clone(), it.note.clone())),
            true,
            frame,
        );
    }
}
