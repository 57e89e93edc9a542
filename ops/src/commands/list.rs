//! `canopy ls`, `requests` and `tree`.

use std::time::Duration;

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::{cost, digest, listing, request, usage};
use canopy_terminal::text::{Line, Tone};
use canopy_wire::verbs::{
    ListSchedules, PendingRequests, ResourceUsage, SessionRef, Sessions, Tree, Usage,
};
use canopy_wire::{Row, Today};

use crate::exit::Exit;
use crate::output::{self, Format};
use crate::{context, lookup};

const TITLES_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct SessionsArgs {
    /// List only this paired machine's sessions; with --all or --search, its stopped sessions and conversations too
    #[arg(long, value_name = "MACHINE")]
    on: Option<String>,
    /// Include stopped sessions, and every other conversation that Claude has on this machine
    #[arg(short, long)]
    all: bool,
    /// As --all, but only those with TEXT in their title, their folder or what was said
    #[arg(short, long, value_name = "TEXT")]
    search: Option<String>,
    /// Show the memory and CPU use of each session's processes
    #[arg(short, long)]
    resources: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct RequestsArgs {
    /// List only this session's requests
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn sessions(args: SessionsArgs, control: &mut Control) -> Result<Exit> {
    context::route_to(args.on.as_deref(), control);
    let Sessions { sessions: rows, today } = if args.all || args.search.is_some() {
        lookup::recents(control, args.search.clone()).await?
    } else {
        lookup::everywhere(control, false).await?
    };
    let has_footer = !args.resources && !args.format.json && args.search.is_none();
    match rows[..] {
        _ if args.resources => show_usage(&rows, args.format, control).await?,
        _ if args.format.json => output::json(&rows)?,
        [] if args.search.is_some() => output::note("no conversation has that text"),
        [] if args.all => output::note("there are no sessions yet; `canopy run` opens one"),
        [] => output::note(
            "no session is open; `canopy run` opens one, and `canopy ls --all` lists stopped ones",
        ),
        _ => output::lines(&listing::sessions(&rows, context::now()))?,
    }
    if has_footer {
        show_footer(today, control).await;
    }
    Ok(Exit::DONE)
}

/// Shows today's total and the schedules. They go to stderr, so that each line of stdout is still one session.
async fn show_footer(today: Today, control: &mut Control) {
    let today =
        cost::today(today).map(|line| line.and(Tone::Dim, format!(" · {}", cost::ESTIMATE)));
    let schedules = control.call(&ListSchedules {}).await.unwrap_or_default().schedules;
    let schedules = schedules
        .iter()
        .map(|it| Line::new(Tone::Dim, "schedule ").then(&digest::schedule(it, context::now())));
    output::tell_lines(&Vec::from_iter(today.into_iter().chain(schedules)));
}

async fn show_usage(rows: &[Row], format: Format, control: &mut Control) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Measured<'a> {
        #[serde(flatten)]
        row: &'a Row,
        usage: Option<&'a Usage>,
    }
    let usages = control.call(&ResourceUsage {}).await?;
    if !format.json {
        return output::lines(&usage::usage(rows, &usages));
    }
    let measured = rows.iter().map(|row| Measured { row, usage: usages.sessions.get(&row.key) });
    output::json(&measured.collect::<Vec<_>>())
}

pub async fn requests(args: RequestsArgs, control: &mut Control) -> Result<Exit> {
    let session = match &args.session {
        Some(session) => lookup::find(control, session).await?.key.into(),
        None => SessionRef::default(),
    };
    let requests = control.call(&PendingRequests { session, machines: true }).await?.requests;
    if args.format.json {
        output::json(&requests)?;
    } else if requests.is_empty() {
        output::note("nothing waits for an answer");
    } else {
        let rows = lookup::everywhere(control, false).await?.sessions;
        let blocks = requests.iter().map(|pending| {
            let row = rows.iter().find(|row| row.key == pending.key);
            let place = row
                .map_or(String::new(), |row| format!("  {}  {}", listing::place(row), row.title));
            let address = listing::address(pending.machine.as_deref(), pending.key);
            let heading = Line::new(Tone::Accent, address).and(Tone::Plain, place).clipped();
            [vec![heading], request::with_commands(&pending.request)].concat()
        });
        output::lines(&blocks.collect::<Vec<_>>().join(&Line::default()))?;
    }
    Ok(Exit::DONE)
}

pub async fn tree(format: Format, control: &mut Control) -> Result<Exit> {
    let mut root = control.call(&Tree {}).await?;
    if format.json {
        return output::json(&root).map(|()| Exit::DONE);
    }
    // Limit the wait for titles, since the tree must show even when the registry is broken.
    let rows = tokio::time::timeout(TITLES_TIME, lookup::sessions(control, false, None)).await;
    let rows = rows.ok().and_then(Result::ok).unwrap_or_default();
    for node in root.children.iter_mut().flat_map(|branch| &mut branch.children) {
        if let Some(row) = rows.iter().find(|row| row.key.to_string() == node.name) {
            node.name = format!("{} {:?}", node.name, row.title);
        }
    }
    output::lines(&listing::tree(&root))?;
    Ok(Exit::DONE)
}
