//! Claude Code in its own terminal interface.
//!
//! The agent is a terminal host. Its lines are [`Report`]s of Claude's hooks, transcript records and status, and it
//! takes [`Command`]s. Nothing is read off the screen. The inner [`Claude`] engine translates tool calls and requests,
//! so that they look the same as in any other session.

mod arguments;
mod hooks;
mod input_box;
mod keys;
mod records;
mod replies;
mod requests;
mod status;
mod tool_calls;
mod turns;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use canopy_journal::terminal::{Command, Report, Status};
use canopy_wire::acp::Content;
use canopy_wire::event::Severity;
use canopy_wire::{ErrorCode, QueueHold, Refusal, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Claude, launch};
use crate::engine::{Engine, Gauge, Input, Invocation, Profile, Readiness, Signal};
use crate::launch::{Launch, Origin};

pub use arguments::{take_conversation_args, take_prompt};
pub use hooks::hook_settings;

pub static PROFILE: Profile =
    Profile { takes_side_queries: false, keeps_to_allowance: false, ..launch::PROFILE };

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaudeTerminal {
    pub claude: Claude,
    run: TerminalProcessState,
}

/// The state of one run of the interface. Each launch resets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct TerminalProcessState {
    status: Status,
    has_run_a_hook: bool,
    /// Whether the last terminal has detached, so that nobody can be typing.
    is_unattended: bool,
    /// Whether a person has pressed Enter since the last hook, and so may have opened a dialog with a command.
    may_have_run_command: bool,
    input_box: input_box::InputBox,
    /// The prompt that canopy has sent, until Claude takes it.
    sent_prompt: Option<turns::SentPrompt>,
    /// The prompts that a person submitted during the turn, which wait in Claude's own queue.
    typed_ahead: VecDeque<turns::TypedAhead>,
    turn: Option<turns::Turn>,
    /// Claude's id for the prompt of the turn that ended last.
    ended_prompt_id: String,
    /// Claude's id for the latest `!` command, whose output the model may answer in a turn of its own.
    shell_prompt_id: String,
    cancel: Option<turns::PendingCancel>,
    replies: replies::Replies,
    calls: Vec<tool_calls::Call>,
    asks: Vec<requests::HookRequest>,
    /// The warnings that have been shown. Each is shown only once.
    warnings: BTreeSet<String>,
}

impl ClaudeTerminal {
    pub fn new(claude: Claude) -> Self {
        Self { claude, run: TerminalProcessState::default() }
    }

    /// Queues a command that no client asked for.
    fn send(&mut self, command: &Command) {
        self.claude.run.auto_replies.push(line(command));
    }

    fn warn_once(&mut self, warning: String, out: &mut Vec<Signal>) {
        if self.run.warnings.insert(warning.clone()) {
            out.push(Signal::Notice(Severity::Warning, warning));
        }
    }

    fn read_report(&mut self, report: Report, out: &mut Vec<Signal>) {
        match report {
            Report::Hook { id, at, input } => {
                self.run.may_have_run_command = false;
                self.hook_ran(&hooks::Hook { id, at, input }, out);
            }
            Report::HookEnded { id } => self.hook_ended(id, out),
            Report::HookReleased { id, at } => self.hook_released(id, at),
            Report::Record(record) => self.record_written(record, out),
            Report::StashKey => self.run.input_box.stash_key_pressed(),
            Report::Status(status) => self.status_changed(status, out),
            Report::Quiet(quiet) => self.fell_quiet(quiet, out),
            Report::Viewers(count) => {
                self.run.is_unattended = count == 0;
                out.push(Signal::Viewers(count));
            }
            Report::Key => self.key_pressed(false, out),
            Report::EnterKey => self.key_pressed(true, out),
        }
    }

    fn key_pressed(&mut self, is_enter: bool, out: &mut Vec<Signal>) {
        out.push(Signal::KeyPressed);
        self.run.asks.iter_mut().for_each(requests::HookRequest::note_key);
        // While a dialog is open, the keys go to it and not to a draft.
        if !self.run.status.has_dialog() {
            self.run.may_have_run_command |= is_enter;
            self.run.input_box.key_pressed(is_enter && self.run.turn.is_none());
        }
    }
}

fn line(command: &Command) -> String {
    json::to_value(command).to_string()
}

