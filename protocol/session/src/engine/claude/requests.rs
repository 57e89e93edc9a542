//! Translates Claude's permission requests, questions and plan approvals into canopy's requests, and the
//! user's answers into replies.

use std::collections::BTreeSet;
use std::sync::Arc;

use canopy_wire::Refusal;
use canopy_wire::acp::{Content, Meta, OptionKind, RequestOption, ToolContent};
use canopy_wire::choices::{Answer, BYPASS_MODE, DEFAULT_MODE};
use canopy_wire::event::{Question, Request, RequestKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::forms::{self, ALLOW, DENY};
use super::{Claude, items, owned, text};
use crate::engine::Signal;
use crate::launch::Rules;

const ALWAYS: &str = "allow_always";
const BYPASS: &str = "allow_bypass";

/// An open permission request that can be answered with "always", and what that would change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct AlwaysOffer {
    handle: String,
    updates: Vec<Value>,
}

/// The rules and folders that the user has allowed for the rest of the session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Grants {
    rules: Arc<BTreeSet<String>>,
    folders: Arc<BTreeSet<String>>,
}

impl Grants {
    /// Combines these grants and the folder's rules into the `permissions` object of a settings file.
    pub fn as_settings(&self, Rules { allow, ask, deny }: &Rules) -> Option<Value> {
        let allow: Vec<&String> = self.rules.iter().chain(allow).collect();
        (allow.len() + ask.len() + deny.len() + self.folders.len() > 0)
            .then(|| json!({"allow": allow, "ask": ask, "deny": deny, "additionalDirectories": self.folders}))
    }

    /// Remembers a permission update that lasts for the session. Claude itself stores an update that names a
    /// settings file, and the user can revoke it there.
    fn remember(&mut self, update: &Value) {
        if update["destination"] == "session" {
            Arc::make_mut(&mut self.rules).extend(items(&update["rules"]).iter().map(rule_text));
            Arc::make_mut(&mut self.folders)
                .extend(items(&update["directories"]).iter().filter_map(owned));
        }
    }
}

fn rule_text(rule: &Value) -> String {
    let tool = text(&rule["toolName"]);
    let escape =
        |content: &str| content.replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)");
    rule["ruleContent"]
        .as_str()
        .map_or(tool.into(), |content| format!("{tool}({})", escape(content)))
}

fn always_name(updates: &[Value]) -> String {
    let describe = |update: &Value| match text(&update["type"]) {
        "addRules" => items(&update["rules"]).iter().map(rule_text).collect(),
        "addDirectories" => items(&update["directories"])
            .iter()
            .map(|it| format!("access to {}", text(it)))
            .collect(),
        _ => vec!["all edits".to_owned()],
    };
    let scope = match updates {
        _ if updates.iter().all(|it| it["destination"] == "session") => "this session",
        _ if updates.iter().any(|it| it["destination"] == "userSettings") => "every project",
        _ => "this project",
    };
    format!(
        "Always allow {} in {scope}",
        updates.iter().flat_map(describe).collect::<Vec<_>>().join(", ")
    )
}

/// Why Claude wants a person to look closely at this call, if it does.
fn warning(ask: &Value) -> Option<String> {
    let flags = ["default_to_no", "auto_mode_unchecked", "requires_user_interaction"];
    let failed_a_safety_check = ask["classifier_approvable"].is_boolean();
    (failed_a_safety_check || flags.iter().any(|flag| ask[flag] == true)).then(|| {
        let reason = owned(&ask["decision_reason"]).or_else(|| owned(&ask["description"]));
        reason.unwrap_or("Claude Code wants a person to look at this call.".into())
    })
}

impl Claude {
    pub(super) fn ask_to_use_tool(&mut self, handle: &str, ask: &Value, out: &mut Vec<Signal>) {
        let id = text(&ask["tool_use_id"]);
        let name = text(&ask["tool_name"]);
        let input = &ask["input"];
        self.tool_used(id, name, input, &Meta::default(), out);
        let (kind, mut options, choices) = match name {
            "AskUserQuestion" => {
                let questions = items(&input["questions"])
                    .iter()
                    .filter_map(|it| Question::deserialize(it).ok());
                (RequestKind::Question, forms::options_of_question(), questions.collect())
            }
            "ExitPlanMode" => (RequestKind::Plan, self.plan_options(), Vec::new()),
            _ => (RequestKind::Permission, self.permission_options(handle, ask), Vec::new()),
        };
        let mut tool_call = self.describe(id, name, input);
        if let Some(warning) = warning(ask).filter(|_| kind == RequestKind::Permission) {
            tool_call.content.insert(0, ToolContent::Content { content: Content::text(warning) });
        }
        if let Some((meta, subagent)) = self.subagent_behind(id) {
            let asker = Content::text(format!("The subagent “{subagent}” is asking."));
            tool_call.content.insert(0, ToolContent::Content { content: asker });
            tool_call.meta = meta;
        }
        let default_to_no = ask["default_to_no"] == true && kind != RequestKind::Question;
        if default_to_no {
            // Move the refusal from last to first, because an editor's dialog preselects the first option.
            options.rotate_right(1);
        }
        let request = Request {
            request_id: String::new(),
            kind,
            tool_name: name.into(),
            tool_call,
            options,
            choices,
            default_to_no,
        };
        self.ask_with_preview(handle, request, out);
    }

