//! Where everything goes on the screen.

use std::cmp::Reverse;

use canopy_wire::verbs;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::widgets::{Block, BorderType, Borders, Clear};

use super::app::{App, Focus};
use super::gauges::gauges;
use super::machines::{MachineId, Machines};
use super::paint::{self, Hint};
use super::{Clock, sheets};
use crate::render::cost;
use crate::text::{Line, Tone, age};

/// From this many columns on, the list and the conversation are side by side.
const WIDE: u16 = 90;
/// The widest that text is drawn, since longer rows are hard to read.
const WIDEST_TEXT: u16 = 140;
const SHEET_COLUMNS: u16 = 78;
const MOST_NOTICE_ROWS: usize = 3;
const MOST_OFFLINE_MACHINES: usize = 2;
const SMALLEST: (u16, u16) = (30, 8);

const LIST_KEYS: [Hint; 10] = [
    ("↑↓", "select"),
    ("enter", "open"),
    ("n", "new"),
    ("/", "search"),
    ("q", "quit"),
    ("c", "claude"),
    ("d", "changes"),
    ("s", "stop"),
    ("D", "digest"),
    ("t", "tree"),
];
const FIRST_KEYS: [Hint; 3] = [("n", "new"), ("/", "search"), ("q", "quit")];

pub fn draw(app: &mut App, clock: Clock, screen: &mut ratatui::Frame) {
    let area = screen.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let message = Line::new(Tone::Dim, "This window is too small.");
        return paint::lines(screen, area, &message.rows(area.width.into()));
    }
    app.wide = area.width >= WIDE;
    let footer = footer(app, usize::from(area.width) - 2);
    let [body, below] = Layout::vertical([Fill(1), Length(footer.len() as u16)]).areas(area);
    paint::lines(screen, padded(below), &footer);
    if !app.sheet.as_ref().is_some_and(sheets::Sheet::is_large) {
        sessions(app, clock, screen, body);
    }
    sheet(app, clock, screen, body);
}

fn sessions(app: &mut App, clock: Clock, screen: &mut ratatui::Frame, area: Rect) {
    app.sidebar.on_hidden();
    let has_focus = app.has_focus(Focus::Conversation);
    let in_conversation = app.focus == Focus::Conversation;
    let mut main = area;
    if app.wide {
        let width = (area.width / 3).clamp(30, 48);
        let [side, rest] = Layout::horizontal([Length(width), Fill(1)]).areas(area);
        let divider = Block::new().borders(Borders::RIGHT).border_style(paint::style(Tone::Dim));
        list(app, clock, screen, divider.inner(side));
        screen.render_widget(divider, side);
        main = rest;
    } else if !in_conversation {
        list(app, clock, screen, area);
    }
    let main = padded(main).centered_horizontally(Length(WIDEST_TEXT));
    match (&mut app.pane, app.sidebar.selected()) {
        (Some(pane), Some(listed)) if app.wide || in_conversation => {
            pane.draw(listed, &app.machines, has_focus, clock, screen, main)
        }
        (None, _) if !app.machines.online().is_empty() && app.sheet.is_none() => {
            welcome(screen, main)
        }
        _ => {}
    }
}

fn list(app: &mut App, clock: Clock, screen: &mut ratatui::Frame, area: Rect) {
    let area = Rect { width: area.width - 1, ..area };
    let machine = app.sidebar.selected().map(|listed| listed.machine).unwrap_or_default();
    let gauges = gauges(&app.machines[machine].limits, app.sidebar.selected(), clock);
    let mut remarks = offline_machines(&app.machines, clock, area.width.into());
    let today = cost::today(app.machines[MachineId::default()].today);
    remarks.extend(today.map(|line| line.and(Tone::Dim, " (estimate)").indented(1).clipped()));
    remarks.extend(gauges.into_iter().filter(|_| area.height >= 20));
    let below = if remarks.is_empty() { 0 } else { remarks.len() as u16 + 1 };
    let [top, middle, bottom] = Layout::vertical([Length(2), Fill(1), Length(below)]).areas(area);
    let tally = match (app.waiting(), app.machines.open().count()) {
        (0, 0) => Line::default(),
        (0, open) => Line::new(Tone::Dim, format!("{open} open")),
        (waiting, _) => Line::new(Tone::Warning, need_you(waiting)),
    };
    paint::lines(
        screen,
        top,
        &[Line::new(Tone::Good, " canopy").spread(&tally, area.width.into())],
    );
    let rows = app.sidebar.draw(&app.machines, app.has_focus(Focus::List), clock, middle);
    paint::lines(screen, middle, &rows);
    paint::lines(screen, bottom, &[vec![Line::default()], remarks].concat());
}

