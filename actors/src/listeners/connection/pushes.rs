//! What a client has subscribed to. Each push is a whole snapshot, so a slow client skips to the latest.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::{AccountUsage, FromDaemon, json};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use super::transport::Gone;
use super::{Client, gateway};
use crate::accounts::{Follower, usage};
use crate::daemon::Daemon;
use crate::sessions::Slot;

/// A large fleet changes all the time, and each push lists all of it.
const FLEET_GAP: Duration = Duration::from_millis(100);

pub struct Subscription {
    pub roster: watch::Receiver<Bytes>,
    pub all_machines: bool,
}

/// Whose limits the client wants.
pub enum Usage {
    /// `usage_state`.
    AllAccounts,
    /// `usage`, for whichever account the session is on.
    Session(Rc<Slot>),
}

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
    let Daemon { fleet, registry, .. } = &*client.daemon;
    let (mut elsewhere, mut sent) = (fleet.changes(), [0; 2]);
    loop {
        here.mark_unchanged();
        elsewhere.mark_unchanged();
        let sessions = gateway::with_other_machines(&client.daemon, registry.roster_rows());
        let frames = [
            FromDaemon::MachineState { machines: fleet.machines() },
            FromDaemon::SessionState { sessions, reaped: registry.reaped_rows() },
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
    let mut upgrade = client.daemon.upgrade.state.subscribe();
    loop {
        let state = upgrade.borrow_and_update().clone();
        client.outbox.send(&FromDaemon::UpgradeState { state }).await?;
        upgrade.changed().await.map_err(|_| Gone)?;
    }
}

async fn limits(client: &Client) -> UntilGone {
    let wanted = client.usage.wait().await;
    let (mut follower, mut sent) = (Follower::new(&client.daemon), 0);
    loop {
        let (accounts, account) = (usage(&client.daemon).await, wanted.account());
        let frame = match wanted {
            Usage::AllAccounts => FromDaemon::UsageState { accounts: accounts.clone() },
            Usage::Session(_) => {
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

/// How this client's requests to peers are getting on.
async fn progress_of_peers(client: &Client) -> UntilGone {
    loop {
        client.outbox.send(&client.caller.next_aside().await.ok_or(Gone)?).await?;
    }
}

/// `sent` is the hash of the last of its kind.
async fn send_if_new(client: &Client, frame: &FromDaemon, sent: &mut u64) -> Result<(), Gone> {
    let line = json::fit(frame, WIRE_PAYLOAD);
    let hash = xxh3_64(&line);
    if std::mem::replace(sent, hash) == hash { Ok(()) } else { client.outbox.send_line(line).await }
}

impl Usage {
    fn account(&self) -> Option<String> {
        match self {
            Self::AllAccounts => None,
            Self::Session(slot) => {
                let session = slot.session().filter(|it| it.origin().host.is_none())?;
                session.route().account_id().map(Into::into)
            }
        }
    }

    async fn leaves(&self, account: &Option<String>) {
        let Self::Session(slot) = self else { return std::future::pending().await };
        let mut feed = slot.follow();
        while self.account() == *account && feed.changed().await.is_ok() {}
    }
}
