//! The text of notices, for what Claude Code reports outside the conversation.

use canopy_wire::event::Severity;
use canopy_wire::event::Severity::{Info, Warning};
use serde_json::Value;

use super::{count, items, text};
use crate::engine::Signal;

/// How much of a hook's output or a task's report a notice quotes.
const QUOTED_CHARS: usize = 2000;

type Notice = Option<(Severity, String)>;

pub(super) fn show(notice: Notice, out: &mut Vec<Signal>) {
    let notice = notice.filter(|(_, message)| !message.is_empty());
    out.extend(notice.map(|(severity, message)| Signal::Notice(severity, message)));
}

pub(super) fn quote(value: &Value) -> String {
    text(value).trim().chars().take(QUOTED_CHARS).collect()
}

pub(super) fn api_retry(line: &Value) -> Notice {
    let attempt = count(&line["attempt"]);
    let most = count(&line["max_retries"]);
    let status = line["error_status"].as_u64().map_or("no answer".into(), |it| it.to_string());
    let seconds = line["retry_delay_ms"].as_f64().unwrap_or_default() / 1000.0;
    let error = quote(&line["error"]);
    // Claude retries a refused login for minutes, so tell the user how to stop waiting.
    let advice = match &*error {
        "authentication_failed" => {
            "; if the key or login is wrong, cancel the turn and run `canopy doctor`"
        }
        _ => "",
    };
    let retry = format!("retry {attempt} of {most} in {seconds:.1} s");
    Some((Warning, format!("API error ({status}, {error}); {retry}{advice}")))
}

pub(super) fn hook_failure(line: &Value) -> Notice {
    if line["outcome"] != "error" {
        return None;
    }
    let hook = quote(&line["hook_name"]);
    let said = quote(&line["stderr"]);
    let message = format!("the hook {hook} failed with status {}: {said}", line["exit_code"]);
    Some((Warning, message.trim_end_matches([':', ' ']).into()))
}

pub(super) fn compaction(status: &Value) -> Notice {
    if status["status"] == "compacting" {
        Some((Info, "compacting the conversation".into()))
    } else if status["compact_result"] == "failed" {
        Some((Warning, format!("compacting failed: {}", quote(&status["compact_error"]))))
    } else {
        None
    }
}

pub(super) fn informational(line: &Value) -> Notice {
    let severity = match text(&line["level"]) {
        "warning" => Warning,
        // Claude's own interface shows this level only in its view of the raw transcript.
        "info" if line["prevent_continuation"] != true => return None,
        _ => Info,
    };
    Some((severity, quote(&line["content"])))
}

pub(super) fn refusal(line: &Value) -> Notice {
    Some((Warning, quote(&line["content"])))
}

pub(super) fn notification(line: &Value) -> Notice {
    let is_urgent = matches!(text(&line["priority"]), "high" | "immediate");
    // Remove the hint about a shortcut, which works only in Claude's own interface.
    let message = quote(&line["text"]).replace(" · ctrl+o to see", "");
    Some((if is_urgent { Warning } else { Info }, message))
}

/// Explains why a tool call was denied without asking. The tool's result says only that it was denied.
pub(super) fn denial(line: &Value) -> Notice {
    let reason = Some(quote(&line["decision_reason"])).filter(|it| !it.is_empty())?;
    Some((Info, format!("{} was denied without asking: {reason}", quote(&line["tool_name"]))))
}

pub(super) fn memory_recall(line: &Value) -> Notice {
    let paths = Vec::from_iter(items(&line["memories"]).iter().map(|it| quote(&it["path"])));
    (!paths.is_empty()).then(|| (Info, format!("recalled from memory: {}", paths.join(", "))))
}

/// Shows what a cloud provider's sign-in command prints, such as a link that the user must open.
pub(super) fn sign_in(line: &Value) -> Notice {
    match quote(&line["error"]) {
        error if error.is_empty() => Some((Info, quote(items(&line["output"]).last()?))),
        error => Some((Warning, format!("signing in failed: {error}"))),
    }
}

pub(super) fn plugin_install(line: &Value) -> Notice {
    let name = quote(&line["name"]);
    let error = quote(&line["error"]);
    (line["status"] == "failed")
        .then(|| (Warning, format!("the plugins of {name} were not installed: {error}")))
}

pub(super) fn files_not_saved(line: &Value) -> Notice {
    let describe =
        |file: &Value| format!("{} ({})", quote(&file["filename"]), quote(&file["error"]));
    let failed = Vec::from_iter(items(&line["failed"]).iter().map(describe));
    (!failed.is_empty()).then(|| (Warning, format!("files were not saved: {}", failed.join(", "))))
}

pub(super) fn writes_lost(line: &Value) -> Notice {
    let message = if items(&line["lost"]).iter().any(|it| it == "transcript") {
        "the agent had no room to save part of the conversation, and will not remember it after a restart"
    } else {
        "the agent had no room to save its changes to its own configuration"
    };
    Some((Warning, message.into()))
}

/// The MCP servers and plugins that an `init` line lists as broken.
pub(super) fn load_failures(init: &Value) -> Vec<String> {
    let server = |server: &Value| {
        let problem = match text(&server["status"]) {
            "failed" => "failed to start",
            "needs-auth" => "needs a login",
            _ => return None,
        };
        let name = text(&server["name"]);
        Some(format!(
            "the MCP server `{name}` {problem}; `claude mcp list` in this folder says more"
        ))
    };
    let plugin = |error: &Value| {
        format!(
            "the plugin `{}` did not load: {}",
            text(&error["plugin"]),
            quote(&error["message"])
        )
    };
    let servers = items(&init["mcp_servers"]).iter().filter_map(server);
    servers.chain(items(&init["plugin_errors"]).iter().map(plugin)).collect()
}
