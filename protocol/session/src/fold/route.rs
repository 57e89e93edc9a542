//! Which account or provider a session runs on, and how it moves to another without losing work.

use canopy_wire::choices::Route;
use canopy_wire::event::Severity;
use serde::{Deserialize, Serialize};

use super::{Decision, Session, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Routes {
    pub chosen: Route,
    pub launched: Route,
}

impl Session {
    /// The account or provider that the next launch will use.
    pub fn route(&self) -> &Route {
        &self.routes.chosen
    }

    /// The account or provider that the latest launch used.
    pub fn launched_route(&self) -> &Route {
        &self.routes.launched
    }

    /// Returns a copy of this session that is on `route`, so that the caller can check whether it could be launched
    /// there.
    pub fn on_route(&self, route: Route) -> Self {
        Self { routes: Routes { chosen: route, ..self.routes.clone() }, ..self.clone() }
    }

    /// Whether the agent still runs on an account that the session has left.
    pub fn is_switching(&self) -> bool {
        self.phase().listens() && self.routes.chosen != self.routes.launched
    }

    /// Whether the agent is switching accounts, and can be restarted without losing work. Queued prompts do
    /// not delay the switch, because they are meant for the new account.
    pub fn switch_is_due(&self) -> bool {
        self.is_switching() && !self.is_in_turn() && !self.has_tasks()
    }

    pub(super) fn restart_to_switch(&self) -> Decision {
        Decision::Restart { reason: format!("it is moving to {}", self.routes.chosen) }
    }

    pub(super) fn switch(&mut self, route: Route, step: &mut Step) {
        // Forget the chosen model if the provider changes, because each provider has its own names for models.
        if route.provider_id() != self.routes.chosen.provider_id() {
            self.setup.choices.model = None;
        }
        self.routes.chosen = route;
        self.quota.end_wait(step.record.at);
        let route = &self.routes.chosen;
        let message = if self.is_switching() && !self.switch_is_due() {
            format!("this session moves to {route} once its turn and background work have ended")
        } else {
            format!("this session now uses {route}")
        };
        step.notice(Severity::Info, message);
    }

    pub(super) fn launching_on(&mut self, route: &Route) {
        if route.provider_id() != self.routes.launched.provider_id() {
            self.setup.reported_model = None;
        }
        if *route != self.routes.launched {
            self.quota.forget_account();
            self.routes.launched = route.clone();
        }
    }
}
