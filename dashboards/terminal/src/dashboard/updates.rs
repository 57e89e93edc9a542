//! Applies the daemon's updates, and the results of tasks, to the dashboard.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use canopy_client::{Error, RosterUpdate, SessionUpdate};
use canopy_wire::verbs::Opened;
use canopy_wire::{ErrorCode, Row};
use uuid::Uuid;

use super::app::{App, Focus, Notice};
use super::machines::{Listed, MachineId, SessionId};
use super::pane::Pane;
use super::sheets::{Chooser, Sheet};
use super::sidebar::Sidebar;
use super::tasks::{MachineTask, SessionCommand, Task, TaskOutput, TaskResult};
use crate::conversation::command_queue::Command;
use crate::text::{Line, Tone};

const STOPPED_SHOWN: usize = 5;

impl App {
    pub fn on_roster_update(&mut self, update: RosterUpdate) {
        let machine = &mut self.machines[MachineId::default()];
        match update {
            RosterUpdate::Sessions(rows) => {
                let has_reconnected = machine.outage.take().is_some();
                self.on_sessions(rows);
                self.sidebar.refresh(&self.machines);
                // Selecting a session again retries an attach that was refused.
                if has_reconnected
                    && self.pane.as_ref().is_some_and(|pane| pane.refused)
                    && let Some(listed) = self.sidebar.selected()
                {
                    self.select(listed.clone());
                }
                self.select_something();
            }
            RosterUpdate::Removed(keys) => self.on_removed(keys),
            RosterUpdate::Machines(links) => {
                let before = self.machines.online();
                self.machines.set_links(links);
                let returned = self.machines.online().into_iter().filter(|id| !before.contains(id));
                returned.for_each(|id| self.refresh_machine(id));
            }
            RosterUpdate::Today(today) => machine.today = today,
            RosterUpdate::Limits(limits) => machine.limits = limits,
            RosterUpdate::Disconnected { stopped: true } => {
                machine.outage =
                    Some("The daemon is stopped; `canopy daemon start` starts it".into())
            }
            RosterUpdate::Disconnected { stopped: false } => {
                machine.outage = Some("Reconnecting".into())
            }
            RosterUpdate::Failed(cause) => machine.outage = Some(cause),
        }
    }

    fn on_sessions(&mut self, rows: Vec<Row>) {
        let mut listed = HashMap::<_, Vec<_>>::new();
        for row in rows {
            listed.entry(self.machines.named(row.machine.as_deref())).or_default().push(row);
        }
        for id in Vec::from_iter(self.machines.iter().map(|(id, _)| id)) {
            let machine = &mut self.machines[id];
            let rows = listed.remove(&id).unwrap_or_default();
            let keys: HashSet<_> = rows.iter().map(|row| row.key).collect();
            machine.stopped.retain(|listed| !keys.contains(&listed.row.key));
            let before = machine.open.replace(Listed::all(id, rows));
            let has_closed =
                before.is_none_or(|open| open.iter().any(|it| !keys.contains(&it.row.key)));
            if has_closed && machine.is_online() {
                self.refresh_machine(id);
            }
        }
    }

    fn on_removed(&mut self, keys: Vec<Uuid>) {
        self.removed = keys;
        let stopped = self.machines.iter().flat_map(|(_, machine)| &machine.stopped);
        // Check the selected session too, since the sidebar keeps it even when no listing has it.
        let shown = stopped.chain(self.sidebar.selected()).map(Listed::id);
        for id in Vec::from_iter(shown.filter(|id| self.removed.contains(&id.key))) {
            self.forget(id);
            self.refresh_machine(id.machine);
        }
    }

    /// Asks for what the daemon does not push: a machine's stopped sessions, and a peer's limits.
    fn refresh_machine(&mut self, machine: MachineId) {
        let limits = (machine != MachineId::default()).then_some(Task::Limits);
        let tasks = limits.into_iter().chain([Task::Stopped]);
        self.machine_tasks.extend(tasks.map(|task| MachineTask { machine, task }));
    }

