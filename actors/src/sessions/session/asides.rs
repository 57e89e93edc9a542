//! What a session needs from outside to decide on a title, a recap or a keep-alive.

use canopy_protocol::clock::Reading;
use canopy_protocol::engine::Aside;
use canopy_protocol::session::{Decision, Owed, Session};

use crate::accounts;
use crate::daemon::Daemon;

/// From this share of the five-hour limit on, in percent, what is left is for real work.
const SCARCE: f64 = 80.0;

/// `owed`, unless that leaves time for an aside.
pub async fn or_aside(owed: Owed, daemon: &Daemon, session: &Session, time: Reading) -> Owed {
    if !matches!(owed, Owed::Nothing | Owed::Until(_)) || daemon.exit.initialized() {
        return owed;
    }
    let settings = daemon.settings();
    let mut aside = session.owed_aside(time, &settings, true);
    if aside == Owed::Decision(Decision::Aside { aside: Aside::KeepAlive }) {
        aside = session.owed_aside(time, &settings, has_quota(daemon, session).await);
    }
    match (owed, aside) {
        (Owed::Until(one), Owed::Until(other)) => Owed::Until(one.min(other)),
        (owed, Owed::Nothing) | (_, owed) => owed,
    }
}

/// By what any session on the same account has heard. A provider reports no limits.
async fn has_quota(daemon: &Daemon, session: &Session) -> bool {
    let usage = accounts::usage(daemon).await;
    let account = usage.iter().find(|it| Some(&*it.id) == session.launched_route().account_id());
    !account.into_iter().flat_map(|account| &account.limits).any(|limit| {
        limit.exhausted || (limit.window == "five_hour" && limit.utilization >= Some(SCARCE))
    })
}
