//! `canopy queue`.

use anyhow::{Result, anyhow};
use canopy_client::Control;
use canopy_terminal::text::{Line, Tone, count, short_key};
use canopy_terminal::time;
use canopy_wire::QueuedPrompt;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{EditMessage, ResumeQueue, SessionStatus, SteerMessage, WithdrawMessage};

use crate::exit::Exit;
use crate::{context, lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's title, its worktree's branch, or its key from `canopy ls` (the start will do)
    session: String,
    #[command(flatten)]
    action: Action,
    /// Print the queue as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct Action {
    /// Replace a prompt's text. PROMPT is its number in the listing, or its id from --json
    #[arg(long, num_args = 2, value_names = ["PROMPT", "TEXT"], allow_hyphen_values = true, action = clap::ArgAction::Set)]
    edit: Vec<String>,
    /// Take a prompt out of the queue
    #[arg(long, value_name = "PROMPT")]
    withdraw: Option<String>,
    /// Have a prompt join the running turn, or run first if there is none
    #[arg(long, value_name = "PROMPT")]
    steer: Option<String>,
    /// Let a paused queue run
    #[arg(long)]
    resume: bool,
}

pub async fn queue(args: Args, control: &mut Control) -> Result<Exit> {
    let key = lookup::find(control, &args.session).await?.key;
    let session = key.into();
    let read_status = SessionStatus { session: key.into(), reply_id: None };
    let before = control.call(&read_status).await?.queue;
    let pick = |name: &str| pick(&before, name);
    let Action { edit, withdraw, steer, resume } = args.action;
    if let [prompt, text] = &edit[..] {
        control.call(&EditMessage { session, reply_id: pick(prompt)?, text: text.clone() }).await?;
    } else if let Some(prompt) = withdraw {
        control.call(&WithdrawMessage { session, reply_id: pick(&prompt)? }).await?;
    } else if let Some(prompt) = steer {
        control.call(&SteerMessage { session, reply_id: pick(&prompt)? }).await?;
    } else if resume {
        control.call(&ResumeQueue { session, env: Some(Environment::current()) }).await?;
    }

    let status = control.call(&read_status).await?;
    let line = |(prompt, number): (&QueuedPrompt, usize)| {
        let words: Vec<_> = prompt.text.split_whitespace().collect();
        let when = prompt.at.map_or(String::new(), |at| time::describe(at, context::now()) + ": ");
        Line::new(Tone::Accent, format!("{number}  "))
            .and(Tone::Dim, when)
            .and(Tone::Plain, words.join(" "))
            .clipped()
    };
    match &status.queue[..] {
        queue if args.json => output::json(&queue)?,
        [] => output::note("no prompt waits"),
        queue => output::lines(&queue.iter().zip(1..).map(line).collect::<Vec<_>>())?,
    }
    status.queue_held.into_iter().for_each(|hold| output::note(hold.explain(key)));
    if status.queue_paused && !status.queue.is_empty() {
        output::note(format!(
            "the queue is paused; `canopy queue {} --resume` runs it",
            short_key(key)
        ));
    }
    Ok(Exit::DONE)
}

fn pick(queue: &[QueuedPrompt], name: &str) -> Result<String> {
    let by_number = || queue.get(name.parse::<usize>().ok()?.checked_sub(1)?);
    let prompt = queue.iter().find(|prompt| prompt.reply_id == name).or_else(by_number);
    prompt.map(|prompt| prompt.reply_id.clone()).ok_or_else(|| {
        let waiting = count(queue.len(), "prompt");
        anyhow!("{name:?} is not in the queue, which has {waiting}; it may have run already")
    })
}
