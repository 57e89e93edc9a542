//! Checks a proposed decision, and turns it into the record to append.

use canopy_wire::acp::Content;
use canopy_wire::choices::Change;
use canopy_wire::limits::{QUEUE, QUEUE_BYTES};
use canopy_wire::names::check_name;
use canopy_wire::{ErrorCode, Refusal, Seq};

use super::lent::LENT;
use super::{Decision, DecisionRecord, Phase, PromptProgress, RecapState, Session};
use crate::engine::Input;

impl Session {
    /// Checks `decision`, and returns its record, with any lines that the engine encodes for the agent.
    /// Returns `None` if there is nothing left to do.
    pub fn decide(&self, decision: Decision) -> Result<Option<DecisionRecord>, Refusal> {
        let listens = self.phase().listens();
        let with_notes;
        let input = match &decision {
            Decision::Rewind(rewind) => {
                self.check_rewind()?;
                rewind.conversation.as_ref().map(|_| Input::Quit)
            }
            Decision::Comment { comment } => {
                self.check_comment(comment)?;
                None
            }
            Decision::Looked { mark } if *mark <= self.changes.looked => return Ok(None),
            Decision::Rename { title } => {
                check_name("title", title)?;
                None
            }
            Decision::Queue { reply_id, content, .. } => {
                check_name("replyId", reply_id)?;
                if let Some((_, progress)) = self.prompts.find(reply_id) {
                    // This prompt is a repeat. The daemon that first queued it may have died, and lost the
                    // environment that came with it, so wake the session if the prompt is stuck.
                    let is_stuck =
                        progress == PromptProgress::Waiting && self.prompts.runnable() && !listens;
                    return Ok(if is_stuck { Some(Decision::Wake.into()) } else { None });
                }
                self.check_prompt_to_queue(content, None)?;
                None
            }
            Decision::Withdraw { reply_id }
                if self.prompts.queue.iter().any(|it| it.reply_id == *reply_id) =>
            {
                None
            }
            Decision::Withdraw { reply_id } => {
                return match self.prompt_progress(reply_id)? {
                    PromptProgress::Withdrawn => Ok(None),
                    PromptProgress::Waiting
                    | PromptProgress::Running { .. }
                    | PromptProgress::Done(_) => Err(ErrorCode::AlreadyStarted
                        .because("the agent already has that prompt, so it cannot be withdrawn; if its turn is still running, cancel that")),
                };
            }
            Decision::Edit { reply_id, text } if self.check_edit(reply_id, text)? => None,
            Decision::Steer { reply_id } if self.check_steer(reply_id)? => None,
            Decision::Edit { .. } | Decision::Steer { .. } => return Ok(None),
            Decision::SendPrompt { ticket } => {
                match self.prompts.queue.iter().find(|it| it.ticket == *ticket && listens) {
                    Some(prompt) => {
                        with_notes = self.with_notes(&prompt.content);
                        let content = with_notes.as_deref().unwrap_or(&prompt.content);
                        Some(Input::Prompt { ticket: *ticket, content })
                    }
                    None => return Ok(None),
                }
            }
            Decision::Cancel if self.lent_to().is_some() && self.prompts.queue.is_empty() => {
                return Err(ErrorCode::LiveElsewhere.because(format!("{LENT}; interrupt it there")));
            }
            Decision::Cancel | Decision::Interrupt
                if self.budget.is_suspended && !self.budget.awaits_tools =>
            {
                None
            }
            Decision::Cancel | Decision::Interrupt if self.is_in_turn() => Some(Input::Cancel),
            Decision::Interrupt => return Ok(None),
            Decision::StopTask { task_id } => Some(Input::StopTask { id: task_id }),
            Decision::Cancel if self.prompts.queue.is_empty() && !self.continues_at_reset() => {
                return Ok(None);
            }
            Decision::Answer { request_id, answer, answer_id, .. } => {
                answer_id.iter().try_for_each(|id| check_name("answerId", id))?;
                let Some(open) = self.requests.check(request_id, answer, answer_id.as_deref())?
                else {
                    return Ok(None);
                };
                if !open.is_for_budget() {
                    Some(Input::Answer { handle: &open.handle, request: &open.request, answer })
                } else if open.request.is_allowed_by(&answer.option_id) {
                    None
                } else {
                    Some(Input::Quit)
                }
            }
            Decision::Change { change } => self.input_for_change(change)?,
            Decision::AutoReply => Some(Input::AutoReply),
            Decision::WantRecap if self.recap_state() == RecapState::Possible => None,
            Decision::WantRecap => return Ok(None),
            Decision::SideQuery { side_query } => Some(self.side_queries.input(*side_query)),
            Decision::DropSideQuery { number } => Some(Input::DropSideQuery { number: *number }),
            Decision::Stop { .. }
                if matches!(self.phase(), Phase::Stopped { .. })
                    && !self.continues_at_reset()
                    && self.next_prompt_at().is_none() =>
            {
                return Ok(None);
            }
            Decision::Stop { .. } | Decision::Restart { .. } => Some(Input::Quit),
            Decision::Wake if listens || self.lent_to().is_some() => return Ok(None),
            Decision::OpenTerminal { options, stops_tasks } => {
                if !self.check_open_terminal(options, *stops_tasks)? {
                    return Ok(None);
                }
                Some(Input::Quit)
            }
            Decision::Switch { route } if route == self.route() => return Ok(None),
            Decision::ContinueAtReset { wanted } if !self.check_continue_at_reset(*wanted)? => {
                return Ok(None);
            }
            Decision::Admit(grant) => grant.relaunches.then_some(Input::Quit),
            Decision::Seen if !self.unread => return Ok(None),
            Decision::Open(_)
            | Decision::Seen
            | Decision::Move { .. }
            | Decision::Branch { .. }
            | Decision::Diverged { .. }
            | Decision::Switch { .. }
            | Decision::ContinueAtReset { .. }
            | Decision::Continue
            | Decision::Wait { .. }
            | Decision::AskToRaise(_)
            | Decision::ToolsFinished
            | Decision::ResumeTurn
            | Decision::Release { .. }
            | Decision::Watch { .. }
            | Decision::SetAccount { .. }
            | Decision::ResumeQueue
            | Decision::Cancel
            | Decision::Wake
            | Decision::Import(_)
            | Decision::Repair(_)
            | Decision::Imported { .. }
            | Decision::Undone { .. }
            | Decision::TakeSnapshots { .. }
            | Decision::Measured(_)
            | Decision::Restored { .. }
            | Decision::CommentsSent { .. }
            | Decision::Looked { .. }
            | Decision::Merge { .. }
            | Decision::Lend { .. }
            | Decision::FollowLent { .. }
            | Decision::TakeBack { .. }
            | Decision::Launch(_)
            | Decision::Lost { .. }
            | Decision::BackOff { .. }
            | Decision::Park { .. } => None,
        };
        let lines =
            input.filter(|_| listens).map_or(Ok(Vec::new()), |input| self.engine.encode(&input))?;
        Ok(Some(DecisionRecord { decision, lines }))
    }

