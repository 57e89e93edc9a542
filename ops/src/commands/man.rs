//! `canopy man`: the help of each command as a man page.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::cli::Cli;
use crate::exit::Exit;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A folder `man1` on your MANPATH; it is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn write_pages(args: Args) -> Result<Exit> {
    let mut canopy = Cli::command().disable_help_subcommand(true);
    canopy.build();
    let shown = args.folder.display();
    fs::create_dir_all(&args.folder)
        .and_then(|()| write_tree(&canopy, &args.folder))
        .with_context(|| format!("cannot write to {shown}; name a folder of your own"))?;
    output::note(format!("wrote canopy.1, and a page for each command, to {shown}"));
    Ok(Exit::DONE)
}

fn write_tree(command: &Command, folder: &Path) -> std::io::Result<()> {
    // Leave the examples out here, since the library would run them together as one paragraph.
    let man = Man::new(command.clone().after_help(None))
        .source(concat!("canopy ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend(examples(command).to_roff().as_bytes());
    fs::write(folder.join(man.get_filename()), page)?;
    let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.try_for_each(|it| write_tree(it, folder))
}

fn examples(command: &Command) -> Roff {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    for paragraph in help.trim_start_matches("Examples:\n").split("\n\n") {
        let fill = if paragraph.starts_with(' ') { "nf" } else { "fi" };
        roff.control("PP", []).control(fill, []);
        for line in paragraph.lines() {
            roff.text([roman(line.trim_start())]);
        }
    }
    roff
}
