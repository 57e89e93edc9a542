//! Session connections for sessions on other machines.

mod pipe;
mod summary;

use canopy_api::routing::{is_this_machine, machine_of};
use canopy_fleet::peers::Link;
use canopy_fleet::table;
use canopy_wire::Attach;
use canopy_wire::verbs::Via;
use serde_json::Value;
use uuid::Uuid;

use super::transport::Inbox;
use super::{Client, End};

/// Serves a session connection for a session on `machine`. It is piped over a link if one is
/// up. Otherwise a client that accepts a summary gets that.
pub async fn attach(
    client: &Client,
    inbox: &mut Inbox,
    machine: &str,
    attach: Attach,
    opening: Value,
) -> Result<(), End> {
    let fleet = &client.api.fleet.machines;
    fleet.joined().await;
    fleet.best_via(machine).map_err(End::attach_error)?;
    let is_relayed = fleet.machine(machine, Via::Relay).is_some_and(|it| it.online);
    let link = client.api.fleet.peers.link(machine);
    let is_up = link.as_ref().is_some_and(Link::is_up);
    match (link, attach.after) {
        // The client's cursor comes from a summary, and nothing can continue from that.
        (_, Some(summary::SEQ)) if attach.summary => Err(summary::start_over()),
        (Some(link), _) if is_up => pipe::carry(client, inbox, &link, &attach, opening).await,
        // The client was following a stream, but now only a summary can be had.
        (_, Some(_)) if attach.summary && is_relayed => Err(summary::start_over()),
        (_, None) if attach.summary => summary::serve(client, inbox, machine, &attach).await,
        // The link is down. Using it waits briefly for a peer that is restarting, and otherwise gives the refusal.
        (Some(link), _) => pipe::carry(client, inbox, &link, &attach, opening).await,
        (None, _) => Err(End::attach_error(table::needs_direct_link(
            machine,
            "following a session's conversation",
        ))),
    }
}

/// Returns the other machine that has the session in `attach`, or `None` to serve it on this machine.
pub async fn machine_for(client: &Client, attach: &Attach) -> Result<Option<String>, End> {
    match (&attach.machine, session_key(attach)) {
        _ if client.is_forwarded.get() => Ok(None),
        (Some(machine), _) if is_this_machine(&client.api, machine) => Ok(None),
        (Some(machine), _) => Ok(Some(machine.clone())),
        (None, Some(key)) => machine_of(&client.api, client, key).await.map_err(End::attach_error),
        (None, None) => Ok(None),
    }
}

fn session_key(attach: &Attach) -> Option<Uuid> {
    attach.session.key.as_ref()?.parse().ok()
}
