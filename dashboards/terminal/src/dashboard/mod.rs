//! The dashboard, a full-screen view of every session.
//!
//! `app` holds the state, `keys` and `updates` change it and `view` draws it, all without I/O or a
//! clock. `dispatcher` carries out their `tasks`. This loop only connects them, so the keyboard
//! works even while there is no daemon.

mod actions;
mod app;
mod dispatcher;
mod gauges;
mod keys;
mod machines;
mod paint;
mod pane;
mod perform;

mod sheets;
mod sidebar;
mod tasks;
#[cfg(test)]
mod tests;
mod updates;
mod view;

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use app::{App, Subcommand};
use canopy_client::Endpoint;
use dispatcher::{Dispatcher, Incoming};
use machines::Machines;
use tokio::process::Command;
use tokio::time::sleep_until;

use crate::conversation::program;
use crate::tty::{Fullscreen, Screen};

const FRAME_TIME: Duration = Duration::from_millis(16);
/// How long to wait for unconfirmed changes when the person quits.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the terminal: {0}; the sessions go on, and `canopy` shows them again")]
    Terminal(#[from] io::Error),
    #[error(
        "the daemon has not confirmed the last thing that you sent; `canopy logs SESSION` shows whether it arrived"
    )]
    Unconfirmed,
    #[error(transparent)]
    Daemon(#[from] canopy_client::Error),
}

#[derive(Clone, Copy)]
struct Clock {
    now: Instant,
    /// The time since the Unix epoch.
    wall: Duration,
}

impl Clock {
    fn read() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { now: Instant::now(), wall }
    }
}

/// Runs the dashboard until the person quits.
pub async fn run(endpoint: Endpoint) -> Result<(), Error> {
    let mut screen = Fullscreen::open(io::stdout())?;
    let mut app = App::new(Machines::new(), std::env::current_dir().unwrap_or_default());
    let mut dispatcher = Dispatcher::start(endpoint);
    let (mut drawn_at, mut due) = (Instant::now(), Instant::now());
    let mut were_asking = app.asking();
    while !app.quit {
        let soon = drawn_at + FRAME_TIME;
        due = tokio::select! {
            input = screen.input() => {
                if let Some(input) = input? {
                    app.on_input(input);
                    dispatcher.touch(app.on_screen().map(|(id, _)| id));
                }
                soon
            }
            incoming = dispatcher.next() => {
                match incoming {
                    Incoming::RosterUpdate(update) => app.on_roster_update(update),
                    Incoming::SessionUpdate(update) => app.on_session_update(update, Instant::now()),
                    Incoming::TaskResult(result) => app.on_task_result(result),
                    Incoming::Progress(step) => app.on_progress(step),
                }
                soon
            }
            () = sleep_until(due.into()) => {
                let clock = Clock::read();
                screen.draw(app.title(), |frame| view::draw(&mut app, clock, frame))?;
                drawn_at = Instant::now();
                app.on_drawn(drawn_at);
                drawn_at + app.time_until_redraw(drawn_at)
            }
        };
        if let Some((subcommand, key)) = app.subcommand.take() {
            let mut canopy = Command::new(canopy_client::invoked_path()?);
            canopy.arg(subcommand.name()).arg(key.to_string());
            screen.run_in_terminal(&mut canopy, subcommand == Subcommand::Merge).await?;
        }
        if let Some(pane) = &mut app.pane {
            program::run(&mut pane.state, &mut screen).await?;
        }
        let asking = app.asking();
        if !asking.is_subset(&were_asking) {
            screen.ring()?;
        }
        were_asking = asking;
        dispatcher.follow(app.followed(), &app.machines);
        app.take_tasks()
            .into_iter()
            .for_each(|machine_task| dispatcher.send(machine_task, &app.machines));
    }
    drop(screen);
    tokio::time::timeout(EXIT_TIMEOUT, dispatcher.finish()).await.map_err(|_| Error::Unconfirmed)?
}
