//! `canopy trust`, and the question that `run` asks in a folder with settings of its own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::request::spelled;
use canopy_terminal::text::{Line, Tone};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{FolderTrust, Trust, TrustFolder};

use crate::exit::Exit;
use crate::{folder, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// This folder and all below it; the current one by default
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// DIR is on this SSH host; by default it is the home folder there
    #[arg(long, value_name = "HOST")]
    ssh: Option<String>,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

pub async fn trust(args: Args, control: &mut Control) -> Result<Exit> {
    let host = args.ssh.as_deref();
    let mut folder = folder::on_host(host, args.folder.as_deref())?;
    if host.is_some() {
        folder = match trust_status(host, &folder, None, control).await {
            Ok(status) => status.path,
            // Revoking must work even when the host can no longer be reached.
            Err(_) if args.revoke && folder.is_absolute() => folder,
            Err(error) => return Err(error),
        };
    }
    control
        .call(&TrustFolder {
            path: folder.clone(),
            ssh_host: args.ssh.clone(),
            revoke: args.revoke,
        })
        .await?;
    let name = folder::address(host, &folder);
    if args.revoke && host.is_none() && trust_status(host, &folder, None, control).await?.trusted {
        output::note(format!(
            "{name} is still trusted, through a folder above it or in Claude itself; revoke it there"
        ));
        return Ok(Exit::FAILED);
    }
    let now = if args.revoke { "no longer trusted" } else { "trusted" };
    output::note(format!(
        "{name} is {now}; to apply that to a running session, use `canopy restart SESSION`"
    ));
    Ok(Exit::DONE)
}

/// Asks whether to trust `folder`, here or on an SSH `host`, if it is untrusted and has agent settings of its own.
pub async fn offer(
    host: Option<&str>,
    folder: &Path,
    agent: Option<String>,
    control: &mut Control,
) -> Result<()> {
    let Trust { path, trusted, guarded } = trust_status(host, folder, agent, control).await?;
    if trusted || guarded.is_empty() {
        return Ok(());
    }
    let name = |path: &Path| spelled(&path.to_string_lossy());
    let heading = Line::new(Tone::Strong, spelled(&folder::address(host, &path)))
        .and(Tone::Plain, " has agent settings of its own:");
    let files = guarded.iter().map(|file| {
        Line::new(Tone::Accent, name(file.strip_prefix(&path).unwrap_or(file))).indented(2)
    });
    let risk = Line::new(
        Tone::Plain,
        "They can run commands and allow tools. Without trust, the agent runs without them.",
    );
    output::tell_lines(&[heading].into_iter().chain(files).chain([risk]).collect::<Vec<_>>());
    if output::confirm("Trust this folder?")? {
        control.call(&TrustFolder { path, ssh_host: host.map(Into::into), revoke: false }).await?;
    }
    Ok(())
}

/// Asks the daemon for the folder's resolved path, whether it is trusted, and which of its files need trust.
pub async fn trust_status(
    host: Option<&str>,
    folder: &Path,
    agent: Option<String>,
    control: &mut Control,
) -> Result<Trust> {
    Ok(control
        .call(&FolderTrust {
            path: folder.into(),
            ssh_host: host.map(Into::into),
            agent,
            env: Some(Environment::current()),
        })
        .await?)
}
