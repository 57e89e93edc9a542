//! What a session needs from outside to decide on a title, a recap or a keep-alive.

use canopy_session::clock::Reading;
use canopy_session::engine::SideQuery;
use canopy_session::fold::{Decision, NextAction, Session, SideQueryPolicy};

use crate::accounts;
use crate::session::Dependencies;

/// From this share of the five-hour limit on, in percent, what is left is for real work.
const SCARCE: f64 = 80.0;

/// `next_action`, unless that leaves time for an aside.
pub async fn or_side_query(
    next_action: NextAction,
    deps: &Dependencies,
    session: &Session,
    time: Reading,
) -> NextAction {
    if !matches!(next_action, NextAction::Nothing | NextAction::Until(_))
        || deps.exit.reason().is_some()
    {
        return next_action;
    }
    let settings = deps.config.settings();
    let policy = SideQueryPolicy {
        generate_titles: settings.sessions.generate_titles,
        recap_after: settings.sessions.recap_after,
        keep_alive_every: settings.keep_alive.enabled.then_some(settings.keep_alive.every),
        keep_alive_for: settings.keep_alive.give_up_after,
    };
    let mut side_query = session.next_side_query(time, &policy, true);
    if side_query == NextAction::Decision(Decision::SideQuery { side_query: SideQuery::KeepAlive })
    {
        side_query = session.next_side_query(time, &policy, has_quota(deps, session).await);
    }
    match (next_action, side_query) {
        (NextAction::Until(one), NextAction::Until(other)) => NextAction::Until(one.min(other)),
        (next_action, NextAction::Nothing) | (_, next_action) => next_action,
    }
}

/// By what any session on the same account has heard. A provider reports no limits.
async fn has_quota(deps: &Dependencies, session: &Session) -> bool {
    let usage = accounts::usage(&deps.launcher.limits).await;
    let account = usage.iter().find(|it| Some(&*it.id) == session.launched_route().account_id());
    !account.into_iter().flat_map(|account| &account.limits).any(|limit| {
        limit.exhausted || (limit.window == "five_hour" && limit.utilization >= Some(SCARCE))
    })
}
