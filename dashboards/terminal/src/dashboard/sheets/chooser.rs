//! A short choice. Whatever Enter picks at first does no harm.

use std::path::PathBuf;

use canopy_client::Error;
use canopy_wire::Row;
use canopy_wire::acp::Selectable;
use canopy_wire::verbs::{OpenSession, SessionRef};

use crate::dashboard::machines::MachineId;
use crate::dashboard::orders::{Order, Task};
use crate::dashboard::paint::Hint;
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
    aside: String,
    shortcut: Option<char>,
    order: Option<Order>,
}

impl Chooser {
    pub fn confirm(verb: &'static str, row: &Row, effect: &str, order: Order) -> Self {
        let text =
            vec![Line::new(Tone::Strong, &row.title).clipped(), Line::new(Tone::Plain, effect)];
        Self::no_or_yes(verb, text, ("Cancel", None), (verb, order))
    }

    pub fn fork_instead(machine: MachineId, conversation: String, refusal: &Error) -> Self {
        let task = Task::Fork(SessionRef { key: None, session_id: Some(conversation) });
        let text = vec![Line::new(Tone::Plain, refusal.to_string())];
        Self::no_or_yes(
            "Open elsewhere",
            text,
            ("Cancel", None),
            ("Fork it, and go on from a copy", Order { machine, task }),
        )
    }

    pub fn trust(machine: MachineId, open: Box<OpenSession>, files: &[PathBuf]) -> Self {
        let name =
            |file: &PathBuf| Line::new(Tone::Accent, spelled(&file.to_string_lossy())).indented(2);
        let text = [Line::new(Tone::Strong, "This folder has agent settings of its own:")]
            .into_iter()
            .chain(files.iter().map(name))
            .chain([Line::new(Tone::Plain, "They can run commands and allow tools.")]);
        let order =
            |trust| Order { machine, task: Task::Open { open: open.clone(), trust: Some(trust) } };
        let (no, yes) =
            (("Start without them", Some(order(false))), ("Trust this folder", order(true)));
        let mut chooser = Self::no_or_yes("Trust", text.collect(), no, yes);
        // It comes up by itself, perhaps while a prompt is being typed, so no letter answers it.
        for choice in &mut chooser.choices {
            (choice.shortcut, choice.aside) = (None, String::new());
        }
        chooser
    }

    pub fn setting(
        title: &'static str,
        offered: &[Selectable],
        current: Option<&str>,
        order: impl Fn(String) -> Order,
    ) -> Self {
        let place = offered.iter().position(|it| Some(it.value.as_str()) == current);
        let choice = |it: &Selectable| {
            let is_current = Some(it.value.as_str()) == current;
            Choice {
                label: it.name.clone(),
                aside: if is_current { " · now".into() } else { String::new() },
                shortcut: None,
                order: (!is_current).then(|| order(it.value.clone())),
            }
        };
        let menu = Menu { selected: place.unwrap_or(0) };
        Self { title, text: Vec::new(), choices: offered.iter().map(choice).collect(), menu }
    }

    fn no_or_yes(
        title: &'static str,
        mut text: Vec<Line>,
        no: (&str, Option<Order>),
        yes: (&str, Order),
    ) -> Self {
        let choice = |label: &str, key, order| Choice {
            label: label.into(),
            aside: format!(" ({key})"),
            shortcut: Some(key),
            order,
        };
        text.push(Line::default());
        let choices = vec![choice(no.0, 'n', no.1), choice(yes.0, 'y', Some(yes.1))];
        Self { title, text, choices, menu: Menu::default() }
    }

    /// Once a choice is made, what it orders.
    pub fn press(&mut self, key: &Key) -> Option<Vec<Order>> {
        let by_letter =
            self.choices.iter().position(|it| it.shortcut.map(Key::Char).as_ref() == Some(key));
        let place = by_letter.or_else(|| self.menu.press(key, self.choices.len()))?;
        Some(self.choices[place].order.iter().cloned().collect())
    }

    pub fn draw(&self, frame: &mut Frame) {
        self.text.iter().for_each(|line| frame.push(line));
        self.menu.draw(
            self.choices.iter().map(|it| (it.label.clone(), it.aside.clone())),
            true,
            frame,
        );
    }
}
