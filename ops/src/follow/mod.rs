//! Streaming one prompt's turn, and saying how it ended.

mod plain;
mod printer;
pub mod relayed;

use std::io::{self, IsTerminal};

use anyhow::Result;
use canopy_client::{Control, Endpoint, Since};
use canopy_terminal::conversation::{self, converse};
use canopy_terminal::text::short_key;
use canopy_terminal::tty::{self, Terminal};
use canopy_terminal::turn;
use canopy_wire::event::{Activity, StopReason};
use canopy_wire::prompt::{Obstacle, PromptOutcome};
use canopy_wire::verbs::{AwaitedPrompt, ReportPresence};
use uuid::Uuid;

use crate::exit::Exit;
use crate::{lookup, output};

pub use printer::{Announcer, Printer};

pub struct Turn {
    pub key: Uuid,
    pub reply_id: String,
    pub since: Since,
}

impl Turn {
    pub async fn follow(self, control: &mut Control, json: bool) -> Result<Exit> {
        let key = self.key;
        let awaiting = Some(AwaitedPrompt { key, reply_id: self.reply_id.clone() });
        let report = ReportPresence { visible: Vec::new(), awaiting };
        // Ignore a failure: at worst, the person also gets a notification when the turn ends.
        let _ = control.call(&report).await;
        let for_a_person = !json && io::stdout().is_terminal();
        let outcome = if for_a_person && tty::is_interactive(io::stdout()) {
            converse(
                Terminal::open(io::stdout())?,
                control.endpoint().clone(),
                key,
                self.since,
                Some(self.reply_id),
            )
            .await?
        } else {
            let printer = match (json, for_a_person) {
                (true, _) => Printer::Json,
                (false, true) => Printer::transcript_without(&self.reply_id),
                (false, false) => Printer::reply(),
            };
            plain::follow(self, control.endpoint(), printer).await?
        };
        if let conversation::Exit::Turn(PromptOutcome::Ended(ending)) = &outcome {
            // A person has already read in the transcript why the turn ended.
            if !for_a_person && let Some(why) = turn::explain_ending(ending) {
                output::note(why);
            }
            // The remaining calls are optional, so they ignore failures and start no daemon.
            let mut control = Control::new(Endpoint::new(control.endpoint().home().clone()));
            // Report again, since the daemon that got the first report may have been replaced.
            let _ = control.call(&report).await;
            mention_background_work(&mut control, key).await;
        }
        Ok(conclude(&outcome, key, for_a_person))
    }
}

/// Tells the person what to do next, and picks the exit code.
pub fn conclude(outcome: &conversation::Exit, key: Uuid, for_a_person: bool) -> Exit {
    use conversation::Exit::{Abandoned, Detached, Stopped, Turn};
    let key = short_key(key);
    let (exit, next) = match outcome {
        Turn(PromptOutcome::Ended(ending)) => {
            let exit = match ending.stop_reason {
                StopReason::EndTurn => Exit::DONE,
                StopReason::Cancelled => Exit::CANCELLED,
                _ => Exit::FAILED,
            };
            if exit != Exit::FAILED && !for_a_person {
                return exit;
            }
            (exit, format!("go on with `canopy attach {key}` or `canopy send {key} TEXT`"))
        }
        Turn(PromptOutcome::Withdrawn) => {
            (Exit::CANCELLED, "the prompt was withdrawn before it ran".into())
        }
        Turn(PromptOutcome::Stranded(obstacle)) => {
            let why = match obstacle {
                Obstacle::Parked => {
                    format!(
                        "the agent is parked after failing; fix the cause, then run `canopy restart {key}`"
                    )
                }
                Obstacle::Stopped => {
                    format!("the session was stopped; `canopy send {key} TEXT` wakes it")
                }
                Obstacle::QueuePaused => format!(
                    "the turn ahead failed, which paused the queue; `canopy queue {key} --resume` runs it"
                ),
            };
            (Exit::FAILED, format!("the prompt still waits, because {why}"))
        }
        Abandoned => (
            Exit::CANCELLED,
            format!("left before the turn had ended; `canopy logs {key}` shows whether it has"),
        ),
        Detached => (
            Exit::DONE,
            format!("detached; the session goes on, and `canopy attach {key}` comes back to it"),
        ),
        Stopped => {
            (Exit::DONE, format!("stopped; `canopy attach {key}` takes the conversation up again"))
        }
    };
    output::note(next);
    exit
}

async fn mention_background_work(control: &mut Control, key: Uuid) {
    let row = lookup::by_key(control, key).await;
    if row.is_ok_and(|row| row.state == Activity::Background) {
        output::note(format!(
            "background tasks are still running; `canopy tasks {}` lists them",
            short_key(key)
        ));
    }
}
