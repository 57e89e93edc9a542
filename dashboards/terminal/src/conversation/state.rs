//! A conversation's state, and how keys and session updates change it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use canopy_client::{Error, SessionUpdate};
use canopy_wire::acp::text_of;
use canopy_wire::choices::{Change, is_bypass};
use canopy_wire::event::Event;
use canopy_wire::prompt::PromptTracker;
use crossterm::event::KeyCode;
use uuid::Uuid;

use super::Exit;
use super::command_queue::{Command, Reply};
use super::completion::Completion;
use super::program::Program;
use super::slash::{self, Intent};
use crate::render::{Prompts, Transcript};
use crate::text::{Line, Tone};
use crate::tty::{Input, Key};
use crate::widgets::{Dialog, Editor};
use crate::{SessionState, images};

/// How many tool calls Ctrl-O can go back through in an inline conversation. The dashboard unfolds
/// calls in place, and has no such limit.
const CALLS_KEPT: usize = 50;
const DOUBLE_ESCAPE: Duration = Duration::from_millis(600);

pub(crate) struct State {
    pub key: Uuid,
    pub transcript: Transcript,
    pub session_state: SessionState,
    pub editor: Editor,
    pub completion: Completion,
    /// Each paste that names images, with those images. The pastes of the last prompt are kept too,
    /// since that prompt returns to the editor if it fails.
    pasted_images: Vec<(String, Vec<PathBuf>)>,
    /// Whether the last key was Ctrl-X, which begins the sequence Ctrl-X Ctrl-E.
    is_after_ctrl_x: bool,
    /// The headings of the latest tool calls that have been printed and not yet unfolded.
    folded: VecDeque<Line>,
    pub dialog: Option<Dialog>,
    /// A command that waits for the person to confirm it with `y`, and when they were asked.
    proposal: Option<(Command, Instant)>,
    escaped_at: Option<Instant>,
    /// Tracks the single prompt that this conversation is for, if any. There is then no editor.
    pub tracker: Option<PromptTracker>,
    pub working_since: Option<Instant>,
    pub cancelling: bool,
    /// The message to show while the daemon is disconnected.
    pub outage: Option<&'static str>,
    /// Whether the screen draws an open request's details itself. If not, they are added to the
    /// transcript.
    pub draws_request_details: bool,
    pub commands: Vec<Command>,
    /// The program that the main loop must hand the terminal to next.
    pub program: Option<Program>,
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
            completion: Completion::default(),
            pasted_images: Vec::new(),
            is_after_ctrl_x: false,
            folded: VecDeque::new(),
            program: None,
            dialog: None,
            proposal: None,
            escaped_at: None,
            tracker: only_prompt.map(PromptTracker::new),
            working_since: None,
            cancelling: false,
            outage: None,
            draws_request_details: false,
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

    /// Takes the finished lines, for printing to the terminal's scrollback. Printed lines cannot be
    /// unfolded in place, so each tool call's output is kept for Ctrl-O.
    pub fn take_printable(&mut self) -> Vec<Line> {
        let mut lines = self.transcript.take_finished();
        for line in lines.iter_mut().filter(|line| line.fold.is_some()) {
            let printed = line.without_fold();
            self.folded.push_back(std::mem::replace(line, printed));
        }
        self.folded.drain(..self.folded.len().saturating_sub(CALLS_KEPT));
        lines
    }

