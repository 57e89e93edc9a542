//! Records what this build stores, for every later build to open. `tests/fixtures/README.md` says how.
#![allow(clippy::unwrap_used)]

mod data_folder;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs, io};

use canopy_tests::harness::{Session, World, await_true, read, repository, write};
use serde_json::{Value, json};

fn main() {
    match env::args().nth(1).expect("usage: record-fixture FOLDER").as_str() {
        "--trim" => io::stdin().lines().for_each(|line| {
            let mut line = line.unwrap().parse().unwrap();
            trim(&mut line);
            println!("{line}");
        }),
        folder => {
            record("claude", "claude", &Path::new(folder).join("claude"));
            record("acp", r#"node "$HOME/../bin/adapter""#, &Path::new(folder).join("acp"));
            data_folder::record(&Path::new(folder).join("data-folder"));
        }
    }
}

/// Stands between agent and holder, so that the journal is small and needs no editing afterwards.
fn trim(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match field {
            Value::String(text) if name.ends_with("escription") => *text = "…".into(),
            field => trim(field),
        }),
        Value::Array(items) => {
            items.truncate(if items.len() > 6 { 2 } else { 6 });
            items.iter_mut().for_each(trim);
        }
        _ => {}
    }
}

fn record(protocol: &str, agent: &str, folder: &Path) {
    let (world, tools) = (World::bare(), repository().join("tests/node_modules/.bin"));
    let bin = world.root.join("bin");
    symlink(tools.join("node"), bin.join("node")).unwrap();
    symlink(tools.join("claude-agent-acp"), bin.join("adapter")).unwrap();
    symlink(env::current_exe().unwrap(), bin.join("record-fixture")).unwrap();
    let command = json!(["sh", "-c", format!(r#"{agent} "$@" | record-fixture --trim"#), "sh"]);
    world.configure(&format!(
        "[agents.recorded]\nprotocol = '{protocol}'\ncommand = {command}\nenv.CLAUDE_CODE_EXECUTABLE = {:?}",
        bin.join("claude")
    ));
    world.start_daemon();

    let session = world.open_with(json!({"agent": "recorded", "permissionMode": "default"}));
    let mut diary = Diary { session: &session, world: &world, seq: 0, frames: String::new() };
    let tool = |name: &str| format!(r#"@tool Bash {{"command": "touch {name}"}} @say done"#);
    let reply_id = session.send(&tool("one"));
    session.await_request();
    diary.catch_up();
    session.answer("allow_once", json!({}));
    session.reply(&reply_id);
    diary.catch_up();

    session.send(&tool("two"));
    session.await_request();
    session.crash_agent();
    session.ask("@say after the crash");
    diary.catch_up();

    world.power_off();
    world.start_daemon();
    session.ask("@say after the power cut");
    diary.catch_up();
    session.tell("stop_session");
    await_true("the journal to be sealed", || read(session.file("journal")).len() < 500);
    diary.catch_up();

    session.ask("@words 3");
    diary.catch_up();
    world.power_off();
    write(folder.join("frames.jsonl"), diary.frames);
    write(folder.join("key"), format!("{}\n", session.key));
    for name in ["journal", "journal.sealed"] {
        fs::copy(session.file(name), folder.join(name)).unwrap();
    }
}

/// The `events` frames that a client gets which returns now and then with its cursor.
struct Diary<'a> {
    session: &'a Session<'a>,
    world: &'a World,
    seq: u64,
    frames: String,
}

impl Diary<'_> {
    fn catch_up(&mut self) {
        let mut client = self.world.dial();
        client.send(
            &self.session.params(json!({"type": "attach", "events": true, "after": self.seq})),
        );
        client.frame();
        while let Some(frame) = client.try_frame().filter(|frame| frame["type"] == "events") {
            self.seq = frame["seq"].as_u64().unwrap();
            self.frames += &format!("{frame}\n");
        }
    }
}
