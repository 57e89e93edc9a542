//! The actions that letter keys run in the list of sessions.

use std::time::Instant;

use canopy_wire::acp::Selectable;
use canopy_wire::choices::{Change, Route};
use canopy_wire::event::Activity;

use super::app::{App, Subcommand};
use super::machines::{Listed, MachineId};
use super::sheets::{Background, Chooser, NewSession, Recents, Review, Sheet};
use super::tasks::{MachineTask, SessionCommand, Task};
use crate::conversation::command_queue::Command;
use crate::text::Tone;

impl App {
    pub(super) fn act(&mut self, letter: char) {
        let selected = self.sidebar.selected().cloned();
        let machine = selected.as_ref().map_or(MachineId::default(), |listed| listed.machine);
        match (letter, selected) {
            ('n', selected) => self.show_new_session_form(machine, selected),
            ('/', _) => {
                let recents = Recents::new(self.machines.online());
                self.issue(recents.search());
                self.sheet = Some(Sheet::Recents(recents));
            }
            ('t', _) => self.sheet = Some(Sheet::tree(machine)),
            ('D', _) => {
                self.sheet = Some(Sheet::Digest(Default::default()));
                self.issue([MachineTask { machine, task: Task::Digest }]);
            }
            ('u', _) => {
                self.sheet = Some(Sheet::Limits(machine, Default::default()));
                // The daemon pushes this machine's limits, but another machine's must be requested.
                if machine != MachineId::default() {
                    self.issue([MachineTask { machine, task: Task::Limits }]);
                }
            }
            (_, Some(listed)) => self.act_on(letter, &listed),
            (_, None) => {}
        }
    }

    pub(super) fn issue(&mut self, machine_tasks: impl IntoIterator<Item = MachineTask>) {
        for machine_task in machine_tasks {
            if matches!(machine_task.task, Task::Open { .. } | Task::Fork(_)) {
                self.awaits_opening = true;
                self.show_notice(Tone::Dim, "Opening the session…");
            }
            self.machine_tasks.push(machine_task);
        }
    }

    pub(super) fn go_to_waiting(&mut self) {
        match self.sidebar.next_waiting(&self.machines) {
            Some(listed) => {
                self.select(listed);
                self.enter();
            }
            None => self.show_notice(Tone::Dim, "Nothing needs you"),
        }
    }

    /// Clears whatever keeps the selected session from continuing.
    pub(super) fn unblock(&mut self) {
        let (Some(listed), Some(pane)) = (self.sidebar.selected(), &self.pane) else { return };
        let (row, session) = (&listed.row, &pane.state.session_state.snapshot);
        let session_command = match row.limit_resets_at.or(row.retry_at) {
            _ if row.parked => SessionCommand::Restart,
            Some(_) => SessionCommand::ContinueAtReset { cancel: row.continues_at_reset },
            None if session.queue_paused && !session.queue.is_empty() => {
                SessionCommand::Conversation(Command::ResumeQueue)
            }
            None if session.queue_held.is_some()
                && let Some(next) = session.queue.first() =>
            {
                SessionCommand::Conversation(Command::Steer { reply_id: next.reply_id.clone() })
            }
            None => return,
        };
        self.machine_tasks.push(MachineTask::on(listed.id(), session_command));
    }

    fn show_new_session_form(&mut self, machine: MachineId, selected: Option<Listed>) {
        let selected = selected.filter(|_| self.machines[machine].is_online());
        let machine = selected.as_ref().map_or(MachineId::default(), |listed| listed.machine);
        // The start folder is a poor default if it is the root, the home folder, or on a different
        // machine from the new session. The selected session's folder then comes first.
        let prefers_selected = machine != MachineId::default()
            || self.start_folder.parent().is_none()
            || std::env::home_dir().is_some_and(|home| home == self.start_folder);
        let is_project =
            |it: &Listed| it.row.ssh_host.is_none() && it.row.worktree_branch.is_none();
        let selected_folder = selected.filter(is_project).map(|it| it.row.cwd);
        let mut folders: Vec<_> =
            [self.start_folder.clone()].into_iter().chain(selected_folder).collect();
        if prefers_selected {
            folders.reverse();
        }
        let offered = self.pane.iter().flat_map(|pane| &pane.state.session_state.snapshot.models);
        let in_use = self.machines.open().map(|listed| listed.row.model.clone());
        let models = offered.map(|model| model.value.clone()).chain(in_use).collect();
        let named = |id: MachineId| Some((self.machines[id].name.clone()?, id));
        let others = self.machines.online().into_iter().filter_map(named).collect();
        let form = NewSession::new(
            machine,
            others,
            std::mem::take(&mut self.unsent_prompt),
            &folders,
            models,
        );
        self.sheet = Some(Sheet::NewSession(form.into()));
        self.issue([MachineTask { machine, task: Task::LaunchOptions }]);
    }

