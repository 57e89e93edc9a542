//! The types of a terminal connection, which carries a terminal's raw bytes.

use serde::{Deserialize, Serialize};

use crate::verbs::SessionRef;

/// Opens a terminal connection, to a terminal that `open_terminal` or `open_shell` has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct AttachTerminal {
    #[serde(flatten)]
    pub session: SessionRef,
    /// Asks for the session's shell, and not for Claude's interface.
    pub shell: bool,
    pub size: TerminalSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

impl Default for TerminalSize {
    fn default() -> Self {
        Self { columns: 80, rows: 24 }
    }
}

impl TerminalSize {
    /// The nearest size that canopy supports. The upper limits bound the memory that a screen takes.
    pub fn clamped(self) -> Self {
        Self { columns: self.columns.clamp(2, 1000), rows: self.rows.clamp(2, 500) }
    }
}
