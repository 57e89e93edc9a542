//! The dashboard's state.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use canopy_client::Since;
use canopy_wire::event::Activity;
use uuid::Uuid;

use super::machines::{Listed, Machines, SessionId};
use super::pane::Pane;
use super::sheets::Sheet;
use super::sidebar::{Sidebar, needs_you};
use super::tasks::{MachineTask, Task};
use crate::text::{Line, Tone};

const SPINNER_TIME: Duration = Duration::from_millis(100);
const TREE_TIME: Duration = Duration::from_secs(1);
/// How often an idle screen is redrawn. Ages are shown in whole minutes, so they need no more.
const AGE_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Focus {
    List,
    Conversation,
    /// The session was removed while its conversation had the focus. Keys that are still being
    /// typed must not reach the list, where letters stop and remove sessions.
    Nowhere,
}

/// A message in the footer. Any key dismisses it.
pub enum Notice {
    Message(Line),
    /// The step that a long request has reached. It also disappears when the request ends.
    Progress(Line),
}

impl Notice {
    pub fn line(&self) -> &Line {
        let (Self::Message(line) | Self::Progress(line)) = self;
        line
    }
}

/// A `canopy` command on one session, which takes over the terminal until it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Subcommand {
    Claude,
    Shell,
    Merge,
}

impl Subcommand {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Shell => "shell",
            Self::Merge => "merge",
        }
    }
}

pub struct App {
    pub machines: Machines,
    /// The folder that the dashboard was started in.
    pub start_folder: PathBuf,
    pub sidebar: Sidebar,
    /// The conversation of the selected session.
    pub pane: Option<Pane>,
    pub sheet: Option<Sheet>,
    pub focus: Focus,
    /// Whether the list and the conversation are side by side.
    pub wide: bool,
    pub notice: Option<Notice>,
    /// The unsent drafts of the sessions that are not selected.
    pub drafts: HashMap<SessionId, String>,
    /// Text that the next form for a new session starts with: the prompt of a form that was closed,
    /// or the draft of a session that was removed.
    pub unsent_prompt: String,
    /// Whether a session is being opened, and should be selected once it is. Selecting another
    /// session clears this.
    pub awaits_opening: bool,
    /// Whether the last key was the second Esc of a pair, which moved the focus back into the
    /// conversation to preview an undo.
    pub entered_by_double_escape: bool,
    /// The sessions that were most recently removed.
    pub removed: Vec<Uuid>,
    pub machine_tasks: Vec<MachineTask>,
    /// The command that the main loop must run next, and the key of its session.
    pub subcommand: Option<(Subcommand, Uuid)>,
    pub quit: bool,
}

impl App {
    pub fn new(machines: Machines, start_folder: PathBuf) -> Self {
        Self {
            machines,
            start_folder,
            sidebar: Sidebar::default(),
            pane: None,
            sheet: None,
            focus: Focus::List,
            wide: false,
            notice: None,
            drafts: HashMap::new(),
            unsent_prompt: String::new(),
            awaits_opening: false,
            entered_by_double_escape: false,
            removed: Vec::new(),
            machine_tasks: Vec::new(),
            subcommand: None,
            quit: false,
        }
    }

    /// The visible session, and the point in its history to follow it from.
    pub fn on_screen(&self) -> Option<(SessionId, Since)> {
        let is_covered = self.sheet.as_ref().is_some_and(Sheet::is_large);
        let is_shown = !is_covered && (self.wide || self.focus == Focus::Conversation);
        let pane = self.pane.as_ref().filter(|pane| is_shown && !pane.refused)?;
        Some((pane.id, pane.since()))
    }

    /// The session whose updates are needed: the visible one, or the one whose background tasks are listed.
    pub fn followed(&self) -> Option<(SessionId, Since)> {
        let lists_tasks = matches!(self.sheet, Some(Sheet::Background(_)));
        let behind_sheet = self.pane.as_ref().filter(|pane| lists_tasks && !pane.refused);
        self.on_screen().or(behind_sheet.map(|pane| (pane.id, pane.since())))
    }

    /// Whether keys go to this part of the screen. An open sheet takes them all.
    pub fn has_focus(&self, focus: Focus) -> bool {
        self.sheet.is_none() && self.focus == focus
    }

    /// Counts the sessions that need the person.
    pub fn waiting(&self) -> usize {
        self.machines.open().filter(|listed| needs_you(&listed.row)).count()
    }

    /// The sessions that have a request open.
    pub fn asking(&self) -> HashSet<SessionId> {
        self.machines.open().filter(|it| it.row.state == Activity::Asking).map(Listed::id).collect()
    }

    pub fn title(&self) -> String {
        match self.waiting() {
            0 => "canopy".into(),
            waiting => format!("({waiting}) canopy"),
        }
    }

    pub fn take_tasks(&mut self) -> Vec<MachineTask> {
        self.machine_tasks.extend(self.pane.iter_mut().flat_map(Pane::take_tasks));
        std::mem::take(&mut self.machine_tasks)
    }

    /// How long until the screen needs a redraw, if nothing happens.
    pub fn time_until_redraw(&self, now: Instant) -> Duration {
        let has_spinner =
            |listed: &Listed| listed.row.state == Activity::Working && !listed.row.offline;
        let is_animated =
            |pane: &Pane| self.has_focus(Focus::Conversation) && pane.state.is_animated(now);
        match &self.sheet {
            Some(Sheet::Tree(_)) => TREE_TIME,
            Some(Sheet::Background(_)) => SPINNER_TIME,
            _ if self.machines.open().any(has_spinner) || self.pane.iter().any(is_animated) => {
                SPINNER_TIME
            }
            _ => AGE_TIME,
        }
    }

    pub fn on_drawn(&mut self, now: Instant) {
        let has_focus = self.has_focus(Focus::Conversation);
        self.pane.iter_mut().for_each(|pane| pane.on_drawn(has_focus, now));
        if let (Some(Sheet::Background(sheet)), Some(pane)) = (&mut self.sheet, &self.pane) {
            let tasks = &pane.state.session_state.snapshot.tasks;
            self.machine_tasks.extend(sheet.refresh(tasks, now));
        }
        if let Some(Sheet::Tree(tree)) = &mut self.sheet
            && self.machines[tree.machine].is_online()
            && tree.asked_at.is_none_or(|then| now >= then + TREE_TIME)
        {
            tree.asked_at = Some(now);
            self.machine_tasks.push(MachineTask { machine: tree.machine, task: Task::Tree });
        }
    }

    pub fn select(&mut self, listed: Listed) {
        let id = listed.id();
        self.awaits_opening = false;
        self.sidebar.select(listed);
        if self.pane.as_ref().is_some_and(|pane| pane.id == id && !pane.refused) {
            return;
        }
        if let Some(mut left) = self.pane.take() {
            self.drafts.insert(left.id, left.state.editor.take());
        }
        self.pane = Some(Pane::new(id, self.drafts.remove(&id).unwrap_or_default()));
    }

    pub fn show_notice(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.notice = Some(Notice::Message(Line::new(tone, text)));
    }

    /// Shows the step that a request has reached or, with `None`, that it has ended.
    pub fn on_progress(&mut self, step: Option<String>) {
        if step.is_some() || matches!(self.notice, Some(Notice::Progress(_))) {
            self.notice = step.map(|step| Notice::Progress(Line::new(Tone::Dim, step)));
        }
    }
}
