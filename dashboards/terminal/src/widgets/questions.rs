//! Answering the agent's questions, one after another.

use std::collections::{BTreeMap, BTreeSet};

use canopy_wire::acp::OptionKind;
use canopy_wire::choices::Answer;
use canopy_wire::event::{Question, Request};
use crossterm::event::KeyCode;

use super::Editor;
use super::menu::Menu;
use super::permission::answer;
use crate::render::request::{aside, spelled};
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

#[derive(Debug, Default)]
pub(super) struct Questions {
    answers: BTreeMap<String, String>,
    place: usize,
    page: Page,
}

/// The state of one question. Its menu has a row for each option, and one more for the person's own
/// words.
#[derive(Debug, Default)]
struct Page {
    menu: Menu,
    ticked: BTreeSet<usize>,
    writing: bool,
    words: Editor,
}

impl Questions {
    pub fn press(&mut self, request: &Request, key: Key) -> Option<Answer> {
        if key == Key::Plain(KeyCode::Esc) {
            let was_writing = std::mem::take(&mut self.page.writing);
            return if was_writing { None } else { answer(request, OptionKind::RejectOnce) };
        }
        let question = request.choices.get(self.place)?;
        let text =
            self.page.press(question, key).filter(|text| question.optional || !text.is_empty())?;
        if !text.is_empty() {
            self.answers.insert(question.question.clone(), text);
        }
        (self.place, self.page) = (self.place + 1, Page::default());
        if self.place < request.choices.len() {
            return None;
        }
        let done = answer(request, OptionKind::AllowOnce)?;
        Some(Answer { answers: std::mem::take(self).answers, ..done })
    }

    pub fn is_writing(&self) -> bool {
        self.page.writing
    }

    pub fn is_multi_select(&self, request: &Request) -> bool {
        request.choices.get(self.place).is_some_and(|question| question.multi_select)
    }

    pub fn draw(&self, request: &Request, active: bool, frame: &mut Frame) -> &'static str {
        let Some(question) = request.choices.get(self.place) else { return "" };
        let progress = match request.choices.len() {
            1 => String::new(),
            all => format!("{}/{all} ", self.place + 1),
        };
        let text = spelled(&question.question);
        Line::block(Line::marked(Tone::Dim, format!("  {progress}")), Tone::Strong, &text)
            .for_each(|it| frame.push(&it));
        self.page.draw(question, active, frame)
    }
}

impl Page {
    fn press(&mut self, question: &Question, key: Key) -> Option<String> {
        if self.writing || question.options.is_empty() {
            let words = self.words.press(key)?;
            return Some(self.text(question, words.trim()));
        }
        let confirms = key == Key::Plain(KeyCode::Enter);
        let place = match key {
            Key::Char(' ') if question.multi_select => self.menu.selected,
            key => self.menu.press(&key, question.options.len() + 1)?,
        };
        if place == question.options.len() {
            self.writing = true;
        } else if confirms || !question.multi_select {
            if self.ticked.is_empty() {
                self.ticked.insert(place);
            }
            return Some(self.text(question, ""));
        } else if !self.ticked.remove(&place) {
            self.ticked.insert(place);
        }
        None
    }

    fn text(&self, question: &Question, words: &str) -> String {
        let labels = self.ticked.iter().map(|place| question.options[*place].label.as_str());
        labels.chain(Some(words).filter(|words| !words.is_empty())).collect::<Vec<_>>().join(", ")
    }

    fn draw(&self, question: &Question, active: bool, frame: &mut Frame) -> &'static str {
        if self.writing || question.options.is_empty() {
            self.words.draw(
                if question.optional {
                    "Your answer, or nothing to skip it"
                } else {
                    "Your answer"
                },
                frame,
            );
            return if self.writing {
                "Enter answers · Esc goes back"
            } else {
                "Enter answers · Esc declines"
            };
        }
        let options = question.options.iter().enumerate().map(|(place, choice)| {
            let tick = match (question.multi_select, self.ticked.contains(&place)) {
                (true, true) => "[x] ",
                (true, false) => "[ ] ",
                (false, _) => "",
            };
            (format!("{tick}{}", spelled(&choice.label)), aside(&choice.description))
        });
        let other = if question.optional { "Something else, or skip it" } else { "Something else" };
        self.menu.draw(options.chain([(other.into(), String::new())]), active, frame);
        if question.multi_select {
            "Press a number or Space to tick · Enter answers · Esc declines"
        } else {
            "Press a number, or ↑↓ and Enter · Esc declines"
        }
    }
}
