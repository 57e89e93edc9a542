//! A module for each command, or for a few that belong together.

pub mod account;
pub mod acp;
pub mod answer;
pub mod attach;
pub mod claude;
pub mod cli;
pub mod completions;
pub mod daemon;
mod daemon_log;
mod dashboard;
pub mod device;
pub mod diff;
mod digest;
pub mod extension;
pub mod fork;
pub mod help;
pub mod job;
mod labels;
mod leftovers;
pub mod limits;
pub mod list;
pub mod listen;
pub mod logs;
mod machines;
pub mod man;
pub mod manage;
pub mod menubar;
pub mod merge;
pub mod notify;
mod pair;
pub mod peer;
pub mod prune;
pub mod queue;
pub mod recap;
pub mod relay;
pub mod remove;
pub mod resume;
pub mod revive;
pub mod run;
pub mod runner;
pub mod send;
pub mod shell;
pub mod status;
pub mod tasks;
pub mod token;
mod transcript;
pub mod trust;
pub mod undo;
mod upgrade;
pub mod wait;
pub mod web;

use anyhow::Result;
use canopy_client::Start;
use canopy_config::home::Home;

use self::cli::{Cli, Command};
use crate::exit::Exit;
use crate::{context, doctor, output, service};

pub fn dispatch(cli: Cli) -> Result<Exit> {
    let command = match cli.command {
        Some(command) => command,
        None if cli.daemon => Command::Daemon(daemon::Command::Run(daemon::RunArgs::default())),
        None if cli.unregister_daemon => Command::Service(service::Command::Uninstall),
        None => return block_on(dashboard::dashboard()),
    };
    let home = Home::locate()?;
    let control = &mut context::control(&home, Start::OnDemand)?;
    let exit = match command {
        Command::Run(args) => block_on(run::run(*args, control)),
        Command::Attach(args) => block_on(attach::attach(args, control)),
        Command::Send(args) => block_on(send::send(args, control)),
        Command::Queue(args) => block_on(queue::queue(args, control)),
        Command::Recap(args) => block_on(recap::recap(args, control)),
        Command::Status(args) => block_on(status::status(args, control)),
        Command::Digest(args) => block_on(digest::digest(args, control)),
        Command::Wait(args) => block_on(wait::wait(args, control)),
        Command::Listen(args) => block_on(listen::listen(args, control)),
        Command::Logs(args) => block_on(logs::logs(args, control)),
        Command::Diff(args) => block_on(diff::diff(args, control)),
        Command::Requests(args) => block_on(list::requests(args, control)),
        Command::Allow(args) => block_on(answer::allow(args, control)),
        Command::Deny(args) => block_on(answer::deny(args, control)),
        Command::Answer(args) => block_on(answer::answer(args, control)),
        Command::Cancel(args) => block_on(manage::cancel(args, control)),
        Command::Stop(args) => block_on(manage::stop(args, control)),
        Command::Restart(args) => block_on(manage::restart(args, control)),
        Command::Resume(args) => block_on(resume::resume(args, control)),
        Command::Fork(args) => block_on(fork::fork(args, control)),
        Command::Claude(args) => block_on(claude::claude(args, control)),
        Command::Teleport(args) => block_on(claude::teleport(args, control)),
        Command::Shell(args) => block_on(shell::shell(args, control)),
        Command::Undo(args) => block_on(undo::undo(args, control)),
        Command::Merge(args) => block_on(merge::merge(args, control)),
        Command::Tasks(args) => block_on(tasks::tasks(args, control)),
        Command::Rename(args) => block_on(manage::rename(args, control)),
        Command::Rm(args) => block_on(remove::remove(args, control)),
        Command::Prune(args) => block_on(prune::prune(args, control)),
        Command::Ls(args) => block_on(list::sessions(args, control)),
        Command::Account(command) => block_on(account::account(command, &home, control)),
        Command::Usage(format) => block_on(limits::usage(format, control)),
        Command::Continue(args) => block_on(limits::continue_at_reset(args, control)),
        Command::Job(command) => block_on(job::job(command, control)),
        Command::Runner(args) => runner::runner(args, home),
        Command::Relay(command) => relay::relay(command),
        Command::Peer(command) => block_on(peer::peer(command, control)),
        Command::Machines(format) => block_on(machines::machines(format, control)),
        Command::Tree(args) => block_on(list::tree(args, control)),
        Command::Revive(args) => block_on(revive::revive(args, control)),
        Command::Trust(args) => block_on(trust::trust(args, control)),
        Command::Acp(args) => block_on(acp::acp(args, control)),
        Command::Web(args) => block_on(web::web(args, control)),
        Command::Menubar(args) => block_on(menubar::menubar(args, control)),
        Command::Pair => block_on(pair::pair(control)),
        Command::Device(command) => block_on(device::device(command, control)),
        Command::Notify(command) => block_on(notify::notify(command, control)),
        Command::Token(command) => block_on(token::token(command, control)),
        Command::Service(command) => block_on(service::dispatch(command, &home, control)),
        Command::Extension(command) => extension::extension(command, &home),
        Command::Doctor(format) => block_on(doctor::doctor(format, control)),
        Command::Completions(args) => completions::print_script(args),
        Command::Man(args) => man::write_pages(args),
        Command::Daemon(command) => daemon::dispatch(command, home),
    };
    control.welcome().and_then(canopy_client::mismatch).into_iter().for_each(output::note);
    exit
}

/// Runs a command on a new runtime. `main` has none, since the daemon builds its own.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
