//! An actor as a child.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{self, Poll};

use actix::dev::ContextFut;
use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Message};

use crate::Handle;
use crate::role::{Exit, Instance, Outlook, Role};

/// Asks a [graceful](crate::ChildSpec::graceful) worker to stop.
///
/// It queues behind the mail already sent. The actor calls `ctx.stop()` when it is done, in the
/// handler or later, and is aborted if its [deadline](crate::ChildSpec::deadline) comes first.
#[derive(Clone, Copy, Debug)]
pub struct Shutdown;

impl Message for Shutdown {
    type Result = ();
}

type Factory<A> = Box<dyn FnMut(&mut Context<A>) -> A>;

/// The recipe for an actor.
pub struct Worker<A: Actor<Context = Context<A>>> {
    pub(crate) factory: RefCell<Factory<A>>,
    pub(crate) handle: Handle<A>,
    /// Sends [`Shutdown`]. A function, so that only graceful actors need the handler.
    pub(crate) send_shutdown: Option<fn(&Addr<A>)>,
}

impl<A: Actor<Context = Context<A>>> Role for Worker<A> {
    fn start(&self) -> Box<dyn Instance> {
        let mut context = Context::new();
        let actor = self.factory.borrow_mut()(&mut context);
        Box::new(Run {
            addr: context.address(),
            future: context.into_future(actor),
            handle: self.handle.clone(),
            send_shutdown: self.send_shutdown,
            started: false,
            stopped: false,
        })
    }

    fn announce(&self, outlook: &Outlook) {
        self.handle.announce(outlook);
    }
}

struct Run<A: Actor<Context = Context<A>>> {
    future: ContextFut<A, Context<A>>,
    /// Also keeps the actor alive: actix stops one that nobody can reach.
    addr: Addr<A>,
    handle: Handle<A>,
    send_shutdown: Option<fn(&Addr<A>)>,
    started: bool,
    stopped: bool,
}

impl<A: Actor<Context = Context<A>>> Instance for Run<A> {
    fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<Exit> {
        if Pin::new(&mut self.future).poll(cx).is_ready() {
            self.stopped = true;
            return Poll::Ready(Exit::Normal);
        }
        // Waiting mail is handed over only now, so an actor that fails to start loses none.
        if !self.started {
            self.started = true;
            self.handle.connect(&self.addr);
        }
        Poll::Pending
    }

    fn ask_to_stop(&mut self) {
        match self.send_shutdown {
            Some(send) => send(&self.addr),
            None => {
                // It will read no more mail, so keep what comes for its successor.
                self.handle.disconnect(false);
                self.future.ctx().stop();
            }
        }
    }
}

impl<A: Actor<Context = Context<A>>> Drop for Run<A> {
    fn drop(&mut self) {
        // Otherwise actix polls the actor once more as it drops it, which would run `stopping`
        // and `stopped` on whatever state a panic left behind.
        self.future.ctx().terminate();
        self.handle.disconnect(self.stopped);
    }
}
