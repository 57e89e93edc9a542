//! `canopy job …`.

use std::time::Duration;

use anyhow::{Context, Result};
use canopy_client::Control;
use canopy_fleet::formats::job::JobId;
use canopy_terminal::render::jobs;
use canopy_wire::ErrorCode;
use canopy_wire::verbs::{
    CancelJob, JobReport, JobRow, JobState, ListJobs, PendingRequests, SubmitJob, WaitJob,
};

use super::wait::duration;
use crate::context::call_once_reachable;
use crate::examples::examples;
use crate::exit::{Exit, usage};
use crate::output::{self, Format};
use crate::{context, prompt};

const REQUEST_POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Queue a prompt for any machine that allows its folder, and print the job's id
    #[command(after_help = examples!(
        "canopy job submit \"update the dependencies\" -C '~/src/app' --worktree",
        "canopy job submit \"review main\" -C /srv/app --retry --timeout 20m --wait"
    ))]
    Submit(Box<SubmitArgs>),
    /// Print a job's reply once it has ended, and exit with its outcome
    #[command(after_help = examples!("canopy job wait 5f0c2a91b7e3d844 --timeout 1h"))]
    Wait(WaitArgs),
    /// List the latest jobs
    #[command(after_help = examples!("canopy job ls", "canopy job ls --all --json"))]
    Ls {
        /// List up to 10,000 jobs instead of 50
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Take a job out of the queue, or end its turn
    #[command(after_help = examples!("canopy job cancel 5f0c2a91b7e3d844"))]
    Cancel {
        /// The id that `canopy job submit` printed
        id: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct SubmitArgs {
    /// What to ask; piped stdin is added to it
    #[arg(allow_hyphen_values = true, value_parser = prompt::not_a_flag)]
    prompt: Option<String>,
    /// The folder on the machine that takes it; a quoted `~` is that machine's home
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    folder: String,
    /// Only this machine may take it
    #[arg(long, value_name = "MACHINE")]
    on: Option<String>,
    /// Run it in a worktree of its own, on the branch job/ID
    #[arg(long)]
    worktree: bool,
    /// Run the job again if it is lost in mid-turn; only for work that is safe to repeat
    #[arg(long)]
    retry: bool,
    /// Stop it after it has run for this long [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Give up if no machine has started it by then [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    start_within: Option<Duration>,
    /// An id of your own; submitting with it again queues nothing more
    #[arg(long)]
    id: Option<String>,
    /// Wait for the job to end, and print its reply
    #[arg(long)]
    wait: bool,
    /// A title for the job and its session
    #[arg(long)]
    name: Option<String>,
    /// An agent from that machine's config.toml
    #[arg(long)]
    agent: Option<String>,
    /// The model, such as opus, sonnet or a model's full name
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The permission mode, such as default, acceptEdits or plan
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct WaitArgs {
    /// The id that `canopy job submit` printed
    id: String,
    /// Stop waiting, with exit code 124, after this long; the job goes on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    format: Format,
}

pub async fn job(command: Command, control: &mut Control) -> Result<Exit> {
    match command {
        Command::Submit(args) => return submit(*args, control).await,
        Command::Wait(args) => return wait(args, control).await,
        Command::Ls { all, format } => {
            let limit = all.then_some(u32::MAX as usize);
            let rows = control.call(&ListJobs { limit }).await?.jobs;
            match rows[..] {
                _ if format.json => output::json(&rows)?,
                [] => output::note("there are no jobs; `canopy job submit` queues one"),
                _ => output::lines(&jobs::jobs(&rows, context::now()))?,
            }
        }
        Command::Cancel { id } => match control.call(&CancelJob { id }).await?.state {
            JobState::Cancelled => output::note("cancelled"),
            state => output::note(format!("it had ended already, as {}", state.name())),
        },
    }
    Ok(Exit::DONE)
}

async fn submit(args: SubmitArgs, control: &mut Control) -> Result<Exit> {
    let prompt = prompt::with_stdin(args.prompt)?.filter(|prompt| !prompt.trim().is_empty());
    let id = args.id.clone().unwrap_or_else(|| JobId::random().to_string());
    let job = SubmitJob {
        id: args.id,
        new_id: Some(id.clone()),
        prompt: prompt.ok_or_else(|| usage("the prompt is empty; say what the agent should do"))?,
        cwd: folder(&args.folder)?,
        title: args.name,
        agent: args.agent,
        model: args.model,
        effort: args.effort,
        permission_mode: args.permission_mode,
        on: args.on,
        worktree: args.worktree,
        retry: args.retry,
        timeout: args.timeout.map(|it| it.as_secs_f64()),
        start_within: args.start_within.map(|it| it.as_secs_f64()),
    };
    let submitted = control.call(&job).await.inspect_err(|error| {
        if error.code() == Some(ErrorCode::RelayDown) {
            output::note(format!("to retry without the risk of running the job twice, submit it again with `--id {id}`"));
        }
    })?;
    if submitted.takers == Some(0) {
        output::note(
            "no machine that is online takes jobs; the job waits until one does, through [jobs] in its config.toml or `canopy runner`",
        );
    }
    if !args.wait {
        return output::line(id).map(|()| Exit::DONE);
    }
    output::note(format!("job {id}"));
    wait(WaitArgs { id, timeout: None, format: Format { json: false } }, control).await
}

/// Parses a job's folder without resolving it: it need not exist on this machine, and a symlink
/// here says nothing about the same path elsewhere.
pub fn folder(written: &str) -> Result<String> {
    if written == "~" || written.starts_with("~/") {
        return Ok(written.into());
    }
    let path = std::path::absolute(written).map_err(|_| usage("DIR is empty; name a folder"))?;
    path.into_os_string().into_string().ok().context("the current folder's path is not UTF-8")
}

async fn wait(args: WaitArgs, control: &mut Control) -> Result<Exit> {
    let mut control = Control::new(control.endpoint().clone()).patient();
    let time_limit = args.timeout.unwrap_or(Duration::MAX);
    let Ok(report) = tokio::time::timeout(time_limit, wait_for_end(&args.id, &mut control)).await
    else {
        output::note(format!(
            "the job has not ended; wait again, or `canopy job cancel {}`",
            args.id
        ));
        return Ok(Exit::TIMED_OUT);
    };
    let report = report?;
    if args.format.json {
        output::json(&report)?;
    } else {
        output::reply(&report.text)?;
    }
    if report.job.state != JobState::Done {
        output::note(progress(&report.job));
    }
    Ok(exit(report.job.state))
}

async fn wait_for_end(id: &str, control: &mut Control) -> Result<JobReport> {
    let mut wait = WaitJob { id: id.into(), after: Some(0) };
    let mut requests_control = Control::new(control.endpoint().clone()).patient();
    let mut told = String::new();
    let mut asked = Vec::new();
    let mut session = None;
    loop {
        let report = tokio::select! {
            report = call_once_reachable(control, &wait) => report?,
            never = mention_requests(&mut requests_control, session, &mut asked) => match never {},
        };
        if report.job.state.has_ended() {
            return Ok(report);
        }
        let update = progress(&report.job);
        if update != told {
            output::note(&update);
            told = update;
        }
        wait.after = Some(report.job.revision);
        session = report.job.key;
    }
}

/// Polls for open requests of the job's `session`, and mentions each one whose id is not yet in `told`.
async fn mention_requests(
    control: &mut Control,
    session: Option<uuid::Uuid>,
    told: &mut Vec<String>,
) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(REQUEST_POLL_INTERVAL).await;
        let all = PendingRequests { machines: true, ..PendingRequests::default() };
        let open = control.call(&all).await.map(|it| it.requests).unwrap_or_default();
        for pending in open.iter().filter(|pending| Some(pending.key) == session) {
            let id = &pending.request.request_id;
            if !told.contains(id) {
                output::note(format!(
                    "the job needs an answer to {id}; `canopy requests` shows what it asks"
                ));
                told.push(id.clone());
            }
        }
    }
}

fn progress(job: &JobRow) -> String {
    let place = jobs::session(job).map_or(String::new(), |session| format!(" in {session}"));
    let reason = job.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
    format!("{}{place}{reason}", job.state.name().replace('_', " "))
}

pub fn exit(state: JobState) -> Exit {
    match state {
        JobState::Done => Exit::DONE,
        JobState::Cancelled => Exit::CANCELLED,
        JobState::TimedOut => Exit::TIMED_OUT,
        JobState::Queued | JobState::Running | JobState::Failed | JobState::Lost => Exit::FAILED,
    }
}