fn need_you(sessions: usize) -> String {
    format!("{sessions} {} you", if sessions == 1 { "needs" } else { "need" })
}

/// The machines that are offline, the most recently seen first.
fn offline_machines(machines: &Machines, clock: Clock, width: usize) -> Vec<Line> {
    let links = machines.iter().filter_map(|(_, machine)| machine.link.as_ref());
    let mut offline: Vec<_> = links.filter(|link| !link.online).collect();
    offline.sort_by_key(|link| Reverse(link.last_seen_at));
    let more = offline.split_off(offline.len().min(MOST_OFFLINE_MACHINES)).len();
    let line = |link: &&verbs::Machine| {
        let seen = match link.last_seen_at.map(|then| clock.wall.as_secs().saturating_sub(then)) {
            None => String::new(),
            Some(..60) => "seen just now".into(),
            Some(seconds) => format!("seen {} ago", age(seconds)),
        };
        Line::new(Tone::Warning, format!(" {} offline", link.name))
            .spread(&Line::new(Tone::Dim, seen), width)
    };
    let rest = (more > 0).then(|| Line::new(Tone::Dim, format!(" and {more} more")));
    offline.iter().map(line).chain(rest).collect()
}

fn welcome(screen: &mut ratatui::Frame, area: Rect) {
    let key = |key, does| Line::new(Tone::Accent, format!("{key}  ")).and(Tone::Plain, does);
    let lines = [
        Line::new(Tone::Strong, "No sessions yet"),
        Line::default(),
        key("n", "Start one"),
        key("/", "Find an earlier conversation"),
        Line::default(),
        Line::new(Tone::Dim, "Agents work on when you leave."),
    ];
    paint::lines(screen, area.centered(Length(32), Length(lines.len() as u16)), &lines);
}

fn sheet(app: &mut App, clock: Clock, screen: &mut ratatui::Frame, body: Rect) {
    let Some(sheet) = &mut app.sheet else { return };
    let widest = if sheet.is_large() { WIDEST_TEXT } else { SHEET_COLUMNS };
    let mut area = body.centered_horizontally(Length(widest));
    let within = |area: Rect| area.inner(Margin::new(2, 1));
    let mut frame = paint::blank(within(area));
    sheet.draw(&app.machines, clock, &mut frame);
    frame.fit();
    if !sheet.is_large() {
        screen.buffer_mut().set_style(body, paint::style(Tone::Dim));
        area = area.centered_vertically(Length(frame.rows.len() as u16 + 2));
    }
    screen.render_widget(Clear, area);
    let border = Block::bordered().border_type(BorderType::Rounded);
    screen.render_widget(border.border_style(paint::style(Tone::Dim)), area);
    let title = Line::new(Tone::Strong, format!(" {} ", sheet.title()));
    paint::lines(screen, Rect { y: area.y, height: 1, ..within(area) }, &[title]);
    paint::frame(screen, within(area), &frame);
}

/// The footer: any problem, and the keys that work now.
fn footer(app: &App, width: usize) -> Vec<Line> {
    let outages = app.machines.iter().filter_map(|(_, machine)| {
        Some(Line::new(Tone::Warning, machine.outage.as_ref()?).and(Tone::Dim, " · agents work on"))
    });
    let removal = (app.focus == Focus::Nowhere)
        .then(|| Line::new(Tone::Warning, "That session has been removed"));
    let notices = removal
        .into_iter()
        .chain(app.notice.as_ref().map(|notice| notice.line().clone()))
        .chain(outages)
        .flat_map(|line| line.rows(width));
    let keys = match (&app.sheet, &app.pane) {
        (Some(sheet), _) => sheet.keys(),
        _ if app.focus == Focus::Nowhere => vec![("esc", "sessions")],
        (None, Some(pane)) if app.focus == Focus::Conversation => pane.keys(),
        (None, Some(_)) => LIST_KEYS.into(),
        (None, None) => FIRST_KEYS.into(),
    };
    let mut right = Line::default();
    if app.has_focus(Focus::Conversation)
        && app.pane.iter().any(|it| it.state.dialog.is_none())
        && app.waiting() > 0
    {
        right = Line::new(Tone::Strong, "^G ")
            .and(Tone::Warning, format!("{}   ", need_you(app.waiting())));
    }
    if app.has_focus(Focus::List)
        || app.has_focus(Focus::Conversation) && app.pane.iter().any(|it| it.offers_help())
    {
        right = right.then(&paint::hints(&[("?", "keys")], width));
    }
    let keys = paint::hints(&keys, width.saturating_sub(right.width() + 2)).spread(&right, width);
    notices.take(MOST_NOTICE_ROWS).chain([keys]).collect()
}

fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}
