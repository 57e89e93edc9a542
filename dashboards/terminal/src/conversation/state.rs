//! What keys and news do to a conversation.

use std::time::Instant;

use canopy_client::{Error, News};
use canopy_wire::acp::text_of;
use canopy_wire::event::Event;
use canopy_wire::prompt::PromptTracker;
use crossterm::event::KeyCode;
use uuid::Uuid;

use super::Exit;
use super::courier::Errand;
use super::slash::{self, Intent};
use crate::Situation;
use crate::render::{Prompts, Transcript};
use crate::text::Tone;
use crate::tty::{Input, Key};
use crate::widgets::{Dialog, Editor};

pub(crate) struct State {
    pub key: Uuid,
    pub transcript: Transcript,
    pub situation: Situation,
    pub editor: Editor,
    pub dialog: Option<Dialog>,
    /// The one prompt that this conversation is for. With one, there is no editor.
    pub tracker: Option<PromptTracker>,
    pub working_since: Option<Instant>,
    pub cancelling: bool,
    /// Why there is no daemon, while there is none.
    pub outage: Option<&'static str>,
    /// The screen shows a request's details itself, and only while it is open.
    pub shows_details: bool,
    pub errands: Vec<Errand>,
    pub exit: Option<Exit>,
}

impl State {
    pub fn new(key: Uuid, only_prompt: Option<String>) -> Self {
        Self {
            key,
            transcript: Transcript::new(
                only_prompt.clone().map_or(Prompts::Abridged, Prompts::Except),
            ),
            situation: Situation::default(),
            editor: Editor::default(),
            dialog: None,
            tracker: only_prompt.map(PromptTracker::new),
            working_since: None,
            cancelling: false,
            outage: None,
            shows_details: false,
            errands: Vec::new(),
            exit: None,
        }
    }

    /// Whether time alone changes the screen.
    pub fn is_animated(&self, now: Instant) -> bool {
        // For a little longer, so that the dialog is drawn once more after it has opened.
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

    pub fn on_news(&mut self, news: &News, now: Instant) {
        self.situation.learn(news);
        match news {
            News::Events { events, .. } => events.iter().for_each(|event| self.on_event(event)),
            News::CaughtUp { .. } => self.outage = None,
            News::Disconnected { stopped: true } => {
                self.outage = Some("Waiting for `canopy daemon start`")
            }
            News::Disconnected { stopped: false } => self.outage = Some("Reconnecting"),
            News::State(_) | News::Attached { .. } | News::Status(_) => {}
        }
        self.working_since = self.situation.is_working().then(|| self.working_since.unwrap_or(now));
        self.cancelling &= self.situation.is_working();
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
            Event::Queued { content, .. } if !self.situation.live => {
                self.editor.remember(&text_of(content))
            }
            Event::TurnEnded { .. } => (self.working_since, self.cancelling) = (None, false),
            _ => {}
        }
    }

    fn reconcile_dialog(&mut self) {
        self.dialog.take_if(|dialog| !self.situation.is_open(dialog.request_id()));
        let is_free = self.dialog.is_none() && self.exit.is_none();
        if let Some(request) = self.situation.next_request().filter(|_| is_free) {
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
                self.situation.on_answer_sent(&request_id);
                self.errands.push(Errand::Answer { request_id, answer });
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

    pub fn on_failure(&mut self, errand: Errand, error: &Error) {
        self.transcript.note(Tone::Bad, &error.to_string());
        match errand {
            Errand::Prompt { text, steer: false } | Errand::Edit { text, .. }
                if self.editor.text().is_empty() =>
            {
                self.editor.set(text)
            }
            Errand::Cancel | Errand::CallOff { .. } => self.cancelling = false,
            Errand::Answer { request_id, .. } => {
                self.situation.on_answer_failed(&request_id, error);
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
            self.errands.push(Errand::CallOff { reply_id: tracker.reply_id().into() });
        } else if self.situation.is_working() || self.dialog.is_some() {
            self.cancelling = true;
            self.errands.push(Errand::Cancel);
        } else if self.editor.take().is_empty() {
            self.transcript.note(Tone::Dim, "nothing is running; Ctrl-D detaches");
        }
    }

    fn compose(&mut self, key: Key) {
        if key == Key::Plain(KeyCode::Tab) {
            let completed = slash::candidates(self.editor.text(), &self.situation.session).next();
            if let Some(command) = completed.map(|(name, _)| format!("/{name} ")) {
                self.editor.set(command);
            }
            return;
        }
        let Some(text) = self.editor.press(key).filter(|text| !text.trim().is_empty()) else {
            return;
        };
        self.editor.remember(&text);
        match slash::interpret(&text, &self.situation.session) {
            Intent::Send(errands) => self.errands.extend(errands),
            Intent::Show(lines) => self.transcript.insert_apart(lines),
            Intent::Leave(exit) => {
                self.errands.extend((exit == Exit::Stopped).then_some(Errand::Stop));
                self.exit = Some(exit);
            }
        }
    }
}
