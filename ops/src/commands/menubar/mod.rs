//! `canopy menubar`: a plugin for SwiftBar and xbar, which show a program's output as a menu in the Mac's menu bar.

mod install;
mod markup;

use anyhow::Result;
use canopy_client::{Control, Error};
use canopy_terminal::render::{cost, listing};
use canopy_wire::acp::OptionKind;
use canopy_wire::event::{Activity, Request, RequestKind};
use canopy_wire::verbs::PendingRequests;
use canopy_wire::{PendingRequest, Row};
use markup::Menu;

use crate::exit::Exit;
use crate::{lookup, output};

/// A menu with more sessions than this would not fit on a screen. The console has the rest.
const MOST_SESSIONS: usize = 30;
const LONGEST_TITLE: usize = 60;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Add the plugin to SwiftBar or xbar, whichever is set up
    #[arg(long)]
    install: bool,
}

pub async fn menubar(args: Args, control: &mut Control) -> Result<Exit> {
    let home = control.endpoint().home().clone();
    if args.install {
        return install::install(&home).await;
    }
    // The plugin runs every few seconds, and must not start a daemon that the user has stopped.
    let control = &mut Control::new(control.endpoint().clone().if_running());
    let mut menu = Menu::new(&home)?;
    // Either app hides the menu of a plugin that fails, so a failure is shown as a menu too.
    match read(control).await {
        Ok((rows, requests)) => list(&mut menu, rows, &requests),
        Err(error) if matches!(error.downcast_ref(), Some(Error::NotRunning)) => {
            menu.heading("canopy off");
            menu.action(0, "Start the daemon", &["ls"]);
        }
        Err(error) => {
            menu.heading("canopy ?");
            menu.text(0, &error.to_string());
        }
    }
    output::text(&menu.finish()).map(|()| Exit::DONE)
}

async fn read(control: &mut Control) -> Result<(Vec<Row>, Vec<PendingRequest>)> {
    let rows = lookup::everywhere(control, false).await?.sessions;
    let pending = PendingRequests { machines: true, ..PendingRequests::default() };
    Ok((rows, control.call(&pending).await?.requests))
}

fn list(menu: &mut Menu, mut rows: Vec<Row>, requests: &[PendingRequest]) {
    match rows.iter().filter(|row| row.needs_you).count() {
        0 => menu.heading("canopy"),
        count => menu.heading(&format!("canopy {count}")),
    }
    rows.sort_by_key(|row| (row.state != Activity::Asking, !row.needs_you));
    for row in rows.iter().take(MOST_SESSIONS) {
        let title = String::from_iter(row.title.chars().take(LONGEST_TITLE));
        let mark = if row.needs_you { '●' } else { '○' };
        let mut label = format!("{mark} {title} · {} · {}", listing::state(row).1, row.project);
        if row.cost_usd.is_some_and(|cost| cost > 0.0) {
            label += &format!(" · {}", cost::brief(row));
        }
        let open = ["web", &row.key.to_string()];
        let mut own = requests.iter().filter(|it| it.key == row.key).peekable();
        if own.peek().is_none() {
            menu.action(0, &label, &open);
            continue;
        }
        menu.text(0, &label);
        menu.action(1, "Open", &open);
        own.for_each(|pending| offer(menu, &pending.request));
    }
    match rows.len() {
        0 => menu.text(0, "No session is open"),
        count if count > MOST_SESSIONS => {
            menu.text(0, &format!("and {} more", count - MOST_SESSIONS))
        }
        _ => {}
    }
    menu.separator(0);
    menu.action(0, "Open the console", &["web"]);
}

/// Adds a request, with the same buttons as its notification: Allow only if the menu shows all that it would allow.
fn offer(menu: &mut Menu, request: &Request) {
    menu.separator(1);
    let whole = match request.kind {
        RequestKind::Question => return menu.text(1, "Has a question"),
        RequestKind::Plan => return menu.text(1, "Has a plan"),
        RequestKind::Permission | RequestKind::Budget => request.at_a_glance(),
    };
    let has_option = |kind| request.options.iter().any(|option| option.kind == kind);
    match whole {
        Some(whole) => {
            menu.text(1, &whole);
            if has_option(OptionKind::AllowOnce) {
                menu.action(1, "Allow", &["allow", &request.request_id]);
            }
        }
        None => menu.text(1, &format!("Open it to see all that {} would do", request.tool_name)),
    }
    if has_option(OptionKind::RejectOnce) {
        menu.action(1, "Deny", &["deny", &request.request_id]);
    }
}
