//! The terms of a launch: which conversation it opens, how far the folder is trusted, and whether the agent
//! may bypass permissions.

use canopy_config::settings::Settings;
use canopy_session::fold::Session;
use canopy_session::launch::{Launch, Rules};
use canopy_wire::choices::{BYPASS_MODE, DEFAULT_MODE, Protocol, is_bypass};
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};

use super::inspect::{Inspection, Transcript};

pub fn terms(
    session: &Session,
    inspection: Inspection,
    trusted_here: bool,
    bypass_allowed: &Result<(), Refusal>,
) -> Result<Launch, Refusal> {
    let conversation = match inspection.transcript {
        Transcript::Absent | Transcript::Empty if session.remembered() => {
            return Err(ErrorCode::NoTranscript.because(
                "the agent has deleted this conversation, so it cannot go on; `canopy logs SESSION` still shows it, and `canopy run` starts a new one",
            ));
        }
        Transcript::Empty => uuid::Uuid::new_v4().to_string(),
        Transcript::Absent | Transcript::Resumable | Transcript::Unknown => {
            session.conversation().into()
        }
    };
    let mut launch = Launch {
        conversation,
        resume: inspection.transcript == Transcript::Resumable || session.remembered(),
        route: session.route().clone(),
        choices: session.choices().clone(),
        trusted: trusted_here || inspection.trusted,
        rules: match (inspection.trusted, trusted_here) {
            (true, _) => Rules::default(),
            (false, true) => Rules { allow: inspection.rules.allow, ..Rules::default() },
            // The `ask` and `deny` rules can only restrict, so they apply even in an untrusted folder.
            (false, false) => Rules { allow: Vec::new(), ..inspection.rules },
        },
        resume_at: session.past().resume_at,
        previews_writes: session.origin().protocol == Protocol::Claude,
        asks_for_cost: session.keeps_to_allowance(),
        reads_model_list: session.origin().protocol == Protocol::Acp,
        allowance: session.granted_allowance(),
        offers_bypass: bypass_allowed.is_ok(),
        bypass: session.asked_for_bypass() && bypass_allowed.is_ok(),
        terminal: session.terminal_options().cloned(),
        ..Launch::default()
    };
    if !launch.bypass
        && launch.choices.mode.as_deref().map_or(inspection.bypasses_by_default, is_bypass)
    {
        launch.choices.mode = Some(DEFAULT_MODE.into());
        let asking = format!(
            "bypassing must be asked for, with --permission-mode {BYPASS_MODE} or permission_mode in config.toml"
        );
        let why = bypass_allowed.as_ref().err().map_or(asking, |refusal| refusal.message.clone());
        launch
            .notices
            .push(format!("this session asks for permissions and does not bypass them: {why}"));
    }
    // Warn about the files that an untrusted folder does not load, except in Claude's own
    // interface, which asks the user about trust itself.
    if launch.terminal.is_none() && !launch.trusted && !inspection.guarded.is_empty() {
        let cwd = &session.origin().cwd;
        let files: Vec<_> = inspection
            .guarded
            .iter()
            .map(|it| it.strip_prefix(cwd).unwrap_or(it).to_string_lossy())
            .collect();
        let how = match &session.origin().host {
            Some(host) => format!("`canopy trust --ssh {host} DIR` for it"),
            None => "`canopy trust` in it".into(),
        };
        launch.notices.push(format!(
            "this folder is not trusted, so {} did not load; to load them, run {how} and restart the session",
            files.join(", ")
        ));
    }
    Ok(launch)
}

/// Checks two of the three conditions for bypassing permissions: the user has enabled it, and the agent is
/// not root outside a sandbox. The third condition is that the session asks for it.
pub fn bypass_allowed(
    settings: &Settings,
    env: &Environment,
    inspection: &Inspection,
) -> Result<(), Refusal> {
    let is_root =
        inspection.user.map_or_else(|| rustix::process::geteuid().is_root(), |id| id == 0);
    let why = if !settings.sessions.allow_bypass && !inspection.opted_in_to_bypass {
        "bypass permissions is off on this machine; set allow_bypass = true under [sessions] in config.toml"
    } else if is_root && env.get("IS_SANDBOX") != Some("1") {
        "bypass permissions is off for root; run as another user, or declare a sandbox with IS_SANDBOX=1"
    } else {
        return Ok(());
    };
    Err(ErrorCode::BypassDisabled.because(why))
}
