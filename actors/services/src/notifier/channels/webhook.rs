//! The webhook channel, which posts JSON to a URL that the user configured.

use canopy_config::settings::Receiver;
use serde_json::json;

use super::{Channel, Failure, Notice, Sending, http};
use crate::notifier::Notifier;

pub struct Webhook(pub Receiver);

impl Channel for Webhook {
    fn kind(&self) -> &'static str {
        "webhook"
    }

    fn takes_other_machines(&self) -> bool {
        self.0.other_machines
    }

    fn send<'a>(&'a self, _: &'a Notifier, notice: &'a Notice) -> Sending<'a> {
        Box::pin(send(&self.0, notice))
    }
}

async fn send(receiver: &Receiver, notice: &Notice) -> Result<(), Failure> {
    let mut body = json!({
        "state": notice.occasion.map_or(json!("test"), |occasion| json!(occasion)),
        "key": notice.key,
        "requestId": notice.request_id,
        "link": notice.link,
        "at": notice.at as f64 / 1000.0,
        // Chat services render this field as markup, so it never includes text from an agent.
        "text": format!("{}: {} {}", notice.headline, notice.subject(), notice.link),
    });
    if receiver.details {
        body["title"] = json!(notice.private.title);
        body["detail"] = json!(notice.private.detail);
    }
    http::post_json(receiver, receiver.url.clone(), &body).await
}
