//! Builds the `status` frames of a session connection. The status is recomputed only when the
//! session itself changes.

use std::path::Path;

use canopy_common::off_thread;
use canopy_session::engine::Gauge;
use canopy_session::fold::Session;
use canopy_wire::{Millis, StatusLine};
use canopy_workspace::head;

#[derive(Default)]
pub struct Status {
    last_inputs: Option<(Gauge, (Millis, usize, u64))>,
    sent: Option<StatusLine>,
}

impl Status {
    /// Returns the session's status line if it differs from the one last sent to the client.
    pub async fn line_if_changed(&mut self, session: &Session) -> Option<StatusLine> {
        let inputs = (session.gauge(), session.file_change_marker());
        if self.last_inputs.replace(inputs) == Some(inputs) {
            return None;
        }
        let line = of(session).await;
        (self.sent.replace(line.clone()).as_ref() != Some(&line)).then_some(line)
    }
}

pub async fn of(session: &Session) -> StatusLine {
    let row = session.row();
    let (vcs, branch) = match row.ssh_host {
        Some(_) => Default::default(),
        None => off_thread(move || checkout(&row.cwd)).await,
    };
    StatusLine { vcs: vcs.into(), branch, remote_host: row.ssh_host, ..session.gauge().into() }
}

/// Returns the version control system that manages `folder`, and the current branch, or the commit
/// if there is no branch.
fn checkout(folder: &Path) -> (&'static str, String) {
    let in_root = |root: &Path| {
        let vcs =
            [("jj", ".jj"), ("git", ".git")].into_iter().find(|it| root.join(it.1).exists())?;
        Some((vcs.0, head::branch_or_commit(root).unwrap_or_default()))
    };
    folder.ancestors().find_map(in_root).unwrap_or_default()
}
