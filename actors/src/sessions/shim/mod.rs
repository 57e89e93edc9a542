//! The shim actor: the one way into a session's journal.
//!
//! While a holder lives, the shim is the link to it. Otherwise it holds the journal's lock itself, and
//! hands it to the next holder. It serves one order at a time, so an answer to [`Slot::custody`] means
//! that every earlier decision is in the journal or never will be.

mod keeper;
mod link;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use bytes::Bytes;
use canopy_journal::holder::Spawn;
use canopy_wire::{ErrorCode, Millis, Refusal};
use tokio::sync::{mpsc, oneshot};

use super::Slot;
use crate::failpoint;
use crate::metrics::series;

/// Long enough for a sync on a busy disk.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Who writes the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Custody {
    Holder,
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Recorded,
    /// The holder went away. Fold again to see whether the decision landed, and decide anew.
    Unknown,
}

type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

pub enum Order {
    Locate(Reply<Custody>),
    Commit { decision: Bytes, input: Bytes, reply: Reply<Outcome> },
    Import { decisions: Vec<(Millis, Bytes)>, reply: Reply<Outcome> },
    Launch { holder: PathBuf, spawn: Box<Spawn>, reply: Reply<()> },
    Terminate(Reply<()>),
    AbandonJournal(Reply<()>),
}

impl Message for Order {
    type Result = ();
}

pub struct Shim {
    slot: Rc<Slot>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Shim {
    pub fn new(slot: Rc<Slot>, context: &mut Context<Self>) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        context.spawn(fut::wrap_future(keeper::keep(slot.clone(), inbox)));
        Self { slot, orders }
    }
}

impl Actor for Shim {
    type Context = Context<Self>;
}

impl Handler<Order> for Shim {
    type Result = ();

    fn handle(&mut self, order: Order, _: &mut Context<Self>) {
        failpoint::pass(format_args!("shim:{}", self.slot.key));
        // The keeper lives as long as this actor.
        let _ = self.orders.send(order);
    }
}

impl Slot {
    pub async fn custody(&self, time_limit: Duration) -> Result<Custody, Refusal> {
        match self.order(Order::Locate, time_limit).await {
            // The keeper met this before it was asked, and looks again once it has told of it.
            Err(refusal) if refusal.code == ErrorCode::Storage => {
                self.order(Order::Locate, time_limit).await
            }
            found => found,
        }
    }

    pub async fn commit(&self, decision: Bytes, input: Bytes) -> Result<Outcome, Refusal> {
        let began = Instant::now();
        let order = |reply| Order::Commit { decision, input, reply };
        let outcome = self.order(order, TIMEOUT).await;
        series::SYNC_TIME.of("decision").observe(began.elapsed());
        outcome
    }

    /// Records many decisions with one sync, each under its own time. A holder cannot.
    pub async fn import(&self, decisions: Vec<(Millis, Bytes)>) -> Result<Outcome, Refusal> {
        self.order(|reply| Order::Import { decisions, reply }, TIMEOUT).await
    }

    /// Returns once the journal says how the launch went.
    pub async fn launch(&self, holder: PathBuf, spawn: Spawn) -> Result<(), Refusal> {
        self.order(|reply| Order::Launch { holder, spawn: spawn.into(), reply }, TIMEOUT).await
    }

    /// Has the holder end its agent. This needs no fold, so it works when all else has failed.
    pub async fn terminate(&self) -> Result<(), Refusal> {
        self.order(Order::Terminate, TIMEOUT).await
    }

    /// Lets go of a journal that another file has replaced. Its agent is ended, and the new file is
    /// opened as a copy.
    pub async fn abandon_journal(&self) -> Result<(), Refusal> {
        self.order(Order::AbandonJournal, TIMEOUT).await
    }

    async fn order<T>(
        &self,
        order: impl FnOnce(Reply<T>) -> Order,
        time_limit: Duration,
    ) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.shim.tell(order(reply));
        match tokio::time::timeout(time_limit, answer).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(ErrorCode::Unavailable
                .because("the link to this session's agent failed; try again")),
            Err(_) => Err(ErrorCode::Unavailable
                .because("this session's holder process does not answer; is it frozen?")),
        }
    }
}
