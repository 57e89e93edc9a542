//! Lines about Claude's state.

use canopy_wire::event::{ErrorKind, Severity};
use serde_json::Value;

use super::notices::{self, quote};
use super::{COMPACTED, Claude, count, owned, text};
use crate::engine::Signal;

impl Claude {
    pub(super) fn init(&mut self, line: &Value, out: &mut Vec<Signal>) {
        out.extend(owned(&line["session_id"]).map(Signal::Conversation));
        self.turn_opened(line, out);
        out.extend(owned(&line["permissionMode"]).map(Signal::Mode));
        self.meter.model = text(&line["model"]).into();
        out.extend(owned(&line["model"]).map(Signal::Model));
        self.follow_cwd(text(&line["cwd"]), out);

        // Every turn's `init` lists the failures again, so report only the new ones.
        let failures = notices::load_failures(line);
        let new = failures.iter().filter(|it| !self.run.failures_reported.contains(it));
        out.extend(new.map(|message| Signal::Notice(Severity::Warning, message.clone())));
        self.run.failures_reported = failures;
    }

    pub(super) fn status(&mut self, line: &Value, out: &mut Vec<Signal>) {
        out.extend(owned(&line["permissionMode"]).map(Signal::Mode));
        if line["status"] == "requesting" {
            self.note_activity(out);
        }
        notices::show(notices::compaction(line), out);
    }

    pub(super) fn state_changed(&mut self, line: &Value, out: &mut Vec<Signal>) {
        if line["state"] == "idle" {
            self.went_idle(out);
        }
    }

    pub(super) fn compacted(&mut self, line: &Value, out: &mut Vec<Signal>) {
        self.meter.compacted(count(&line["compact_metadata"]["post_tokens"]));
        if let Some(turn) = &mut self.run.turn {
            turn.compacted = true;
        }
        out.push(Signal::CacheOutdated);
        out.push(Signal::Notice(Severity::Info, COMPACTED.into()));
    }

    /// Signals the agent's own title. Claude repeats an old title when it resumes, so this is not a rename,
    /// which would replace a name given in canopy.
    pub(super) fn title_changed(&mut self, line: &Value, out: &mut Vec<Signal>) {
        out.extend(owned(&line["title"]).map(Signal::Title));
    }

    pub(super) fn goal_changed(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let goal = &line["value"];
        let report = owned(&goal["last_reason"]).map(|_| quote(&goal["last_reason"]));
        let earlier = std::mem::replace(&mut self.run.goal, report.clone());
        let message = match report {
            Some(reason) if Some(&reason) != earlier.as_ref() => {
                format!("the goal is not met yet: {reason}")
            }
            None if goal.is_null() && earlier.is_some() => {
                "the goal has been met or cleared".into()
            }
            Some(_) | None => return,
        };
        out.push(Signal::Notice(Severity::Info, message));
    }

    pub(super) fn informational(&mut self, line: &Value, out: &mut Vec<Signal>) {
        // If a hook blocked the prompt, mark the turn as failed, which the result will not do. No notice is needed,
        // because the result repeats the hook's reason.
        if line["prompt_submit_outcome"]["kind"] == "blocked_by_hook" {
            self.run.turn.get_or_insert_default().failure = Some(ErrorKind::Execution);
        } else {
            notices::show(notices::informational(line), out);
        }
    }

    pub(super) fn request_failed(&mut self, line: &Value, out: &mut Vec<Signal>) {
        out.push(Signal::RequestFailed);
        notices::show(notices::api_retry(line), out);
    }

    pub(super) fn fell_back(&mut self, line: &Value, out: &mut Vec<Signal>) {
        self.retract_messages(&line["retracted_message_uuids"], out);
        notices::show(notices::refusal(line), out);
    }
}
