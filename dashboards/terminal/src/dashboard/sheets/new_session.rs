//! The form for a new session. Enter starts it, from any field.

use std::path::PathBuf;

use canopy_wire::verbs::{Agents, OpenSession};
use crossterm::event::KeyCode;

use super::chooser::{self, Chooser};
use super::field::Field;
use crate::dashboard::machines::MachineId;
use crate::dashboard::paint::Hint;
use crate::dashboard::tasks::{LaunchOptions, MachineTask, Task};
use crate::render::listing::from_home;
use crate::tty::{Frame, Key};

const PROMPT: usize = 0;
const FOLDER: usize = 1;
const AGENT: usize = 2;
const MODEL: usize = 3;
const MODE: usize = 4;
const ACCOUNT: usize = 5;
const PROVIDER: usize = 6;
const WORKTREE: usize = 7;
const HOST: usize = 8;
/// The machine's field comes last, and is shown only if there is another machine.
const MACHINE: usize = 9;

enum FormStage {
    Filling,
    Opening,
    Asking(Chooser),
}

pub struct NewSession {
    machine: MachineId,
    /// The other machines that can open a session.
    others: Vec<(String, MachineId)>,
    fields: [Field; 10],
    focus: usize,
    agents: Agents,
    /// The folder whose subfolders were last requested.
    browsed: String,
    stage: FormStage,
}

impl NewSession {
    /// Creates the form, with the first of `folders` filled in.
    pub fn new(
        machine: MachineId,
        others: Vec<(String, MachineId)>,
        prompt: String,
        folders: &[PathBuf],
        models: Vec<String>,
    ) -> Self {
        let mut fields = [
            Field::text("Prompt", "What should it do? This can wait"),
            Field::text("Folder", "Where it works"),
            Field::choice("Agent", "default"),
            Field::text("Model", "default"),
            Field::choice("Mode", "the agent's own"),
            Field::choice("Account", "default"),
            Field::choice("Provider", "none"),
            Field::text("Worktree", "none, or the name of its branch"),
            Field::text("SSH host", "none"),
            Field::choice("Machine", "this one"),
        ];
        fields[MACHINE].suggest(others.iter().map(|(name, _)| name.clone()));
        let chosen = others.iter().find(|(_, id)| *id == machine).map(|(name, _)| name.clone());
        fields[MACHINE].editor.set(chosen.unwrap_or_default());
        fields[PROMPT].editor.set(prompt);
        fields[FOLDER]
            .editor
            .set(folders.first().map(|folder| from_home(folder)).unwrap_or_default());
        fields[FOLDER].suggest(folders.iter().map(|folder| from_home(folder)));
        fields[MODEL].suggest(models.into_iter().filter(|model| model != "default"));
        Self {
            machine,
            others,
            fields,
            focus: PROMPT,
            agents: Agents::default(),
            browsed: String::new(),
            stage: FormStage::Filling,
        }
    }

    pub fn prompt(&self) -> &str {
        self.fields[PROMPT].editor.text()
    }

    pub fn is_for(&self, machine: MachineId) -> bool {
        self.machine == machine
    }

    fn shown(&self) -> &[Field] {
        &self.fields[..MACHINE + usize::from(!self.others.is_empty())]
    }

    pub fn on_launch_options(
        &mut self,
        LaunchOptions { folders, agents, accounts, providers, hosts }: LaunchOptions,
    ) {
        let fields = &mut self.fields;
        fields[FOLDER].suggest(folders.iter().map(|folder| from_home(folder)));
        fields[AGENT].suggest(
            agents.agents.iter().map(|it| it.id.clone()).filter(|id| *id != agents.default_id),
        );
        fields[ACCOUNT].suggest(
            accounts.accounts.into_iter().map(|it| it.id).filter(|id| *id != accounts.default_id),
        );
        fields[PROVIDER].suggest(providers.providers.into_iter().map(|it| it.id));
        fields[HOST].suggest(hosts);
        for (field, default) in [(AGENT, agents.default_id.clone()), (ACCOUNT, accounts.default_id)]
        {
            if !default.is_empty() {
                fields[field].placeholder = default;
            }
        }
        self.agents = agents;
        self.offer_modes();
    }

    pub fn on_folders(&mut self, parent: &str, names: Vec<String>) {
        self.fields[FOLDER].suggest(names.iter().map(|name| format!("{parent}{name}")));
    }

    pub fn on_refused(&mut self) {
        self.stage = FormStage::Filling;
    }

    pub fn ask(&mut self, chooser: Chooser) {
        self.stage = FormStage::Asking(chooser);
    }

