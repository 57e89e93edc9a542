//! A conversation's state, and how keys and session updates change it.

use std::time::Instant;

use canopy_client::{Error, SessionUpdate};
use canopy_wire::acp::text_of;
use canopy_wire::event::Event;
use canopy_wire::prompt::PromptTracker;
use crossterm::event::KeyCode;
use uuid::Uuid;

use super::Exit;
use super::command_queue::Command;
use super::slash::{self, Intent};
use crate::SessionState;
use crate::render::{Prompts, Transcript};
use crate::text::Tone;
use crate::tty::{Input, Key};
use crate::widgets::{Dialog, Editor};

pub(crate) struct State {
    pub key: Uuid,
    pub transcript: Transcript,
    pub session_state: SessionState,
    pub editor: Editor,
    pub dialog: Option<Dialog>,
    /// Tracks the single prompt that this conversation is for, if any. There is then no editor.
    pub tracker: Option<PromptTracker>,
    pub working_since: Option<Instant>,
    pub cancelling: bool,
    /// The message to show while the daemon is disconnected.
    pub outage: Option<&'static str>,
    /// The screen draws an open request's details itself, so they are not added to the transcript.
    pub shows_details: bool,
    pub commands: Vec<Command>,
    pub exit: Option<Exit>,
}

impl State {
    pub fn new(key: Uuid, only_prompt: Option<String>) -> Self {
        Self {
            key,
            transcript: Transcript::new(
                only_prompt.clone().map_or(Prompts::Abridged, Prompts::Except),
            ),
            session_state: SessionState::default(),
            editor: Editor::default(),
            dialog: None,
            tracker: only_prompt.map(PromptTracker::new),
            working_since: None,
            cancelling: false,
            outage: None,
            shows_details: false,
            commands: Vec::new(),
            exit: None,
        }
    }

    /// Whether the screen changes as time passes, even without input.
    pub fn is_animated(&self, now: Instant) -> bool {
        // Look slightly into the past, so that the dialog is drawn once more after it starts taking
        // keys.
        let earlier = now.checked_sub(super::FRAME_TIME * 20).unwrap_or(now);
        self.dialog
            .as_ref()
            .map_or(self.working_since.is_some(), |dialog| !dialog.takes_keys(earlier))
    }

    pub fn on_shown(&mut self, now: Instant) {
        if let Some(dialog) = &mut self.dialog {
            dialog.on_shown(now, !self.editor.text().is_empty());
        }
    }

    pub fn on_session_update(&mut self, update: &SessionUpdate, now: Instant) {
        self.session_state.apply(update);
        match update {
            SessionUpdate::Events { events, .. } => {
                events.iter().for_each(|event| self.on_event(event))
            }
            SessionUpdate::CaughtUp { .. } => self.outage = None,
            SessionUpdate::Disconnected { stopped: true } => {
                self.outage = Some("Waiting for `canopy daemon start`")
            }
            SessionUpdate::Disconnected { stopped: false } => self.outage = Some("Reconnecting"),
            SessionUpdate::State(_) | SessionUpdate::Attached { .. } | SessionUpdate::Status(_) => {
            }
        }
        self.working_since =
            self.session_state.is_working().then(|| self.working_since.unwrap_or(now));
        self.cancelling &= self.session_state.is_working();
        self.reconcile_dialog();
    }

    fn on_event(&mut self, event: &Event) {
        if self.exit.is_some() {
            return;
        }
        self.transcript.add(event);
        self.exit =
            self.tracker.as_mut().and_then(|tracker| tracker.observe(event)).map(Exit::Turn);
        match event {
            Event::Queued { content, .. } if !self.session_state.live => {
                self.editor.remember(&text_of(content))
            }
            Event::TurnEnded { .. } => (self.working_since, self.cancelling) = (None, false),
            _ => {}
        }
    }

    fn reconcile_dialog(&mut self) {
        self.dialog.take_if(|dialog| !self.session_state.is_open(dialog.request_id()));
        let is_free = self.dialog.is_none() && self.exit.is_none();
        if let Some(request) = self.session_state.next_request().filter(|_| is_free) {
            let dialog = self.dialog.insert(Dialog::new(request.clone()));
            if !self.shows_details {
                self.transcript.insert_apart(dialog.details().iter().cloned());
            }
        }
    }

    pub fn on_input(&mut self, input: Input) {
        match (&input.key, &mut self.dialog) {
            (Key::Ctrl('c'), _) => self.interrupt(),
            (Key::Ctrl('d'), _) if self.editor.text().is_empty() => {
                self.exit = Some(Exit::Detached)
            }
            (_, Some(dialog)) if dialog.takes_keys(input.at) => {
                let Some(answer) = dialog.press(input) else { return };
                let request_id = dialog.request_id().to_owned();
                self.session_state.on_answer_sent(&request_id);
                self.commands.push(Command::Answer { request_id, answer });
                self.dialog = None;
                self.reconcile_dialog();
            }
            _ => {
                if self.tracker.is_none() {
                    self.compose(input.key);
                }
                if let Some(dialog) = &mut self.dialog {
                    dialog.on_stray_key(input.at, !self.editor.text().is_empty());
                }
            }
        }
    }

    pub fn on_failure(&mut self, command: Command, error: &Error) {
        self.transcript.note(Tone::Bad, &error.to_string());
        match command {
            Command::Prompt { text, steer: false } | Command::Edit { text, .. }
                if self.editor.text().is_empty() =>
            {
                self.editor.set(text)
            }
            Command::Cancel | Command::WithdrawOrCancel { .. } => self.cancelling = false,
            Command::Answer { request_id, .. } => {
                self.session_state.on_answer_failed(&request_id, error);
                self.reconcile_dialog();
            }
            _ => {}
        }
    }

    fn interrupt(&mut self) {
        if self.cancelling {
            self.exit = Some(Exit::Abandoned);
        } else if let Some(tracker) = &self.tracker {
            self.cancelling = true;
            self.commands.push(Command::WithdrawOrCancel { reply_id: tracker.reply_id().into() });
        } else if self.session_state.is_working() || self.dialog.is_some() {
            self.cancelling = true;
            self.commands.push(Command::Cancel);
        } else if self.editor.take().is_empty() {
            self.transcript.note(Tone::Dim, "nothing is running; Ctrl-D detaches");
        }
    }

    fn compose(&mut self, key: Key) {
        if key == Key::Plain(KeyCode::Tab) {
            let completed =
                slash::candidates(self.editor.text(), &self.session_state.snapshot).next();
            if let Some(command) = completed.map(|(name, _)| format!("/{name} ")) {
                self.editor.set(command);
            }
            return;
        }
        let Some(text) = self.editor.press(key).filter(|text| !text.trim().is_empty()) else {
            return;
        };
        self.editor.remember(&text);
        match slash::interpret(&text, &self.session_state.snapshot) {
            Intent::Send(commands) => self.commands.extend(commands),
            Intent::Show(lines) => self.transcript.insert_apart(lines),
            Intent::Leave(exit) => {
                self.commands.extend((exit == Exit::Stopped).then_some(Command::Stop));
                self.exit = Some(exit);
            }
        }
    }
}
