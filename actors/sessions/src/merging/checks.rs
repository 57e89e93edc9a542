//! Follows the checks of a pull request.

use std::time::Duration;

use canopy_session::fold::{Decision, Session};
use canopy_shim::now;
use canopy_wire::Refusal;
use canopy_wire::acp::Content;
use canopy_wire::changes::{MergeStage, PullRequest};
use canopy_workspace::merge::{Source, cannot_merge};

use super::RunningMerge;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest pause between two reads of a pull request. The pause doubles each time, and a pull
/// request that shows no checks by the time it reaches this length is assumed to have none.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl RunningMerge<'_> {
    /// Reads the checks until all have ended, the pull request has closed, or the time for that is up.
    pub(super) async fn follow_checks(&mut self) -> Result<(), Refusal> {
        let mut pause = FIRST_PAUSE;
        while let (Some(until), Some(known)) =
            (self.merge.follows_checks_until, self.merge.status.pull_request.clone())
        {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let read = self.read_pull_request(&known.url).await.ok().flatten();
            let has_ended = |(found, is_open): &(PullRequest, bool)| {
                let has_begun = found.passed + found.failed.len() > 0 || pause == LONGEST_PAUSE;
                !is_open || (found.pending == 0 && has_begun)
            };
            let is_over = read.as_ref().is_some_and(has_ended) || now() > until;
            let found = read.map_or(known.clone(), |(found, _)| found);
            if is_over || found != known {
                let message = describe(&found);
                self.merge.status.pull_request = Some(found);
                self.merge.follows_checks_until = (!is_over).then_some(until);
                self.record_stage(MergeStage::Proposed, message).await?;
            }
        }
        Ok(())
    }

    async fn read_pull_request(&self, url: &str) -> Result<Option<(PullRequest, bool)>, Refusal> {
        let session = self.lease.view().await?.session;
        let (place, trusted) = self.merges.worktree(&session, self.environment()).await?;
        Source::open(&place, trusted, Some(&self.merge.status.into)).await?.pull_request(url).await
    }
}

fn describe(PullRequest { url, passed, pending, failed }: &PullRequest) -> String {
    let names = Vec::from_iter(failed.iter().map(|check| &*check.name)).join(", ");
    match (failed.len(), pending, passed) {
        (1.., ..) => format!("proposed in {url}, where these checks have failed: {names}"),
        (0, 1.., _) => format!("proposed in {url}, where checks are running"),
        (0, 0, 1..) => format!("proposed in {url}, where all checks have passed"),
        (0, 0, 0) => format!("proposed in {url}"),
    }
}

/// Returns the decision that tells the agent which checks of its pull request have failed.
pub fn failure_prompt(session: &Session) -> Result<Decision, Refusal> {
    let failing = session
        .merge()
        .and_then(|merge| Some((merge.asked_at, merge.status.pull_request.as_ref()?)));
    let Some((asked_at, PullRequest { url, failed, .. })) =
        failing.filter(|it| !it.1.failed.is_empty())
    else {
        return Err(cannot_merge(
            "no check of this session's pull request is known to have failed",
        ));
    };
    let list =
        String::from_iter(failed.iter().map(|check| format!("- {} {}\n", check.name, check.url)));
    let text = format!(
        "These checks of the pull request {url} have failed:\n\n{list}\nFind the cause, for which `gh run view --log-failed` may help, and fix it. Do not push."
    );
    Ok(Decision::Queue {
        reply_id: format!("checks-{asked_at}-{}", failed.len()),
        content: [Content::text(text)].into(),
        steer: false,
        at: None,
    })
}
