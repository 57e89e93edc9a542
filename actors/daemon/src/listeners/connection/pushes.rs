//! Pushes the updates that a client has subscribed to. Each push is made from the latest state, so a slow
//! client skips those in between.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use canopy_api::caller::UsageSubscription;
use canopy_sessions::accounts::{Follower, usage};
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::{AccountUsage, FromDaemon, Roster, json};
use xxhash_rust::xxh3::xxh3_64;

use super::Client;
use super::transport::Gone;

/// The delay before pushing a change on another machine. A large fleet changes all the time, and
/// each push goes through the whole fleet.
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
    let (fleet, registry) = (&client.api.fleet.machines, &client.api.sessions.registry);
    let mut here = subscription.roster.clone();
    let mut elsewhere = fleet.changes();
    let mut sent = None::<Arc<Roster>>;
    let mut machines_sent = 0;
    loop {
        let mut roster = here.borrow_and_update().clone();
        if subscription.all_machines {
            elsewhere.mark_unchanged();
            roster = Arc::new(Roster {
                sessions: fleet.add_rows(roster.sessions.clone(), registry),
                reaped: roster.reaped.clone(),
                removed: fleet.removed_keys(registry),
                today: roster.today,
            });
            let machines = FromDaemon::MachineState { machines: fleet.machines() };
            send_if_new(client, &machines, &mut machines_sent).await?;
        }
        let frame = match sent.replace(roster.clone()) {
            Some(earlier) if earlier == roster => None,
            Some(earlier) if subscription.wants_changes => {
                Some(FromDaemon::SessionChanges(roster.changes_since(&earlier)))
            }
            Some(_) | None => Some(FromDaemon::SessionState(Roster::clone(&roster))),
        };
        if let Some(frame) = frame {
            client.outbox.send_line(json::fit(&frame, WIRE_PAYLOAD)).await?;
        }
        tokio::select! {
            changed = here.changed() => changed.map_err(|_| Gone)?,
            _ = elsewhere.changed(), if subscription.all_machines => tokio::time::sleep(FLEET_GAP).await,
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
    let mut follower = Follower::new(&client.api.sessions.planner.limits);
    let mut sent = 0;
    loop {
        let accounts = usage(&client.api.sessions.planner.limits).await;
        let account = wanted.account();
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
