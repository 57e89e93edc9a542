//! An ntfy topic, which anyone who knows its name may read.

use canopy_config::settings::Receiver;
use serde_json::json;

use super::{Channel, Failure, Notice, Sending, http};
use crate::notifier::Notifier;

pub struct Ntfy(pub Receiver);

impl Channel for Ntfy {
    fn kind(&self) -> &'static str {
        "ntfy"
    }

    fn takes_other_machines(&self) -> bool {
        self.0.other_machines
    }

    fn send<'a>(&'a self, _: &'a Notifier, notice: &'a Notice) -> Sending<'a> {
        Box::pin(send(&self.0, notice))
    }
}

/// Posts the notice as JSON to the server's root URL, so that no text has to go into a header.
async fn send(receiver: &Receiver, notice: &Notice) -> Result<(), Failure> {
    let (title, message) = match &notice.private.detail {
        _ if !receiver.details => (notice.headline.into(), notice.subject()),
        detail if detail.is_empty() => (notice.private_headline(), notice.subject()),
        detail => (notice.private_headline(), detail.clone()),
    };
    let body = json!({
        "topic": receiver.topic(),
        "title": title,
        "message": message,
        "click": notice.link,
        "priority": if notice.is_urgent() { 4 } else { 3 },
    });
    let mut root = receiver.url.clone();
    let path = receiver.url.path().trim_end_matches('/');
    root.set_path(path.strip_suffix(receiver.topic()).unwrap_or_default());
    http::post_json(receiver, root, &body).await
}