    pub fn on_session_update(&mut self, update: Result<SessionUpdate, Error>, now: Instant) {
        let Some(pane) = &mut self.pane else { return };
        match update {
            Ok(update) => pane.on_session_update(&update, now),
            Err(error) if error.code() == Some(ErrorCode::NoSuchSession) => {
                let id = pane.id;
                self.forget(id);
            }
            Err(error) if error.code() == Some(ErrorCode::UnknownCursor) => {
                *pane = Pane::new(pane.id, pane.state.editor.take());
            }
            Err(error) => pane.on_refusal(&error),
        }
    }

    pub fn on_task_result(&mut self, TaskResult { machine_task, outcome }: TaskResult) {
        let machine = machine_task.machine;
        match (machine_task.task, outcome) {
            (Task::Session(key, session_command), outcome) => {
                self.on_session_command(SessionId { machine, key }, session_command, outcome)
            }
            (task, Ok(TaskOutput::Opened(opened))) => {
                if matches!(task, Task::Open { open, .. } if open.initial_prompt.is_some()) {
                    self.unsent_prompt.clear();
                }
                self.on_opened(machine, opened)
            }
            (Task::Stopped, Ok(TaskOutput::Rows(mut rows))) => {
                let open = |row: &Row| self.machines.open().any(|it| it.row.key == row.key);
                // A listing may have been made just before one of its sessions was removed.
                rows.retain(|row| {
                    !row.key.is_nil() && !open(row) && !self.removed.contains(&row.key)
                });
                rows.truncate(STOPPED_SHOWN);
                self.machines[machine].stopped = Listed::all(machine, rows);
                self.select_something();
            }
            (_, Ok(TaskOutput::Limits(limits))) => self.machines[machine].limits = limits,
            (Task::Stopped | Task::Limits, _) => {}
            (Task::Open { open, .. }, Err(error))
                if error.code() == Some(ErrorCode::LiveElsewhere) =>
            {
                let conversation = open.resume_session_id.unwrap_or_default();
                self.offer(Chooser::fork_instead(machine, conversation, &error));
            }
            (Task::Open { open, .. }, Ok(TaskOutput::Untrusted(files))) => {
                self.offer(Chooser::trust(machine, open, &files))
            }
            (task, outcome) => {
                self.awaits_opening &= !matches!(task, Task::Open { .. } | Task::Fork(_));
                let unhandled = match &mut self.sheet {
                    Some(sheet) => sheet.on_task_result(machine, &task, outcome),
                    None => outcome.err(),
                };
                if let Some(error) = unhandled.filter(|_| !matches!(task, Task::Browse { .. })) {
                    self.show_notice(Tone::Bad, error.to_string());
                }
            }
        }
    }

    /// Shows a question about the session that is being opened, unless the person has moved on to
    /// another.
    fn offer(&mut self, chooser: Chooser) {
        match &mut self.sheet {
            _ if !self.awaits_opening => self.show_notice(Tone::Warning, "No session was opened"),
            Some(Sheet::NewSession(form)) => form.ask(chooser),
            sheet => {
                *sheet = Some(Sheet::Chooser(chooser));
                self.notice = None;
            }
        }
    }

