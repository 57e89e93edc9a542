//! `canopy logs`.

use anyhow::{Result, ensure};
use canopy_client::{Control, Follower, SessionUpdate, Since};
use canopy_terminal::SessionState;
use canopy_terminal::text::count;
use canopy_wire::event::Activity;
use uuid::Uuid;

use super::daemon_log;
use crate::exit::{Exit, usage};
use crate::follow::{Announcer, Printer};
use crate::{lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session or a worker; may be left out while exactly one session is open
    session: Option<String>,
    /// Go on printing as things happen
    #[arg(short, long)]
    follow: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn logs(args: Args, control: &mut Control) -> Result<Exit> {
    let worker = args.session.as_ref().map(|name| control.endpoint().home().worker(name));
    if let Some(worker) = worker.filter(|worker| worker.folder.exists())
        // A removed worker keeps its logs, but a session with the same name takes precedence.
        && (worker.lock().exists() || lookup::find(control, args.session.as_deref().unwrap_or_default()).await.is_err())
    {
        ensure!(!args.json, usage("a worker's log is plain text; leave out --json"));
        return daemon_log::print(&worker.log(), args.follow);
    }
    let (key, machine) = match &args.session {
        Some(session) => lookup::find(control, session).await.map(|row| (row.key, row.machine))?,
        None => (only_open(control).await?, None),
    };
    let endpoint = control.endpoint().clone().on(machine.as_deref());
    let mut follower = Follower::attach(endpoint, key, Since::Start);
    let mut printer = if args.json { Printer::Json } else { Printer::transcript() };
    let (mut session_state, mut announcer) = (SessionState::default(), Announcer::default());
    while args.follow || !session_state.live {
        let update = follower.next().await?;
        session_state.apply(&update);
        if let SessionUpdate::Events { events, .. } = &update {
            events.iter().try_for_each(|event| printer.print(event))?;
        }
        Announcer::outage(&update);
        announcer.requests(&session_state);
    }
    printer.finish()?;
    if let waiting @ 1.. = session_state.snapshot.queue.len() {
        output::note(format!("{} in the queue", count(waiting, "more prompt")));
    }
    Ok(Exit::DONE)
}

async fn only_open(control: &mut Control) -> Result<Uuid> {
    let mut rows = lookup::sessions(control, false, None).await?;
    if rows.iter().any(|row| row.state != Activity::Closed) {
        rows.retain(|row| row.state != Activity::Closed);
    }
    match &rows[..] {
        [only] => Ok(only.key),
        [] => Err(usage(
            "no session is open; name one from `canopy ls --all`, or see `canopy daemon logs`",
        )),
        open => Err(usage(format!("{} sessions are open; name one from `canopy ls`", open.len()))),
    }
}
