//! Being told when a session needs someone.

use uuid::Uuid;

shapes! {
    /// Someone has just typed or clicked with these sessions in sight. It holds for a minute, or
    /// until this connection reports again or closes.
    ReportPresence {
        visible: Vec<Uuid>,
        /// The client waits for this prompt's turn and will show its end, however long that takes.
        #[serde(skip_serializing_if = "Option::is_none")]
        awaiting: Option<AwaitedPrompt>,
    }
    AwaitedPrompt {
        key: Uuid,
        reply_id: String,
    }

    PushKey {}
    PublicKey {
        /// A browser's `applicationServerKey`, in base64url.
        public_key: String,
    }

    /// A browser's `PushSubscription`. It replaces that of the device which asks.
    SubscribePush {
        endpoint: String,
        keys: PushKeys,
    }
    PushKeys {
        p256dh: String,
        auth: String,
    }
    UnsubscribePush {}

    /// To the device that asks or, from any other client, by every way that is set up.
    TestNotification {}
    Deliveries {
        deliveries: Vec<Delivery>,
    }
    Delivery {
        to: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    }

    /// The payload of a Web Push.
    PushMessage {
        title: String,
        body: String,
        /// A later message with the same tag replaces this one.
        tag: String,
        key: Option<Uuid>,
        request_id: Option<String>,
        /// Absent unless `body` shows all that a button would allow.
        allow_option_id: Option<String>,
        deny_option_id: Option<String>,
    }
}
