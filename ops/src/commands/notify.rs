//! `canopy notify`.

use anyhow::Result;
use canopy_client::Control;
use canopy_wire::verbs::{Delivery, ReloadSettings, TestNotification};

use crate::examples::examples;
use crate::exit::Exit;
use crate::output::{self, Format};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Send a notification by every way that is set up, and say how each went
    #[command(after_help = examples!("canopy notify test"))]
    Test(Format),
}

pub async fn notify(Command::Test(format): Command, control: &mut Control) -> Result<Exit> {
    // Reload first, since someone who runs this test has most likely just edited the settings.
    control.call(&ReloadSettings {}).await?;
    if output::can_ask() {
        output::note("sending; a receiver has 10 s to answer");
    }
    let deliveries = control.call(&TestNotification {}).await?.deliveries;
    if format.json {
        output::json(&deliveries)?;
    } else {
        for Delivery { to, error } in &deliveries {
            output::line(format!("{to}: {}", error.as_deref().unwrap_or("sent")))?;
        }
    }
    Ok(if deliveries.iter().all(|it| it.error.is_none()) { Exit::DONE } else { Exit::FAILED })
}
