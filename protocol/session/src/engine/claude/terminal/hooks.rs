//! Every hook that canopy gives Claude's interface, and what canopy does when it runs.

use std::path::Path;

use canopy_journal::terminal::{AWAIT_REPLY, HOOK};
use canopy_wire::Millis;
use canopy_wire::choices::is_bypass;
use canopy_wire::event::Severity;
use serde_json::{Value, json};

use super::ClaudeTerminal as Terminal;
use crate::engine::Signal;
use crate::engine::claude::COMPACTED;
use crate::engine::loose::{owned, text};

/// The one hook that waits for a reply. Claude shows its own dialog meanwhile.
const PERMISSION_REQUEST: &str = "PermissionRequest";
/// How many seconds Claude lets the `PermissionRequest` hook wait. This is 23 days, near the most that Claude's timers
/// can count.
const REPLY_TIMEOUT: u32 = 2_000_000;

/// One run of a hook.
pub(super) struct Hook {
    pub id: u64,
    pub at: Millis,
    pub input: Value,
}

type Handler = fn(&mut Terminal, &Hook, &mut Vec<Signal>);

static HOOKS: &[(&str, Handler)] = &[
    ("SessionStart", Terminal::session_started),
    ("UserPromptSubmit", Terminal::prompt_submitted),
    ("PreToolUse", Terminal::tool_called),
    (PERMISSION_REQUEST, Terminal::permission_requested),
    ("PostToolUse", Terminal::tool_succeeded),
    ("PostToolUseFailure", Terminal::tool_failed),
    ("PostToolBatch", Terminal::tool_batch_ended),
    ("SubagentStop", Terminal::subagent_stopped),
    ("Stop", Terminal::stopped),
    ("StopFailure", Terminal::failed),
    ("Interrupt", Terminal::interrupted),
    ("PostModelSwitch", |_, hook, out| {
        out.extend(owned(&hook.input["to_model"]).map(Signal::Model))
    }),
];

/// The settings that make Claude run `helper` for each hook, which reports to the terminal host on `socket`.
pub fn hook_settings(helper: &Path, socket: &Path) -> Value {
    let setting = |event: &str| {
        // With `args`, Claude runs the program without a shell, so the paths need no quoting.
        let command = helper.to_string_lossy();
        let socket = socket.to_string_lossy();
        let hook = match event {
            PERMISSION_REQUEST => {
                json!({"type": "command", "command": command, "args": [HOOK, socket, AWAIT_REPLY], "timeout": REPLY_TIMEOUT})
            }
            _ => json!({"type": "command", "command": command, "args": [HOOK, socket]}),
        };
        json!([{"hooks": [hook]}])
    };
    let hooks = Value::from_iter(HOOKS.iter().map(|(event, _)| (*event, setting(event))));
    // Disable Claude's agent view. It moves the conversation to another process and makes the input box start other
    // sessions, and canopy could follow neither. canopy keeps the conversation alive anyway.
    json!({"hooks": hooks, "disableAgentView": true})
}

impl Hook {
    pub fn field(&self, name: &str) -> &str {
        text(&self.input[name])
    }

    /// Claude's id for the prompt whose turn ran the hook.
    pub fn prompt_id(&self) -> &str {
        self.field("prompt_id")
    }

    /// The id of the subagent that ran the hook. It is empty for the main conversation.
    pub fn subagent(&self) -> &str {
        self.field("agent_id")
    }
}

impl Terminal {
    pub(super) fn hook_ran(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.run.has_run_a_hook = true;
        if hook.subagent().is_empty() {
            if let Some(mode) = owned(&hook.input["permission_mode"]) {
                // If the launch offered to bypass permissions and Claude now does, a person chose that in its
                // interface.
                if is_bypass(&mode) && self.claude.run.bypass {
                    out.push(Signal::BypassChosen);
                }
                out.push(Signal::Mode(mode));
            }
            out.extend(owned(&hook.input["model"]).map(Signal::Model));
            out.extend(owned(&hook.input["session_title"]).map(Signal::Title));
            self.claude.follow_cwd(hook.field("cwd"), out);
            if !self.is_of_ended_turn(hook) {
                self.end_stopped_turn(Some(hook.prompt_id()), out);
            }
        }
        if let Some((_, handle)) =
            HOOKS.iter().find(|(name, _)| *name == hook.field("hook_event_name"))
        {
            handle(self, hook, out);
        }
        self.repeat_ignored_cancel(hook.at);
    }

    fn session_started(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        if self.run.turn.is_none() {
            self.run.replies.shown_until = hook.at;
        }
        let conversation = owned(&hook.input["session_id"]);
        match hook.field("source") {
            "compact" => {
                return out.push(Signal::Notice(Severity::Info, COMPACTED.into()));
            }
            "clear" => {
                self.claude.reset(out);
                out.extend(conversation.map(Signal::Conversation));
            }
            _ => out.extend(conversation.map(Signal::Resumed)),
        }
        self.run.input_box.may_have_draft = false;
    }
}
