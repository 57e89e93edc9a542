//! Telling every part of the daemon that it is leaving, and why.

use std::rc::Rc;

use tokio::sync::SetOnce;

/// Why the daemon is leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Stopping,
    Restarting,
    /// This process becomes the new binary.
    Upgrading,
}

/// Clones share the signal.
#[derive(Clone, Default)]
pub struct ExitSignal(Rc<SetOnce<Exit>>);

impl ExitSignal {
    /// Makes the daemon leave. If it is leaving already, the first reason stands.
    pub fn leave(&self, exit: Exit) {
        let _ = self.0.set(exit);
    }

    /// `None` while the daemon is staying.
    pub fn reason(&self) -> Option<Exit> {
        self.0.get().copied()
    }

    pub async fn wait(&self) -> Exit {
        *self.0.wait().await
    }
}
