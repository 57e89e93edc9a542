//! Who a client is.

#[derive(Clone, Debug)]
pub enum Identity {
    /// A process of the daemon's own user, on the Unix socket. On macOS the pid is unknown if the
    /// process has already disconnected.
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
    /// Another machine on the relay. If `machine` is `None`, this daemon is acting on behalf of all of them.
    Relay {
        machine: Option<String>,
    },
}

impl Identity {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local { .. })
    }

    /// Whether the client is the machine's owner, as opposed to someone who was given a named token.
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
