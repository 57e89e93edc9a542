//! `canopy doctor`: looks at all that a session depends on, and names the fix for what is wrong.

mod agent;
mod daemon;
mod extension;
mod files;
mod mac;
mod npm_agents;
mod schedules;

use std::fmt::Display;

use anyhow::Result;
use canopy_client::{Control, Diagnosis};
use canopy_config::settings::Settings;
use canopy_terminal::text::{Line, Tone};
use serde::Serialize;
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, Format};

const SEE_LOGS: &str = "see `canopy daemon logs`";
/// The fix for a failure whose message gives its own advice.
const FIX_AND_RETRY: &str = "fix that, then run `canopy doctor` again";

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// The finding is worth knowing, but is not a failure.
    Note,
    Fail,
}

/// The name of a check, from which its findings are built.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, detail: impl Display) -> Finding {
        Finding { name: self.0, status: Status::Ok, detail: detail.to_string(), fix: None }
    }

    fn note(self, detail: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Note, fix: Some(fix.to_string()), ..self.ok(detail) }
    }

    fn fail(self, detail: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Fail, ..self.note(detail, fix) }
    }

    /// A failure whose fix is the diagnosis's next step, or `usual_fix` if it has none.
    fn diagnosed(self, Diagnosis { cause, next_step }: Diagnosis, usual_fix: &str) -> Finding {
        self.fail(cause, next_step.as_deref().unwrap_or(usual_fix))
    }
}

pub async fn doctor(format: Format, control: &mut Control) -> Result<Exit> {
    let home = control.endpoint().home().clone();
    let settings = Settings::load(&home.config_file());
    // Check the files before a daemon is started, since starting one repairs some modes.
    let mut findings =
        vec![files::settings(&home, &settings), files::modes(&home), files::disk(&home)];
    let info = daemon::examine(control, &mut findings).await;
    if let Ok(settings) = &settings {
        if let Some(daemon) = info.as_ref().filter(|_| canopy_mac::is_mac()) {
            findings.extend(mac::examine(control, daemon, settings).await);
        }
        findings.extend(agent::examine(&home, settings, info.map(|_| control)).await);
        findings.extend(extension::examine(&home, settings));
        findings.extend(schedules::examine(settings));
    }

    let is_healthy = findings.iter().all(|finding| finding.status != Status::Fail);
    if format.json {
        output::json(&json!({"ok": is_healthy, "checks": findings}))?;
    } else {
        output::lines(&Vec::from_iter(findings.iter().flat_map(lines)))?;
    }
    Ok(if is_healthy { Exit::DONE } else { Exit::FAILED })
}

fn lines(finding: &Finding) -> Vec<Line> {
    let (tone, mark) = match finding.status {
        Status::Ok => (Tone::Good, "ok"),
        Status::Note => (Tone::Warning, "note"),
        Status::Fail => (Tone::Bad, "FAIL"),
    };
    let head =
        Line::new(tone, format!("{mark:6}")).and(Tone::Strong, format!("{:15}", finding.name));
    let margin = || Line::new(Tone::Plain, " ".repeat(21));
    let heads = std::iter::once(head).chain(std::iter::repeat_with(margin));
    let detail = heads.zip(finding.detail.lines()).map(|(head, text)| head.and(Tone::Plain, text));
    let fix = finding.fix.iter().map(|fix| margin().and(tone, "fix: ").and(Tone::Plain, fix));
    detail.chain(fix).collect()
}

/// Quotes `word` for a fix that the user pastes into a shell.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}
