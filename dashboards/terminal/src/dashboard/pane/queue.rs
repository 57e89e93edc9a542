//! Choosing among the prompts that wait, and changing them.

use crossterm::event::KeyCode;

use crate::conversation::command_queue::Command;
use crate::conversation::state::State;
use crate::conversation::view::{excerpt, queue_label};
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

const MOST_SHOWN: usize = 3;

/// The queued prompt that has the focus. It is named by its id, since its position changes as
/// others run.
#[derive(Default, PartialEq)]
pub enum Queue {
    #[default]
    Unfocused,
    /// The prompt is selected. If it leaves the queue meanwhile, the keys that were meant for it do
    /// nothing.
    Choosing(String),
    /// The prompt's text is being edited in the composer.
    Editing(String),
}

impl Queue {
    /// Returns whether the key was handled.
    pub fn press(&mut self, key: &Key, state: &mut State) -> bool {
        let queue = &state.session_state.snapshot.queue;
        let at = |place: usize| {
            queue.get(place).map_or(Self::Unfocused, |it| Self::Choosing(it.reply_id.clone()))
        };
        *self = match (&*self, key) {
            (Self::Unfocused, Key::Plain(KeyCode::Up))
                if state.editor.text().is_empty() && !queue.is_empty() =>
            {
                at(queue.len() - 1)
            }
            (Self::Choosing(reply_id), key) => {
                let reply_id = reply_id.clone();
                match (queue.iter().position(|it| it.reply_id == reply_id), key) {
                    (None, _) | (_, Key::Plain(KeyCode::Esc) | Key::Ctrl('c')) => Self::Unfocused,
                    (Some(place), Key::Plain(KeyCode::Up)) => at(place.saturating_sub(1)),
                    (Some(place), Key::Plain(KeyCode::Down)) => at(place + 1),
                    (Some(place), Key::Plain(KeyCode::Enter)) if queue[place].text_truncated => {
                        state
                            .transcript
                            .note(Tone::Warning, "that prompt is too long to edit here");
                        Self::Unfocused
                    }
                    (Some(place), Key::Plain(KeyCode::Enter)) => {
                        state.editor.set(queue[place].text.as_str());
                        Self::Editing(reply_id)
                    }
                    (_, Key::Char('s')) => {
                        state.commands.push(Command::Steer { reply_id });
                        Self::Unfocused
                    }
                    (_, Key::Char('x') | Key::Plain(KeyCode::Delete)) => {
                        state.commands.push(Command::Withdraw { reply_id });
                        Self::Unfocused
                    }
                    _ => return true,
                }
            }
            (Self::Editing(_), Key::Plain(KeyCode::Esc) | Key::Ctrl('c')) => {
                state.editor.take();
                Self::Unfocused
            }
            (Self::Editing(reply_id), key) => {
                let Some(text) = state.editor.press(key.clone()) else { return true };
                let reply_id = reply_id.clone();
                state.editor.remember(&text);
                state.commands.push(match text.trim() {
                    "" => Command::Withdraw { reply_id },
                    _ => Command::Edit { reply_id, text },
                });
                Self::Unfocused
            }
            (Self::Unfocused, _) => return false,
        };
        true
    }

    pub fn draw(&self, state: &State, frame: &mut Frame) {
        let queue = &state.session_state.snapshot.queue;
        let chosen = match self {
            Self::Unfocused => None,
            Self::Choosing(id) | Self::Editing(id) => {
                queue.iter().position(|it| it.reply_id == *id)
            }
        };
        let first = chosen.map_or(0, |place| (place + 1).saturating_sub(MOST_SHOWN));
        for (place, prompt) in queue.iter().enumerate().skip(first).take(MOST_SHOWN) {
            let (tone, pointer) =
                if chosen == Some(place) { (Tone::Accent, '❯') } else { (Tone::Dim, ' ') };
            let label = match self {
                Self::Editing(_) if chosen == Some(place) => "editing".into(),
                _ if prompt.at.is_some() => queue_label(prompt),
                _ if queue.len() > MOST_SHOWN => format!("queued {}/{}", place + 1, queue.len()),
                _ => "queued".into(),
            };
            let line = Line::new(tone, format!("{pointer} {}", excerpt(&prompt.text)));
            frame.push(&line.spread(&Line::new(tone, label), frame.width()));
        }
    }
}
