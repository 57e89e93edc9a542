//! `canopy` alone.

use std::io;

use anyhow::Result;
use canopy_client::Start;
use canopy_config::home::Home;
use canopy_terminal::{dashboard, tty};
use canopy_wire::verbs::DaemonStatus;

use super::help;
use crate::exit::Exit;
use crate::{context, output};

pub async fn dashboard() -> Result<Exit> {
    if !tty::is_interactive(io::stdout()) {
        let _ = help::overview().print_help();
        return Ok(Exit::DONE);
    }
    let mut control = context::control(&Home::locate()?, Start::OnDemand)?;
    // Connect before taking the screen, so that a daemon that cannot start says why at the shell.
    control.call(&DaemonStatus {}).await?;
    context::warn_of_wrong_settings();
    control.welcome().and_then(canopy_client::mismatch).into_iter().for_each(output::note);
    let endpoint = control.endpoint().clone();
    drop(control);
    dashboard::run(endpoint).await?;
    Ok(Exit::DONE)
}
