//! `canopy`: the command line, the daemon and the holder, in one binary.

mod assets;
mod browser;
mod cli;
mod commands;
mod context;
mod doctor;
mod exit;
mod folder;
mod follow;
mod help;
mod lookup;
#[cfg(test)]
mod manual;
mod output;
mod progress;
mod prompt;
mod service;

use std::process::ExitCode;

use canopy_journal::{holder, worker};
use clap::Parser;

use crate::cli::Cli;

fn main() -> ExitCode {
    // The daemon starts these roles. They parse nothing and have no runtime.
    match std::env::args_os().nth(1) {
        Some(role) if role == holder::SUBCOMMAND => canopy_shim::holder::main(),
        Some(role) if role == worker::SUBCOMMAND => canopy_shim::worker_holder::main(),
        Some(role) if role == canopy_shim::ssh::SUBCOMMAND => canopy_shim::ssh::main(),
        Some(role) if role == "print-env" => canopy_sessions::launch::login_shell::print_env(),
        Some(role) if role == canopy_services::upgrade::probe::SELF_CHECK => {
            canopy_services::upgrade::probe::self_check()
        }
        _ => command_line(),
    }
}

/// Inlined, it would give every holder a stack frame of some 60 KiB.
#[inline(never)]
fn command_line() -> ExitCode {
    commands::completions::answer_shell();
    let exit = match Cli::try_parse() {
        Ok(cli) => commands::dispatch(cli).unwrap_or_else(|error| exit::report(&error)),
        Err(_) => help::explain(std::env::args_os().collect()),
    };
    exit.into()
}
