//! The steps of a merge. The target is only ever advanced to a commit whose files have passed the check.

use std::fs::File;
use std::time::Duration;

use canopy_common::storage_refusal;
use canopy_session::fold::{Decision, PromptProgress, Session};
use canopy_shim::{crash, now, private, process};
use canopy_wire::acp::Content;
use canopy_wire::changes::MergeStage;
use canopy_wire::event::StopReason;
use canopy_wire::{QueueHold, Refusal};
use canopy_workspace::merge::{Obstacle, Source, cannot_merge};

use super::{RunningMerge, check_text, main_checkout};

/// How many times the agent is asked to fix something before the merge is left to a person.
const MOST_ROUNDS: u32 = 3;
/// How many times a merge may start over because the target or the worktree changed meanwhile.
const MOST_RESTARTS: u32 = 8;
/// How long a pull request's checks are followed, in milliseconds.
const FOLLOW_CHECKS_FOR: u64 = 6 * 3_600_000;
const LOCK_RETRY: Duration = Duration::from_millis(100);

enum Outcome {
    Finished,
    StartOver,
    Blocked(Obstacle),
}

impl RunningMerge<'_> {
    pub(super) async fn land(&mut self) -> Result<(), Refusal> {
        let is_after_reboot = process::boot().is_ok_and(|boot| boot != self.merge.boot);
        let mut restarts = 0;
        loop {
            if !is_after_reboot {
                self.await_fix().await?;
                self.await_turn_to_merge().await?;
            }
            let session = self.lease.view().await?.session;
            let (place, trusted) = self.merges.worktree(&session, self.environment()).await?;
            let lock = self.lock_repository().await?;
            let mut source = Source::open(&place, trusted, Some(&self.merge.status.into)).await?;
            source.lock = Some(&lock);
            let outcome = match self.merge.candidate.take() {
                Some(commit) if source.has_landed(&commit).await? => self.landed(&commit).await,
                _ if is_after_reboot => Err(cannot_merge(
                    "the machine restarted during the merge, which has left the target as it was; merge again",
                )),
                _ => self.attempt(&mut source, &session).await,
            };
            // Unlock explicitly. Closing the file is not enough, because a server that the check
            // left running has inherited the lock.
            let _ = lock.unlock();
            match outcome? {
                Outcome::Finished => return Ok(()),
                Outcome::Blocked(obstacle) => self.ask_agent(obstacle).await?,
                Outcome::StartOver if restarts == MOST_RESTARTS => {
                    return Err(cannot_merge(
                        "the worktree or the target kept changing during the check; see whether the check changes tracked files, and merge again",
                    ));
                }
                Outcome::StartOver => restarts += 1,
            }
        }
    }

    /// Makes one attempt to commit, update, check and land the branch. The caller holds the merge
    /// lock.
    async fn attempt(
        &mut self,
        source: &mut Source<'_>,
        session: &Session,
    ) -> Result<Outcome, Refusal> {
        let into = source.into.clone();
        let title = session.title();
        // If the last daemon died during the check, record the files that the check left behind.
        // Skip this if a turn has run since, because untracked files may then be the agent's work.
        if self.merge.status.stage == MergeStage::Checking
            && self.merge.turns_before_check == session.turns_ended()
        {
            self.note_check_outputs(source).await?;
        }
        self.record_stage(
            MergeStage::Updating,
            format!("committing, and bringing the branch up to date with {into}"),
        )
        .await?;
        let merge = &mut self.merge;
        if let Some(obstacle) =
            source.commit(&title, &merge.check_outputs, &mut merge.marked).await?
        {
            return Ok(Outcome::Blocked(obstacle));
        }
        merge.marked.clear();
        crash::point("merge.committed");
        let target = source.target().await?;
        // Don't merge the target into the branch of a pull request. The local target may have
        // commits that should not be pushed, and GitHub can update the branch.
        if !merge.as_pull_request
            && let Some(obstacle) = source.update(&target, &mut merge.marked).await?
        {
            return Ok(Outcome::Blocked(obstacle));
        }
        crash::point("merge.updated");
        if source.adds_nothing_to(&target).await? {
            let message = format!("{into} has all of this work already");
            self.record_stage(MergeStage::Landed, message).await?;
            return Ok(Outcome::Finished);
        }
        let checked = source.head().await?;
        let mut failure = None;
        if let Some(check) = check_text(&self.merge.check) {
            self.merge.turns_before_check = session.turns_ended();
            self.record_stage(MergeStage::Checking, format!("checking with `{check}`")).await?;
            let time_limit = self.merges.planner.config.settings().worktrees.check_timeout;
            failure = source.check(&self.merge.check, &main_checkout(session), time_limit).await;
            crash::point("merge.checked");
        }
        // The check's result applies to the commit `checked` only if nothing changed the files
        // while it ran. So start over if the session has had a turn.
        let present = self.lease.view().await?.session;
        if present.turns_ended() != session.turns_ended() || present.is_working() {
            self.record_stage(MergeStage::Waiting, "waiting for the session's turn to end".into())
                .await?;
            return Ok(Outcome::StartOver);
        }
        self.note_check_outputs(source).await?;
        if let Some(failure) = failure {
            return Ok(Outcome::Blocked(failure));
        }
        if source.head().await? != checked || !source.uncommitted().await?.is_empty() {
            return Ok(Outcome::StartOver);
        }
        if self.merge.as_pull_request {
            self.record_stage(
                MergeStage::Landing,
                format!("pushing {}, and opening a pull request", source.branch),
            )
            .await?;
            let pull_request = source.propose(&title).await?;
            crash::point("merge.proposed");
            let message = format!("proposed in {}", pull_request.url);
            self.merge.status.pull_request = Some(pull_request);
            self.merge.follows_checks_until = Some(now() + FOLLOW_CHECKS_FOR);
            return self
                .record_stage(MergeStage::Proposed, message)
                .await
                .map(|()| Outcome::Finished);
        }
        let candidate = source.candidate(&target, &checked, self.merge.squash, &title).await?;
        self.merge.candidate = Some(candidate.clone());
        self.record_stage(MergeStage::Landing, format!("advancing {into}")).await?;
        crash::point("merge.decided");
        if !source.land(&target, &candidate).await? {
            return Ok(Outcome::StartOver);
        }
        crash::point("merge.landed");
        self.landed(&candidate).await
    }

    async fn landed(&mut self, commit: &str) -> Result<Outcome, Refusal> {
        let message = format!(
            "merged into {} as {}",
            self.merge.status.into,
            commit.get(..7).unwrap_or(commit)
        );
        self.record_stage(MergeStage::Landed, message).await.map(|()| Outcome::Finished)
    }

    /// Records the files that the check wrote, so that they are not committed. All work was
    /// committed before the check, so every untracked file counts as the check's.
    async fn note_check_outputs(&mut self, source: &Source<'_>) -> Result<(), Refusal> {
        if !self.merge.check.is_empty() {
            self.merge.check_outputs = source.untracked().await?;
        }
        Ok(())
    }

    /// Records a prompt that asks the agent to remove `obstacle`. [`Self::await_fix`] sends it.
    async fn ask_agent(&mut self, obstacle: Obstacle) -> Result<(), Refusal> {
        let into = &self.merge.status.into;
        let check = check_text(&self.merge.check).unwrap_or_default();
        let (problem, details) = match obstacle {
            Obstacle::Conflict(files) => (
                format!("it conflicts with {into} in {}", files[..files.len().min(20)].join(", ")),
                format!(
                    "{into} has been merged into this worktree, and the conflicts are still there. Resolve each so that the work of both sides is kept, and remove the conflict markers. If a file has no markers, stage your choice with `git add` or `git rm`."
                ),
            ),
            Obstacle::Hook(output) => (
                "a git hook refuses the commit".into(),
                format!(
                    "Fix what it complains of. If that is the commit's message, commit the work yourself. Its output ended:\n\n{output}"
                ),
            ),
            Obstacle::Check(output) => (
                format!("the check `{check}` fails"),
                format!("Fix the cause. Its output ended:\n\n{output}"),
            ),
        };
        if self.merge.rounds == MOST_ROUNDS {
            return Err(cannot_merge(format!(
                "{problem}, and the agent has tried {MOST_ROUNDS} times; fix that in the worktree, and merge again"
            )));
        }
        self.merge.rounds += 1;
        self.merge.fix = Some(format!(
            "Your work cannot be merged yet: {problem}. {details}\n\nYou need not commit. The merge goes on when your turn ends."
        ));
        self.problem = Some(problem);
        self.record_stage(MergeStage::Fixing, self.fix_progress(None)).await?;
        crash::point("merge.blocked");
        Ok(())
    }

    /// The progress message for a fix. `hold` is what keeps the prompt that asks for it from the agent.
    fn fix_progress(&self, hold: Option<QueueHold>) -> String {
        let problem = self.problem.as_deref().unwrap_or("it cannot be merged yet");
        let round = format!("round {} of {MOST_ROUNDS}", self.merge.rounds);
        match hold {
            None => format!("{problem}; asking the agent to fix it ({round})"),
            Some(hold) => format!(
                "{problem}; the agent has not been told yet ({round}): {}",
                hold.explain(self.lease.key)
            ),
        }
    }

    /// Queues the prompt that asks the agent for a fix, if there is one, and waits for its turn to
    /// end. The prompt has a fixed id, so queuing it again after a crash does no harm.
    async fn await_fix(&mut self) -> Result<(), Refusal> {
        let Some(text) = self.merge.fix.clone() else { return Ok(()) };
        let reply_id = format!("merge-{}-{}", self.merge.asked_at, self.merge.rounds);
        let prompt = Decision::Queue {
            reply_id: reply_id.clone(),
            content: [Content::text(text)].into(),
            steer: false,
            at: None,
        };
        self.lease.propose(prompt, self.environment()).await?;
        crash::point("merge.asked");
        let outcome = |session: &Session| {
            let is_done = matches!(session.prompt_progress(&reply_id), Ok(PromptProgress::Done(_)));
            let is_over = !session.is_under_way(&reply_id) || session.phase().is_at_rest();
            is_over.then(|| is_done && session.row().last_stop_reason == Some(StopReason::EndTurn))
        };
        let hold_of = |session: &Session| {
            let progress = session.prompt_progress(&reply_id);
            session.queue_hold().filter(|_| matches!(progress, Ok(PromptProgress::Waiting)))
        };
        let is_fixed = loop {
            let session = self.lease.view().await?.session;
            if let Some(is_fixed) = outcome(&session) {
                break is_fixed;
            }
            let hold = hold_of(&session);
            let message = self.fix_progress(hold);
            if message != self.merge.status.message {
                self.record_stage(MergeStage::Fixing, message).await?;
            }
            let has_changed = |it: &Session| outcome(it).is_some() || hold_of(it) != hold;
            self.lease.until(|it| has_changed(it).then_some(())).await?;
        };
        self.merge.fix = None;
        if is_fixed {
            return Ok(());
        }
        Err(cannot_merge(
            "the agent's turn to fix it was stopped or failed; see the session, and merge again",
        ))
    }

    /// Waits until the session is idle, and every earlier merge of the repository has ended or waits for a person.
    async fn await_turn_to_merge(&self) -> Result<(), Refusal> {
        let registry = &self.merges.registry;
        let own = (self.merge.asked_at, self.lease.key);
        let goes_first = |other: &Session| {
            let merge = other.merge().filter(|it| {
                it.repository == self.merge.repository && it.status.stage.is_under_way()
            });
            merge.is_some_and(|it| (it.asked_at, other.origin().key) < own) && !other.is_asking()
        };
        let mut changes = registry.changes();
        loop {
            self.lease.until(|it| (!it.is_working() && !it.is_asking()).then_some(())).await?;
            changes.mark_unchanged();
            if !registry.resident().iter().filter_map(|it| it.session()).any(|it| goes_first(&it)) {
                return Ok(());
            }
            let _ = changes.changed().await;
        }
    }

    /// Takes the repository's merge lock. If an earlier daemon died while git or a check was
    /// running, that program holds the lock until it ends.
    async fn lock_repository(&self) -> Result<File, Refusal> {
        let config = &self.merges.planner.config;
        let name = xxhash_rust::xxh3::xxh3_64(self.merge.repository.as_os_str().as_encoded_bytes());
        let folder = config.home.data().join("merges");
        let time_limit = config.settings().worktrees.check_timeout;
        let locking = async {
            private::create_folder(&folder)?;
            loop {
                match private::try_lock(
                    private::file().open(folder.join(format!("{name:016x}.lock")))?,
                )? {
                    Some(lock) => return std::io::Result::Ok(lock),
                    None => tokio::time::sleep(LOCK_RETRY).await,
                }
            }
        };
        let stuck = |_| {
            cannot_merge(
                "a check of an earlier merge is still running in this repository; end it, and merge again",
            )
        };
        tokio::time::timeout(time_limit, locking).await.map_err(stuck)?.map_err(storage_refusal)
    }
}
