//! The other machines that this daemon knows, and through which it reaches their sessions.

use serde::{Deserialize, Serialize};

shapes! {
    ListMachines {}
    Machines {
        /// By name. This machine is not among them.
        machines: Vec<Machine>,
        /// Absent without `[relay]`.
        #[serde(skip_serializing_if = "Option::is_none")]
        relay: Option<RelayState>,
    }
    #[derive(PartialEq)]
    Machine {
        name: String,
        via: Via,
        online: bool,
        /// Of an offline machine, in Unix seconds.
        #[serde(skip_serializing_if = "Option::is_none")]
        last_seen_at: Option<u64>,
        /// Why it is offline, or what is amiss.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    }
    RelayState {
        /// What the others call this machine.
        machine: String,
        connected: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    }
}

/// How a machine is reached, the better way first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Via {
    #[default]
    Direct,
    /// It carries no live stream, no history and no files.
    Relay,
}
