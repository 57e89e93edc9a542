//! Allowing or denying a tool or a plan.

use canopy_wire::acp::OptionKind;
use canopy_wire::choices::Answer;
use canopy_wire::event::{Request, RequestKind};
use crossterm::event::KeyCode;

use super::Editor;
use super::menu::Menu;
use crate::render::request::spelled;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

const SHORTCUTS: [(char, OptionKind); 3] =
    [('y', OptionKind::AllowOnce), ('a', OptionKind::AllowAlways), ('n', OptionKind::RejectOnce)];
const MESSAGE_SHORTCUT: char = 'm';

/// The form for a permission or a plan. Its menu has a row for each option, and one more to deny
/// with a message.
#[derive(Debug, Default)]
pub(super) struct Permission {
    menu: Menu,
    message: Option<Editor>,
}

impl Permission {
    pub fn press(&mut self, request: &Request, key: Key) -> Option<Answer> {
        if let Some(editor) = &mut self.message {
            if key == Key::Plain(KeyCode::Esc) {
                self.message = None;
                return None;
            }
            let message = editor.press(key)?;
            return Some(Answer {
                message: Some(message),
                ..answer(request, OptionKind::RejectOnce)?
            });
        }
        let place = match key {
            Key::Plain(KeyCode::Esc) => return answer(request, OptionKind::RejectOnce),
            Key::Char(MESSAGE_SHORTCUT) if takes_message(request) => request.options.len(),
            Key::Char(c) if c.is_alphabetic() || request.default_to_no => {
                return answer(request, shortcuts(request).find(|it| it.0 == c)?.1);
            }
            key => self
                .menu
                .press(&key, request.options.len() + usize::from(takes_message(request)))?,
        };
        let option = request.options.get(place);
        self.message = option.is_none().then(Editor::default);
        option.map(|option| Answer { option_id: option.option_id.clone(), ..Answer::default() })
    }

    pub fn is_writing(&self) -> bool {
        self.message.is_some()
    }

    pub fn draw(&self, request: &Request, active: bool, frame: &mut Frame) -> &'static str {
        if let Some(editor) = &self.message {
            frame.push(&Line::new(Tone::Strong, "What should the agent do instead?"));
            editor.draw("", frame);
            return "Enter denies, with this message · Esc goes back";
        }
        let options = request.options.iter().map(|option| {
            let is_its_key =
                |kind| answer(request, kind).is_some_and(|it| it.option_id == option.option_id);
            let shortcut = shortcuts(request).find(|(_, kind)| is_its_key(*kind));
            (spelled(&option.name), shortcut.map_or(String::new(), |(key, _)| format!(" ({key})")))
        });
        self.menu.draw(
            options.chain(
                takes_message(request)
                    .then(|| ("Deny, and say why".into(), format!(" ({MESSAGE_SHORTCUT})"))),
            ),
            active,
            frame,
        );
        if request.default_to_no {
            return "Choose with ↑↓ and Enter · Ctrl-C cancels the turn";
        }
        "Press a key, or ↑↓ and Enter · Ctrl-C cancels the turn"
    }
}

/// Whether a denial can carry a message. A request about a budget comes from canopy, so no agent
/// would read one.
fn takes_message(request: &Request) -> bool {
    request.kind != RequestKind::Budget
}

fn shortcuts(request: &Request) -> impl Iterator<Item = (char, OptionKind)> {
    SHORTCUTS.into_iter().filter(|(_, kind)| !(request.default_to_no && kind.allows()))
}

/// An answer that picks the request's first option of this kind.
pub(super) fn answer(request: &Request, kind: OptionKind) -> Option<Answer> {
    let option = request.options.iter().find(|option| option.kind == kind)?;
    Some(Answer { option_id: option.option_id.clone(), ..Answer::default() })
}