impl Engine for ClaudeTerminal {
    fn invocation(&self, origin: &Origin, launch: &Launch) -> Invocation {
        self.claude.invocation(origin, launch)
    }

    fn launching(&mut self, launch: &Launch) {
        self.claude.forget_process(launch);
        // Claude's interface asks whether to trust the folder, and does not run in one that is not trusted.
        self.claude.run.trusted = true;
        self.claude.run.previews = None;
        self.run = TerminalProcessState::default();
    }

    fn moved(&mut self, cwd: &Path) {
        self.claude.moved(cwd);
    }

    fn read(&mut self, line: &[u8], out: &mut Vec<Signal>) {
        // A report that does not parse is from a hook whose input is malformed. Claude goes on without a reply.
        let Ok(report) = json::parse(line) else { return };
        let background = self.claude.run.background.clone();
        let first = out.len();
        self.read_report(report, out);
        // This signal goes first, because the end of a turn closes open tool calls unless tasks are running.
        if self.claude.run.background != background {
            out.insert(first, Signal::Background(self.claude.run.background.clone()));
        }
    }

    fn skipped(&mut self, _: &str) {}

    fn check_prompt(&self, content: &[Content]) -> Result<(), Refusal> {
        keys::for_prompt(content, false).map(drop)
    }

    fn readiness(&self, overrides_hold: bool) -> Readiness {
        let run = &self.run;
        // With no status, canopy cannot tell whether a dialog is open. It assumes that one is, unless a person has said
        // to send the prompt anyway.
        let may_have_dialog = run.status.is_unknown() && !(overrides_hold && run.has_run_a_hook);
        if run.turn.is_some() || !run.typed_ahead.is_empty() || !run.asks.is_empty() {
            Readiness::Busy
        } else if run.status.has_dialog() || may_have_dialog {
            Readiness::Held(QueueHold::Dialog)
        } else if run.input_box.may_have_draft && !overrides_hold && !run.is_unattended {
            // The hold only keeps a prompt from interrupting someone who types. The draft survives either way.
            Readiness::Held(QueueHold::Draft)
        } else if run.status.is_busy() && self.claude.run.subagents.is_empty() {
            // Claude also counts as busy while its subagents work, but it takes a prompt then.
            Readiness::Busy
        } else {
            Readiness::Ready
        }
    }

    fn encode(&self, input: &Input) -> Result<Vec<String>, Refusal> {
        let command = match *input {
            Input::Prompt { content, .. } => {
                Command::Type(keys::for_prompt(content, self.run.input_box.needs_marker())?)
            }
            Input::Answer { handle, request, answer } => self.reply(handle, request, answer)?,
            // The turn of a prompt that was typed ahead may be running, though no hook has said so yet.
            Input::Cancel if self.is_in_turn() || !self.run.typed_ahead.is_empty() => {
                Command::Escape
            }
            Input::Cancel => return Ok(Vec::new()),
            Input::AutoReply => return self.claude.encode(input),
            Input::Quit => Command::Quit,
            Input::SideQuery { .. } | Input::DropSideQuery { .. } | Input::StopTask { .. } => {
                return Ok(Vec::new());
            }
            Input::Change { .. } => {
                return Err(ErrorCode::Unsupported.because(
                    "this session runs in Claude's own interface; change it there, with Shift-Tab, /model or /effort",
                ));
            }
        };
        Ok(vec![line(&command)])
    }

    fn sent(&mut self, input: &Input, out: &mut Vec<Signal>) {
        match *input {
            Input::Prompt { ticket, content } => self.prompt_sent(ticket, content),
            Input::Cancel => self.cancel_sent(),
            Input::Answer { handle, request, answer } => {
                self.answer_sent(handle, request, answer);
                self.claude.sent(input, out);
            }
            Input::AutoReply => self.claude.sent(input, out),
            Input::Change { .. }
            | Input::SideQuery { .. }
            | Input::DropSideQuery { .. }
            | Input::StopTask { .. }
            | Input::Quit => {}
        }
    }

    fn mcp_servers(&self, servers: Vec<Value>) -> Value {
        self.claude.mcp_servers(servers)
    }

    fn has_auto_reply(&self) -> bool {
        self.claude.has_auto_reply()
    }

    fn backlog(&self) -> usize {
        self.claude.backlog()
    }

    fn gauge(&self) -> Gauge {
        self.claude.gauge()
    }
}