    pub fn press(&mut self, key: Key) -> Option<MachineTask> {
        let all = self.shown().len();
        let is_for_prompt = self.focus == PROMPT
            && match key {
                Key::Plain(KeyCode::Up | KeyCode::Down) => self.prompt().contains('\n'),
                Key::Plain(KeyCode::Enter) => self.prompt().ends_with('\\'),
                _ => false,
            };
        match (&mut self.stage, key) {
            (FormStage::Opening, _) => {}
            (FormStage::Asking(chooser), key) => {
                let machine_task = chooser.press(&key)?.pop();
                self.stage = FormStage::Opening;
                return machine_task;
            }
            (_, key) if is_for_prompt => return self.edit(key),
            (_, Key::Plain(KeyCode::Down | KeyCode::Tab)) => self.focus = (self.focus + 1) % all,
            (_, Key::Plain(KeyCode::Up | KeyCode::BackTab)) => {
                self.focus = (self.focus + all - 1) % all
            }
            (_, Key::Plain(KeyCode::Enter)) => return self.submit(),
            (_, key) => return self.edit(key),
        }
        None
    }

    pub fn keys(&self) -> Vec<Hint> {
        let choose = self.fields[self.focus].has_suggestions().then_some(("→", "choose"));
        match self.stage {
            FormStage::Filling => [("enter", "start"), ("tab", "next field")]
                .into_iter()
                .chain(choose)
                .chain([("esc", "close")])
                .collect(),
            FormStage::Opening => vec![("esc", "stop waiting")],
            FormStage::Asking(_) => chooser::KEYS.into(),
        }
    }

    pub fn draw(&self, frame: &mut Frame) {
        if let FormStage::Asking(chooser) = &self.stage {
            return chooser.draw(frame);
        }
        for (place, field) in self.shown().iter().enumerate() {
            field.draw(place == self.focus && matches!(self.stage, FormStage::Filling), frame);
        }
    }

    fn edit(&mut self, key: Key) -> Option<MachineTask> {
        self.fields[self.focus].press(key);
        if self.focus == AGENT {
            self.offer_modes();
        } else if self.focus == MACHINE {
            return self.change_machine();
        }
        let typed = &self.fields[FOLDER].stem;
        let parent = &typed[..=typed.rfind('/')?];
        if parent == self.browsed {
            return None;
        }
        self.browsed = parent.into();
        Some(MachineTask {
            machine: self.machine,
            task: Task::Browse { parent: parent.into(), ssh_host: self.fields[HOST].value() },
        })
    }

    /// Clears the previous machine's choices, and requests the new one's. The folder is kept, since
    /// a project often has the same path on each machine.
    fn change_machine(&mut self) -> Option<MachineTask> {
        let name = self.fields[MACHINE].value();
        let chosen = self.others.iter().find(|(other, _)| Some(other) == name.as_ref());
        let machine = chosen.map_or(MachineId::default(), |(_, id)| *id);
        if std::mem::replace(&mut self.machine, machine) == machine {
            return None;
        }
        let folder = self.fields[FOLDER].editor.take();
        for field in [FOLDER, AGENT, MODE, ACCOUNT, PROVIDER, HOST] {
            self.fields[field].clear();
        }
        self.fields[FOLDER].editor.set(folder);
        self.browsed.clear();
        Some(MachineTask { machine, task: Task::LaunchOptions })
    }

    fn offer_modes(&mut self) {
        let id = self.fields[AGENT].value().unwrap_or_else(|| self.agents.default_id.clone());
        let agent = self.agents.agents.iter().filter(|agent| agent.id == id);
        self.fields[MODE].clear();
        self.fields[MODE].suggest(agent.flat_map(|agent| agent.modes.clone()));
    }

    fn submit(&mut self) -> Option<MachineTask> {
        let [initial_prompt, folder, agent, model, permission_mode, account_id, provider_id, ..] =
            self.fields.each_ref().map(Field::value);
        let Some(folder) = folder else {
            self.focus = FOLDER;
            return None;
        };
        let open = OpenSession {
            cwd: folder.into(),
            initial_prompt,
            agent,
            model,
            permission_mode,
            account_id,
            provider_id,
            worktree_branch: self.fields[WORKTREE].value(),
            ssh_host: self.fields[HOST].value(),
            ..OpenSession::default()
        };
        self.stage = FormStage::Opening;
        Some(MachineTask {
            machine: self.machine,
            task: Task::Open { open: open.into(), trust: None },
        })
    }
}
