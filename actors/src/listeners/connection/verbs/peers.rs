//! Direct links, out and in.

use canopy_wire::Refusal;
use canopy_wire::verbs::{
    AddPeer, Done, MirrorPort, MirrorReport, MirrorState, MirrorStatus, PeerRows, PeerStatus,
    RemovePeer,
};

use super::Request;
use crate::listeners::Port;
use crate::peers::{self, pairing};

pub async fn add_peer(request: &Request<'_>, add: AddPeer) -> Result<Done, Refusal> {
    pairing::add(&request.client.daemon, add).await.map(|()| Done::default())
}

pub async fn remove_peer(request: &Request<'_>, remove: RemovePeer) -> Result<Done, Refusal> {
    pairing::remove(&request.client.daemon, remove.name).await.map(|()| Done::default())
}

pub async fn peer_status(request: &Request<'_>, _: PeerStatus) -> Result<PeerRows, Refusal> {
    request.daemon.fleet.joined().await;
    Ok(PeerRows { peers: peers::status(request.daemon) })
}

pub async fn mirror_status(
    request: &Request<'_>,
    _: MirrorStatus,
) -> Result<MirrorReport, Refusal> {
    let port = request.daemon.mirror.borrow().clone();
    let status = match port {
        Port::Closed => MirrorPort::default(),
        Port::Open(address) => {
            let has_token = !request.daemon.tokens.list().await?.is_empty();
            MirrorPort {
                state: if has_token { MirrorState::Listening } else { MirrorState::NoPassword },
                host: Some(address.ip().to_string()),
                port: Some(address.port()),
                reason: None,
            }
        }
        Port::Failed { reason, lacks_address } => MirrorPort {
            state: if lacks_address { MirrorState::NoTailscale } else { MirrorState::Failed },
            reason: Some(reason),
            ..MirrorPort::default()
        },
    };
    Ok(MirrorReport { status })
}
