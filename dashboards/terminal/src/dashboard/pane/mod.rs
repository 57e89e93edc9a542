//! The selected session: the inline conversation's state, with a history that scrolls.

mod queue;
mod scrollback;
mod view;

use std::time::Instant;

use canopy_client::{Error, SessionUpdate, Since};
use canopy_wire::Seq;
use canopy_wire::verbs::Events;
use crossterm::event::KeyCode;
use queue::Queue;
use ratatui::layout::{Position, Rect};
use scrollback::Scrollback;

use super::machines::SessionId;
use super::tasks::{MachineTask, SessionCommand};
use crate::conversation::Exit;
use crate::conversation::state::State;
use crate::render::{Prompts, Transcript};
use crate::text::{Line, Tone};
use crate::tty::{Input, Key, Mouse};
use crate::widgets::Dialog;

const FIRST_TURNS: usize = 10;
const WHEEL_ROWS: isize = 3;

/// Where the focus goes after a key that leaves the pane.
pub enum Navigation {
    List,
    Help,
    Quit,
}

/// Whether there is history before what has been loaded, and whether it has been requested.
#[derive(Clone, Copy, PartialEq)]
enum Older {
    None,
    Before(Seq),
    Asked(Seq),
}

pub struct Pane {
    pub id: SessionId,
    pub state: State,
    /// Whether the daemon refused to attach to the session.
    pub refused: bool,
    queue: Queue,
    scrollback: Scrollback,
    /// Where the history was last drawn.
    history_area: Rect,
    cursor: Option<Seq>,
    older: Older,
    /// The request whose details were last brought into view.
    revealed: Option<String>,
    session_commands: Vec<SessionCommand>,
}

impl Pane {
    pub fn new(id: SessionId, draft: String) -> Self {
        let mut state = State::new(id.key, None);
        state.draws_request_details = true;
        state.editor.set(draft);
        Self {
            id,
            state,
            refused: false,
            queue: Queue::default(),
            scrollback: Scrollback::default(),
            history_area: Rect::ZERO,
            cursor: None,
            older: Older::None,
            revealed: None,
            session_commands: Vec::new(),
        }
    }

    pub fn since(&self) -> Since {
        self.cursor.map_or(Since::LastTurns(FIRST_TURNS), Since::After)
    }

    pub fn take_tasks(&mut self) -> Vec<MachineTask> {
        let search =
            self.state.completion.take_query().map(|query| SessionCommand::Files { query });
        let commands =
            self.state.commands.drain(..).map(SessionCommand::Conversation).chain(search);
        commands
            .chain(self.session_commands.drain(..))
            .map(|session_command| MachineTask::on(self.id, session_command))
            .collect()
    }

    pub fn on_session_update(&mut self, update: &SessionUpdate, now: Instant) {
        match update {
            SessionUpdate::Attached { before } if self.cursor.is_none() && *before > 1 => {
                self.older = Older::Before(*before)
            }
            SessionUpdate::Events { seq, .. } | SessionUpdate::CaughtUp { seq, .. } => {
                self.cursor = Some(*seq)
            }
            // Ask for older history again, since the request may have been lost with the daemon.
            SessionUpdate::Disconnected { .. } if let Older::Asked(before) = self.older => {
                self.older = Older::Before(before)
            }
            _ => {}
        }
        self.state.on_session_update(update, now);
    }

    pub fn on_refusal(&mut self, error: &Error) {
        self.refused = true;
        self.state.transcript.note(Tone::Bad, &error.to_string());
    }

    pub fn on_older(&mut self, before: Seq, page: Events) {
        if self.older != Older::Asked(before) {
            return;
        }
        self.older = if page.more && page.before < before {
            Older::Before(page.before)
        } else {
            Older::None
        };
        let mut transcript = Transcript::new(Prompts::Abridged);
        let events = page.events.into_iter().filter_map(|event| serde_json::from_value(event).ok());
        events.for_each(|event| transcript.add(&event));
        transcript.close_line();
        let mut lines = transcript.take_finished();
        if lines.last().is_some_and(|last| !last.is_empty()) {
            lines.push(Line::default());
        }
        self.scrollback.prepend(lines);
    }

