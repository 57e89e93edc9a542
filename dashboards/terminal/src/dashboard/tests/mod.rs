//! The screens, as snapshots, and what keys do. `INSTA_UPDATE=always` rewrites the snapshots.

mod keys;
mod screens;

use std::time::{Duration, Instant};

use canopy_client::{Error, RosterUpdate, SessionUpdate};
use canopy_wire::event::Activity;
use canopy_wire::{Row, Snapshot};
use crossterm::event::KeyCode;
use ratatui::backend::TestBackend;
use serde_json::{Value, from_value, json};
use unicode_width::UnicodeWidthStr;
use uuid::Uuid;

use super::app::App;
use super::machines::Machines;
use super::tasks::{MachineTask, SessionCommand, Task, TaskOutput, TaskResult};
use super::{Clock, view};
use crate::conversation::command_queue::Command;
use crate::samples::{chunk, event};
use crate::tty::{Input, Key};

const NOW: u64 = 1_800_000_000;

/// A dashboard on a clock that moves only when told to.
struct Scene {
    app: App,
    clock: Clock,
    size: (u16, u16),
}

fn row(number: u64, project: &str, title: &str, state: Activity) -> Row {
    Row {
        key: Uuid::from_u128(number.into()),
        title: title.into(),
        project: project.into(),
        cwd: format!("/src/{project}").into(),
        agent: "claude".into(),
        started_at: NOW - number * 600,
        last_active_at: NOW - number * 300,
        state,
        ..Row::default()
    }
}

fn rows() -> Vec<Row> {
    vec![
        row(1, "shop", "Fix the checkout total", Activity::Working),
        row(2, "shop", "日本語のカタログを翻訳する 🌳 and more", Activity::Idle),
        row(3, "api", "Migrate to Postgres", Activity::Asking),
        row(4, "api", "Rate limiter", Activity::Unread),
        row(5, "api", "Load test", Activity::Background),
        Row { parked: true, ..row(6, "docs", "Relaunch", Activity::Error) },
    ]
}

fn turn(prompt: &str, reply: &str) -> [Value; 2] {
    let content = json!([{"type": "text", "text": prompt}]);
    let started = json!({"event": "turn_started", "replyId": prompt, "content": content});
    [started, chunk("agent_message_chunk", prompt, reply)]
}

impl Scene {
    fn new(width: u16, height: u16, rows: Vec<Row>) -> Self {
        let app = App::new(Machines::new(), "/src/shop".into());
        let clock = Clock { now: Instant::now(), wall: Duration::from_secs(NOW) };
        let mut scene = Self { app, clock, size: (width, height) };
        scene.list(rows);
        scene.app.take_tasks();
        scene
    }

    /// A scene whose focus is on the conversation of the working session, which has this state.
    fn talking(width: u16, height: u16, state: Value) -> Self {
        let mut scene = Self::new(width, height, rows());
        scene.type_in("Gk\n");
        scene.catch_up(state);
        scene
    }

    fn list(&mut self, rows: Vec<Row>) {
        let rows = rows.into_iter().map(Row::with_needs_you).collect();
        self.app.on_roster_update(RosterUpdate::Sessions(rows));
        self.screen();
    }

    fn receive(&mut self, update: SessionUpdate) {
        self.app.on_session_update(Ok(update), self.clock.now);
        self.screen();
    }

    fn catch_up(&mut self, state: Value) {
        self.receive(SessionUpdate::CaughtUp {
            seq: 9,
            state: from_value::<Snapshot>(state).unwrap().into(),
        });
    }

    fn push_state(&mut self, state: Value) {
        self.receive(SessionUpdate::State(from_value(state).unwrap()));
    }

    fn receive_events(&mut self, events: impl IntoIterator<Item = Value>) {
        self.receive(SessionUpdate::Events {
            seq: 9,
            events: events.into_iter().map(event).collect(),
        });
    }

    /// Gives the latest task this result, and returns the task.
    fn answer(&mut self, outcome: Result<TaskOutput, Error>) -> Task {
        let machine_task = self.machine_tasks().pop().unwrap();
        self.app.on_task_result(TaskResult { machine_task: machine_task.clone(), outcome });
        machine_task.task
    }

    fn machine_tasks(&mut self) -> Vec<MachineTask> {
        self.app.take_tasks()
    }

    fn commands(&mut self) -> Vec<Command> {
        let command = |machine_task: MachineTask| match machine_task.task {
            Task::Session(_, SessionCommand::Conversation(command)) => Some(command),
            _ => None,
        };
        self.machine_tasks().into_iter().filter_map(command).collect()
    }

    fn wait(&mut self, seconds: u64) {
        self.clock.now += Duration::from_secs(seconds);
    }

    fn press(&mut self, key: Key) {
        self.clock.now += Duration::from_millis(100);
        self.app.on_input(Input { key, at: self.clock.now });
        self.screen();
    }

    fn type_in(&mut self, text: &str) {
        for c in text.chars() {
            self.press(match c {
                '\n' => Key::Plain(KeyCode::Enter),
                '\t' => Key::Plain(KeyCode::Tab),
                '\x1b' => Key::Plain(KeyCode::Esc),
                '↑' => Key::Plain(KeyCode::Up),
                '→' => Key::Plain(KeyCode::Right),
                c => Key::Char(c),
            });
        }
    }

    fn attached(&self) -> Option<u128> {
        self.app.on_screen().map(|(id, _)| id.key.as_u128())
    }

    fn screen(&mut self) -> String {
        let (width, height) = self.size;
        let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
        let drawn = terminal.draw(|frame| view::draw(&mut self.app, self.clock, frame)).unwrap();
        self.app.on_drawn(self.clock.now);
        let text = |cells: &[ratatui::buffer::Cell]| {
            let mut row = String::new();
            for (column, cell) in cells.iter().enumerate() {
                // A wide character covers the cell after it.
                row += if row.width() <= column { cell.symbol() } else { "" };
            }
            format!("{}\n", row.trim_end())
        };
        drawn.buffer.content.chunks(width.into()).map(text).collect()
    }
}