    fn act_on(&mut self, letter: char, listed: &Listed) {
        let (id, row) = (listed.id(), &listed.row);
        let is_busy =
            matches!(row.state, Activity::Asking | Activity::Working | Activity::Background);
        let confirm = |verb, effect, machine_task| {
            Some(Sheet::Chooser(Chooser::confirm(verb, row, effect, machine_task)))
        };
        let stop = MachineTask::on(id, SessionCommand::Conversation(Command::Stop));
        let restart = MachineTask::on(id, SessionCommand::Restart);
        match letter {
            'c' | 'S' if id.machine != MachineId::default() => {
                self.show_notice(Tone::Dim, "A session's terminals open only on its own machine")
            }
            'c' => self.subcommand = Some((Subcommand::Claude, id.key)),
            'S' => self.subcommand = Some((Subcommand::Shell, id.key)),
            'M' => self.subcommand = Some((Subcommand::Merge, id.key)),
            'd' => {
                let review = Review::new(id);
                self.issue([review.load()]);
                self.sheet = Some(Sheet::Changes(review.into()));
            }
            'b' => self.sheet = Some(Sheet::Background(Background::new(id, Instant::now()))),
            'w' => {
                // The recap appears in the conversation, which a narrow screen shows only while it
                // has the focus.
                if !self.wide {
                    self.enter();
                }
                self.show_notice(Tone::Dim, "Asking for a recap…");
                self.issue([MachineTask::on(id, SessionCommand::Conversation(Command::Recap))]);
            }
            'r' => self.sheet = Some(Sheet::rename(id, &row.title)),
            's' if is_busy => {
                self.sheet = confirm("Stop", "Its work is cut off. The conversation is kept.", stop)
            }
            's' => self.issue([stop]),
            'R' if is_busy => {
                self.sheet =
                    confirm("Restart", "Its work is cut off. The conversation is kept.", restart)
            }
            'R' => self.issue([restart]),
            'x' => {
                let effect = match (is_busy, row.worktree_branch.is_some()) {
                    (true, _) => {
                        "It is still at work. That is cut off, and its history and waiting prompts are deleted."
                    }
                    (false, true) => {
                        "Its agent is stopped, and what canopy stored for it is deleted. So is its worktree, unless that holds work."
                    }
                    (false, false) => {
                        "Its agent is stopped, and what canopy stored for it is deleted."
                    }
                };
                self.sheet = confirm("Remove", effect, MachineTask::on(id, SessionCommand::Remove));
            }
            'f' => {
                let fork = MachineTask { machine: id.machine, task: Task::Fork(id.key.into()) };
                self.sheet =
                    confirm("Fork", "A new session goes on from a copy of its conversation.", fork);
            }
            'm' | 'p' | 'e' | 'a' => self.choose_setting(letter, listed),
            _ => {}
        }
    }

    fn choose_setting(&mut self, letter: char, listed: &Listed) {
        let Some(session) = self.pane.as_ref().map(|pane| &pane.state.session_state.snapshot)
        else {
            return;
        };
        let accounts = self.machines[listed.machine].limits.iter();
        let mut accounts: Vec<_> =
            accounts.map(|it| Selectable { value: it.id.clone(), name: it.name.clone() }).collect();
        // Always offer the session's current account or provider, so that Enter alone changes
        // nothing.
        let provider = listed.row.provider_id.as_ref().map(|id| format!("the provider {id}"));
        let account = listed.row.account_id.clone().unwrap_or(Route::DEFAULT_ID.into());
        let current = provider.unwrap_or(account);
        if !accounts.iter().any(|it| it.value == current) {
            accounts.push(Selectable { value: current.clone(), name: current.clone() });
        }
        let account = Some(current);
        fn change(change: Change) -> SessionCommand {
            SessionCommand::Conversation(Command::Change(change))
        }
        let (title, offered, current, session_command): (_, _, _, fn(String) -> SessionCommand) =
            match letter {
                'm' => ("Model", &session.models, &session.model, |it| change(Change::Model(it))),
                'p' => ("Permission mode", &session.modes, &session.mode, |it| {
                    change(Change::Mode(it))
                }),
                'e' => {
                    ("Effort", &session.efforts, &session.effort, |it| change(Change::Effort(it)))
                }
                _ => ("Account", &accounts, &account, SessionCommand::SwitchAccount),
            };
        if offered.is_empty() {
            return self.show_notice(
                Tone::Dim,
                format!("{title}: the agent has not listed any choices yet"),
            );
        }
        let machine_task = |value| MachineTask::on(listed.id(), session_command(value));
        self.sheet = Some(Sheet::Chooser(Chooser::setting(
            title,
            offered,
            current.as_deref(),
            machine_task,
        )));
    }
}
