//! A session's branch of the tree: the [`session`] actor, which folds and decides, and the [`shim`],
//! which gets decisions into the journal. They meet in a [`Slot`], which outlives both.

pub mod cursor;
pub mod history;
pub mod launch;
pub mod session;
pub mod shim;
mod slot;

use std::rc::Rc;
use std::time::Duration;

use canopy_supervisor::{ChildSpec, Node, Strategy, Supervisor};

use crate::daemon::Daemon;

pub use slot::{Feed, Slot, View, unreadable_row};

pub const SESSION: &str = "session";

pub fn branch(daemon: &Rc<Daemon>, slot: &Rc<Slot>) -> Supervisor {
    let session = {
        let (daemon, slot) = (daemon.clone(), slot.clone());
        move |_: &mut _| session::SessionActor::new(daemon.clone(), slot.clone())
    };
    let (for_shim, described) = (slot.clone(), slot.clone());
    let shim = move |context: &mut _| shim::Shim::new(for_shim.clone(), context);
    let session =
        ChildSpec::worker(SESSION, SESSION, session).graceful().deadline(Duration::from_secs(2));
    let shim =
        ChildSpec::worker("shim", "shim", shim).describe(move |node| show_agent(&described, node));
    Supervisor::new(Strategy::OneForOne)
        .child(session.handle(&slot.session))
        .child(shim.handle(&slot.shim))
}

/// In the tree, a shim that is well stands for its agent.
fn show_agent(slot: &Slot, node: &mut Node) {
    let Some(View { session, .. }) = slot.feed().view.clone().filter(|_| node.state == "running")
    else {
        return;
    };
    node.restarts += session.relaunches();
    node.reason = session.phase().reason().map(Into::into).or(node.reason.take());
    node.state = session.phase().name().into();
}
