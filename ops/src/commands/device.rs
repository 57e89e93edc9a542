//! `canopy device`.

use anyhow::{Result, bail, ensure};
use canopy_client::Control;
use canopy_terminal::render::table;
use canopy_terminal::text::{Line, Tone, ago};
use canopy_wire::verbs::{Device, ListDevices, RevokeDevice};

use crate::context;
use crate::examples::examples;
use crate::exit::{Exit, usage};
use crate::output::{self, Format};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the browsers and phones that are logged in
    #[command(after_help = examples!("canopy device ls --json"))]
    Ls(Format),
    /// Log one out, close its connections and end its notifications
    #[command(after_help = examples!("canopy device revoke 3fa8", "canopy device revoke --all"))]
    Revoke {
        /// Its id, the start of that, or its name
        #[arg(required_unless_present = "all")]
        device: Option<String>,
        /// Log every device out
        #[arg(long, conflicts_with = "device")]
        all: bool,
    },
}

pub async fn device(command: Command, control: &mut Control) -> Result<Exit> {
    let devices = control.call(&ListDevices {}).await?.devices;
    match command {
        Command::Ls(Format { json: true }) => output::json(&devices)?,
        Command::Ls(_) | Command::Revoke { device: None, .. } if devices.is_empty() => {
            output::note("no device is logged in; `canopy web` or `canopy pair` adds one");
        }
        Command::Ls(_) => list(&devices)?,
        Command::Revoke { device, .. } => {
            let named = device.map(|query| find(&devices, query.trim())).transpose()?;
            for Device { id, name, .. } in named.map_or(&devices[..], std::slice::from_ref) {
                control.call(&RevokeDevice { id: id.clone() }).await?;
                output::note(format!("revoked {name} ({id})"));
            }
        }
    }
    Ok(Exit::DONE)
}

fn list(devices: &[Device]) -> Result<()> {
    let rows = devices.iter().map(|it| {
        let since = ago(it.created_at, context::now());
        let notified = if it.notified { "yes" } else { "no" };
        [&*it.id, &it.name, &since, notified, &it.origin].map(|cell| Line::new(Tone::Plain, cell))
    });
    output::lines(&table(["ID", "NAME", "LOGGED IN", "NOTIFIED", "ADDRESS"], rows))
}

/// Finds a device. A whole id takes precedence over a name, since a device chooses its own name.
fn find<'a>(devices: &'a [Device], query: &str) -> Result<&'a Device> {
    ensure!(!query.is_empty(), usage("DEVICE is empty; `canopy device ls` lists them"));
    if let Some(device) = devices.iter().find(|it| it.id == query) {
        return Ok(device);
    }
    let fits = |it: &&Device| it.id.starts_with(query) || it.name.eq_ignore_ascii_case(query);
    match devices.iter().filter(fits).collect::<Vec<_>>()[..] {
        [device] => Ok(device),
        [] => bail!("no device is {query:?}; `canopy device ls` lists them"),
        _ => bail!("several devices fit {query:?}; give an id from `canopy device ls`"),
    }
}
