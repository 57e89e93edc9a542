//! Folding what the daemon decided.

use std::sync::Arc;

use canopy_wire::acp::Update;
use canopy_wire::choices::{Answer, Change};
use canopy_wire::event::{Answerer, Ending, Severity, StopReason};

use crate::engine::{Input, prompt_id};
use crate::fold::lifecycle::AgentEnd;
use crate::fold::requests::OpenRequest;
use crate::fold::{AfterStop, Decision, Session, Step};
use crate::launch::Launch;

impl Session {
    pub(super) fn apply_decision(&mut self, decision: Decision, step: &mut Step) {
        match decision {
            Decision::Open(_) | Decision::StopTask { .. } => {}
            Decision::Rename { title } => self.rename(title, step),
            Decision::Seen => self.unread = false,
            Decision::Move { cwd, worktree } => self.move_to(cwd, worktree, step),
            Decision::Branch { name } => self.location.branch = Some(name),
            Decision::Diverged { prompts, conversation, resume_at } => {
                self.past.resume_at = resume_at;
                self.note_divergence(prompts, conversation, step)
            }
            Decision::Watch { watched } => {
                self.note_presence(watched, step.record.at);
                self.watched = watched;
                self.unread &= !watched;
            }
            Decision::SetAccount { account } => {
                self.account = account.into();
                step.notice(
                    Severity::Info,
                    "this session now uses the account and credentials of the shell or app that last started its agent",
                );
            }
            Decision::Switch { route } => self.switch(route, step),
            Decision::ContinueAtReset { wanted } => self.set_continue_at_reset(wanted, step),
            Decision::Continue => self.continue_after_reset(step),
            Decision::Admit(grant) => self.admit_work(grant, step),
            Decision::Wait { cause } => self.wait_for_admission(cause, step),
            Decision::AskToRaise(shortfall) => self.ask_to_raise(shortfall, step),
            Decision::ToolsFinished => self.tools_finished(step),
            Decision::ResumeTurn => self.resume_turn(step),
            Decision::Release { due } => self.release(due, step),
            Decision::Queue { reply_id, content, steer, at } => {
                self.prompts.enqueue(reply_id, content, steer && self.engine.steers(), at, step);
                if !self.prompts.paused {
                    self.life.wake();
                }
            }
            Decision::Withdraw { reply_id } => {
                self.prompts.withdraw(|prompt| prompt.reply_id == reply_id, step);
                self.stop_if_no_prompt_is_left(self.is_held_by_limits(), step);
            }
            Decision::Edit { reply_id, text } => self.prompts.edit(&reply_id, text, step),
            Decision::Steer { reply_id } => {
                if self.prompts.steer(&reply_id, self.engine.steers(), self.queue_hold().is_some())
                {
                    self.life.wake();
                }
            }
            Decision::ResumeQueue => {
                self.prompts.resume_all(step.record.at);
                if !self.prompts.queue.is_empty() {
                    self.life.wake();
                }
            }
            Decision::SendPrompt { ticket } => {
                if let Some(prompt) = self.prompts.mark_sent(ticket) {
                    if self.prompts.turn.is_none() {
                        self.recorded.last_message = Some(prompt_id(self.origin.key, ticket));
                        self.changes.sent_at = Some(step.record.at);
                    }
                    self.note_prompt_sent(&prompt.content);
                    self.note_sent(&Input::Prompt { ticket, content: &prompt.content }, step);
                }
            }
            Decision::Cancel | Decision::Interrupt => {
                self.cancel_auto_continue();
                let was_waiting = self.is_held_by_limits();
                self.end_suspended_turn(Ending::plain(StopReason::Cancelled), step);
                // A background subagent outlives a cancelled turn, so its request still needs an answer. If a
                // subagent does end with the turn, the agent itself withdraws that subagent's request.
                let spares_subagents = self.prompts.in_flight() && self.background.thinking;
                let is_ended = |open: &OpenRequest| {
                    !spares_subagents || open.request.tool_call.meta.is_empty()
                };
                if matches!(decision, Decision::Cancel) {
                    self.prompts.clear_queue(step);
                }
                self.prompts.note_cancel(step.record.at);
                self.requests.withdraw(is_ended, "the turn was cancelled", step);
                self.note_sent(&Input::Cancel, step);
                self.stop_if_no_prompt_is_left(was_waiting, step);
            }
            Decision::Answer { request_id, answer, answer_id, by } => {
                self.answer(&request_id, &answer, answer_id, by, step)
            }
            Decision::Change { change } => self.change(change, step),
            Decision::AutoReply => self.note_sent(&Input::AutoReply, step),
            Decision::WantRecap => self.want_recap(),
            Decision::SideQuery { side_query } => self.ask_side_query(side_query, step.record.at),
            Decision::DropSideQuery { number } => {
                self.end_side_query(number, Err("the model did not answer in time".into()), step)
            }
            Decision::Wake => self.life.wake(),
            Decision::Launch(launch) => self.begin_launch(*launch, step),
            Decision::Stop { reason } => {
                self.cancel_auto_continue();
                self.stop(reason, AfterStop::Rest, step);
            }
            Decision::Restart { reason } => self.stop(reason, AfterStop::Relaunch, step),
            Decision::Lost { reason } => self.agent_ended(AgentEnd::Lost(reason), step),
            Decision::BackOff { streak, until } => self.life.back_off(streak, until, step),
            Decision::Park { reason } => self.life.park(reason, step),
            Decision::Import(imported_turn) => self.import(*imported_turn, step),
            Decision::Repair(missed) => self.repair(*missed, step),
            Decision::Imported { title } => self.finish_import(title, step),
            Decision::Undone { reply_ids } => self.undo(reply_ids, step),
            Decision::TakeSnapshots { wanted } => {
                self.changes.is_on = wanted;
                self.changes.sent_at = None;
            }
            Decision::Measured(measurement) => self.record_measurement(*measurement, step),
            Decision::Rewind(rewind) => self.rewind(*rewind, step),
            Decision::Restored { total, problem } => self.finish_restore(total, problem, step),
            Decision::Comment { comment } => self.save_comment(comment),
            Decision::CommentsSent { comments } => {
                Arc::make_mut(&mut self.comments).retain(|it| !comments.contains(it))
            }
            Decision::Looked { mark } => self.changes.looked = mark.min(self.changeset_count()),
            Decision::Merge { merge } => self.set_merge(merge, step),
            Decision::OpenTerminal { options, .. } => self.open_terminal(options, step),
            Decision::Lend { process } => self.lend(process, step),
            Decision::FollowLent { conversation } => self.follow_lent(conversation, step),
            Decision::TakeBack { relaunch } => self.take_back(relaunch, step),
        }
    }

