//! The dialog for a request. It ignores keys that were meant for something else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use canopy_wire::acp::OptionKind;
use canopy_wire::choices::Answer;
use canopy_wire::event::Request;

use super::permission::Permission;
use super::questions::Questions;
use crate::render::request::details;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Input};

/// How long a dialog must be on the screen, with no key pressed, before it takes one.
const QUIET_TIME: Duration = Duration::from_millis(400);
/// The quiet time while a draft is being written, which is longer since the person may only have
/// paused.
const QUIET_TIME_IN_A_DRAFT: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Dialog {
    request: Arc<Request>,
    form: Form,
    /// The request's details. They are shown in the scrollback above the dialog, where any length
    /// can be read.
    details: Vec<Line>,
    /// When the dialog starts taking keys, or `None` until it is on the screen.
    opens_at: Option<Instant>,
}

#[derive(Debug)]
enum Form {
    Permission(Permission),
    Questions(Questions),
}

impl Dialog {
    pub fn new(request: Arc<Request>) -> Self {
        let form = match request.choices[..] {
            [] => Form::Permission(Permission::default()),
            _ => Form::Questions(Questions::default()),
        };
        Self { details: details(&request), request, form, opens_at: None }
    }

    pub fn request_id(&self) -> &str {
        &self.request.request_id
    }

    /// Whether `y` allows the request. It does not if the request defaults to no, or can be allowed
    /// only in Claude's own terminal.
    pub fn has_allow_shortcut(&self) -> bool {
        !self.request.default_to_no
            && self.request.options.iter().any(|option| option.kind == OptionKind::AllowOnce)
    }

    pub fn details(&self) -> &[Line] {
        &self.details
    }

    pub fn option_name(&self, answer: &Answer) -> Option<&str> {
        self.request
            .options
            .iter()
            .find(|it| it.option_id == answer.option_id)
            .map(|it| it.name.as_str())
    }

    pub fn takes_keys(&self, at: Instant) -> bool {
        self.opens_at.is_some_and(|opens_at| opens_at <= at)
    }

    pub fn on_shown(&mut self, now: Instant, drafting: bool) {
        self.opens_at.get_or_insert(now + quiet_time(drafting));
    }

    /// Called when the dialog is hidden. It takes no key until it has been shown again for the
    /// quiet time.
    pub fn on_hidden(&mut self) {
        self.opens_at = None;
    }

    /// Whether the person is typing a free-text answer, from which Esc goes back to the choices.
    pub fn is_writing(&self) -> bool {
        match &self.form {
            Form::Permission(form) => form.is_writing(),
            Form::Questions(form) => form.is_writing(),
        }
    }

    /// Whether the current question takes several choices, or `None` if the request is not a
    /// question.
    pub fn is_multi_select(&self) -> Option<bool> {
        match &self.form {
            Form::Permission(_) => None,
            Form::Questions(form) => Some(form.is_multi_select(&self.request)),
        }
    }

    pub fn on_stray_key(&mut self, at: Instant, drafting: bool) {
        self.opens_at = self.opens_at.map(|opens_at| opens_at.max(at + quiet_time(drafting)));
    }

    pub fn press(&mut self, Input { key, at }: Input) -> Option<Answer> {
        if !self.takes_keys(at) {
            self.on_stray_key(at, false);
            return None;
        }
        match &mut self.form {
            Form::Permission(form) => form.press(&self.request, key),
            Form::Questions(form) => form.press(&self.request, key),
        }
    }

    pub fn draw(&self, now: Instant, frame: &mut Frame) {
        if self.details.iter().map(|line| line.width() / frame.width() + 1).sum::<usize>() + 8
            > frame.height()
        {
            frame.push(&Line::new(
                Tone::Warning,
                "  ↑ This is longer than the screen; scroll up to read it all.",
            ));
        }
        let active = self.takes_keys(now);
        let keys = self.draw_choices(active, frame);
        frame.push(&Line::new(Tone::Dim, if active { keys } else { "…" }).indented(2).clipped());
    }

    /// Draws the choices, and returns the hint that lists their keys.
    pub fn draw_choices(&self, active: bool, frame: &mut Frame) -> &'static str {
        match &self.form {
            Form::Permission(form) => form.draw(&self.request, active, frame),
            Form::Questions(form) => form.draw(&self.request, active, frame),
        }
    }
}

fn quiet_time(drafting: bool) -> Duration {
    if drafting { QUIET_TIME_IN_A_DRAFT } else { QUIET_TIME }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyCode;
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::{permission, question};
    use crate::tty::Key;

    #[track_caller]
    fn check(request: Request, keys: &str, expected: Value) {
        let (mut dialog, start) = (Dialog::new(request.into()), Instant::now());
        dialog.on_shown(start, false);
        let key = |c| match c {
            '\n' => Key::Plain(KeyCode::Enter),
            '\x1b' => Key::Plain(KeyCode::Esc),
            '↓' => Key::Plain(KeyCode::Down),
            c => Key::Char(c),
        };
        let answers = keys
            .chars()
            .filter_map(|c| dialog.press(Input { key: key(c), at: start + QUIET_TIME }));
        assert_eq!(json!(answers.collect::<Vec<_>>()), json!([expected]));
    }

    #[test]
    fn a_permission_is_answered_by_letter_number_or_arrow() {
        let request = || permission(json!({}));
        check(request(), "x9y", json!({"option_id": "once"}));
        check(request(), "↓\n", json!({"option_id": "always"}));
        check(request(), "m\x1b3", json!({"option_id": "deny"}));
        check(request(), "many way\n", json!({"option_id": "deny", "message": "any way"}));
    }

    #[test]
    fn no_single_key_allows_what_defaults_to_no() {
        let mut request = Request { default_to_no: true, ..permission(json!({})) };
        request.options.rotate_right(1);
        check(request.clone(), "ya23\n", json!({"option_id": "deny"}));
        check(request.clone(), "n", json!({"option_id": "deny"}));
        check(request, "↓\n", json!({"option_id": "once"}));
    }

    #[test]
    fn questions_take_labels_ticks_and_words() {
        let answered = |colour, sizes| json!({"option_id": "answer", "answers": {"Colour?": colour, "Sizes?": sizes}});
        check(question(), "23122\n", answered("Blue", "S, L"));
        check(question(), "3\nteal\n↓\n", answered("teal", "M"));
        check(question(), "\n 4XL\n", answered("Red", "S, XL"));
        check(question(), "1\x1b", json!({"option_id": "decline"}));
    }

    #[test]
    fn steady_typing_never_answers() {
        let (mut dialog, start) = (Dialog::new(permission(json!({})).into()), Instant::now());
        let yes = |after: Duration| Input { key: Key::Char('y'), at: start + after };
        assert_eq!(dialog.press(yes(QUIET_TIME * 9)), None, "it is not on the screen yet");
        dialog.on_shown(start, false);
        assert!((0..20).all(|step| dialog.press(yes(QUIET_TIME * step / 2)).is_none()));
        assert!(dialog.press(yes(QUIET_TIME * 11)).is_some());
    }
}
