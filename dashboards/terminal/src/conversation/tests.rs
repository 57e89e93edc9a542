use std::time::{Duration, Instant};

use canopy_client::SessionUpdate;
use canopy_wire::Snapshot;
use canopy_wire::choices::Change;
use crossterm::event::KeyCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::command_queue::Command;
use super::state::State;
use super::{Exit, view};
use crate::samples::{event, permission, screen};
use crate::tty::{Frame, Input, Key};

/// A conversation on a clock that moves only when told to.
struct Scene {
    state: State,
    now: Instant,
}

impl Scene {
    fn in_a_turn() -> Self {
        let mut scene = Self { state: State::new(Uuid::nil(), None), now: Instant::now() };
        scene.catch_up(false);
        scene
    }

    fn catch_up(&mut self, asking: bool) {
        let requests =
            asking.then(|| permission(json!({"command": "ls"})).into()).into_iter().collect();
        let state = Snapshot { turn_running: true, requests, ..Snapshot::default() }.into();
        self.state.on_session_update(&SessionUpdate::CaughtUp { seq: 0, state }, self.now);
        self.state.on_shown(self.now);
    }

    fn receive_event(&mut self, value: Value) {
        self.state.on_session_update(
            &SessionUpdate::Events { seq: 0, events: vec![event(value)] },
            self.now,
        );
    }

    fn press(&mut self, key: Key) {
        self.now += Duration::from_millis(150);
        self.state.on_input(Input { key, at: self.now });
    }

    fn type_in(&mut self, text: &str) {
        text.chars().for_each(|c| {
            self.press(if c == '\n' { Key::Plain(KeyCode::Enter) } else { Key::Char(c) })
        });
    }

    fn screen(&self) -> String {
        let mut frame = Frame::new(80, 24);
        view::draw(&self.state, self.now, &mut frame);
        screen(&frame.rows)
    }
}

fn prompt(text: &str) -> Command {
    Command::Prompt { text: text.into(), steer: false, images: Vec::new(), at: None }
}

#[test]
fn typing_goes_on_through_a_dialog_that_appears() {
    let mut scene = Scene::in_a_turn();
    scene.type_in("sa");
    scene.catch_up(true);
    scene.now += Duration::from_secs(1);
    scene.type_in("y 1 and\n");
    assert_eq!(std::mem::take(&mut scene.state.commands), [prompt("say 1 and")]);

    scene.now += Duration::from_secs(2);
    scene.type_in("y");
    assert!(
        matches!(&scene.state.commands[..], [Command::Answer { answer, .. }] if answer.option_id == "once")
    );
    assert!(!scene.screen().contains("Allow"));
}

#[test]
fn a_dialog_closes_when_someone_else_answers() {
    let mut scene = Scene::in_a_turn();
    scene.catch_up(true);
    assert!(scene.screen().contains("2. Always allow ls (a)"));
    scene.receive_event(json!({"event": "answered", "requestId": "req-1", "optionId": "deny"}));
    assert!(scene.state.dialog.is_none());
}

#[test]
fn a_dialog_is_shown_once_across_reconnections() {
    let mut scene = Scene::in_a_turn();
    for asking in [true, true, false] {
        scene.state.on_session_update(&SessionUpdate::Disconnected { stopped: false }, scene.now);
        assert!(scene.screen().contains("Reconnecting"));
        scene.catch_up(asking);
        assert_eq!(scene.state.dialog.is_some(), asking);
    }
    assert_eq!(screen(&scene.state.transcript.take_finished()).matches("command: ls").count(), 1);
}

#[test]
fn the_first_ctrl_c_cancels_and_the_second_leaves() {
    let mut scene = Scene::in_a_turn();
    scene.press(Key::Ctrl('c'));
    assert_eq!((&scene.state.commands[..], &scene.state.exit), (&[Command::Cancel][..], &None));
    scene.press(Key::Ctrl('c'));
    assert_eq!(scene.state.exit, Some(Exit::Abandoned));
}

#[test]
fn slash_commands_are_ours_or_the_agents() {
    let mut scene = Scene::in_a_turn();
    scene.type_in("/mode plan\n/steer left\n/compact now\n/models\n \n");
    let steer = Command::Prompt { text: "left".into(), steer: true, images: Vec::new(), at: None };
    assert_eq!(
        scene.state.commands,
        [
            Command::Change(Change::Mode("plan".into())),
            steer,
            prompt("/compact now"),
            prompt("/models")
        ]
    );
}
