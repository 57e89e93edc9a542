//! Verbs that hand a conversation to Claude's own terminal interface, and wait for it to come back.

use canopy_common::off_thread;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_sessions::launch::{adopt_environment, transcripts};
use canopy_shim::process;
use canopy_wire::verbs::{Done, HandOff, TakenBack, WaitTakeBack};
use canopy_wire::{ErrorCode, Refusal};

use super::{LONGEST_WAIT, Request};

pub async fn hand_off(request: &Request<'_>, ask: HandOff) -> Result<Done, Refusal> {
    let lease = request.session(&ask.session).await?;
    if !transcripts::covers(&lease.view().await?.session) {
        return Err(ErrorCode::Unsupported.because(
            "only a session of Claude on this machine opens in Claude's terminal interface; `canopy attach` joins any",
        ));
    }
    let absent = || ErrorCode::InvalidParams.because(format!("no process has the pid {}", ask.pid));
    let process = off_thread(move || process::identify(ask.pid)).await.ok_or_else(absent)?;
    lease.propose(Decision::HandOff { process: process.clone() }, ask.env).await?;
    request.release_lane();
    let has_it = |session: &Session| match session.phase() {
        Phase::Stopping { .. } => None,
        _ => Some(session.terminal().is_some_and(|terminal| terminal.process == process)),
    };
    match lease.until(has_it).await? {
        true => Ok(Done::default()),
        false => {
            Err(ErrorCode::Busy.because("another client has just used this session; try again"))
        }
    }
}

/// Waits until the terminal process has exited and the session is back with canopy. Meanwhile the
/// client does a holder's job of giving the session's environment to each new daemon.
pub async fn wait_take_back(
    request: &Request<'_>,
    wait: WaitTakeBack,
) -> Result<TakenBack, Refusal> {
    let (lease, pid) = (request.session(&wait.session).await?, wait.pid);
    let (session, env_cache) =
        (lease.view().await?.session, &request.api.sessions.planner.env_cache);
    // Waiting must not change the session's account. If this environment has a different
    // credential, forget it: a later message can supply it and make the change.
    if let Ok(Some(_)) =
        adopt_environment(&request.api.sessions.planner, &session, &mut wait.env.into()).await
    {
        env_cache.forget(lease.key);
    }
    request.release_lane();
    lease.wake_up();
    let mut feed = lease.follow();
    let back = async {
        loop {
            let has_gone = off_thread(move || process::identify(pid)).await.is_none();
            let lent = lease.session().and_then(|it| it.terminal().map(|it| it.process.pid));
            if (has_gone && lent != Some(pid)) || feed.changed().await.is_err() {
                return;
            }
        }
    };
    Ok(TakenBack { taken_back: tokio::time::timeout(LONGEST_WAIT, back).await.is_ok() })
}
