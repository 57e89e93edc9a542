//! `canopy machines`.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::machines;
use canopy_wire::verbs::ListMachines;

use crate::context;
use crate::exit::Exit;
use crate::output::{self, Format};

pub async fn machines(format: Format, control: &mut Control) -> Result<Exit> {
    let listing = control.call(&ListMachines {}).await?;
    if let Some(relay) = &listing.relay {
        let name = &relay.machine;
        match &relay.reason {
            Some(reason) => output::note(format!("{name} is not on the relay: {reason}")),
            None if format.json => {}
            None => output::note(format!("this machine is {name} on the relay")),
        }
    }
    match listing.machines[..] {
        _ if format.json => output::json(&listing.machines)?,
        [] if listing.relay.is_some() => output::note("no other machine is known"),
        [] => {
            output::note("no other machine is known; `canopy peer add --help` says how to pair one")
        }
        _ => output::lines(&machines::machines(&listing.machines, context::now()))?,
    }
    Ok(Exit::DONE)
}
