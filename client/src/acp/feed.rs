//! Forwards a session's events to the editor, reading them no faster than the editor takes them.

use std::rc::Rc;

use canopy_wire::Snapshot;
use canopy_wire::acp::{Chunk, Meta, Update};
use canopy_wire::event::{AgentState, Event, Severity};
use canopy_wire::prompt::started_by;

use super::options::Options;
use super::rpc::RpcError;
use super::tab::Tab;
use crate::{Control, Error, Follower, SessionUpdate, Since};

pub struct Feed {
    tab: Rc<Tab>,
    follower: Follower,
    /// Whether events are live. A request in the history may be answered by a later event, so it
    /// gets no dialog.
    caught_up: bool,
}

impl Feed {
    pub fn new(tab: Rc<Tab>, since: Since) -> Self {
        let follower = Follower::relay(tab.shared.daemon.clone(), tab.key, since);
        Self { tab, follower, caught_up: false }
    }

    /// Reads the session's events up to the present, and returns its state at that point. The events are sent to the
    /// editor only with `shows_history`.
    pub async fn replay(&mut self, shows_history: bool) -> Result<Box<Snapshot>, Error> {
        loop {
            match self.follower.next().await? {
                SessionUpdate::Events { events, .. } => {
                    for event in events {
                        let stranded = self.tab.prompts.borrow_mut().observe(&event);
                        if shows_history {
                            self.show_history(event).await;
                        }
                        self.settle_prompts(stranded).await;
                    }
                }
                SessionUpdate::CaughtUp { state, .. } => {
                    self.caught_up = true;
                    self.tab.options.replace(Options::of(&state));
                    return Ok(state);
                }
                SessionUpdate::State(_)
                | SessionUpdate::Status(_)
                | SessionUpdate::Attached { .. }
                | SessionUpdate::Disconnected { .. } => {}
            }
        }
    }

    pub async fn run(mut self) {
        let error = loop {
            match self.follower.next().await {
                Ok(SessionUpdate::Events { events, .. }) => {
                    for event in events {
                        self.pass_on(event).await;
                    }
                }
                Ok(SessionUpdate::CaughtUp { state, .. }) => {
                    self.caught_up = true;
                    self.show_options(&state).await;
                    self.tab.dialogs.sync_with(&self.tab, &state.requests).await;
                }
                Ok(SessionUpdate::State(state)) => self.show_options(&state).await,
                Ok(SessionUpdate::Status(_) | SessionUpdate::Attached { .. }) => {}
                Ok(SessionUpdate::Disconnected { .. }) => self.caught_up = false,
                Err(error) => break error,
            }
        };
        self.tab.show_notice(Severity::Error, &format!("this session has closed: {error}")).await;
        // Detach in a new task, since detaching aborts this one.
        tokio::task::spawn_local(async move { self.tab.detach(&Err(error.into())).await });
    }

    async fn pass_on(&self, event: Event) {
        let tab = &self.tab;
        let (is_echo, is_waiting, stranded) = {
            let mut prompts = tab.prompts.borrow_mut();
            let is_echo = started_by(&event).is_some_and(|reply_id| prompts.is_as_typed(reply_id));
            (is_echo, !prompts.is_empty(), prompts.observe(&event))
        };
        match event {
            _ if is_echo => {}
            Event::Request(request) if self.caught_up => tab.dialogs.open(tab, request),
            Event::Answered { request_id, .. } => tab.dialogs.withdraw(tab, &request_id).await,
            Event::Notice { severity, message } => tab.show_notice(severity, &message).await,
            // Report a failure only if the editor awaits no prompt, since a prompt's reply reports
            // it too.
            Event::TurnEnded { ending, .. } if !is_waiting => {
                if let Some(rpc_error) = RpcError::of_turn(&ending) {
                    tab.show_notice(Severity::Error, &rpc_error.message).await;
                }
            }
            Event::Agent { state: AgentState::Parked, reason: Some(reason) } if !is_waiting => {
                tab.show_notice(Severity::Error, &reason).await;
            }
            // The editor needs all the options in one list, which the next state provides.
            Event::Update { update: Update::ConfigOptionUpdate { .. } } => {}
            Event::Update { update } => tab.show(update).await,
            event => self.show_history(event).await,
        }
        self.settle_prompts(stranded).await;
    }

    /// Shows an event that is part of the conversation. Old changes of options and commands are
    /// skipped, since the current state replaces them.
    async fn show_history(&self, event: Event) {
        match event {
            Event::TurnStarted { reply_id, content: Some(content) } => {
                for content in content.iter().cloned() {
                    let chunk =
                        Chunk { content, message_id: reply_id.clone(), meta: Meta::default() };
                    self.tab.show(Update::UserMessageChunk(chunk)).await;
                }
            }
            Event::Update {
                update:
                    Update::CurrentModeUpdate { .. }
                    | Update::ConfigOptionUpdate { .. }
                    | Update::AvailableCommandsUpdate { .. },
            } => {}
            Event::Update { update } => self.tab.show(update).await,
            Event::TurnEnded { ending, .. } if let Some(rpc_error) = RpcError::of_turn(&ending) => {
                self.tab.show_notice(Severity::Error, &rpc_error.message).await;
            }
            _ => {}
        }
    }

    /// Sends the editor the mode, model and effort of `state`, if they have changed.
    async fn show_options(&self, state: &Snapshot) {
        let options = Options::of(state);
        if self.tab.options.replace(options.clone()) != options {
            self.tab.show(Update::ConfigOptionUpdate { config_options: options.config() }).await;
        }
    }

    /// Sends the replies of settled prompts, and withdraws the `stranded` ones. Each of those gets
    /// its reply when its `withdrawn` event arrives.
    async fn settle_prompts(&self, stranded: Vec<String>) {
        let tab = &self.tab;
        tab.send_replies().await;
        let mut control = None;
        for reply_id in stranded {
            let control = control.get_or_insert_with(|| Control::new(tab.shared.daemon.clone()));
            if let Err(error) = tab.withdraw(control, &reply_id).await {
                tab.settle(Some(&reply_id), &Err(error.into())).await;
            }
        }
    }
}
