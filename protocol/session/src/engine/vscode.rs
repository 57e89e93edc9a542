//! Claude Code inside its own VS Code extension.
//!
//! The agent is `shim/vscode`, which hosts the extension and turns its messages into the stream-json
//! that they carry, so the lines are those of [`claude`]. What only its page understands goes by
//! a socket of its own, unread and unrecorded: logins and whole transcripts pass that way.

use super::{Profile, claude};

pub static PROFILE: Profile = Profile {
    has_page: true,
    // The program is Node, and a running session keeps its version of the extension.
    version_flag: None,
    login_status: None,
    how_to_install: "install Node.js 18 or later, which the extension runs on",
    ..claude::PROFILE
};
