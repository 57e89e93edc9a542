//! A session's state, as clients and the daemon's other parts ask about it.

use std::sync::Arc;

use canopy_wire::acp::Content;
use canopy_wire::choices::DEFAULT_MODE;
use canopy_wire::event::{Activity, Request};
use canopy_wire::money::to_dollars;
use canopy_wire::verbs::{Disposition, Sent, Status};
use canopy_wire::{ErrorCode, QueuedPrompt, Refusal, Row, Seq, Snapshot, Waiting};

use super::prompts::Prompt;
use super::{Phase, PromptProgress, Session, Span};
use crate::engine::Gauge;

/// The most characters in a title that is generated, or taken from the first prompt.
pub const TITLE_CHARS: usize = 60;
/// How many bytes of text a listing of the queue holds. Past that, each prompt gets only `PREVIEW` bytes.
const QUEUE_TEXT: usize = canopy_wire::limits::TEXT_PIECE;
const PREVIEW: usize = 1024;

/// Makes a title from the first prompt, for a conversation that has no other.
pub fn title_from(prompt: &str) -> String {
    if prompt.is_empty() { "Untitled".into() } else { prompt.chars().take(TITLE_CHARS).collect() }
}

impl Session {
    pub fn gauge(&self) -> Gauge {
        self.engine.gauge()
    }

    pub fn queue_depth(&self) -> usize {
        self.prompts.queue.len()
    }

    /// The ticket of the prompt that is to go to the agent next.
    pub fn next_ticket(&self) -> Option<Seq> {
        self.prompts.next().map(|prompt| prompt.ticket)
    }

    pub fn title(&self) -> String {
        match (self.title.as_ref().or(self.agent_title.as_ref()), self.prompts.first.as_str()) {
            (Some(title), _) => title.clone(),
            (None, prompt) => title_from(prompt),
        }
    }

    /// The session's row in a listing. The caller fills in what depends on the connections, the clock, the
    /// settings and other sessions.
    pub fn row(&self) -> Row {
        let cwd = &self.origin.cwd;
        let worktree = self.origin.worktree.as_ref();
        let project = worktree.map_or(cwd, |worktree| &worktree.repository);
        Row {
            key: self.origin.key,
            resume_id: self.conversation.clone(),
            session_id: self.conversation.clone(),
            named: self.title.is_some(),
            title: self.title(),
            project: project
                .file_name()
                .unwrap_or(project.as_os_str())
                .to_string_lossy()
                .into_owned(),
            cwd: self.folder().into(),
            opened_in: Some(cwd.clone()).filter(|cwd| cwd != self.folder()),
            worktree_branch: self.worktree_branch().map(Into::into),
            repository: worktree.map(|worktree| worktree.repository.clone()),
            needs_you: (self.unread && !self.is_working()) || self.queue_hold().is_some(),
            last_stop_reason: self.last_stop_reason,
            changes: Some(self.changes.total).filter(|total| total.files > 0),
            merge: self.merge_status(),
            ssh_host: self.origin.host.clone(),
            page: self.profile().has_page,
            state: self.activity(),
            running: self.life.run.is_some() || self.lent_to().is_some(),
            in_terminal: self.terminal.options.is_some() || self.lent_to().is_some(),
            clients: 0,
            started_at: self.clock.opened / 1000,
            last_active_at: self.clock.active / 1000,
            last_active_ms: self.clock.active,
            first_prompt: self.prompts.first.clone(),
            model: self.setup.model().unwrap_or_default().into(),
            message_count: self.prompts.message_count(),
            turns_ended: self.turns_ended(),
            permission_mode: self.setup.choices.mode.as_deref().unwrap_or(DEFAULT_MODE).into(),
            agent: self.origin.agent.clone(),
            pid: self.agent().or(self.lent_to()).map(|agent| agent.pid),
            holder_pid: self.life.run.as_ref().map(|run| run.holder.pid),
            parked: matches!(self.phase(), Phase::Parked { .. }),
            stalled: false,
            interrupted: self.prompts.interrupted,
            account_id: self
                .route()
                .account_id()
                .filter(|_| !self.route().is_default())
                .map(Into::into),
            provider_id: self.route().provider_id().map(Into::into),
            switching: self.is_switching(),
            limit_resets_at: self.limit_resets_at(),
            continues_at_reset: self.continues_at_reset(),
            retry_at: self.outage.retry_at.map(|at| at.div_ceil(1000)),
            retrying: self.outage.is_retrying,
            cost_usd: self.cost().map(to_dollars),
            cost_incomplete: self.has_reported_cost && self.has_unreported_turns,
            budget_usd: self.budget(None).map(|(_, budget)| to_dollars(budget)),
            waiting: self.wait_cause().map(|cause| Waiting { cause, position: 1 }),
            next_prompt_at: self.next_prompt_at().map(|at| at.div_ceil(1000)),
            schedule: self.origin.schedule.clone(),
            reason: self
                .phase()
                .reason()
                .map(Into::into)
                .or_else(|| self.life.run.as_ref()?.link_lost.clone())
                .or_else(|| Some(self.queue_hold()?.description().into())),
            ..Row::default()
        }
        .with_needs_you()
    }

