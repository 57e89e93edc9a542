//! The list of sessions: those that need the person, then each project's, then the recently
//! stopped.

use std::cmp::Reverse;

use canopy_wire::Row;
use canopy_wire::changes::MergeStage;
use canopy_wire::event::Activity;
use ratatui::layout::{Position, Rect};

use super::Clock;
use super::machines::{Listed, Machines, SessionId};
use crate::conversation::view::spinner;
use crate::render::{changes, cost, listing};
use crate::text::{Line, Tone, age};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    NeedsYou,
    Project(String),
    Stopped,
}

enum Item<'a> {
    Heading(Line),
    Session(&'a Section, &'a Listed),
}

struct Selection {
    /// A copy of the row, since a session stays selected when no daemon lists it any more.
    listed: Listed,
    was_open: bool,
    /// The session's rank under "Needs you". It is kept so that the row does not move when the
    /// person reads it.
    urgency: Option<Activity>,
}

#[derive(Default)]
pub struct Sidebar {
    selection: Option<Selection>,
    /// The first row in view.
    top: usize,
    /// The area where the list was last drawn. `shown` has the session on each of its rows.
    area: Rect,
    shown: Vec<Option<SessionId>>,
}

/// A row shows its cost only if it has this many columns free for the title.
const TITLE_COLUMNS: usize = 24;

pub fn needs_you(row: &Row) -> bool {
    !row.offline && row.needs_you
}

/// The symbol for a session's state. Each state has its own shape, for screens without colour.
pub fn mark(row: &Row, clock: Clock) -> Line {
    let (tone, mark) = match row.state {
        _ if row.offline => (Tone::Dim, "× "),
        _ if listing::state(row).0 == Tone::Bad => (Tone::Bad, "✗ "),
        Activity::Error => (Tone::Bad, "✗ "),
        Activity::Asking => (Tone::Warning, "? "),
        Activity::Working if row.stalled => (Tone::Warning, "! "),
        Activity::Working => (Tone::Good, spinner(clock.wall)),
        Activity::Background | Activity::Closed if row.needs_you => (Tone::Accent, "● "),
        Activity::Background => (Tone::Good, "◐ "),
        Activity::Unread => (Tone::Accent, "● "),
        Activity::Idle => (Tone::Dim, "○ "),
        Activity::Closed => (Tone::Dim, "· "),
    };
    Line::new(tone, mark)
}

pub fn state(row: &Row) -> Line {
    match listing::state(row) {
        (Tone::Dim, _) if row.limit_resets_at.is_some() => Line::new(Tone::Warning, "limited"),
        (Tone::Plain, name) => Line::new(Tone::Dim, name),
        (Tone::Strong, name) => Line::new(Tone::Accent, name),
        (tone, name) => Line::new(tone, name),
    }
}

/// How long ago the session was active. Seconds are left out, since they would keep the screen
/// changing.
pub fn last_active(row: &Row, clock: Clock) -> String {
    match clock.wall.as_secs().saturating_sub(row.last_active_at) {
        _ if row.last_active_at == 0 => String::new(),
        ..60 => "now".into(),
        seconds => age(seconds),
    }
}

impl Sidebar {
    pub fn selected(&self) -> Option<&Listed> {
        self.selection.as_ref().map(|selection| &selection.listed)
    }

    pub fn select(&mut self, listed: Listed) {
        if self.selected().is_none_or(|selected| selected.id() != listed.id()) {
            let row = &listed.row;
            let urgency = needs_you(row).then_some(row.state);
            self.selection = Some(Selection { was_open: row.started_at > 0, listed, urgency });
        }
    }

    pub fn refresh(&mut self, machines: &Machines) {
        let Some(selection) = &mut self.selection else { return };
        match machines.open().find(|listed| listed.id() == selection.listed.id()) {
            Some(listed) => (selection.listed, selection.was_open) = (listed.clone(), true),
            None if selection.was_open => {
                let row = &mut selection.listed.row;
                (row.state, row.parked, row.stalled) = (Activity::Closed, false, false);
                row.needs_you = false;
            }
            None => {}
        }
        let row = &selection.listed.row;
        // Keep a session under "Needs you" while it is selected, if all that has changed is that it
        // was read. A session that was read is idle, or is still stopped.
        let was_read = row.state == Activity::Idle || selection.urgency == Some(row.state);
        if !needs_you(row) && !was_read {
            selection.urgency = None;
        }
    }

    /// The session `by` places below the selected one, stopping at either end of the list.
    pub fn step(&self, machines: &Machines, by: isize) -> Option<Listed> {
        let entries = self.entries(machines);
        let place = entries.iter().position(|(_, it)| self.is_selected(it)).unwrap_or(0);
        let place = place.saturating_add_signed(by).min(entries.len().checked_sub(1)?);
        Some(entries[place].1.clone())
    }

    /// The next session that needs the person, wrapping around so that the selected one comes last.
    pub fn next_waiting(&self, machines: &Machines) -> Option<Listed> {
        let mut entries = self.entries(machines);
        let place = entries.iter().position(|(_, listed)| self.is_selected(listed));
        entries.rotate_left(place.map_or(0, |place| place + 1));
        entries.into_iter().map(|(_, listed)| listed).find(|it| needs_you(&it.row)).cloned()
    }

    pub fn covers(&self, column: u16, row: u16) -> bool {
        self.area.contains(Position::new(column, row))
    }

