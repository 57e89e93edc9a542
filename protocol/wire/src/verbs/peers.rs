//! Direct links: the peers that this machine dials, and the plain TCP port that others may.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Machine;

shapes! {
    /// Nothing is kept unless the machine takes the token. For a peer that exists, it is a new token.
    AddPeer {
        name: String,
        url: String,
        token: String,
        ca_file: Option<PathBuf>,
    }
    /// An unknown name is no error, so that a repeat is none.
    RemovePeer {
        name: String,
    }

    PeerStatus {}
    PeerRows {
        peers: Vec<PeerRow>,
    }
    PeerRow {
        #[serde(flatten)]
        machine: Machine,
        url: String,
    }

    MirrorStatus {}
    MirrorReport {
        status: MirrorPort,
    }
    MirrorPort {
        state: MirrorState,
        #[serde(skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        port: Option<u16>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum MirrorState {
    #[default]
    Off,
    /// The machine does not have that tailnet address just now.
    NoTailscale,
    /// It listens, and there is no token that would let anyone in.
    NoPassword,
    Listening,
    Failed,
}
