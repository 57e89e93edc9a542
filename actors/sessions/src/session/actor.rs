//! The session actor. It does one piece of work at a time, so that each decision sees the one before it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_common::failpoint;
use canopy_session::fold::{Decision, Session};
use canopy_supervisor::Shutdown;
use canopy_wire::Refusal;
use futures_util::stream;

use super::SessionHandle;
use super::driver::SessionDriver;
use crate::events::history::View;
use crate::launch::Supplied;
use crate::session::Dependencies;

/// Asks the actor to record a decision. The reply comes once the decision is on disk and folded, and holds
/// the state that the decision was made on.
pub(crate) struct Propose {
    pub decision: Decision,
    pub supplied: Supplied,
    /// The decision is recorded only if this returns true. The state may have changed while the proposal
    /// waited in the mailbox.
    pub only_if: Box<dyn Fn(&Session) -> bool + Send>,
}

impl Message for Propose {
    type Result = Result<Arc<Session>, Refusal>;
}

/// Asks for the turns that were made outside canopy to be imported.
pub(crate) struct CatchUp;

impl Message for CatchUp {
    type Result = Result<(), Refusal>;
}

/// Says that a reader found the event cache damaged. The reply comes once the cache has been discarded, and
/// the new one appears in the feed.
pub(super) struct Rebuild {
    /// The generation of the damaged cache, which tells whether it has been replaced already.
    pub damaged: u64,
}

impl Message for Rebuild {
    type Result = ();
}

/// Says that the files have been compressed up to this view, and that the journal may have a new live file.
pub(crate) struct FinishSealing(pub View);

impl Message for FinishSealing {
    type Result = ();
}

struct WakeUp;

impl Message for WakeUp {
    type Result = ();
}

pub(crate) struct SessionActor {
    handle: Rc<SessionHandle>,
    /// The driver, or `None` while a piece of work is using it. The mailbox is not read during that time.
    driver: Option<SessionDriver>,
    alarm: Option<SpawnHandle>,
}

impl SessionActor {
    pub fn new(deps: Rc<Dependencies>, handle: Rc<SessionHandle>) -> Self {
        Self { driver: Some(SessionDriver::new(deps, handle.clone())), handle, alarm: None }
    }

    /// Lends the driver to `work`. The returned future must run exclusively, either through `Context::wait`
    /// or as an `AtomicResponse`.
    fn with_driver<T: 'static>(
        &mut self,
        work: impl AsyncFnOnce(&mut SessionDriver) -> T + 'static,
    ) -> ResponseActFuture<Self, T> {
        let mut driver = self.driver.take().expect("work on a session never overlaps");
        let working = async move { (work(&mut driver).await, driver) };
        Box::pin(working.into_actor(self).map(|(outcome, driver), actor, _| {
            actor.driver = Some(driver);
            outcome
        }))
    }

    fn set_alarm(&mut self, delay: Option<Duration>, context: &mut Context<Self>) {
        let alarm = delay.map(|delay| context.run_later(delay, |actor, _| actor.handle.wake_up()));
        if let Some(earlier) = std::mem::replace(&mut self.alarm, alarm) {
            context.cancel_future(earlier);
        }
    }
}

impl Actor for SessionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.handle.wake_up();
        context.add_stream(stream::unfold(self.handle.clone(), async |handle| {
            handle.wakeups.notified().await;
            Some((WakeUp, handle))
        }));
    }
}

impl StreamHandler<WakeUp> for SessionActor {
    /// Forwards the wake-up to the mailbox. actix may poll a stream just after a handler has begun to wait,
    /// and only the mailbox is held back at that point.
    fn handle(&mut self, wake_up: WakeUp, context: &mut Context<Self>) {
        context.address().do_send(wake_up);
    }
}

impl Handler<WakeUp> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: WakeUp, context: &mut Context<Self>) {
        let settling = self.with_driver(async |driver| driver.run_next_actions().await);
        context.wait(settling.map(|delay, actor, context| actor.set_alarm(delay, context)));
    }
}

impl Handler<Propose> for SessionActor {
    type Result = AtomicResponse<Self, Result<Arc<Session>, Refusal>>;

    fn handle(&mut self, proposal: Propose, _: &mut Context<Self>) -> Self::Result {
        failpoint::pass(format_args!("session:{}", self.handle.key));
        self.handle.wake_up();
        AtomicResponse::new(self.with_driver(async |driver| driver.propose(proposal).await))
    }
}

impl Handler<CatchUp> for SessionActor {
    type Result = AtomicResponse<Self, Result<(), Refusal>>;

    fn handle(&mut self, _: CatchUp, _: &mut Context<Self>) -> Self::Result {
        AtomicResponse::new(self.with_driver(async |driver| driver.catch_up().await))
    }
}

impl Handler<Rebuild> for SessionActor {
    type Result = AtomicResponse<Self, ()>;

    fn handle(&mut self, Rebuild { damaged }: Rebuild, _: &mut Context<Self>) -> Self::Result {
        self.handle.wake_up();
        AtomicResponse::new(
            self.with_driver(async move |driver| driver.publisher.discard_cache(damaged).await),
        )
    }
}

impl Handler<FinishSealing> for SessionActor {
    type Result = AtomicResponse<Self, ()>;

    fn handle(
        &mut self,
        FinishSealing(view): FinishSealing,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.handle.wake_up();
        AtomicResponse::new(self.with_driver(async |driver| driver.finish_sealing(view).await))
    }
}

impl Handler<Shutdown> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: Shutdown, context: &mut Context<Self>) {
        context.wait(
            self.with_driver(async |driver| driver.publisher.close().await)
                .map(|(), _, context| context.stop()),
        );
    }
}
