//! The open sessions and the accounts' limits, pushed as they change, whatever becomes of the daemon.

use std::convert::Infallible;
use std::time::Duration;

use canopy_wire::verbs::{Machine, Subscribe};
use canopy_wire::{AccountUsage, FromDaemon, Row};
use tokio::sync::mpsc;

use crate::Endpoint;
use crate::link::Break;

const AFTER_A_PARTING: Duration = Duration::from_millis(50);
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Bulletin {
    /// Of all machines. It comes again after each reconnection.
    Sessions(Vec<Row>),
    Limits(Vec<AccountUsage>),
    Machines(Vec<Machine>),
    /// The daemon is gone. If it was `stopped` on purpose, this starts no other.
    Disconnected {
        stopped: bool,
    },
    /// Why it cannot be reached. The next try follows by itself.
    Failed(String),
}

/// Sends each bulletin to `reader`, through `wrap`, until nobody reads.
pub async fn watch_roster<T>(
    endpoint: Endpoint,
    reader: mpsc::Sender<T>,
    wrap: impl Fn(Bulletin) -> T,
) {
    let tell = |bulletin| reader.send(wrap(bulletin));
    let mut grace = Some(Duration::ZERO);
    while !reader.is_closed() {
        let mut heard = false;
        let Err(cause) = subscribe(&endpoint, grace, &mut heard, tell).await;
        let (bulletin, pause) = match cause {
            Break::Parted(parting) => {
                grace = if heard { parting.grace() } else { parting.grace_after(grace) };
                (Bulletin::Disconnected { stopped: grace.is_none() }, AFTER_A_PARTING)
            }
            Break::Failed(error) => (Bulletin::Failed(error.to_string()), AFTER_A_FAILURE),
        };
        let _ = tell(bulletin).await;
        tokio::time::sleep(pause).await;
    }
}

async fn subscribe<F: Future>(
    endpoint: &Endpoint,
    grace: Option<Duration>,
    heard: &mut bool,
    tell: impl Fn(Bulletin) -> F,
) -> Result<Infallible, Break> {
    let mut link = endpoint.dial(grace).await.map_err(Break::Failed)?;
    link.hello().await?;
    link.request(&Subscribe { usage: true, machines: true }).await?;
    loop {
        let frame = link.receive().await?;
        *heard = true;
        let bulletin = match frame {
            FromDaemon::SessionState { sessions, .. } => Bulletin::Sessions(sessions),
            FromDaemon::MachineState { machines } => Bulletin::Machines(machines),
            FromDaemon::UsageState { accounts } => Bulletin::Limits(accounts),
            FromDaemon::Response(response) => {
                response.outcome().map_err(|refusal| Break::Failed(refusal.into()))?;
                continue;
            }
            _ => continue,
        };
        tell(bulletin).await;
    }
}
