//! The session actor: one piece of work at a time, so that each decision sees the one before it.

pub mod archive;
mod checkpoint;
mod decider;
mod ledger;
mod publisher;
mod side_queries;
mod stored;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_session::fold::{Decision, Session};
use canopy_supervisor::Shutdown;
use canopy_wire::Refusal;
use decider::Decider;
use futures_util::stream;

use super::Slot;
use super::launch::Supplied;
use crate::daemon::Daemon;
use crate::failpoint;

pub use decider::policy;
pub use ledger::Fault;
pub use stored::{for_each_event, is_too_new, stored_row, stored_session};

/// Asks for a decision. The answer comes once it is on disk and folded, and is the state that it was
/// decided on.
pub struct Propose {
    pub decision: Decision,
    pub supplied: Supplied,
    /// For proposals whose grounds may have gone while they waited.
    pub only_if: Box<dyn Fn(&Session) -> bool + Send>,
}

impl Message for Propose {
    type Result = Result<Arc<Session>, Refusal>;
}

/// Asks for the turns that were made outside canopy to be imported.
pub struct CatchUp;

impl Message for CatchUp {
    type Result = Result<(), Refusal>;
}

struct Nudge;

impl Message for Nudge {
    type Result = ();
}

pub struct SessionActor {
    slot: Rc<Slot>,
    /// Away while it works, during which the mailbox waits.
    decider: Option<Decider>,
    alarm: Option<SpawnHandle>,
}

impl SessionActor {
    pub fn new(daemon: Rc<Daemon>, slot: Rc<Slot>) -> Self {
        Self { decider: Some(Decider::new(daemon, slot.clone())), slot, alarm: None }
    }

    /// The future must be run exclusively: by `Context::wait`, or as an `AtomicResponse`.
    fn with_decider<T: 'static>(
        &mut self,
        work: impl AsyncFnOnce(&mut Decider) -> T + 'static,
    ) -> ResponseActFuture<Self, T> {
        let mut decider = self.decider.take().expect("work on a session never overlaps");
        let working = async move { (work(&mut decider).await, decider) };
        Box::pin(working.into_actor(self).map(|(outcome, decider), actor, _| {
            actor.decider = Some(decider);
            outcome
        }))
    }

    fn set_alarm(&mut self, delay: Option<Duration>, context: &mut Context<Self>) {
        let alarm =
            delay.map(|delay| context.run_later(delay, |actor, _| actor.slot.nudge.notify_one()));
        if let Some(earlier) = std::mem::replace(&mut self.alarm, alarm) {
            context.cancel_future(earlier);
        }
    }
}

impl Actor for SessionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.slot.nudge.notify_one();
        context.add_stream(stream::unfold(self.slot.clone(), async |slot| {
            slot.nudge.notified().await;
            Some((Nudge, slot))
        }));
    }
}

impl StreamHandler<Nudge> for SessionActor {
    /// actix may poll a stream just after a handler began to wait. Only the mailbox holds back then.
    fn handle(&mut self, nudge: Nudge, context: &mut Context<Self>) {
        context.address().do_send(nudge);
    }
}

impl Handler<Nudge> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: Nudge, context: &mut Context<Self>) {
        let settling = self.with_decider(async |decider| decider.settle().await);
        context.wait(settling.map(|delay, actor, context| actor.set_alarm(delay, context)));
    }
}

impl Handler<Propose> for SessionActor {
    type Result = AtomicResponse<Self, Result<Arc<Session>, Refusal>>;

    fn handle(&mut self, proposal: Propose, _: &mut Context<Self>) -> Self::Result {
        failpoint::pass(format_args!("session:{}", self.slot.key));
        self.slot.nudge.notify_one();
        AtomicResponse::new(self.with_decider(async |decider| decider.propose(proposal).await))
    }
}

impl Handler<CatchUp> for SessionActor {
    type Result = AtomicResponse<Self, Result<(), Refusal>>;

    fn handle(&mut self, _: CatchUp, _: &mut Context<Self>) -> Self::Result {
        AtomicResponse::new(self.with_decider(async |decider| decider.catch_up().await))
    }
}

impl Handler<Shutdown> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: Shutdown, context: &mut Context<Self>) {
        context.wait(
            self.with_decider(async |decider| decider.publisher.close().await)
                .map(|(), _, context| context.stop()),
        );
    }
}
