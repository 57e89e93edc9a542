//! `canopy extension`.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_session::engine::claude::STREAM_FLAGS;
use canopy_sessions::launch::extension::ExtensionHost;
use canopy_terminal::text::{Line, Tone};
use canopy_wire::choices::Protocol;
use serde::Deserialize;

use crate::assets::extension_host;
use crate::examples::examples;
use crate::exit::Exit;
use crate::{folder, output};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Install the extension from a file, after checking that it starts
    #[command(after_help = examples!("canopy extension install ~/Downloads/claude-code.vsix"))]
    Install {
        /// From Open VSX or the Visual Studio Marketplace, for this platform
        #[arg(value_name = "FILE.vsix")]
        file: PathBuf,
    },
    /// Test the extension with a whole session in a temporary folder; it needs no login and costs nothing
    #[command(after_help = examples!("canopy extension check", "canopy extension check ./extension"))]
    Check {
        /// An unpacked extension; by default, the one that sessions get
        folder: Option<PathBuf>,
    },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum CheckResult {
    Step { check: String, problem: Option<String> },
    Lacks { missing: Vec<String> },
}

pub fn extension(command: Command, home: &Home) -> Result<Exit> {
    let settings = Settings::load(&home.config_file())?;
    let runs_extension =
        |name: &&str| settings.agent(name).is_ok_and(|it| it.protocol == Protocol::Vscode);
    let name = Some(settings.default_agent()).filter(runs_extension).unwrap_or("vscode");
    let host = extension_host(home, &settings, name)?;
    match command {
        Command::Install { file } => install(&host, &file, name),
        Command::Check { folder: Some(folder) } => check(&host, &folder::here(Some(&folder))?),
        Command::Check { folder: None } => {
            let choice = host.choose()?;
            let chosen = choice.chosen()?;
            choice.rejected.iter().for_each(output::note);
            check(&host, &chosen.folder)
        }
    }
}

fn install(host: &ExtensionHost, file: &Path, agent: &str) -> Result<Exit> {
    output::note(format!("unpacking {}, and trying it", file.display()));
    let installed = host.install(&std::path::absolute(file)?)?;
    output::line(format!("installed {} in {}", installed.version, installed.folder.display()))?;
    let choice = host.choose()?;
    output::note(match choice.chosen()? {
        chosen if chosen.folder == installed.folder => {
            format!("`canopy run --agent {agent}` uses it; running sessions keep their version")
        }
        other => format!("sessions still get {} from {}", other.version, other.folder.display()),
    });
    Ok(Exit::DONE)
}

fn check(host: &ExtensionHost, folder: &Path) -> Result<Exit> {
    output::note(format!("checking {}", folder.display()));
    let mut command = host.command("check");
    command.arg(folder).args(STREAM_FLAGS).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot run Node")?;
    let lines = child.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
    for line in lines {
        output::lines(&describe(serde_json::from_str(&line?)?))?;
    }
    Ok(if child.wait()?.success() { Exit::DONE } else { Exit::FAILED })
}

fn describe(finding: CheckResult) -> Vec<Line> {
    let line = |tone, mark, text: &str| Line::new(tone, format!("{mark:6}")).and(Tone::Plain, text);
    match finding {
        CheckResult::Step { check, problem: None } => vec![line(Tone::Good, "ok", &check)],
        CheckResult::Step { check, problem: Some(problem) } => {
            let cause = problem.lines().map(|text| line(Tone::Plain, "", text));
            std::iter::once(line(Tone::Bad, "FAIL", &check)).chain(cause).collect()
        }
        CheckResult::Lacks { missing } if missing.is_empty() => {
            vec![line(
                Tone::Good,
                "ok",
                "canopy has every part of VS Code's API that the extension used",
            )]
        }
        CheckResult::Lacks { missing } => {
            let lacking = |name| {
                line(
                    Tone::Warning,
                    "note",
                    &format!("{name} is missing from canopy's stand-in for VS Code's API"),
                )
            };
            missing.iter().map(lacking).collect()
        }
    }
}