    pub fn at(&self, machines: &Machines, column: u16, row: u16) -> Option<Listed> {
        let place = row.checked_sub(self.area.y).filter(|_| self.covers(column, row))?;
        let id = (*self.shown.get(usize::from(place))?)?;
        self.entries(machines).into_iter().map(|(_, it)| it).find(|it| it.id() == id).cloned()
    }

    pub fn on_hidden(&mut self) {
        self.area = Rect::ZERO;
    }

    pub fn draw(
        &mut self,
        machines: &Machines,
        focused: bool,
        clock: Clock,
        area: Rect,
    ) -> Vec<Line> {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let mut rows = Vec::new();
        let mut selected_row = 0;
        let entries = self.entries(machines);
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            if !rows.is_empty() {
                rows.push(Item::Heading(Line::default()));
            }
            rows.push(Item::Heading(match &group[0].0 {
                Section::NeedsYou => Line::new(Tone::Warning, " Needs you"),
                Section::Project(name) => Line::new(Tone::Strong, format!(" {name}")),
                Section::Stopped => Line::new(Tone::Dim, " Stopped"),
            }));
            for (section, listed) in group {
                if self.is_selected(listed) {
                    selected_row = rows.len();
                }
                rows.push(Item::Session(section, listed));
            }
        }
        // The rows on either side of the selected one stay in view too.
        let top = self
            .top
            .min(selected_row.saturating_sub(1))
            .max((selected_row + 2).saturating_sub(height));
        let top = top.min(rows.len().saturating_sub(height));
        let draw = |item| match item {
            Item::Session(section, listed) => {
                let project = (!matches!(section, Section::Project(_)))
                    .then(|| machines.place(listed, &listed.row.project));
                (Some(listed.id()), self.row(listed, project, focused, clock, width))
            }
            Item::Heading(heading) => (None, heading.spread(&Line::default(), width)),
        };
        let (shown, lines) = rows.into_iter().skip(top).take(height).map(draw).unzip();
        self.top = top;
        self.area = area;
        self.shown = shown;
        lines
    }

    fn row(
        &self,
        listed: &Listed,
        project: Option<String>,
        focused: bool,
        clock: Clock,
        width: usize,
    ) -> Line {
        let row = &listed.row;
        let (bar, tone) = match (self.is_selected(listed), focused) {
            (true, true) => (Line::new(Tone::Accent, "❯"), Tone::Strong),
            (true, false) => (Line::new(Tone::Dim, "▌"), Tone::Strong),
            (false, _) if row.state == Activity::Closed && !row.needs_you => {
                (Line::new(Tone::Plain, " "), Tone::Dim)
            }
            (false, _) => (Line::new(Tone::Plain, " "), Tone::Plain),
        };
        let mut right = state(row);
        if !row.offline && right.spans().all(|(tone, _)| tone == Tone::Dim) {
            right = Line::new(Tone::Dim, last_active(row, clock));
        }
        if row.merge.as_ref().is_some_and(|merge| merge.stage == MergeStage::Failed) {
            right = Line::new(Tone::Bad, "not merged ").then(&right);
        } else if !row.conflicts.is_empty() {
            right = Line::new(Tone::Warning, "conflict ").then(&right);
        } else if let Some(total) = row.changes {
            right = changes::tally(total.added, total.removed).and(Tone::Plain, " ").then(&right);
        }
        // Leave the cost out of a narrow list, where the title needs the room.
        if row.cost_usd.is_some_and(|cost| cost > 0.0) && right.width() + TITLE_COLUMNS < width {
            right = Line::new(Tone::Dim, cost::brief(row) + " ").then(&right);
        }
        let start = bar.and(Tone::Plain, " ").then(&mark(row, clock));
        let place = project.as_ref().map_or(String::new(), |it| format!(" · {it}"));
        let placed = start.clone().and(tone, &row.title).and(Tone::Dim, place);
        // Outside its project's section, a row says which machine it is on even if room is short.
        let machine =
            project.and(row.machine.as_ref()).map_or(String::new(), |it| format!("{it}:"));
        let short = start.and(Tone::Dim, machine).and(tone, &row.title);
        if placed.width() + right.width() < width { placed } else { short }.spread(&right, width)
    }

    fn is_selected(&self, listed: &Listed) -> bool {
        self.selected().is_some_and(|selected| selected.id() == listed.id())
    }

    /// The sessions in display order. Within a project the newest is first, whatever its state, so
    /// that rows do not move.
    fn entries<'a>(&'a self, machines: &'a Machines) -> Vec<(Section, &'a Listed)> {
        let others = machines.open().chain(machines.stopped()).filter(|it| !self.is_selected(it));
        let others = others.map(|it| (it, needs_you(&it.row).then_some(it.row.state)));
        let place = |(listed, urgency): (&'a Listed, Option<Activity>)| {
            let row = &listed.row;
            let (section, time) = match urgency {
                Some(_) => (Section::NeedsYou, row.started_at),
                None if row.state == Activity::Closed => (Section::Stopped, row.last_active_at),
                None => (Section::Project(machines.place(listed, &row.project)), row.started_at),
            };
            ((section, urgency, Reverse(time), listed.id()), listed)
        };
        let selected = self.selection.iter().map(|it| (&it.listed, it.urgency));
        let mut entries: Vec<_> = others.chain(selected).map(place).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.into_iter().map(|((section, ..), listed)| (section, listed)).collect()
    }
}