    /// Prints the latest folded tool call again, with all its output. Repeating this goes back
    /// through earlier calls.
    fn unfold(&mut self) {
        let Some(mut heading) = self.folded.pop_back() else {
            return self
                .transcript
                .note(Tone::Dim, "there is no more tool output to expand; `canopy logs SESSION --full` has all of it");
        };
        let output = heading.fold.take().into_iter().flat_map(|fold| fold.hidden);
        self.transcript.insert_apart(std::iter::once(heading).chain(output));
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
            Event::TurnEnded { .. } => {
                self.working_since = None;
                self.cancelling = false;
            }
            _ => {}
        }
    }

    fn reconcile_dialog(&mut self) {
        self.dialog.take_if(|dialog| !self.session_state.is_open(dialog.request_id()));
        if self.dialog.is_none()
            && self.exit.is_none()
            && let Some(request) = self.session_state.next_request()
        {
            let dialog = self.dialog.insert(Dialog::new(request.clone()));
            if !self.draws_request_details {
                self.transcript.insert_apart(dialog.details().iter().cloned());
            }
        }
    }

    pub fn on_input(&mut self, input: Input) {
        let is_after_ctrl_x =
            std::mem::replace(&mut self.is_after_ctrl_x, input.key == Key::Ctrl('x'));
        if self.answer_proposal(&input) || self.press_completion_or_mode(&input) {
            return;
        }
        match (&input.key, &mut self.dialog) {
            (Key::Ctrl('c'), _) => self.cancel(),
            (Key::Ctrl('o'), _) => self.unfold(),
            (Key::Plain(KeyCode::Esc), None) => {
                self.note_escape(input.at);
                self.interrupt();
            }
            (Key::Ctrl(key @ ('e' | 'g')), None)
                if self.tracker.is_none() && (is_after_ctrl_x || *key == 'g') =>
            {
                self.program = Some(Program::Editor)
            }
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
                    self.compose(input.key.clone());
                    self.completion.on_edit(&input.key, &self.editor);
                }
                self.on_stray_key(input.at);
            }
        }
    }

    /// Handles a key that chooses a completion or cycles the permission mode. Returns whether it
    /// was such a key.
    pub fn press_completion_or_mode(&mut self, input: &Input) -> bool {
        if self.dialog.as_ref().is_some_and(|dialog| dialog.takes_keys(input.at)) {
            return false;
        }
        let session = &self.session_state.snapshot;
        if input.key == Key::Plain(KeyCode::BackTab) {
            let modes =
                session.modes.iter().map(|mode| &mode.value).filter(|mode| !is_bypass(mode));
            let after =
                modes.clone().skip_while(|mode| Some(*mode) != session.mode.as_ref()).nth(1);
            let next = after.or(modes.clone().next());
            self.commands.extend(next.map(|mode| Command::Change(Change::Mode(mode.clone()))));
        } else if !self.completion.press(&input.key, &mut self.editor, session) {
            return false;
        }
        self.on_stray_key(input.at);
        true
    }

    /// Keeps a dialog that has just opened from taking keys, while the person is still typing something else.
    pub fn on_stray_key(&mut self, at: Instant) {
        if let Some(dialog) = &mut self.dialog {
            dialog.on_stray_key(at, !self.editor.text().is_empty());
        }
    }

    pub fn on_reply(&mut self, Reply { lines, proposal, draft }: Reply, now: Instant) {
        if !lines.is_empty() {
            self.transcript.insert_apart(lines);
        }
        // Don't ask a person who has begun to type something else, since their next letter would be
        // taken as the answer.
        if let Some(proposal) = proposal.filter(|_| self.editor.text().is_empty()) {
            self.transcript.note(
                Tone::Accent,
                "Press y to go ahead, or any other key to leave things as they are",
            );
            self.proposal = Some((proposal, now));
        }
        if let Some(draft) = draft {
            let typed = self.editor.take();
            self.editor.set(if typed.is_empty() { draft } else { format!("{draft}\n{typed}") });
        }
    }

    /// Takes a key as the answer to a proposal, if there is one. Returns whether it did.
    pub fn answer_proposal(&mut self, input: &Input) -> bool {
        let Some((command, shown_at)) = self.proposal.take() else { return false };
        if matches!(input.key, Key::Char('y' | 'Y')) && input.at >= shown_at {
            self.commands.push(command);
        } else {
            self.transcript.note(Tone::Dim, "nothing was changed");
        }
        true
    }

    pub fn has_just_escaped(&self, now: Instant) -> bool {
        self.escaped_at.is_some_and(|at| now - at < DOUBLE_ESCAPE)
    }

    /// Records an Esc. If it closely follows another while the session is idle and the draft is
    /// empty, this requests the preview of an undo and returns true.
    pub fn note_escape(&mut self, at: Instant) -> bool {
        let is_idle = !self.session_state.is_working()
            && self.dialog.is_none()
            && self.editor.text().is_empty();
        let is_second = is_idle && self.tracker.is_none() && self.has_just_escaped(at);
        self.escaped_at = (is_idle && !is_second).then_some(at);
        if is_second {
            self.commands.push(Command::Undo { before: 1, only: None, redo: false, version: None });
        }
        is_second
    }

    pub fn on_failure(&mut self, command: Command, error: &Error) {
        self.transcript.note(Tone::Bad, &error.to_string());
        match command {
            Command::Cancel | Command::WithdrawOrCancel { .. } => self.cancelling = false,
            Command::Answer { request_id, .. } => {
                self.session_state.on_answer_failed(&request_id, error);
                self.reconcile_dialog();
            }
            command => {
                if let Some(draft) = command.into_draft()
                    && self.editor.text().is_empty()
                {
                    self.editor.set(draft);
                }
            }
        }
    }

    /// Ends the running turn, and leaves the prompts that wait to run next.
    fn interrupt(&mut self) {
        // A conversation that tracks one prompt must not interrupt another client's turn, which may
        // be running ahead of that prompt.
        let is_ours = self.tracker.as_ref().is_none_or(PromptTracker::is_running);
        if self.session_state.snapshot.turn_running && is_ours {
            let reply_id = self.tracker.as_ref().map(|tracker| tracker.reply_id().into());
            self.commands.push(Command::Interrupt { reply_id });
        }
    }

    fn cancel(&mut self) {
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
        if let Key::Paste(paste) = &key
            && let images @ [_, ..] = &images::named_by(paste)[..]
        {
            self.pasted_images.retain(|(earlier, _)| earlier != paste.trim());
            self.pasted_images.push((paste.trim().into(), images.into()));
        }
        let Some(text) = self.editor.press(key).filter(|text| !text.trim().is_empty()) else {
            return;
        };
        self.editor.remember(&text);
        self.pasted_images.retain(|(paste, _)| text.contains(paste));
        let images = self.pasted_images.iter().flat_map(|(_, images)| images.clone()).collect();
        match slash::interpret(&text, images, &self.session_state.snapshot) {
            Intent::Run(line) => {
                self.transcript.insert_apart(Line::block(
                    Line::marked(Tone::Accent, "! "),
                    Tone::Strong,
                    &line,
                ));
                self.program = Some(Program::Shell(line));
            }
            Intent::Send(commands) => self.commands.extend(commands),
            Intent::Show(lines) => self.transcript.insert_apart(lines),
            Intent::Leave(exit) => {
                if exit == Exit::Stopped {
                    self.commands.push(Command::Stop);
                }
                self.exit = Some(exit);
            }
        }
    }
}
