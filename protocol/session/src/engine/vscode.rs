//! Claude Code inside its own VS Code extension.
//!
//! The agent is `shim/vscode`, which hosts the extension and unwraps the stream-json in its messages, so the
//! lines are the same as for [`claude`]. Messages that only the extension's web page understands use a
//! separate socket. They are neither read nor recorded, since they include logins and whole transcripts.

use super::{Profile, claude};

pub static PROFILE: Profile = Profile {
    has_page: true,
    // The extension chooses Claude's arguments, so canopy cannot pass it an allowance.
    keeps_to_allowance: false,
    // The program is Node, and a running session keeps its version of the extension.
    version_flag: None,
    login_status: None,
    how_to_install: "install Node.js 18 or later, which the extension runs on",
    ..claude::PROFILE
};
