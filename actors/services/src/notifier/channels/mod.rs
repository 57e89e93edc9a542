//! The ways to reach a person. To add one, implement [`Channel`] in a module and list it in [`all`].

mod desktop;
mod http;
mod ntfy;
mod vapid;
mod web_push;
mod webhook;

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tracing::warn;

use super::Notice;
use crate::notifier::Notifier;

pub use vapid::PushIdentity;
pub use web_push::Subscription;

pub trait Channel {
    /// The kind of channel, used as a metrics label.
    fn kind(&self) -> &'static str;

    /// An id that distinguishes this channel from others of the same kind.
    fn id(&self) -> &str {
        self.kind()
    }

    /// The name that is shown to people.
    fn name(&self) -> &str {
        self.kind()
    }

    /// Whether this channel also receives notifications about other machines' sessions.
    fn takes_other_machines(&self) -> bool {
        true
    }

    fn send<'a>(&'a self, notifier: &'a Notifier, notice: &'a Notice) -> Sending<'a>;
}

pub type Sending<'a> = LocalBoxFuture<'a, Result<(), Failure>>;

/// Why a notice was not delivered. The message never includes a URL, because the URLs are secrets.
pub enum Failure {
    /// The notice certainly did not arrive, and a retry may succeed after at least this delay.
    Temporary(String, Duration),
    /// The address no longer exists.
    Gone(String),
    Final(String),
}

impl Failure {
    pub fn cause(self) -> String {
        let (Self::Temporary(cause, _) | Self::Gone(cause) | Self::Final(cause)) = self;
        cause
    }
}

/// Returns every channel that is currently set up.
pub async fn all(notifier: &Notifier) -> Vec<Rc<dyn Channel>> {
    fn shared(channel: impl Channel + 'static) -> Rc<dyn Channel> {
        Rc::new(channel)
    }
    let notify = notifier.config.settings().notify.clone();
    let configured = [
        notify.desktop.then_some(desktop::Desktop).map(shared),
        notify.ntfy.map(ntfy::Ntfy).map(shared),
        notify.webhook.map(webhook::Webhook).map(shared),
    ];
    let pushes = notifier.devices.subscribers().await.inspect_err(|it| warn!("no Web Push: {it}"));
    let pushes = pushes.into_iter().flatten().map(web_push::WebPush).map(shared);
    configured.into_iter().flatten().chain(pushes).collect()
}
