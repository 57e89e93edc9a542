//! Tells every part of the daemon that the daemon is exiting, and why.

use std::rc::Rc;

use tokio::sync::SetOnce;

/// Why the daemon is exiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Stopping,
    Restarting,
    /// This process replaces itself with the new binary.
    Upgrading,
}

/// The signal that the daemon is exiting. Clones share the signal.
#[derive(Clone, Default)]
pub struct ExitSignal(Rc<SetOnce<Exit>>);

impl ExitSignal {
    /// Makes the daemon exit. If the daemon is already exiting, the first reason is kept.
    pub fn leave(&self, exit: Exit) {
        let _ = self.0.set(exit);
    }

    /// Returns why the daemon is exiting, or `None` if it is not.
    pub fn reason(&self) -> Option<Exit> {
        self.0.get().copied()
    }

    pub async fn wait(&self) -> Exit {
        *self.0.wait().await
    }
}
