//! The actor of one client's connection.
//!
//! After the connection's first line ([`opening`]), three things run concurrently: [`serving`] reads requests
//! and runs their verbs, an [`attachment`] streams a session's events, and [`pushes`] sends what the client
//! has subscribed to. A connection to a session on another machine goes through the [`gateway`], and
//! a [`terminal`] connection carries nothing but its terminal.

mod attachment;
mod gateway;
mod opening;
mod page;
mod pushes;
mod serving;
mod terminal;
mod transport;

use std::ops::Deref;
use std::rc::Rc;

use actix::prelude::*;
use canopy_api::Api;
use canopy_api::caller::ProgressSink;
use canopy_common::exit::Exit;
use canopy_supervisor::Shutdown;
use canopy_wire::{FromDaemon, Refusal};
use futures_util::future::LocalBoxFuture;
use opening::Opened;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Mutex, SetOnce};
use transport::{Gone, Inbox, Outbox};

pub use opening::too_many_clients;
pub use transport::Transport;

pub struct Connection(Rc<Client>);

impl Connection {
    /// Starts serving a client. Without `has_room`, the client is only told that too many are connected.
    pub fn new(
        api: Rc<Api>,
        transport: Transport,
        has_room: bool,
        context: &mut Context<Self>,
    ) -> Self {
        let (client, mut inbox) = Client::new(api, transport);
        let client = Rc::new(client);
        let this = Self(client.clone());
        let conversation = async move {
            if let Err(End::With(frame)) = client.run_connection(&mut inbox, has_room).await {
                let _ = client.outbox.send(&frame).await;
                client.outbox.finish().await;
                inbox.discard_rest().await;
            }
        };
        context.spawn(conversation.into_actor(&this).map(|(), _, context| context.stop()));
        this
    }
}

impl Actor for Connection {
    type Context = Context<Self>;
}

impl Handler<Shutdown> for Connection {
    type Result = ();

    fn handle(&mut self, _: Shutdown, context: &mut Context<Self>) {
        let client = self.0.clone();
        let announce_exit = async move {
            let frame = match client.api.exit.reason() {
                Some(Exit::Stopping) => FromDaemon::DaemonStopping,
                Some(Exit::Restarting | Exit::Upgrading) => FromDaemon::DaemonRestarting,
                None => return,
            };
            let _ = client.outbox.send(&frame).await;
        };
        context.spawn(announce_exit.into_actor(self).map(|(), _, context| context.stop()));
    }
}

/// The state that all the concurrent work on one connection shares.
struct Client {
    api: Rc<Api>,
    outbox: Rc<Outbox>,
    as_caller: canopy_api::caller::Caller,
    /// The socket of the agent's web page, if the client has joined one. The client's lines that
    /// are not requests are written to it.
    page: SetOnce<Mutex<OwnedWriteHalf>>,
}

impl Deref for Client {
    type Target = canopy_api::caller::Caller;

    fn deref(&self) -> &Self::Target {
        &self.as_caller
    }
}

impl ProgressSink for Outbox {
    fn report<'a>(&'a self, frame: &'a FromDaemon) -> LocalBoxFuture<'a, ()> {
        Box::pin(async { drop(self.send(frame).await) })
    }
}

impl Client {
    fn new(api: Rc<Api>, Transport { inbox, outbox, identity }: Transport) -> (Self, Inbox) {
        let outbox = Rc::new(outbox);
        let as_caller = canopy_api::caller::Caller::new(&api, identity, Some(outbox.clone()));
        (Self { api, outbox, as_caller, page: SetOnce::new() }, inbox)
    }

    async fn run_connection(&self, inbox: &mut Inbox, has_room: bool) -> Result<(), End> {
        let attachment = match opening::open(self, inbox, has_room).await? {
            Opened::Control => None,
            Opened::Session(attachment) => Some(attachment),
            Opened::Terminal(attach) => {
                return Err(Box::pin(terminal::serve(self, inbox, attach)).await);
            }
            Opened::Elsewhere { machine, attach, line } => {
                return Box::pin(gateway::attach(self, inbox, &machine, *attach, line)).await;
            }
        };
        let events = async {
            match attachment {
                Some(attachment) => attachment.stream(self).await,
                None => std::future::pending().await,
            }
        };
        let streams = async {
            tokio::select! {
                biased;
                end = events => end,
                Gone = pushes::push(self) => End::Gone,
            }
        };
        // Box the future, because otherwise every connection would reserve memory for it twice.
        serving::serve(self, inbox, Box::pin(streams)).await
    }
}

/// Why a connection ends.
enum End {
    /// The client has left, so there is nobody to tell.
    Gone,
    /// Send this frame to the client, and then close the connection.
    With(Box<FromDaemon>),
}

impl From<Gone> for End {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

impl End {
    fn error(Refusal { code, message }: Refusal) -> Self {
        Self::With(FromDaemon::Error { message, error_code: code }.into())
    }

    fn hello_error(Refusal { code, message }: Refusal) -> Self {
        Self::With(FromDaemon::HelloError { message, error_code: code }.into())
    }

    fn attach_error(Refusal { code, message }: Refusal) -> Self {
        Self::With(FromDaemon::AttachError { message, error_code: code }.into())
    }
}