    pub(super) fn ask_to_fill_form(&mut self, handle: &str, ask: &Value, out: &mut Vec<Signal>) {
        let message = format!("{} asks: {}", text(&ask["mcp_server_name"]), text(&ask["message"]));
        let request = forms::request(handle, &message, text(&ask["url"]), &ask["requested_schema"]);
        out.push(Signal::Asked { handle: handle.into(), request: request.into() });
    }

    pub(super) fn forget_ask(&mut self, handle: &str) {
        self.run.asks.retain(|ask| ask.handle != handle);
        self.take_held_request(handle);
    }

    pub(super) fn retract(&mut self, handle: &str, out: &mut Vec<Signal>) {
        self.forget_ask(handle);
        out.push(Signal::Retracted { handle: handle.into() });
    }

    fn plan_options(&self) -> Vec<RequestOption> {
        let mut options = vec![
            RequestOption::new(ALLOW, "Go ahead, and ask before edits", OptionKind::AllowOnce),
            RequestOption::new(ALWAYS, "Go ahead, and accept edits", OptionKind::AllowAlways),
        ];
        if self.run.bypass {
            let name = "Go ahead, and bypass permissions";
            options.push(RequestOption::new(BYPASS, name, OptionKind::AllowAlways));
        }
        options.push(RequestOption::new(DENY, "Keep planning", OptionKind::RejectOnce));
        options
    }

    fn permission_options(&mut self, handle: &str, ask: &Value) -> Vec<RequestOption> {
        // Don't offer "always" if its rule would be wider than this call, would undo one of the user's rules,
        // or would be dropped.
        let is_once_only = ask["suppress_always_allow_rule"] == true
            || ask["matched_ask_rule"].is_object()
            || ask["auto_mode_unchecked"] == true;
        let suggestions = if is_once_only { &[] } else { items(&ask["permission_suggestions"]) };
        let updates = self.narrowest_updates(suggestions);
        let mut options = vec![RequestOption::new(ALLOW, "Allow", OptionKind::AllowOnce)];
        if !updates.is_empty() {
            options.push(RequestOption::new(
                ALWAYS,
                always_name(&updates),
                OptionKind::AllowAlways,
            ));
            self.run.asks.push(AlwaysOffer { handle: handle.into(), updates });
        }
        options.push(RequestOption::new(DENY, "Deny", OptionKind::RejectOnce));
        options
    }

    /// Picks the updates that "always" applies. Claude suggests a rule, a folder and a mode at once, but
    /// always allowing one command must not also accept all edits.
    fn narrowest_updates(&self, suggestions: &[Value]) -> Vec<Value> {
        let is_rule = |it: &&Value| it["type"] == "addRules" && it["behavior"] == "allow";
        let is_wider = |it: &&Value| {
            it["type"] == "addDirectories"
                || (it["type"] == "setMode" && it["mode"] == "acceptEdits")
        };
        let mut updates: Vec<Value> = suggestions.iter().filter(is_rule).cloned().collect();
        if updates.is_empty() {
            updates = suggestions.iter().filter(is_wider).cloned().collect();
        }
        // An untrusted folder's settings are not read, so a rule stored there would never apply.
        if !self.run.trusted {
            updates.iter_mut().for_each(|update| update["destination"] = "session".into());
        }
        updates
    }

    pub(super) fn reply(
        &self,
        handle: &str,
        request: &Request,
        answer: &Answer,
    ) -> Result<Value, Refusal> {
        let mut input = request
            .tool_call
            .raw_input
            .clone()
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({}));
        let allow_with =
            |updates: Value| json!({"behavior": "allow", "updatedPermissions": updates});
        Ok(match (request.kind, answer.option_id.as_str()) {
            _ if forms::is_form(request) => forms::reply(request, answer)?,
            (kind, DENY) => {
                let usual = match kind {
                    RequestKind::Permission | RequestKind::Budget => "The user denied this.",
                    RequestKind::Question => "The user declined to answer.",
                    RequestKind::Plan => {
                        "The user did not approve the plan. Ask what should change."
                    }
                };
                let message =
                    answer.message.as_deref().filter(|message| !message.trim().is_empty());
                json!({"behavior": "deny", "message": message.unwrap_or(usual)})
            }
            (RequestKind::Question, _) => {
                input["answers"] = json!(answer.answers);
                json!({"behavior": "allow", "updatedInput": input})
            }
            (RequestKind::Plan, chosen) => {
                let mode = match chosen {
                    ALWAYS => "acceptEdits",
                    BYPASS => BYPASS_MODE,
                    _ => DEFAULT_MODE,
                };
                allow_with(json!([{"type": "setMode", "mode": mode, "destination": "session"}]))
            }
            (RequestKind::Permission, ALWAYS) => allow_with(
                self.run
                    .asks
                    .iter()
                    .filter(|ask| ask.handle == handle)
                    .flat_map(|ask| ask.updates.clone())
                    .collect(),
            ),
            (RequestKind::Permission | RequestKind::Budget, _) => json!({"behavior": "allow"}),
        })
    }

    pub(super) fn answered(&mut self, handle: &str, answer: &Answer, out: &mut Vec<Signal>) {
        if answer.option_id == BYPASS {
            out.push(Signal::BypassChosen);
        }
        for ask in self.run.asks.extract_if(.., |ask| ask.handle == handle) {
            if answer.option_id == ALWAYS {
                ask.updates.iter().for_each(|update| self.grants.remember(update));
            }
        }
    }
}
