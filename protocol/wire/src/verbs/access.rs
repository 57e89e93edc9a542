//! Who may connect from the network: tokens, and browsers that have logged in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

shapes! {
    /// The client mints the token and sends its hash, in hex.
    AddToken {
        name: String,
        sha256: String,
    }
    ListTokens {}
    Tokens {
        tokens: Vec<TokenRow>,
    }
    TokenRow {
        name: String,
        /// Unix seconds.
        created_at: u64,
    }
    /// Closes the token's connections too.
    RevokeToken {
        name: String,
    }

    ListDevices {}
    Devices {
        devices: Vec<Device>,
    }
    /// A browser that has logged in to the console.
    Device {
        id: String,
        name: String,
        /// The address that it logged in at, and the only one that its token is good for.
        origin: String,
        /// Unix seconds.
        created_at: u64,
        /// It is the one that asks.
        current: bool,
        /// It has subscribed to Web Push.
        notified: bool,
    }
    /// Closes its connections too, and ends its notifications.
    RevokeDevice {
        id: String,
    }

    /// Refused, with the reason, while the HTTP port is not open.
    ConsoleAddress {}
    ConsoleUrls {
        local: String,
        public: Option<String>,
    }
    /// The client mints a one-use login code and sends its hash, in hex.
    InviteDevice {
        sha256: String,
        kind: CodeKind,
    }
    CheckInvitation {
        sha256: String,
    }
    WithdrawInvitation {
        sha256: String,
    }
    Invitation {
        state: CodeState,
        /// Who used it.
        device_id: Option<String>,
    }

    /// The body of `POST /login`.
    LogIn {
        code: String,
        #[serde(default)]
        name: String,
    }
    /// The answer to `POST /login`.
    LoggedIn {
        token: String,
        device_id: String,
        /// The code came from `canopy pair`, which waits for notifications to be turned on.
        paired: bool,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum CodeKind {
    /// In the link of `canopy web`.
    #[default]
    Link,
    /// In the QR code of `canopy pair`.
    Scanned,
    /// The short code of `canopy pair`.
    Typed,
}

impl CodeKind {
    pub fn lifetime(self) -> Duration {
        match self {
            Self::Link => Duration::from_mins(5),
            // Time to find the phone, and to install the app.
            Self::Scanned | Self::Typed => Duration::from_mins(10),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum CodeState {
    Open,
    Used,
    /// By too many wrong guesses.
    Voided,
    /// Or withdrawn, or unknown.
    #[default]
    Expired,
}
