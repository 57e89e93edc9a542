//! One session's branch of the supervision tree.
//!
//! The session [`actor`] folds the journal and decides, and the [`holder_link`] gets its decisions into
//! the journal. Both are reached through a [`SessionHandle`], which outlives them.

mod actor;
mod driver;
mod handle;
mod holder_link;
pub(crate) mod orphan;
mod publisher;
mod side_queries;

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::exit::ExitSignal;
use canopy_session::fold::Session;
use canopy_supervisor::{ChildSpec, Node, Strategy, Supervisor};
use canopy_wire::Refusal;
use futures_util::future::LocalBoxFuture;
use uuid::Uuid;

use crate::events::history::View;
use crate::launch::Planner;
use crate::store::Store;

pub(crate) use self::actor::{CatchUp, FinishSealing, Propose};
pub use self::handle::{Feed, SessionHandle, UpgradeHold};
pub(crate) use self::holder_link::JournalOwner;

/// The actors' names in `canopy tree` and in the metrics.
pub(crate) const SESSION: &str = "session";
pub(crate) const HOLDER_LINK: &str = "shim";

/// What a session's actors use besides their own handle.
pub(crate) struct Dependencies {
    pub config: Config,
    pub clock: Rc<Clock>,
    pub exit: ExitSignal,
    pub planner: Rc<Planner>,
    pub store: Store,
    pub registry: Box<dyn Registrar>,
    /// Tells the compactor that a session's files have grown enough to be compressed.
    pub request_sealing: Box<dyn Fn(Uuid)>,
}

/// What a session needs from the registry. This trait is a session's only view of other sessions.
pub(crate) trait Registrar {
    /// Reports that the session's row may have changed.
    fn changed(&self, key: Uuid);

    /// Whether the session's budget or the day's is used up, in which case canopy makes no titles, recaps or
    /// keep-alives.
    fn is_over_budget(&self, session: &Session) -> bool;

    /// Counts the session as running until the result is dropped, or refuses at the limit.
    fn run_permit(&self, key: Uuid) -> Result<Box<dyn Any>, Refusal>;

    /// Stops any idle session but `key` that has this conversation, because its agent would miss the turns that
    /// are made in the terminal of `key`.
    fn stop_others_on<'a>(
        &'a self,
        conversation: &'a str,
        key: Uuid,
    ) -> LocalBoxFuture<'a, Result<(), Refusal>>;
}

pub(crate) fn branch(deps: &Rc<Dependencies>, handle: &Rc<SessionHandle>) -> Supervisor {
    let start = {
        let (deps, handle) = (deps.clone(), handle.clone());
        move |_: &mut _| actor::SessionActor::new(deps.clone(), handle.clone())
    };
    let session =
        ChildSpec::worker(SESSION, SESSION, start).graceful().deadline(Duration::from_secs(2));
    let link = holder_link::spec(handle, deps.config.home.clone(), deps.planner.env_cache.clone());
    let described = handle.clone();
    // Children stop in reverse order, and the session actor needs the link to finish the work that it is in.
    Supervisor::new(Strategy::OneForOne)
        .child(link.describe(move |node| show_agent(&described, node)))
        .child(session.handle(&handle.actor))
}

/// Shows the agent's state on the holder link's node in `canopy tree`, as long as the link itself is running.
fn show_agent(handle: &SessionHandle, node: &mut Node) {
    let Some(View { session, .. }) = handle.feed().view.clone().filter(|_| node.state == "running")
    else {
        return;
    };
    node.restarts += session.relaunches();
    node.reason = session.phase().reason().map(Into::into).or(node.reason.take());
    node.state = session.phase().name().into();
}
