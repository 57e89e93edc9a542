//! An address that outlives restarts.

use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, mem};

use actix::{Actor, Addr, Context, Handler, Message};
use tokio::sync::oneshot;

use crate::role::Outlook;

/// How many messages may wait for a child before `tell` drops further ones.
const BACKLOG_LIMIT: usize = 1024;

/// Reaches whichever actor currently runs as one child.
///
/// Every restart makes a new [`Addr`]; the supervisor keeps the handle pointed at it. Make handles
/// first and [attach](crate::ChildSpec::handle) them afterwards, so that siblings can hold each
/// other's. Once its child is removed, a handle can be attached to another.
///
/// While the child is yet to start, or is restarting, messages wait here. They are delivered in
/// order after [`Actor::started`] has returned.
pub struct Handle<A: Actor>(Rc<RefCell<Slot<A>>>);

struct Slot<A: Actor> {
    addr: Option<Addr<A>>,
    outlook: Outlook,
    /// Whether the latest actor stopped, as opposed to panicking or being aborted.
    stopped_cleanly: bool,
    backlog: Vec<Delivery<A>>,
}

type Delivery<A> = Box<dyn FnOnce(Result<&Addr<A>, SendError>)>;

/// Why [`Handle::send`] has no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// The child, or a supervisor above it, is parked for this reason. Nothing was delivered.
    #[error("the actor is parked: {0}")]
    Parked(String),
    /// The child has stopped, before it replied, and no restart is due.
    #[error("the actor has stopped")]
    Stopped,
    /// The actor died while the message was with it, and may have acted on it.
    #[error("the actor crashed before it replied")]
    Crashed,
}

impl<A: Actor> Handle<A> {
    /// Makes a handle whose child is yet to come.
    pub fn new() -> Self {
        Self(Rc::new(RefCell::new(Slot {
            addr: None,
            outlook: Outlook::Expected,
            stopped_cleanly: false,
            backlog: Vec::new(),
        })))
    }

    pub(crate) fn connect(&self, addr: &Addr<A>) {
        let mut slot = self.0.borrow_mut();
        slot.addr = Some(addr.clone());
        slot.stopped_cleanly = false;
        drop(slot);
        self.flush();
    }

    pub(crate) fn disconnect(&self, stopped_cleanly: bool) {
        let mut slot = self.0.borrow_mut();
        slot.addr = None;
        slot.stopped_cleanly = stopped_cleanly;
    }

    pub(crate) fn announce(&self, outlook: &Outlook) {
        self.0.borrow_mut().outlook = outlook.clone();
        self.flush();
    }

    /// Where a message goes now, or `None` if it has to wait.
    fn route(&self) -> Option<Result<Addr<A>, SendError>> {
        let slot = self.0.borrow();
        match (&slot.addr, &slot.outlook) {
            (Some(addr), _) => Some(Ok(addr.clone())),
            (None, Outlook::Expected) => None,
            (None, Outlook::Parked(reason)) => Some(Err(SendError::Parked(reason.clone()))),
            (None, Outlook::Stopped) => Some(Err(SendError::Stopped)),
        }
    }

    fn dispatch(&self, deliver: impl FnOnce(Result<&Addr<A>, SendError>) + 'static) {
        match self.route() {
            Some(route) => deliver(route.as_ref().map_err(SendError::clone)),
            None => self.0.borrow_mut().backlog.push(Box::new(deliver)),
        }
    }

    fn flush(&self) {
        let Some(route) = self.route() else { return };
        let backlog = mem::take(&mut self.0.borrow_mut().backlog);
        for deliver in backlog {
            deliver(route.as_ref().map_err(SendError::clone));
        }
    }

    fn explain_lost_reply(&self) -> SendError {
        let slot = self.0.borrow();
        if slot.stopped_cleanly && slot.outlook == Outlook::Stopped {
            SendError::Stopped
        } else {
            SendError::Crashed
        }
    }
}

impl<A: Actor<Context = Context<A>>> Handle<A> {
    /// Sends a message, at most once, and waits for the reply.
    ///
    /// As with [`Addr::send`], the message takes its place in line at the call, and is withdrawn
    /// if the future is dropped before its turn. The future does not borrow the handle.
    pub fn send<M>(
        &self,
        message: M,
    ) -> impl Future<Output = Result<M::Result, SendError>> + use<A, M>
    where
        A: Handler<M>,
        M: Message<Result: Send> + Send + 'static,
    {
        let (posted, request) = oneshot::channel();
        self.dispatch(move |route| {
            // A full mailbox holds back only an address that has sent before, so a new clone
            // always queues at once, which keeps the order.
            let _ = posted.send(route.map(|addr| addr.clone().send(message)));
        });
        let handle = self.clone();
        async move {
            let request = request.await.unwrap_or(Err(SendError::Stopped))?;
            request.await.map_err(|_| handle.explain_lost_reply())
        }
    }

    /// Sends a message and forgets it.
    ///
    /// It is lost if the child is parked or stopped, if the actor dies before its turn, or if
    /// 1,024 messages already wait for the child to start.
    pub fn tell<M>(&self, message: M)
    where
        A: Handler<M>,
        M: Message<Result: Send> + Send + 'static,
    {
        if self.0.borrow().backlog.len() < BACKLOG_LIMIT {
            self.dispatch(move |route| {
                if let Ok(addr) = route {
                    addr.do_send(message);
                }
            });
        }
    }
}

impl<A: Actor> Clone for Handle<A> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<A: Actor> Default for Handle<A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<A: Actor> fmt::Debug for Handle<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("connected", &self.0.borrow().addr.is_some()).finish()
    }
}