    fn on_session_command(
        &mut self,
        id: SessionId,
        session_command: SessionCommand,
        outcome: Result<TaskOutput, Error>,
    ) {
        let is_visible = self.on_screen().is_some();
        match (session_command, outcome, self.pane.as_mut().filter(|pane| pane.id == id)) {
            (SessionCommand::Remove, Ok(found), _) => {
                self.forget(id);
                if let TaskOutput::Remark(remark) = found {
                    self.show_notice(Tone::Warning, remark);
                }
            }
            (SessionCommand::Conversation(Command::Recap), Ok(_), _) if is_visible => {
                self.notice = None
            }
            (SessionCommand::Conversation(Command::ReadTask { task_id }), outcome, _)
                if let Some(Sheet::Background(sheet)) = &mut self.sheet =>
            {
                let lines = outcome.map(|it| {
                    if let TaskOutput::Reply(reply) = it { reply.lines } else { Vec::new() }
                });
                sheet.on_output(&task_id, lines, Instant::now());
            }
            (SessionCommand::Conversation(_), Ok(TaskOutput::Reply(mut reply)), Some(pane)) => {
                if !is_visible && reply.lines.len() == 1 {
                    self.notice = reply.lines.pop().map(Notice::Message);
                }
                pane.state.on_reply(reply, Instant::now());
            }
            (SessionCommand::Changes(span), outcome, _) => {
                let Some(Sheet::Changes(review)) = &mut self.sheet else { return };
                match outcome {
                    _ if review.id != id => {}
                    Ok(TaskOutput::Changes(changes, comments)) => {
                        review.on_changes(span, Ok((changes, comments)))
                    }
                    Ok(_) => {}
                    Err(error) => review.on_changes(span, Err(error)),
                }
            }
            (SessionCommand::SaveComment(comment), Err(error), _)
                if let Some(Sheet::Changes(review)) = &mut self.sheet =>
            {
                review.on_refused(comment);
                self.show_notice(Tone::Bad, error.to_string());
            }
            (SessionCommand::Older { before }, Ok(TaskOutput::Page(page)), Some(pane)) => {
                pane.on_older(before, page)
            }
            (SessionCommand::Files { query }, outcome, Some(pane)) => {
                let files =
                    if let Ok(TaskOutput::Names(files)) = outcome { files } else { Vec::new() };
                pane.state.completion.on_files(&query, files);
            }
            (_, Ok(_), _) | (SessionCommand::Files { .. }, ..) => {}
            (SessionCommand::Conversation(command), Err(error), Some(pane)) => {
                pane.state.on_failure(command, &error);
                // The conversation has the error now, so the footer needs it only if that is hidden.
                if is_visible {
                    self.notice = None;
                } else {
                    self.show_notice(Tone::Bad, error.to_string());
                }
            }
            (session_command, Err(error), _) => {
                if let SessionCommand::Conversation(command) = session_command
                    && let Some(text) = command.into_draft()
                {
                    let draft = self.drafts.entry(id).or_default();
                    *draft = format!("{text}\n{draft}").trim_end().into();
                }
                self.show_notice(Tone::Bad, error.to_string());
            }
        }
    }

    fn on_opened(&mut self, machine: MachineId, opened: Opened) {
        self.notice = opened.seed_warning.map(|it| Notice::Message(Line::new(Tone::Warning, it)));
        if !self.awaits_opening {
            return;
        }
        let id = SessionId { machine, key: opened.key };
        let listed = self.machines.open().find(|listed| listed.id() == id).cloned();
        let row = Row { key: opened.key, cwd: opened.cwd, ..Row::default() };
        self.select(listed.unwrap_or(Listed { machine, row }));
        self.sheet = None;
        self.focus = Focus::Conversation;
    }

    fn forget(&mut self, id: SessionId) {
        let machine = &mut self.machines[id.machine];
        for list in machine.open.iter_mut().chain([&mut machine.stopped]) {
            list.retain(|listed| listed.id() != id);
        }
        if let Some(mut pane) = self.pane.take_if(|pane| pane.id == id) {
            if self.focus == Focus::Conversation {
                self.focus = Focus::Nowhere;
            }
            if self.unsent_prompt.is_empty() {
                self.unsent_prompt = pane.state.editor.take();
            }
            self.sidebar = Sidebar::default();
            self.select_something();
        }
    }

    fn select_something(&mut self) {
        if let Some(first) = self.sidebar.step(&self.machines, 0).filter(|_| self.pane.is_none()) {
            // Keep `awaits_opening`, since the first session listed may be the one that is opening.
            let awaits_opening = self.awaits_opening;
            self.select(first);
            self.awaits_opening = awaits_opening;
        }
    }
}
