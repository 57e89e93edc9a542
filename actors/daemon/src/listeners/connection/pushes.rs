//! Pushes the updates that a client has subscribed to. Each push is a whole snapshot, so a slow
//! client skips to the latest.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use canopy_api::caller::UsageSubscription;
use canopy_sessions::accounts::{Follower, usage};
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::{AccountUsage, FromDaemon, json};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use super::Client;
use super::transport::Gone;

/// The delay before pushing a change on another machine. A large fleet changes all the time, and
/// each push lists the whole fleet.
const FLEET_GAP: Duration = Duration::from_millis(100);

type UntilGone = Result<Infallible, Gone>;

pub async fn push(client: &Client) -> Gone {
    let Err(gone) = tokio::select! {
        biased;
        gone = sessions(client) => gone,
        gone = upgrade(client) => gone,
        gone = limits(client) => gone,
        gone = progress_of_peers(client) => gone,
    };
    gone
}

async fn sessions(client: &Client) -> UntilGone {
    let subscription = client.subscription.wait().await;
    let mut roster = subscription.roster.clone();
    if subscription.all_machines {
        return sessions_everywhere(client, roster).await;
    }
    loop {
        roster.changed().await.map_err(|_| Gone)?;
        let line = roster.borrow_and_update().to_vec();
        client.outbox.send_line(line).await?;
    }
}

async fn sessions_everywhere(client: &Client, mut here: watch::Receiver<Bytes>) -> UntilGone {
    let (fleet, registry) = (&client.api.fleet.machines, &client.api.sessions.registry);
    let (mut elsewhere, mut sent) = (fleet.changes(), [0; 2]);
    loop {
        here.mark_unchanged();
        elsewhere.mark_unchanged();
        let sessions = fleet.add_rows(registry.roster_rows(), registry);
        let frames = [
            FromDaemon::MachineState { machines: fleet.machines() },
            FromDaemon::SessionState {
                sessions,
                reaped: registry.reaped_rows(),
                removed: fleet.removed_keys(registry),
            },
        ];
        for (frame, sent) in frames.iter().zip(&mut sent) {
            send_if_new(client, frame, sent).await?;
        }
        tokio::select! {
            _ = here.changed() => {}
            _ = elsewhere.changed() => tokio::time::sleep(FLEET_GAP).await,
        }
    }
}

async fn upgrade(client: &Client) -> UntilGone {
    if !client.identity.is_owner() {
        return std::future::pending().await;
    }
    client.subscription.wait().await;
    let mut upgrade = client.api.upgrade.state();
    loop {
        let state = upgrade.borrow_and_update().clone();
        client.outbox.send(&FromDaemon::UpgradeState { state }).await?;
        upgrade.changed().await.map_err(|_| Gone)?;
    }
}

async fn limits(client: &Client) -> UntilGone {
    let wanted = client.usage.wait().await;
    let (mut follower, mut sent) = (Follower::new(&client.api.sessions.planner.limits), 0);
    loop {
        let (accounts, account) =
            (usage(&client.api.sessions.planner.limits).await, wanted.account());
        let frame = match wanted {
            UsageSubscription::AllAccounts => FromDaemon::UsageState { accounts: accounts.clone() },
            UsageSubscription::Session(_) => {
                let own = accounts.iter().find(|it| Some(&it.id) == account.as_ref());
                FromDaemon::Usage(own.unwrap_or(&AccountUsage::default()).into())
            }
        };
        send_if_new(client, &frame, &mut sent).await?;
        tokio::select! {
            () = follower.outdated(&accounts) => {}
            () = wanted.leaves(&account) => {}
        }
    }
}

/// Forwards the progress reports of the requests that this client has made to peers.
async fn progress_of_peers(client: &Client) -> UntilGone {
    loop {
        client.outbox.send(&client.peer_channels.next_progress().await.ok_or(Gone)?).await?;
    }
}

/// Sends `frame` unless its hash equals `sent`, which holds the hash of the last frame of the same kind.
async fn send_if_new(client: &Client, frame: &FromDaemon, sent: &mut u64) -> Result<(), Gone> {
    let line = json::fit(frame, WIRE_PAYLOAD);
    let hash = xxh3_64(&line);
    if std::mem::replace(sent, hash) == hash { Ok(()) } else { client.outbox.send_line(line).await }
}
