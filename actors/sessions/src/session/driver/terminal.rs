//! Reads from Claude's transcript the two things that no hook of its interface tells: the earlier turns of a
//! conversation that it has switched to, and that turns were rewound.

use std::sync::Arc;

use canopy_common::off_thread;
use canopy_session::engine::claude::transcript::Tree;
use canopy_session::fold::Session;
use canopy_wire::Refusal;
use uuid::Uuid;

use super::{Checked, SessionDriver};

/// The tree of a transcript's turns, which is kept so that each check reads only what has been added.
#[derive(Default)]
pub(super) struct FollowedTranscript {
    id: Uuid,
    tree: Tree,
    /// How many of the transcript's bytes the tree has.
    length: u64,
}

impl SessionDriver {
    pub(super) async fn follow_terminal(
        &mut self,
        session: &Arc<Session>,
    ) -> Result<Checked, Refusal> {
        if session.past().has_earlier_turns {
            self.deps.registry.stop_others_on(session.conversation(), self.handle.key).await?;
            if self.import(session, true).await? {
                return Ok(Checked::Changed);
            }
        }
        let Some(transcript) = self.transcript(session).await else { return Ok(Checked::Ready) };
        let known = self
            .followed
            .take()
            .filter(|it| it.id == transcript.id && it.length <= transcript.length);
        let mut followed =
            known.unwrap_or(FollowedTranscript { id: transcript.id, ..Default::default() });
        let reader = session.clone();
        let read = off_thread(move || {
            followed.length = transcript.extend_tree(&mut followed.tree, followed.length)?;
            Ok((reader.undoing(&followed.tree.abandoned_prompts()), followed))
        });
        let Some((undoing, followed)) = self.readable(read.await) else {
            return Ok(Checked::Ready);
        };
        self.followed = Some(followed);
        match undoing {
            Some(decision) => self.commit_without_input(decision).await.map(|_| Checked::Changed),
            None => Ok(Checked::Ready),
        }
    }
}
