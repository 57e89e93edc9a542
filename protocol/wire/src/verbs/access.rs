//! Who may connect from the network: tokens, and browsers that have logged in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

shapes! {
    /// Adds a named token. The client generates the token, and sends its hash in hex.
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
        /// When the token was created, in Unix seconds.
        created_at: u64,
    }
    /// Revokes a token, and closes its connections.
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
        /// The address at which the device logged in. Its token is valid only there.
        origin: String,
        /// When the device logged in, in Unix seconds.
        created_at: u64,
        /// Whether this is the device that made the request.
        current: bool,
        /// Whether the device has subscribed to Web Push.
        notified: bool,
    }
    /// Revokes a device, closes its connections, and ends its notifications.
    RevokeDevice {
        id: String,
    }

    /// Asks for the console's URLs. It is refused, with the reason, while the HTTP port is not open.
    ConsoleAddress {}
    ConsoleUrls {
        local: String,
        public: Option<String>,
    }
    /// Invites a device to log in. The client generates a single-use login code, and sends its hash in hex.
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
        /// The device that used the code.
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
    /// The code in the link that `canopy web` gives.
    #[default]
    Link,
    /// The code in the QR code that `canopy pair` shows.
    Scanned,
    /// The short code of `canopy pair`.
    Typed,
}

impl CodeKind {
    pub fn lifetime(self) -> Duration {
        match self {
            Self::Link => Duration::from_mins(5),
            // Allow time to find the phone and install the app.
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
    /// The code was cancelled after too many wrong guesses.
    Voided,
    /// The code has expired, was withdrawn, or is unknown.
    #[default]
    Expired,
}
