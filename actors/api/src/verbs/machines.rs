//! The verb that lists the other machines that this daemon knows.

use canopy_wire::Refusal;
use canopy_wire::verbs::{ListMachines, Machines};

use super::Request;

pub async fn list_machines(request: &Request<'_>, _: ListMachines) -> Result<Machines, Refusal> {
    let fleet = &request.api.fleet.machines;
    fleet.joined().await;
    Ok(Machines { machines: fleet.machines(), relay: request.api.fleet.relay.state() })
}
