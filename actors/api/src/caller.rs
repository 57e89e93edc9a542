//! Whoever makes requests: a client's connection, another machine on the relay, or a job.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use canopy_fleet::peers::PeerChannels;
use canopy_services::access::Identity;
use canopy_services::presence::ClientPresence;
use canopy_sessions::session::SessionHandle;
use canopy_wire::FromDaemon;
use futures_util::future::LocalBoxFuture;
use tokio::sync::{SetOnce, watch};
use uuid::Uuid;

use crate::Api;
use crate::lanes::Lanes;

/// What one caller's requests have in common.
pub struct Caller {
    pub identity: Identity,
    pub lanes: Lanes,
    /// The session that a request means when it names none.
    pub attached: Cell<Option<Uuid>>,
    /// The other machine that has the attached session.
    pub attached_on: RefCell<Option<String>>,
    /// The caller is another machine's daemon, so nothing of its is passed on again.
    pub is_forwarded: Cell<bool>,
    pub peer_channels: PeerChannels,
    pub subscription: SetOnce<Subscription>,
    pub usage: SetOnce<Usage>,
    pub(crate) client_presence: Rc<ClientPresence>,
    progress: Option<Rc<dyn ProgressSink>>,
}

/// Takes the frames that tell how a long request is getting on.
pub trait ProgressSink {
    fn report<'a>(&'a self, frame: &'a FromDaemon) -> LocalBoxFuture<'a, ()>;
}

impl Caller {
    pub fn new(api: &Api, identity: Identity, progress: Option<Rc<dyn ProgressSink>>) -> Self {
        Self {
            identity,
            lanes: Lanes::default(),
            attached: Cell::new(None),
            attached_on: RefCell::default(),
            is_forwarded: Cell::new(false),
            peer_channels: PeerChannels::default(),
            subscription: SetOnce::new(),
            usage: SetOnce::new(),
            client_presence: api.presence.client_presence(),
            progress,
        }
    }

    pub(crate) async fn report(&self, frame: FromDaemon) {
        if let Some(progress) = &self.progress {
            progress.report(&frame).await;
        }
    }
}

/// A caller's wish to hear of every change to the list of sessions.
pub struct Subscription {
    pub roster: watch::Receiver<Bytes>,
    pub all_machines: bool,
}

/// Whose limits the client wants.
pub enum Usage {
    /// `usage_state`.
    AllAccounts,
    /// `usage`, for whichever account the session is on.
    Session(Rc<SessionHandle>),
}

impl Usage {
    /// The one account that is wanted, if it is a session's.
    pub fn account(&self) -> Option<String> {
        match self {
            Self::AllAccounts => None,
            Self::Session(handle) => {
                let session = handle.session().filter(|it| it.origin().host.is_none())?;
                session.route().account_id().map(Into::into)
            }
        }
    }

    /// Returns once the session is on another account than this.
    pub async fn leaves(&self, account: &Option<String>) {
        let Self::Session(handle) = self else { return std::future::pending().await };
        let mut feed = handle.follow();
        while self.account() == *account && feed.changed().await.is_ok() {}
    }
}
