//! `canopy completions`, and the answers that its script asks for at each Tab.

use std::time::Duration;

use anyhow::Result;
use canopy_client::{Control, Endpoint};
use canopy_config::home::Home;
use canopy_terminal::text::{Hidden, safe, short_key};
use canopy_wire::Row;
use clap::{Arg, CommandFactory};
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::cli::Cli;
use crate::exit::Exit;
use crate::{lookup, output};

const VARIABLE: &str = "CANOPY_COMPLETE";
/// The time limit for listing sessions. It is short because the shell ignores keys while it waits.
const TIMEOUT: Duration = Duration::from_secs(2);
/// When the script is a file in `fpath`, zsh first reads it at a Tab, so it must also complete that
/// Tab.
const ZSH_AUTOLOAD: &str =
    "if [[ $funcstack[1] = _canopy ]]; then _clap_dynamic_completer_canopy \"$@\"; fi\n";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shell {
    Bash,
    Fish,
    Zsh,
}

pub fn print_script(args: Args) -> Result<Exit> {
    let (shell, ending): (&dyn EnvCompleter, _) = match args.shell {
        Shell::Bash => (&Bash, ""),
        Shell::Fish => (&Fish, ""),
        Shell::Zsh => (&Zsh, ZSH_AUTOLOAD),
    };
    let mut script = Vec::new();
    shell.write_registration(VARIABLE, "canopy", "canopy", "canopy", &mut script)?;
    output::text(&(String::from_utf8(script)? + ending))?;
    Ok(Exit::DONE)
}

/// If a shell is asking for completions, prints them and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(|| with_sessions(Cli::command())).var(VARIABLE).complete();
}

fn with_sessions(command: clap::Command) -> clap::Command {
    let offer = |arg: Arg| match arg.get_value_names().unwrap_or_default() {
        [name] if name == "SESSION" => arg.add(ArgValueCandidates::new(open_sessions)),
        _ => arg,
    };
    command.mut_args(offer).mut_subcommands(with_sessions)
}

/// Completes a session's name. It starts no daemon, and ignores failures since it has nowhere to
/// report them.
fn open_sessions() -> Vec<CompletionCandidate> {
    let listed = super::block_on(async {
        let mut control = Control::new(Endpoint::new(Home::locate()?));
        tokio::time::timeout(TIMEOUT, lookup::everywhere(&mut control, false)).await?
    });
    let rows = listed.map(|listed| listed.sessions).unwrap_or_default();
    rows.iter().map(|row| candidate(row, &rows)).collect()
}

/// Offers a session by its title, or else by its key. A model may have written the title, so it goes on a command
/// line only if it is one plain word.
fn candidate(row: &Row, all: &[Row]) -> CompletionCandidate {
    let is_plain = row.title.starts_with(char::is_alphanumeric)
        && row.title.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    let namesakes = all.iter().filter(|other| other.title.eq_ignore_ascii_case(&row.title));
    let name =
        if is_plain && namesakes.count() == 1 { row.title.clone() } else { short_key(row.key) };
    let machine = lookup::machine_prefix(row);
    let about = safe(&row.title, Hidden::Muted).replace(['\n', '\t'], " ");
    CompletionCandidate::new(machine + &name).help(Some(about.into()))
}
