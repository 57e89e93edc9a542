//! `canopy listen`.

use std::time::{Duration, Instant};

use anyhow::Result;
use canopy_client::{Control, Error};
use canopy_wire::ErrorCode;
use canopy_wire::verbs::{Heard, Listen, ListenCursor, SessionRef};

use super::wait::duration;
use crate::context::call_once_reachable;
use crate::exit::{Exit, usage};
use crate::{lookup, output};

/// How long past `--timeout` to wait for the daemon's answer. A stopped daemon never answers.
const SLACK: Duration = Duration::from_secs(4);

const EVENTS: [&str; 10] = [
    "turn_done",
    "turn_interrupted",
    "permission",
    "asking",
    "addressed",
    "session_opened",
    "session_closed",
    "session_parked",
    "queue_held",
    "merge_failed",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this session, which is then not stopped for being idle
    session: Option<String>,
    /// The sessions of this peer, in place of this machine's
    #[arg(long, value_name = "MACHINE", conflicts_with = "session")]
    on: Option<String>,
    /// Only these events; repeat it, or use commas
    #[arg(long, short, alias = "event", value_name = "EVENT", value_delimiter = ',', value_parser = EVENTS)]
    events: Vec<String>,
    /// Only replies that open with "Written for: NAME"
    #[arg(long, value_name = "NAME")]
    addressed_to: Option<String>,
    /// Go on from the `cursor` of an earlier line, and not from now
    #[arg(long, value_name = "CURSOR")]
    since: Option<String>,
    /// Print every event, and not only the first
    #[arg(long, short)]
    follow: bool,
    /// Print the cursor and exit with code 124 after this long: 90, 90s, 10m, 1h30m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

pub async fn listen(args: Args, control: &mut Control) -> Result<Exit> {
    let began = Instant::now();
    let (session, machine) = match &args.session {
        Some(session) => {
            lookup::find(control, session).await.map(|row| (row.key.into(), row.machine))?
        }
        None => (SessionRef::default(), args.on),
    };
    let control = &mut control.on(machine.as_deref());
    // Ask for the cursor even with `--since`, because this call starts a daemon if there is none.
    let present = control.call(&ListenCursor {}).await?.cursor;
    let mut listen = Listen {
        session,
        events: Some(args.events).filter(|events| !events.is_empty()),
        addressed_to: args.addressed_to,
        since: args.since.filter(|since| !since.is_empty()).or(Some(present)),
        timeout: None,
        passive: args.session.is_none(),
    };
    let mut control = Control::new(control.endpoint().clone()).patient();
    let left = || args.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
    loop {
        listen.timeout = left().map(|left| left.as_secs_f64().max(1.0));
        let time_limit = left().map_or(Duration::MAX, |left| left.saturating_add(SLACK));
        let heard =
            tokio::time::timeout(time_limit, call_once_reachable(&mut control, &listen)).await;
        let cursor = listen.since.clone().unwrap_or_default();
        let heard = heard.unwrap_or(Ok(Heard { timed_out: true, cursor, event: None }));
        let heard = heard.map_err(|error| match error.downcast_ref().and_then(Error::code) {
            Some(ErrorCode::InvalidParams) => usage(format!("{error}; see `canopy listen --help`")),
            _ => error,
        })?;
        if !heard.timed_out {
            output::json(&heard)?;
            if !args.follow {
                return Ok(Exit::DONE);
            }
        } else if left() == Some(Duration::ZERO) {
            output::json(&heard)?;
            return Ok(Exit::TIMED_OUT);
        }
        listen.since = Some(heard.cursor);
    }
}
