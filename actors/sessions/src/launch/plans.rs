//! Caches each session's latest launch plan between the check of a launch and the launch itself.
//!
//! Planning is costly: it may contact an SSH host, start Node, or have the user unlock a password manager.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canopy_config::settings::Settings;
use canopy_session::fold::{Phase, Session};
use canopy_wire::environment::Environment;
use uuid::Uuid;

use super::Plan;
use super::token::Token;

const FRESH_FOR: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct LaunchPlans(RefCell<HashMap<Uuid, CachedPlan>>);

/// A plan, with what it was made from.
struct CachedPlan {
    plan: Plan,
    session: Arc<Session>,
    settings: Arc<Settings>,
    made: Instant,
}

impl LaunchPlans {
    pub(super) fn keep(&self, session: Arc<Session>, settings: Arc<Settings>, plan: Plan) {
        let mut plans = self.0.borrow_mut();
        plans.retain(|_, cached| cached.made.elapsed() < FRESH_FOR);
        plans.insert(
            session.origin().key,
            CachedPlan { plan, session, settings, made: Instant::now() },
        );
    }

    pub fn forget(&self, key: Uuid) {
        self.0.borrow_mut().remove(&key);
    }

    /// Returns the cached plan, but only if planning again would give the same result.
    pub(super) fn plan(
        &self,
        session: &Session,
        settings: &Arc<Settings>,
        env: &Environment,
    ) -> Option<Plan> {
        self.with_fresh(session, settings, env, |CachedPlan { plan, session: then, .. }| {
            // An agent that was still running at planning time may have saved its conversation since.
            let had_no_agent = then.phase().is_at_rest() || *then.phase() == Phase::Due;
            // Never reuse the plan of a launch in a terminal. It may need a settings file in the
            // session's folder, and a new session had no folder when the plan was made.
            let is_same = then.terminal_options().is_none()
                && session.terminal_options().is_none()
                && then.origin() == session.origin()
                && then.granted_allowance() == session.granted_allowance()
                && then.choices() == session.choices()
                && then.conversation() == session.conversation()
                && then.remembered() == session.remembered();
            (had_no_agent && is_same).then(|| plan.clone())
        })
    }

    /// Returns the cached provider token, which can be valid even when the rest of the plan is not.
    pub(super) fn token(
        &self,
        session: &Session,
        settings: &Arc<Settings>,
        env: &Environment,
    ) -> Option<Token> {
        self.with_fresh(session, settings, env, |cached| cached.plan.token.clone())
    }

    fn with_fresh<T>(
        &self,
        session: &Session,
        settings: &Arc<Settings>,
        env: &Environment,
        take: impl FnOnce(&CachedPlan) -> Option<T>,
    ) -> Option<T> {
        let plans = self.0.borrow();
        let cached = plans.get(&session.origin().key)?;
        let is_fresh = cached.made.elapsed() < FRESH_FOR
            && Arc::ptr_eq(&cached.settings, settings)
            && cached.session.route() == session.route()
            && cached.plan.spawn.env == *env;
        if is_fresh { take(cached) } else { None }
    }
}
