//! Being told when a session needs someone.

use uuid::Uuid;

shapes! {
    /// Reports that someone has just typed or clicked with these sessions in view. The report lasts for
    /// `away_after` (a minute by default), or until this connection reports again or closes.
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

    /// Registers a browser's `PushSubscription`. It replaces any that the requesting device already has.
    SubscribePush {
        endpoint: String,
        keys: PushKeys,
    }
    PushKeys {
        p256dh: String,
        auth: String,
    }
    UnsubscribePush {}

    /// Sends a test notification to the requesting device. From any other client, it goes through every
    /// channel that is set up.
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
        /// The option for an "allow" button. Absent unless `body` shows everything that the button would
        /// allow.
        allow_option_id: Option<String>,
        deny_option_id: Option<String>,
    }
}
