//! A session as a conversation, inline in the scrollback.
//!
//! `state` decides, `view` draws and `command_queue` talks to the daemon. This loop only connects
//! them, so the keyboard works even while there is no daemon.

pub(crate) mod command_queue;
mod completion;
pub(crate) mod program;
mod slash;
pub(crate) mod state;
#[cfg(test)]
mod tests;
pub(crate) mod view;

use std::io;
use std::time::{Duration, Instant};

use canopy_client::{Control, Endpoint, Follower, Presence, Since};
use canopy_wire::prompt::PromptOutcome;
use command_queue::CommandQueue;
use state::State;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use uuid::Uuid;

use crate::tty::Terminal;

const FRAME_TIME: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    /// The tracked prompt has an outcome.
    Turn(PromptOutcome),
    Detached,
    /// The person pressed Ctrl-C again, without waiting for the first to take effect.
    Abandoned,
    /// The person stopped the session.
    Stopped,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Daemon(#[from] canopy_client::Error),
    #[error(
        "cannot use the terminal: {0}; the session goes on, and `canopy attach` joins it again"
    )]
    Terminal(#[from] io::Error),
    #[error(
        "the daemon has not confirmed the last thing that you sent; `canopy logs SESSION` shows whether it arrived"
    )]
    Unconfirmed,
}

/// Runs until the person leaves or, given `only_prompt`, until the prompt with that id has ended.
pub async fn converse(
    mut terminal: Terminal,
    endpoint: Endpoint,
    key: Uuid,
    since: Since,
    only_prompt: Option<String>,
) -> Result<Exit, Error> {
    let mut follower = Follower::attach(endpoint.clone(), key, since);
    let mut presence = Presence::new(endpoint.clone());
    // Report presence at once, since the person has just typed the command.
    presence.touch(&[key]);
    let mut command_queue = CommandQueue::new(endpoint.clone(), key);
    let mut file_searches = JoinSet::new();
    let mut state = State::new(key, only_prompt);
    let mut frames = interval(FRAME_TIME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut changed = true;
    let exit = loop {
        tokio::select! {
            input = terminal.input() => if let Some(input) = input? {
                presence.touch(&[key]);
                state.on_input(input);
            },
            update = follower.next() => match update {
                Ok(update) => state.on_session_update(&update, Instant::now()),
                Err(error) => break Err(error),
            },
            Some((command, outcome)) = command_queue.next_outcome() => match outcome {
                Ok(reply) => state.on_reply(reply, Instant::now()),
                Err(error) => state.on_failure(command, &error),
            },
            Some(Ok(found)) = file_searches.join_next() => {
                let (query, files): (String, _) = found;
                state.completion.on_files(&query, files);
            }
            _ = frames.tick(), if changed || state.is_animated(Instant::now()) => {
                let mut frame = terminal.frame();
                view::draw(&state, Instant::now(), &mut frame);
                terminal.draw(&state.take_printable(), frame)?;
                terminal.alert_for(state.dialog.as_ref().map(|dialog| dialog.request_id()))?;
                state.on_shown(Instant::now());
                changed = false;
                continue;
            }
        }
        changed = true;
        state.commands.drain(..).for_each(|command| command_queue.send(command));
        if let Some(query) = state.completion.take_query() {
            let mut control = Control::new(endpoint.clone());
            file_searches.spawn(async move {
                let files = command_queue::find_files(&mut control, key, query.clone()).await;
                (query, files.unwrap_or_default())
            });
        }
        if state.program.is_some() {
            terminal.draw(&state.take_printable(), terminal.frame())?;
            program::run(&mut state, &mut terminal).await?;
        }
        if let Some(exit) = state.exit.take() {
            break Ok(exit);
        }
    };
    state.transcript.close_line();
    terminal.draw(&state.transcript.take_finished(), terminal.frame())?;
    drop(terminal);
    let exit = exit?;
    match exit {
        Exit::Turn(_) => {}
        Exit::Abandoned => drop(command_queue.finish(Duration::from_millis(300)).await),
        Exit::Detached => command_queue.finish(Duration::from_secs(5)).await?,
        Exit::Stopped => command_queue.finish(Duration::from_mins(1)).await?,
    }
    Ok(exit)
}
