//! Reads Claude's transcript for the things that run no hook: what happens to the prompts in Claude's own queue, text
//! that a person adds to an approval, and the commands that Claude carries out without the model.

use canopy_wire::event::Severity;
use serde::Deserialize;
use serde_json::Value;

use super::ClaudeTerminal;
use super::turns::CommandResult;
use crate::engine::Signal;
use crate::engine::claude::notices::quote;
use crate::engine::claude::transcript::{Record, tagged};
use crate::engine::loose::{items, owned, text};

const UNKNOWN_COMMAND: &str = "Unknown command";
const COMMAND_OUTPUT: &str = "local-command-stdout";
const SHELL_COMMAND: &str = "bash-input";

impl ClaudeTerminal {
    pub(super) fn record_written(&mut self, record: Value, out: &mut Vec<Signal>) {
        let Ok(parsed) = Record::deserialize(&record) else { return };
        let at = parsed.at().unwrap_or_default();
        // The transcript lags, so a record may arrive after a hook has ended the turn that it belongs to.
        let is_new = at > self.run.replies.shown_until;
        let prompt_id = text(&record["promptId"]);
        let content = record["content"].as_str().unwrap_or(text(&record["message"]["content"]));
        let is_tagged = |tag: &str| content.starts_with(&format!("<{tag}>"));

        if parsed.is_models_reply() {
            if is_new {
                self.message_written(record, out);
            }
        } else if record["operation"] == "popAll" {
            // The person pressed Up, which moves the queued prompts back into the input box.
            self.run.typed_ahead.retain(|prompt| prompt.at > at);
        } else if record["promptSource"] == "queued" {
            if is_new {
                self.end_stopped_turn(Some(prompt_id), out);
                self.begin_typed_ahead(prompt_id, out);
            }
        } else if let [result, words] = items(&record["message"]["content"])
            && result["type"] == "tool_result"
        {
            // The person added words to their Yes in Claude's dialog.
            if is_new && self.run.turn.is_some() {
                out.extend(owned(&words["text"]).map(Signal::Prompted));
            }
        } else if is_tagged(SHELL_COMMAND) {
            let command = quote(&tagged(content, SHELL_COMMAND).into());
            out.push(Signal::Notice(Severity::Info, format!("run in the terminal: {command}")));
            if is_new {
                self.end_stopped_turn(None, out);
            }
            self.run.shell_prompt_id = prompt_id.into();
            self.run.input_box.command_ran();
        } else if is_tagged(COMMAND_OUTPUT) {
            let output = strip_ansi_escapes::strip_str(tagged(content, COMMAND_OUTPUT));
            self.command_ended(CommandResult::Printed(output));
        } else if let ending = &record["promptSubmitEnding"]["ending"]
            && ending["kind"] == "blocked_by_hook"
        {
            self.prompt_blocked(&quote(&ending["reason"]), out);
        } else if content.starts_with(UNKNOWN_COMMAND) {
            self.command_ended(CommandResult::Unknown(content.into()));
        }
    }

    fn command_ended(&mut self, result: CommandResult) {
        match &mut self.run.sent_prompt {
            Some(sent) if sent.command.is_some() => sent.result = Some(result),
            Some(_) | None => self.run.input_box.command_ran(),
        }
    }
}
