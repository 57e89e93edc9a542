//! Folding what the agent wrote, once its engine has turned that into signals.

use canopy_wire::acp::Content;
use canopy_wire::choices::Change;
use canopy_wire::event::{Event, Severity};
use canopy_wire::limits::OPEN_REQUESTS;

use crate::engine::{AnyEngine, Signal};
use crate::fold::{AfterStop, LedgerEntry, Session, Step};

const UNWANTED_BYPASS: &str = "the agent's own settings would bypass permissions, so canopy is setting its mode to \
    `default`; to bypass, allow it (allow_bypass in config.toml) and ask for it (--permission-mode bypassPermissions)";

const RETRYING: &str = "the reply broke off, and the agent is asking for it again";

impl Session {
    pub(super) fn apply_output(&mut self, step: &mut Step) {
        self.clock.heard = step.record.at;
        // The agent is being stopped for making too many requests. Ignore any more that it sends meanwhile.
        if !self.phase().listens() && self.engine.backlog() > OPEN_REQUESTS {
            return;
        }
        let line = step.record.payload;
        self.run_engine(|engine, signals| engine.read(line, signals), step);
        if self.engine.backlog().max(self.requests.open.len()) > OPEN_REQUESTS {
            let reason = format!("the agent had over {OPEN_REQUESTS} requests unanswered at once");
            self.apply_signal(Signal::Unusable(reason), step);
        }
    }

    /// Calls the engine, and applies the signals that it gives.
    pub(super) fn run_engine(
        &mut self,
        call: impl FnOnce(&mut AnyEngine, &mut Vec<Signal>),
        step: &mut Step,
    ) {
        let mut signals = Vec::new();
        call(&mut self.engine, &mut signals);
        for signal in signals {
            self.apply_signal(signal, step);
        }
    }

    fn apply_signal(&mut self, signal: Signal, step: &mut Step) {
        let listens = self.phase().listens();
        if matches!(signal, Signal::Began(_) | Signal::Prompted(_)) {
            self.abandon_import(step);
        }
        match signal {
            // Ignore the work of an agent that is being stopped. Its turn has been closed, and it must not begin
            // another.
            Signal::Began(_)
            | Signal::Prompted(_)
            | Signal::Asked { .. }
            | Signal::Background(_)
            | Signal::Update(_)
            | Signal::Retrying
            | Signal::RequestFailed
            | Signal::AllowanceUsedUp
            | Signal::TextRetracted { .. }
                if !listens => {}
            Signal::Ready => self.life.ready(),
            Signal::Unusable(reason) if listens => self.stop(reason, AfterStop::Park, step),
            Signal::Unusable(_) => {}
            Signal::Title(title) => self.set_agent_title(title, step),
            Signal::Renamed(title) => self.rename(title, step),
            Signal::EnteredWorktree { root, branch } => self.enter_worktree(root, branch),
            Signal::Stored(id) => self.recorded.last_message = Some(id),
            Signal::OwnMessage(id) => self.past.account_for(id, step.record.at),
            Signal::Retrying => step.notice(Severity::Warning, RETRYING),
            Signal::TextRetracted { message_id, keep } => {
                step.events.push(Event::Retracted { message_id, keep })
            }
            Signal::Replied { number, reply } => self.end_side_query(number, reply, step),
            Signal::Cached { for_an_hour } => {
                self.side_queries.cache.used(for_an_hour, step.record.at)
            }
            Signal::CacheOutdated => self.side_queries.cache.forget(),
            Signal::BypassChosen => {
                self.setup.asked_for_bypass = true;
                self.setup.may_bypass = true;
            }
            Signal::Effort(effort) => self.setup.report_effort(effort, step),
            Signal::Efforts(efforts) => self.setup.efforts = efforts.into(),
            Signal::Began(Some(ticket)) => self.prompts.began(ticket, step),
            Signal::Began(None) => self.prompts.began_unprompted(step),
            Signal::Prompted(text) => {
                let reply_id =
                    format!("typed-{:x}-{}", step.record.seq, self.prompts.message_count());
                self.prompts.began_elsewhere(reply_id, [Content::text(text)].into(), step)
            }
            Signal::PromptStored(id) => self.note_stored_prompt(id),
            Signal::Viewers(count) => self.count_viewers(count, step.record.at),
            Signal::KeyPressed => self.terminal.used = step.record.at,
            Signal::AnsweredInTerminal { handle } => {
                if let Some((request, by)) = self.requests.answered_in_terminal(&handle, step) {
                    self.ledger.add_answer(step.record.at, &request, None, Some(by));
                }
            }
            Signal::Resumed(id) => self.switch_conversation(id, step),
            Signal::Dropped(ticket) => self.prompts.dropped(ticket, step),
            Signal::Returned(ticket) => self.prompts.returned(ticket),
            Signal::AllowanceUsedUp => self.suspend_turn(step),
            Signal::RequestFailed => self.outage.is_retrying = self.is_in_turn(),
            Signal::Ended(_) if self.budget.is_suspended => {}
            Signal::Ended(ending) => {
                if self.background.tasks.is_empty() {
                    self.close_open_tools(step);
                }
                if self.prompts.turn.is_some() {
                    self.note_usage_limit(&ending, step);
                    self.note_outage(&ending, step);
                }
                self.prompts.end(ending, step);
            }
            Signal::Update(update) => {
                self.outage.is_retrying = false;
                self.show(update, step)
            }
            Signal::Asked { handle, request } => {
                self.requests.ask(self.origin.key, handle, *request, step)
            }
            Signal::Retracted { handle } => {
                self.requests.withdraw(
                    |open| open.handle == handle,
                    "the agent no longer needs an answer",
                    step,
                );
            }
            Signal::Notice(severity, message) => step.notice(severity, message),
            Signal::Diagnostic(text) => self.life.add_diagnostic(&text),
            Signal::Conversation(id) if id == self.conversation => {}
            Signal::Conversation(id) => {
                self.conversation = id;
                self.remembered = false;
            }
            Signal::Remembered => self.remembered = true,
            Signal::Mode(mode) => {
                let was_bypassing = self.setup.bypasses_without_permission();
                self.setup.report_mode(mode, step);
                if self.setup.bypasses_without_permission() && !was_bypassing {
                    step.notice(Severity::Warning, UNWANTED_BYPASS);
                }
            }
            Signal::Model(model) => self.setup.report_model(model, step),
            Signal::ModelChosen(model) => self.setup.adopt(Change::Model(model), step),
            Signal::Modes(modes) => self.setup.modes = modes.into(),
            Signal::Models(models) => self.setup.models = models.into(),
            Signal::Commands(commands) => self.setup.report_commands(commands, step),
            Signal::Changed { number, refused } => self.setup.confirm(number, refused, step),
            Signal::Background(background) => {
                self.background = background;
                self.last_milestone = step.record.last();
            }
            Signal::Email(email) => self.quota.set_email(email),
            Signal::Limits(limits) => self.quota.set_limits(limits, step.record.at),
            Signal::Spent(more) => {
                self.spent += more;
                self.has_reported_cost = true;
                if more.micro_usd > 0 {
                    self.ledger.add(step.record.at, LedgerEntry::Spent(more.micro_usd));
                }
            }
        }
    }
}
