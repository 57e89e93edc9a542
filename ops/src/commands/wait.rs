//! `canopy wait`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use canopy_client::{Control, Endpoint};
use canopy_terminal::text::short_key;
use canopy_terminal::turn;
use canopy_wire::Row;
use canopy_wire::event::StopReason;
use canopy_wire::verbs::{LatestReply, SessionStatus, Status, TurnState, WaitIdle};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;
use uuid::Uuid;

use crate::context::call_once_reachable;
use crate::exit::Exit;
use crate::{lookup, output};

const FIRST_CHECK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sessions to wait for. As each stops working, a line shows its key, its state (idle, failed, asking or parked) and the name that you gave, unless that is the key
    #[arg(value_name = "SESSION", required = true)]
    sessions: Vec<String>,
    /// Return as soon as one of the sessions stops working
    #[arg(long)]
    any: bool,
    /// Give up, with exit code 124, after this long: 90, 90s, 10m, 1h30m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

/// Parses a duration. The text is lowercased, since nobody who waits "10M" means months.
pub(super) fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(|| humantime::parse_duration(&text.to_lowercase()), Ok)
}

pub async fn wait(args: Args, control: &mut Control) -> Result<Exit> {
    let held = RefCell::new(HashSet::new());
    let mut waits = FuturesUnordered::new();
    let time_limit = args.timeout.unwrap_or(Duration::MAX);
    let first_check = async {
        for session in &args.sessions {
            let Row { key, offline, .. } = lookup::find(control, session).await?;
            let status = if offline {
                Status { state: TurnState::Working, ..Status::default() }
            } else {
                control.call(&SessionStatus { session: key.into(), reply_id: None }).await?
            };
            waits.push(wait_for_session(control.endpoint().clone(), session, key, status, &held));
        }
        anyhow::Ok(())
    };
    // The first check has its own time limit, so that a session that has already settled does not
    // time out.
    let Ok(checked) = timeout(time_limit.max(FIRST_CHECK_TIMEOUT), first_check).await else {
        output::note("the daemon did not answer in time; see `canopy daemon logs`");
        return Ok(Exit::TIMED_OUT);
    };
    checked?;
    let all = async {
        let mut exit = Exit::DONE;
        while let Some(settled) = waits.next().await {
            exit = exit.max(settled?);
            if args.any {
                break;
            }
        }
        Ok(exit)
    };
    if let Ok(exit) = timeout(time_limit, all).await {
        return exit;
    }
    let waited = humantime::format_duration(time_limit);
    output::note(if held.borrow().len() == waits.len() {
        format!("gave up after {waited} of waiting for a held prompt to run")
    } else {
        format!(
            "still working after {waited}; wait again, or end the turn with `canopy cancel SESSION`"
        )
    });
    Ok(Exit::TIMED_OUT)
}

/// Waits until the session has stopped working, prints its state, and returns the exit code for that state.
/// Meanwhile `held` has the session's key whenever its next prompt was last seen to be held.
async fn wait_for_session(
    endpoint: Endpoint,
    name: &str,
    key: Uuid,
    mut status: Status,
    held: &RefCell<HashSet<Uuid>>,
) -> Result<Exit> {
    let mut control = Control::new(endpoint).patient();
    while status.state == TurnState::Working {
        if let Some(hold) = status.queue_held
            && held.borrow_mut().insert(key)
        {
            output::note(format!("{}: {}", short_key(key), hold.explain(key)));
        }
        status = call_once_reachable(&mut control, &WaitIdle { session: key.into() }).await?;
        if status.queue_held.is_none() || status.state != TurnState::Working {
            held.borrow_mut().remove(&key);
        }
    }
    let short = short_key(key);
    let (exit, state) = if status.state != TurnState::Idle {
        output::note(format!(
            "{short} needs an answer; `canopy requests {short}` shows what it asks"
        ));
        (Exit::REQUEST_OPEN, "asking")
    } else if status.parked {
        let reason = status.reason.unwrap_or_default();
        output::note(format!(
            "{short} is parked: {reason}; fix the cause, then run `canopy restart {short}`"
        ));
        (Exit::FAILED, "parked")
    } else {
        let last = control.call(&LatestReply { session: key.into(), reply_id: None }).await?.ending;
        if let Some(why) =
            last.filter(|it| it.stop_reason.is_failure()).as_ref().and_then(turn::explain_ending)
        {
            output::note(format!("{short} did not finish: {why}"));
        }
        if status.queue_paused && !status.queue.is_empty() {
            output::note(format!(
                "{short} has prompts in a paused queue; `canopy queue {short} --resume` runs them"
            ));
        }
        if !status.queue_paused && status.queue.iter().any(|prompt| prompt.at.is_some()) {
            output::note(format!(
                "{short} still has a prompt for later; `canopy queue {short}` shows it"
            ));
        }
        if status.last_stop_reason.is_some_and(StopReason::is_failure) {
            (Exit::FAILED, "failed")
        } else {
            (Exit::DONE, "idle")
        }
    };
    if key.to_string().starts_with(name) {
        output::line(format!("{key} {state}"))?;
    } else {
        output::line(format!("{key} {state} {name}"))?;
    }
    Ok(exit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_number_is_seconds() {
        assert_eq!(
            ["90", "1M 30s", "0.5"].map(|text| duration(text).unwrap().as_millis()),
            [90_000, 90_000, 500]
        );
        assert!(["-1", "nan", "soon", ""].iter().all(|text| duration(text).is_err()));
    }
}
