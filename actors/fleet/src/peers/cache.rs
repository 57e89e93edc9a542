//! Saves a peer's session rows on disk, so that they are still listed if this daemon restarts while
//! the peer is down.
//!
//! The file is only a cache: losing it loses nothing but that listing.

use std::fs;

use canopy_common::off_thread;
use canopy_shim::private;
use canopy_wire::verbs::Via;
use canopy_wire::{Millis, Row, json};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::Peer;
use crate::peers::Peers;

pub const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cached {
    /// The peer's URL when the rows were saved. The peer's name may since have been given to another machine.
    url: String,
    last_seen: Option<Millis>,
    sessions: Vec<Row>,
}

pub async fn load(peers: &Peers, peer: &Peer) {
    let file = super::file(&peers.config.home, &peer.name, EXTENSION);
    let cached = off_thread(move || json::parse::<Cached>(&fs::read(file).ok()?).ok()).await;
    if let Some(cached) = cached.filter(|it| it.url == peer.settings.url.to_string()) {
        peer.report(peers, |seen| {
            if seen.last_seen < cached.last_seen {
                (seen.last_seen, seen.sessions) = (cached.last_seen, cached.sessions);
            }
        });
    }
}

pub async fn save(peers: &Peers, peer: &Peer) {
    let file = super::file(&peers.config.home, &peer.name, EXTENSION);
    let cached = peers.machines.look_via(&peer.name, Via::Direct, |seen| Cached {
        url: peer.settings.url.to_string(),
        last_seen: seen.last_seen,
        sessions: seen.sessions.clone(),
    });
    let Some(cached) = cached else { return };
    let write = move || {
        private::create_folder(&file.with_file_name(""))?;
        private::replace(&file, &json::to_vec(&cached))
    };
    if let Err(error) = off_thread(write).await {
        debug!(peer = peer.name, %error, "its sessions are not kept");
    }
}