    fn begin_launch(&mut self, launch: Launch, step: &mut Step) {
        self.life.launching();
        self.budget.needs_share_note = self.admission.grant.is_some_and(|it| it.is_share);
        self.recorded = Default::default();
        self.launching_on(&launch.route);
        self.life.mcp_servers.clone_from(&launch.mcp_servers);
        self.setup.launching(&launch);
        self.terminal.launching(&launch);
        self.engine = self.engine.for_interface(launch.terminal.is_some());
        self.engine.launching(&launch);
        self.side_queries.launching();
        self.conversation = launch.conversation;
        self.life.program = launch.program;
        for notice in launch.notices {
            step.notice(Severity::Warning, notice);
        }
    }

    pub(super) fn rename(&mut self, title: String, step: &mut Step) {
        self.title = Some(title.clone());
        step.update(Update::SessionInfoUpdate { title });
    }

    fn answer(
        &mut self,
        request_id: &str,
        answer: &Answer,
        answer_id: Option<String>,
        by: Option<Answerer>,
        step: &mut Step,
    ) {
        let answered =
            self.requests.answer(request_id, &answer.option_id, answer_id, by.clone(), step);
        let Some(open) = answered else { return };
        let allows = open.request.is_allowed_by(&answer.option_id);
        self.ledger.add_answer(step.record.at, &open.request, Some(allows), by);
        if open.is_for_budget() {
            self.budget_answered(allows, step);
        } else {
            self.note_sent(
                &Input::Answer { handle: &open.handle, request: &open.request, answer },
                step,
            );
        }
    }

    fn change(&mut self, change: Change, step: &mut Step) {
        let needs_relaunch = self.needs_relaunch(&change);
        // The daemon records a change to bypass only where that is allowed.
        self.setup.may_bypass |= change.is_bypass() && !needs_relaunch;
        let number = self.setup.propose(change.clone());
        if needs_relaunch {
            self.stop("it is restarting to bypass permissions".into(), AfterStop::Relaunch, step);
        } else if self.phase().listens() {
            self.note_sent(&Input::Change { number, change: &change }, step);
        } else if !self.phase().is_held() {
            self.setup.confirm_all(step);
        }
    }

    /// Tells the engine that `input` has been sent to the agent.
    fn note_sent(&mut self, input: &Input, step: &mut Step) {
        self.run_engine(|engine, signals| engine.sent(input, signals), step);
    }
}