    /// Whether `decision` would launch the agent. If so, the caller should first check that a launch is possible.
    pub fn wakes(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Restart { .. } | Decision::OpenTerminal { .. } => true,
            Decision::Change { change } => self.needs_relaunch(change),
            Decision::Queue { .. }
            | Decision::Steer { .. }
            | Decision::WantRecap
            | Decision::Wake => !self.phase().listens(),
            Decision::ResumeQueue => !self.phase().listens() && !self.prompts.queue.is_empty(),
            _ => false,
        }
    }

    /// Checks a prompt in full before it is queued, so that it cannot be refused after it was acknowledged. For an
    /// edit, `replacing` is the ticket of the prompt that `content` replaces.
    pub(super) fn check_prompt_to_queue(
        &self,
        content: &[Content],
        replacing: Option<Seq>,
    ) -> Result<(), Refusal> {
        if content.iter().all(|block| block.as_text().is_some_and(|text| text.trim().is_empty())) {
            return Err(ErrorCode::EmptyMessage.because("The message was empty"));
        }
        let others = || self.prompts.queue.iter().filter(|it| Some(it.ticket) != replacing);
        if others().count() >= QUEUE {
            let message = format!(
                "{QUEUE} prompts already wait in this session; let some run, or cancel them"
            );
            return Err(ErrorCode::QueueFull.because(message));
        }
        let waiting = others().flat_map(|prompt| &*prompt.content);
        if waiting.chain(content).map(Content::size).sum::<usize>() > QUEUE_BYTES {
            let limit = QUEUE_BYTES >> 20;
            let message = format!(
                "the prompts that wait in a session may hold {limit} MiB; let some run, or cancel them"
            );
            return Err(ErrorCode::QueueFull.because(message));
        }
        self.engine.for_interface(self.terminal.options.is_some()).check_prompt(content)
    }

    pub(super) fn needs_relaunch(&self, change: &Change) -> bool {
        change.is_bypass()
            && self.profile().bypasses_by_launch
            && !self.setup.offers_bypass
            && self.phase().listens()
    }

    fn input_for_change<'a>(&self, change: &'a Change) -> Result<Option<Input<'a>>, Refusal> {
        let (Change::Mode(value) | Change::Model(value) | Change::Effort(value)) = change;
        check_name("the value", value)?;
        match change {
            Change::Mode(mode) => self.profile().mode(mode)?,
            Change::Effort(effort) => self.profile().effort(effort)?,
            Change::Model(_) => {}
        }
        if !self.needs_relaunch(change) {
            return Ok(Some(Input::Change { number: self.setup.changes, change }));
        }
        if self.is_busy() {
            return Err(ErrorCode::Busy
                .because("bypassing permissions restarts the agent; wait until it is idle"));
        }
        Ok(Some(Input::Quit))
    }
}
