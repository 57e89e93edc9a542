//! `canopy fork`.

use anyhow::{Context, Result};
use canopy_client::Control;
use canopy_terminal::text::{Line, Tone, count};
use canopy_wire::Row;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{ForkSession, PastTurn, ReadHistory, SessionRef};
use uuid::Uuid;

use super::resume;
use crate::exit::Exit;
use crate::{context, lookup, output};

/// The most turns that the daemon returns.
const TURNS_LISTED: usize = 50;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session, or any conversation of Claude's; it may be in use
    session: String,
    /// Leave out this prompt and all after it: its number in --list (1 is the latest), or the id that `canopy send --json` printed
    #[arg(long, value_name = "PROMPT")]
    before: Option<String>,
    /// List the latest prompts with their numbers, and fork nothing
    #[arg(long, conflicts_with_all = ["before", "name", "worktree", "detach"])]
    list: bool,
    /// A title, which you can then use in place of the session's key
    #[arg(long)]
    name: Option<String>,
    /// Go on in a new git worktree, on this branch
    #[arg(long, value_name = "BRANCH")]
    worktree: Option<String>,
    /// What a new branch starts from; by default the last commit in the original's folder
    #[arg(long, value_name = "REF", requires = "worktree")]
    base: Option<String>,
    /// Give that worktree the uncommitted files too, without what the turns that are left out changed
    #[arg(long, requires = "worktree", conflicts_with = "base")]
    files: bool,
    /// Print the new session's key and return, as happens without a terminal
    #[arg(short, long)]
    detach: bool,
}

pub async fn fork(args: Args, control: &mut Control) -> Result<Exit> {
    let row = lookup::find_any(control, &args.session).await?;
    context::route_to(row.machine.as_deref(), control);
    if args.list {
        let prompts = prompts(&row, control).await?;
        let lines = prompts.iter().enumerate().rev().map(|(place, turn)| {
            let words: Vec<_> =
                turn.prompt.iter().flat_map(|it| it.split_whitespace()).take(40).collect();
            Line::new(Tone::Accent, format!("{:>2}  ", place + 1))
                .and(Tone::Plain, words.join(" "))
                .clipped()
        });
        return output::lines(&lines.collect::<Vec<_>>()).map(|()| Exit::DONE);
    }
    let before_reply_id = match args.before.as_deref().map(str::parse::<usize>) {
        Some(Ok(number)) => {
            let prompts = prompts(&row, control).await?;
            let chosen = number.checked_sub(1).and_then(|place| prompts.get(place));
            let known = count(prompts.len(), "prompt");
            let unknown = || format!("no prompt has the number {number}; --list shows {known}");
            chosen.with_context(unknown)?.reply_id.clone()
        }
        _ => args.before,
    };
    let fork = ForkSession {
        before_reply_id,
        files: args.files,
        title: args.name,
        worktree_branch: args.worktree,
        worktree_base: args.base,
        ..from_the_end(&row)
    };
    let opened = output::with_slow_notice("copying the conversation", control.call(&fork)).await?;
    opened.seed_warning.iter().for_each(output::note);
    if fork.worktree_branch.is_some() {
        output::note(format!("working in {}", opened.cwd.display()));
    }
    resume::enter(opened.key, args.detach, control).await
}

/// The request that forks the whole conversation of `row`, with this shell's environment.
pub fn from_the_end(row: &Row) -> ForkSession {
    let (env, new_key) = (Some(Environment::current()), Some(Uuid::new_v4()));
    ForkSession { session: session_ref(row), env, new_key, ..ForkSession::default() }
}

fn session_ref(row: &Row) -> SessionRef {
    match row.key.is_nil() {
        true => SessionRef { key: None, session_id: Some(row.session_id.clone()) },
        false => row.key.into(),
    }
}

/// The session's past prompts, the latest first.
async fn prompts(row: &Row, control: &mut Control) -> Result<Vec<PastTurn>> {
    let read = ReadHistory { session: session_ref(row), limit: Some(TURNS_LISTED) };
    let turns = control.call(&read).await?.turns;
    Ok(turns.into_iter().rev().filter(|turn| turn.reply_id.is_some()).collect())
}
