//! `canopy merge`.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::changes;
use canopy_terminal::render::request::spelled;
use canopy_terminal::text::{Line, Tone, count, short_key};
use canopy_wire::Row;
use canopy_wire::changes::MergeStage;
use canopy_wire::environment::Environment;
use canopy_wire::event::Activity;
use canopy_wire::verbs::{
    CancelMerge, MergePlan, MergeSession, RemoveSession, SendFailedChecks, WaitMerge,
};

use super::remove::report_remains;
use crate::context::call_once_reachable;
use crate::exit::Exit;
use crate::{lookup, output};

const MOST_LISTED: usize = 50;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Sessions that have worktrees, in the order in which they are to land
    #[arg(value_name = "SESSION", required = true)]
    sessions: Vec<String>,
    /// The branch to merge into; the repository's main branch by default
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Land each session's work as one commit
    #[arg(long, conflicts_with = "pr")]
    squash: bool,
    /// A shell command that must succeed first; the one under [worktrees.check] by default
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Push the branch and open a pull request with `gh`, in place of merging here
    #[arg(long)]
    pr: bool,
    /// Do not ask; without this, a script only gets the preview
    #[arg(short, long)]
    yes: bool,
    /// Call off a merge that is under way
    #[arg(long, conflicts_with_all = ["into", "squash", "check", "pr", "fix_checks"])]
    cancel: bool,
    /// Tell the agent which checks of its pull request have failed
    #[arg(long, conflicts_with_all = ["into", "squash", "check", "pr"])]
    fix_checks: bool,
}

pub async fn merge(args: Args, control: &mut Control) -> Result<Exit> {
    let mut rows = Vec::<Row>::new();
    for name in &args.sessions {
        let row = lookup::find(control, name).await?;
        if rows.iter().all(|other| other.key != row.key) {
            rows.push(row);
        }
    }
    if args.cancel || args.fix_checks {
        for Row { key, title, .. } in rows {
            if args.cancel {
                control.call(&CancelMerge { session: key.into() }).await?;
                output::note(format!("{title}: no merge is under way now"));
            } else {
                control
                    .call(&SendFailedChecks {
                        session: key.into(),
                        env: Some(Environment::current()),
                    })
                    .await?;
                output::note(format!(
                    "{title}: the agent has been told; `canopy merge --pr` pushes its fix"
                ));
            }
        }
        return Ok(Exit::DONE);
    }
    let request = |row: &Row, preview| MergeSession {
        session: row.key.into(),
        into: args.into.clone(),
        squash: args.squash,
        check: args.check.clone(),
        pull_request: args.pr,
        preview,
        env: Some(Environment::current()),
    };
    // Every session is previewed before any is merged, so that a mistake in one merges nothing.
    for row in &rows {
        output::lines(&preview(row, &control.call(&request(row, true)).await?, args.pr))?;
    }
    let question = if args.pr { "Push?" } else { "Merge?" };
    let is_confirmed = args.yes || (output::can_ask() && output::confirm(question)?);
    if !is_confirmed {
        output::note(if output::can_ask() {
            "nothing was merged"
        } else {
            "nothing was merged; --yes does it"
        });
        return Ok(Exit::FAILED);
    }
    for row in &rows {
        control.call(&request(row, false)).await?;
    }
    let mut stages = Vec::new();
    for row in &rows {
        tokio::select! {
            stage = follow(row, control) => stages.push(stage?),
            _ = tokio::signal::ctrl_c() => {
                output::note("the merge goes on; `canopy ls` shows how it stands, and --cancel calls it off");
                return Ok(Exit::CANCELLED);
            }
        }
    }
    for (row, _) in rows.iter().zip(&stages).filter(|it| *it.1 == Some(MergeStage::Landed)) {
        offer_removal(row, !args.yes, control).await?;
    }
    let has_all_landed =
        stages.iter().all(|it| matches!(it, Some(MergeStage::Landed | MergeStage::Proposed)));
    Ok(if has_all_landed { Exit::DONE } else { Exit::FAILED })
}

fn preview(row: &Row, plan: &MergePlan, as_pull_request: bool) -> Vec<Line> {
    let way = if as_pull_request {
        "will be pushed to origin, for a pull request into"
    } else {
        "will be merged into"
    };
    let work = format!(
        "{}, and {} to commit",
        count(plan.commits, "commit"),
        count(plan.changed + plan.new_files.len(), "file")
    );
    let mut lines = vec![
        Line::new(Tone::Strong, &row.title)
            .and(Tone::Plain, format!(": {} {way} {}", plan.branch, plan.into)),
        Line::new(Tone::Plain, format!("  {work}")),
    ];
    if plan.deleted > 0 {
        let deleted = count(plan.deleted, "file");
        lines.push(Line::new(Tone::Bad, "  deleted  ").and(Tone::Plain, deleted));
    }
    lines.extend(
        plan.new_files
            .iter()
            .take(MOST_LISTED)
            .map(|name| Line::new(Tone::Good, "  new  ").and(Tone::Plain, spelled(name))),
    );
    if let more @ 1.. = plan.new_files.len().saturating_sub(MOST_LISTED) {
        lines.push(Line::new(Tone::Warning, format!("  and {}", count(more, "more new file"))));
    }
    lines.push(Line::new(
        Tone::Dim,
        plan.check.as_ref().map_or("  no check is set".into(), |check| format!("  check: {check}")),
    ));
    lines.extend(changes::conflicts(row).map(|it| Line::marked(Tone::Warning, "  • ").then(&it)));
    lines.extend(
        plan.remarks
            .iter()
            .map(|remark| Line::marked(Tone::Warning, "  • ").and(Tone::Plain, remark)),
    );
    lines
}

/// Prints each step of a merge, and returns the stage at which it ended.
async fn follow(row: &Row, control: &Control) -> Result<Option<MergeStage>> {
    let mut control = Control::new(control.endpoint().clone()).patient();
    let mut wait = WaitMerge { session: row.key.into(), seen: None };
    loop {
        let Some(merge) = call_once_reachable(&mut control, &wait).await?.merge else {
            return Ok(None);
        };
        if wait.seen.replace(merge.message.clone()).as_ref() != Some(&merge.message) {
            output::note(format!("{}: {}", row.title, merge.message));
        } else if lookup::by_key(&mut control, row.key).await?.state == Activity::Asking {
            output::note(format!(
                "{}: the agent waits for an answer; see `canopy requests`",
                row.title
            ));
        }
        if !merge.stage.is_under_way() {
            return Ok(Some(merge.stage));
        }
    }
}

async fn offer_removal(row: &Row, may_ask: bool, control: &mut Control) -> Result<()> {
    if may_ask && output::confirm(&format!("Remove the session {:?} and its worktree?", row.title))?
    {
        report_remains(
            control.call(&RemoveSession { session: row.key.into(), unless_busy: true }).await?,
        );
    } else {
        output::note(format!(
            "`canopy rm {}` removes {:?} and its worktree",
            short_key(row.key),
            row.title
        ));
    }
    Ok(())
}