    pub fn on_drawn(&mut self, has_focus: bool, now: Instant) {
        if has_focus {
            self.state.on_shown(now);
        }
        if let Older::Before(before) = self.older
            && self.state.session_state.live
            && self.scrollback.is_near_start()
        {
            self.older = Older::Asked(before);
            self.session_commands.push(SessionCommand::Older { before });
        }
    }

    /// Called when the pane loses the focus. If it is hidden too, it is no longer followed, so its
    /// state stops counting as current.
    pub fn on_focus_lost(&mut self, is_visible: bool) {
        self.state.dialog.iter_mut().for_each(Dialog::on_hidden);
        self.state.session_state.live &= is_visible;
    }

    /// Unfolds or folds the tool call at this place on the screen, if there is one.
    pub fn click(&mut self, position: Position) {
        if self.history_area.contains(position) {
            self.scrollback.toggle(Some(usize::from(position.y - self.history_area.y)));
        }
    }

    /// Returns whether the key was one that scrolls or unfolds the history.
    pub fn scroll(&mut self, key: &Key) -> bool {
        if *key == Key::Ctrl('o') {
            self.scrollback.toggle(None);
            return true;
        }
        let rows = match key {
            Key::Plain(KeyCode::PageUp) => self.scrollback.page(),
            Key::Plain(KeyCode::PageDown) => -self.scrollback.page(),
            Key::Mouse(Mouse::Wheel { up: true }) => WHEEL_ROWS,
            Key::Mouse(Mouse::Wheel { up: false }) => -WHEEL_ROWS,
            Key::Plain(KeyCode::End) if self.scrollback.below() > 0 => isize::MIN,
            _ => return false,
        };
        self.scrollback.scroll(rows);
        true
    }

    /// Whether `?` opens the help, as opposed to typing a question mark.
    pub fn offers_help(&self) -> bool {
        self.state.editor.text().is_empty()
            && !self.state.dialog.iter().any(Dialog::is_writing)
            && !self.asks_question()
    }

    fn asks_question(&self) -> bool {
        self.state.dialog.iter().any(|dialog| dialog.is_multi_select().is_some())
    }

    pub fn press(&mut self, Input { key, at }: Input) -> Option<Navigation> {
        let state = &self.state;
        let offers_help = self.offers_help();
        let dialog = state.dialog.as_ref().filter(|dialog| dialog.takes_keys(at));
        let dialog_has_focus = dialog.is_some();
        let is_writing = dialog.is_some_and(Dialog::is_writing);
        let is_blank = state.editor.text().is_empty();
        if !dialog_has_focus && self.queue.press(&key, &mut self.state) {
            self.state.on_stray_key(at);
            return None;
        }
        if self.state.press_completion_or_mode(&Input { key: key.clone(), at }) {
            return None;
        }
        let key = match key {
            // Esc means "back" everywhere in the dashboard, so it must never deny a request.
            Key::Plain(KeyCode::Esc) if !is_writing => return Some(Navigation::List),
            Key::Ctrl('x') if dialog_has_focus => Key::Plain(KeyCode::Esc),
            Key::Plain(KeyCode::Left | KeyCode::Tab) if is_blank && !dialog_has_focus => {
                return Some(Navigation::List);
            }
            Key::Char('?') if offers_help => return Some(Navigation::Help),
            key => key,
        };
        self.state.on_input(Input { key: key.clone(), at });
        if key == Key::Plain(KeyCode::Enter) {
            self.scrollback.scroll(isize::MIN);
        }
        (self.state.exit.take() == Some(Exit::Detached)).then_some(Navigation::Quit)
    }
}