    /// A value that changes whenever the snapshot does, and is much cheaper to compare.
    pub fn snapshot_version(&self) -> (Seq, Activity, bool) {
        (self.last_milestone, self.activity(), *self.phase() == Phase::Running)
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            title: self.title(),
            cwd: self.folder().into(),
            state: self.activity(),
            reason: self.phase().reason().map(Into::into),
            mode: self.setup.choices.mode.clone(),
            model: self.setup.model().map(Into::into),
            effort: self.setup.choices.effort.clone(),
            modes: self.setup.modes.to_vec(),
            models: self.setup.models.to_vec(),
            efforts: self.setup.efforts.to_vec(),
            ready: *self.phase() == Phase::Running,
            commands: self.setup.commands.to_vec(),
            turn_running: self.prompts.turn.is_some(),
            queue: self.queue(),
            queue_paused: self.prompts.paused,
            queue_held: self.queue_hold(),
            waits_for: self.wait_cause(),
            requests: self.requests().cloned().collect(),
            tasks: self.tasks().cloned().collect(),
            comments: self.comments.to_vec(),
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Arc<Request>> {
        self.requests.open.iter().map(|open| &open.request)
    }

    /// Whether the request is open in this session, or was closed recently.
    pub fn has_asked(&self, request_id: &str) -> bool {
        self.requests.knows(request_id)
    }

    /// The prompts that wait, in the order that they will run.
    pub fn queue(&self) -> Vec<QueuedPrompt> {
        let steering = self.prompts.sent_to_agent.iter().filter(|prompt| prompt.steer);
        let mut budget = QUEUE_TEXT;
        let view = |prompt: &Arc<Prompt>| {
            let mut view = QueuedPrompt {
                reply_id: prompt.reply_id.clone(),
                at: prompt.held_until.map(|at| at.div_ceil(1000)),
                ..QueuedPrompt::default()
            };
            let pieces = prompt
                .content
                .iter()
                .filter_map(Content::as_text)
                .flat_map(|text| ["\n", text])
                .skip(1);
            for piece in pieces {
                let kept =
                    piece.floor_char_boundary(budget.max(PREVIEW).saturating_sub(view.text.len()));
                view.text.push_str(&piece[..kept]);
                view.text_truncated |= kept < piece.len();
            }
            budget = budget.saturating_sub(view.text.len());
            view
        };
        steering.chain(&self.prompts.queue).map(view).collect()
    }

    pub fn prompt_progress(&self, reply_id: &str) -> Result<PromptProgress, Refusal> {
        self.find_prompt(reply_id).map(|(_, progress)| progress)
    }

    /// Whether the prompt is waiting or running.
    pub fn is_under_way(&self, reply_id: &str) -> bool {
        matches!(
            self.prompt_progress(reply_id),
            Ok(PromptProgress::Waiting | PromptProgress::Running { .. })
        )
    }

    /// The acknowledgement of a prompt, which is the same however often it is sent.
    pub fn receipt(&self, reply_id: &str) -> Result<Sent, Refusal> {
        let (ticket, progress) = self.find_prompt(reply_id)?;
        let place = self.prompts.queue.iter().position(|prompt| prompt.ticket == ticket);
        let behind_others = place.is_some_and(|place| {
            let joins = self.prompts.queue[place].steer && self.prompts.turn.is_some();
            let is_behind = self.prompts.queue.iter().take(place).any(|it| it.held_until.is_none());
            let must_wait = is_behind || self.prompts.in_flight() || self.queue_hold().is_some();
            self.prompts.queue[place].held_until.is_some()
                || must_wait && (!joins || self.runs_in_terminal())
        });
        let disposition = if progress == PromptProgress::Waiting && behind_others {
            Disposition::Queued
        } else {
            Disposition::Injected
        };
        let queue_held = self.queue_hold().filter(|_| place.is_some());
        Ok(Sent {
            disposition,
            reply_id: reply_id.into(),
            after: ticket - 1,
            queue_held,
            ..Sent::default()
        })
    }

    /// The prompt that will be the last to finish, unless the queue changes.
    pub fn last_prompt(&self) -> Option<&str> {
        self.prompts.last_to_run()
    }

    pub fn last_begun_prompt(&self) -> Option<&str> {
        self.prompts.last_begun()
    }

    pub fn last_ended_prompt(&self) -> Option<&str> {
        self.prompts.last_ended()
    }

    pub fn status(&self, reply_id: Option<&str>) -> Result<Status, Refusal> {
        let progress = reply_id.map(|id| self.prompt_progress(id)).transpose()?;
        Ok(Status {
            state: self.turn_state(),
            turn_done: progress.is_none_or(|progress| matches!(progress, PromptProgress::Done(_))),
            reply_id: reply_id.map(Into::into),
            queue: self.queue(),
            queue_paused: self.prompts.paused,
            queue_held: self.queue_hold(),
            parked: matches!(self.phase(), Phase::Parked { .. }),
            withdrawn: progress == Some(PromptProgress::Withdrawn),
            last_stop_reason: self.last_stop_reason,
            reason: self.phase().reason().map(Into::into),
            ..Status::default()
        })
    }

    /// The number that the next change of mode, model or effort will have.
    pub fn next_change(&self) -> u64 {
        self.setup.changes
    }

    /// Whether the agent accepted or refused the change. `None` until it has answered.
    pub fn outcome_of_change(&self, number: u64) -> Option<Result<(), Refusal>> {
        if self.setup.unconfirmed.iter().any(|(it, _)| *it == number) {
            return None;
        }
        let refusal = self.setup.refusals.iter().find(|(it, _)| *it == number);
        Some(refusal.map_or(Ok(()), |(_, why)| Err(ErrorCode::AgentRefused.because(why))))
    }

    pub fn turns_ended(&self) -> usize {
        self.prompts.ended.len()
    }

    /// Returns the cursor after which the last `turns` turns before the cursor `until` begin.
    pub fn cursor_for_last(&self, turns: usize, until: Seq) -> Seq {
        let running = self.prompts.turn.as_ref().map(|turn| Span(turn.after, self.head));
        let mut earlier = self
            .prompts
            .ended
            .iter()
            .copied()
            .chain(running)
            .rev()
            .skip_while(|span| span.0 >= until);
        let Some(skipped) = turns.checked_sub(1) else { return until };
        match (earlier.nth(skipped), earlier.next()) {
            // Start at the end of the previous turn, to include the events between the two turns.
            (Some(first), Some(before)) => first.0.min(before.1),
            _ => 0,
        }
    }

    fn find_prompt(&self, reply_id: &str) -> Result<(Seq, PromptProgress), Refusal> {
        self.prompts
            .find(reply_id)
            .ok_or_else(|| ErrorCode::UnknownReplyId.because("unknown reply id"))
    }
}
