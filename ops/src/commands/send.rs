//! `canopy send`.

use std::path::PathBuf;

use anyhow::Result;
use canopy_client::{Control, Since};
use canopy_wire::Row;
use canopy_wire::verbs::{Disposition, ListMachines, Via};
use serde_json::json;

use crate::exit::Exit;
use crate::follow::{Turn, relayed};
use crate::prompt::{self, Prompt};
use crate::{lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's title, its worktree's branch, or its key from `canopy ls` (the start will do)
    session: String,
    /// The prompt; `-` reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = prompt::not_a_flag)]
    text: String,
    /// Wait for the reply and print it; the exit code says how the turn ended
    #[arg(long)]
    wait: bool,
    /// Join the running turn, if there is one, rather than wait for its end
    #[arg(long)]
    steer: bool,
    /// Hold the prompt until then: 02:00, 9pm, +90m, "tomorrow 8:30", or a date and time
    #[arg(long, value_name = "TIME", value_parser = canopy_terminal::time::parse_future, conflicts_with = "steer")]
    at: Option<f64>,
    /// Send an image or a text file with the prompt; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Print the session's key and the prompt's id as JSON; with --wait, each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn send(args: Args, control: &mut Control) -> Result<Exit> {
    let prompt =
        Prompt::new(if args.text == "-" { prompt::stdin()? } else { args.text }, &args.attach)?;
    let Row { key, via, machine, .. } = lookup::find(control, &args.session).await?;
    let sent = prompt.at(args.at).send(control, key, args.steer).await?;
    if sent.held {
        output::note(
            "its machine is out of reach, so the relay holds the prompt; `canopy machines` will say if it expires",
        );
    } else if let Some(at) = args.at {
        prompt::note_time(control, key, at).await;
    } else if let Some(hold) = sent.queue_held {
        output::note(hold.explain(key));
    } else if sent.disposition == Disposition::Queued {
        output::note(prompt::QUEUED);
    }
    if args.wait && via == Some(Via::Relay) && (sent.held || !is_live(control, machine).await?) {
        return relayed::reply(control, key, sent.reply_id, args.json).await;
    }
    if args.wait {
        return Turn { key, reply_id: sent.reply_id, since: Since::After(sent.after) }
            .follow(control, args.json)
            .await;
    }
    if args.json {
        output::json(&json!({"key": key, "replyId": sent.reply_id}))?;
    }
    Ok(Exit::DONE)
}

/// Whether the conversations of `machine` can be followed as they stream.
async fn is_live(control: &mut Control, machine: Option<String>) -> Result<bool> {
    let machines = control.call(&ListMachines {}).await?.machines;
    Ok(machines.iter().any(|it| it.live && Some(&it.name) == machine.as_ref()))
}
