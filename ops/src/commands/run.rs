//! `canopy run`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use canopy_client::{Control, Since};
use canopy_terminal::tty::{self, Terminal};
use canopy_wire::environment::Environment;
use canopy_wire::money::{self, Micros};
use canopy_wire::verbs::{
    Disposition, OpenSession, RenameSession, SetEffort, SetMode, SetModel, SwitchAccount,
};
use serde_json::json;
use uuid::Uuid;

use super::{attach, trust};
use crate::exit::{Exit, usage};
use crate::follow::Turn;
use crate::prompt::{self, Prompt};
use crate::{context, folder, lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to ask; piped stdin is added to it
    #[arg(allow_hyphen_values = true, value_parser = prompt::not_a_flag)]
    prompt: Option<String>,
    /// Work in DIR, not in the current folder
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Run on another machine, in the same folder there or in -C DIR; it gets none of this shell's variables
    #[arg(long, value_name = "MACHINE", conflicts_with = "args")]
    on: Option<String>,
    /// Print the session's key and return
    #[arg(short, long)]
    detach: bool,
    /// Continue this folder's latest session
    #[arg(short, long = "continue")]
    continues: bool,
    /// Hold the prompt until then: 02:00, 9pm, +90m, "tomorrow 8:30", or a date and time
    #[arg(long, value_name = "TIME", value_parser = canopy_terminal::time::parse_future)]
    at: Option<f64>,
    /// Send an image or a text file with the prompt; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Print each event as a line of JSON; with -d, the session's key and the prompt's id
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Session")]
struct Setup {
    /// A title, which you can then use in place of the session's key
    #[arg(long)]
    name: Option<String>,
    /// An agent from config.toml
    #[arg(long)]
    agent: Option<String>,
    /// A Claude account, from `canopy account ls`
    #[arg(long)]
    account: Option<String>,
    /// A provider from config.toml
    #[arg(long, conflicts_with = "account")]
    provider: Option<String>,
    /// The model, such as opus, sonnet or a model's full name
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The permission mode, such as default, acceptEdits or plan
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
    /// The most that the session may spend, in US dollars, before it stops and asks
    #[arg(long, value_name = "USD", allow_hyphen_values = true, value_parser = money::parse_budget, conflicts_with = "continues")]
    budget: Option<Micros>,
    /// Work in a git worktree of its own, on this branch
    #[arg(long, value_name = "BRANCH", conflicts_with = "continues")]
    worktree: Option<String>,
    /// What a new branch starts from; by default the repository's main branch
    #[arg(long, value_name = "REF", requires = "worktree")]
    base: Option<String>,
    /// Run the agent on this SSH host, in -C DIR or the home folder there
    #[arg(long, value_name = "HOST", conflicts_with = "worktree")]
    ssh: Option<String>,
    /// Passed to the agent at every launch
    #[arg(last = true)]
    args: Vec<String>,
}

pub async fn run(args: Args, control: &mut Control) -> Result<Exit> {
    let Args { prompt, folder, on, detach, continues, at, attach, json, setup } = args;
    ensure!(
        !continues || setup.args.is_empty(),
        usage(
            "a session keeps the agent arguments that it was opened with; leave out those after --, or leave out -c"
        )
    );
    context::route_to(on.as_deref(), control);
    let folder = match setup.ssh.as_deref() {
        None if on.is_some() => folder::on_peer(control, folder.as_deref()).await?,
        host => folder::on_host(host, folder.as_deref())?,
    };
    let mut text = prompt::with_stdin(prompt)?;
    if text.is_none() && !attach.is_empty() {
        text = Some(String::new());
    }
    let prompt = text.map(|text| Prompt::new(text, &attach)).transpose()?;
    ensure!(
        prompt.is_some() || at.is_none(),
        usage("--at holds a prompt, and there is none; give one as an argument or on stdin")
    );
    ensure!(
        prompt.is_some() || detach || (!json && tty::is_interactive(io::stdout())),
        usage(
            "there is no prompt; give one as an argument or on stdin, or use a terminal for a conversation"
        )
    );

    if at.is_some() {
        context::require_revision_1(control).await?;
    }
    let key = if continues {
        setup.apply_to_latest(&folder, control).await?
    } else {
        setup.open(folder, control).await?
    };
    context::warn_of_wrong_settings();
    let sent = match prompt {
        Some(prompt) => Some(prompt.at(at).send(control, key, false).await?),
        None => None,
    };
    if let Some(at) = at {
        prompt::note_time(control, key, at).await;
    } else if continues && sent.as_ref().is_some_and(|sent| sent.disposition == Disposition::Queued)
    {
        output::note(prompt::QUEUED);
    }
    match sent {
        _ if detach && json => {
            output::json(&json!({"key": key, "replyId": sent.map(|sent| sent.reply_id)}))?
        }
        _ if detach => output::line(key)?,
        Some(sent) => {
            // Follow a new session from its start, since the notices about its launch come before
            // the prompt.
            let since = if continues { Since::After(sent.after) } else { Since::Start };
            return Turn { key, reply_id: sent.reply_id, since }.follow(control, json).await;
        }
        None => return attach::join(Terminal::open(io::stdout())?, key, control).await,
    }
    Ok(Exit::DONE)
}

/// Opens a session with this shell's environment, and tells the user about its worktree.
pub async fn open_session(open: OpenSession, control: &mut Control) -> Result<Uuid> {
    let open =
        OpenSession { env: Some(Environment::current()), new_key: Some(Uuid::new_v4()), ..open };
    let opened = control.call(&open).await?;
    opened.seed_warning.iter().flat_map(|warning| warning.lines()).for_each(output::note);
    if open.worktree_branch.is_some() {
        output::note(format!("working in {}", opened.cwd.display()));
        let here = lookup::sessions(control, false, None).await.unwrap_or_default();
        if let Some(other) = here.iter().find(|it| it.cwd == opened.cwd && it.key != opened.key) {
            output::note(format!(
                "the session {:?} works there too; another branch would keep them apart",
                other.title
            ));
        }
    }
    Ok(opened.key)
}

impl Setup {
    async fn open(self, folder: PathBuf, control: &mut Control) -> Result<Uuid> {
        let Self {
            name,
            agent,
            account,
            provider,
            model,
            effort,
            permission_mode,
            budget,
            worktree,
            base,
            ssh,
            args,
        } = self;
        // A folder can be trusted only from the machine that has it.
        if output::can_ask() && control.endpoint().is_local() {
            trust::offer(ssh.as_deref(), &folder, agent.clone(), control).await?;
        }
        let open = OpenSession {
            cwd: folder,
            worktree_branch: worktree,
            worktree_base: base,
            budget_usd: budget.map(money::to_dollars),
            ssh_host: ssh,
            title: name,
            account_id: account,
            provider_id: provider,
            agent,
            model,
            effort,
            permission_mode,
            args,
            ..OpenSession::default()
        };
        open_session(open, control).await
    }

    /// Finds the folder's latest session for `-c`, and applies these options to it. Returns its key.
    async fn apply_to_latest(self, folder: &Path, control: &mut Control) -> Result<Uuid> {
        let folder = &match self.ssh.as_deref() {
            None if control.endpoint().is_local() => folder.into(),
            host => trust::trust_status(host, folder, self.agent.clone(), control).await?.path,
        };
        let latest = lookup::sessions(control, true, Some(folder)).await?.into_iter().find(|row| {
            [&row.cwd, row.own_folder()].contains(&folder.as_path()) && row.ssh_host == self.ssh
        });
        let latest = latest.with_context(|| {
            format!("{} has no session yet; leave out -c to open one", folder.display())
        })?;
        ensure!(
            self.agent.is_none_or(|agent| agent == latest.agent),
            usage(format!(
                "this folder's latest session runs `{}`; leave out --agent, or leave out -c",
                latest.agent
            ))
        );
        let session = || latest.key.into();
        if self.account.is_some() || self.provider.is_some() {
            let (account_id, provider_id) = (self.account.unwrap_or_default(), self.provider);
            let env = Some(Environment::current());
            control
                .call(&SwitchAccount { session: session(), account_id, provider_id, env })
                .await?;
        }
        if let Some(effort) = self.effort {
            control.call(&SetEffort { session: session(), effort }).await?;
        }
        if let Some(model) = self.model {
            control.call(&SetModel { session: session(), model }).await?;
        }
        if let Some(title) = self.name {
            control.call(&RenameSession { session: session(), title }).await?;
        }
        // Change the mode last, so that a command that fails has not widened what the agent may do.
        if let Some(permission_mode) = self.permission_mode {
            control.call(&SetMode { session: session(), permission_mode }).await?;
        }
        Ok(latest.key)
    }
}
