//! Who a client is.

#[derive(Clone, Debug)]
pub enum Identity {
    /// A process of the daemon's own user, on the Unix socket. macOS cannot name one that has left.
    Local {
        pid: Option<u32>,
    },
    /// A browser that has logged in.
    Device {
        id: String,
        name: String,
    },
    Token {
        name: String,
    },
    /// Another machine on the relay or, with no name, the daemon on behalf of them all.
    Relay {
        machine: Option<String>,
    },
}

impl Identity {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local { .. })
    }

    /// The machine's owner, as opposed to whoever was given a named token.
    pub fn is_owner(&self) -> bool {
        matches!(self, Self::Local { .. } | Self::Device { .. })
    }

    pub fn device_id(&self) -> Option<&str> {
        match self {
            Self::Device { id, .. } => Some(id),
            Self::Local { .. } | Self::Token { .. } | Self::Relay { .. } => None,
        }
    }
}
