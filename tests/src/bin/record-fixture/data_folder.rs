//! Records a whole data folder, with its project and what clients saw of it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use canopy_tests::harness::{Session, World, await_true, helper, read, string, write};
use serde_json::{Value, json};

use super::Diary;

const SETTINGS: &str = r#"
http.public_url = "https://canopy.test"
agents.fake.command = ["fake-agent"]
agents.recorded = { protocol = "claude", command = ["sh", "-c", 'claude "$@" | record-fixture --trim', "sh"] }
"#;

pub fn record(folder: &Path) {
    let (_lock, world) = World::at_fixed_path();
    symlink(env::current_exe().unwrap(), world.root.join("bin/record-fixture")).unwrap();
    symlink(helper("fake-agent"), world.root.join("bin/fake-agent")).unwrap();
    world.configure(SETTINGS);
    world.start_daemon();
    create_repository(&world);
    world.canopy(&["trust"]).ok();
    let token = world.canopy(&["token", "create", "laptop"]).ok();
    let device_token = log_in(&world);
    let first_cursor = world.call("listen_cursor", json!({}))["cursor"].take();

    let sessions = open_sessions(&world);
    let sessions = Vec::from_iter(sessions.iter().map(|session| {
        let mut diary = Diary { session, world: &world, seq: 0, frames: String::new() };
        diary.catch_up();
        let frames = Vec::from_iter(diary.frames.lines().map(|it| it.parse::<Value>().unwrap()));
        json!({"row": session.row(), "frames": frames})
    }));
    let seen = json!({
        "sessions": sessions,
        "firstCursor": first_cursor,
        "heard": heard_since(&world, first_cursor.clone()),
        "token": token.trim_end(),
        "deviceToken": device_token,
    });
    world.power_off();

    fs::create_dir_all(folder).unwrap();
    write(folder.join("seen.json"), format!("{seen}\n"));
    let archive = std::path::absolute(folder.join("files.tar.gz")).unwrap();
    // `bin` holds a copy of the binary, and tar skips sockets by itself.
    let tar = r#"tar --exclude=canopy/bin -czf "$0" canopy project*"#;
    world.program("sh", &["-c", tar, archive.to_str().unwrap()]).in_folder(&world.root).ok();
}

fn create_repository(world: &World) {
    write(world.project.join(".gitignore"), ".env\n");
    write(world.project.join(".env"), "KEY=1\n");
    let script = "git init -q -b main --template= && git add . && \
        git -c user.name=Test -c user.email=test@example.com commit -q -m first";
    world.program("sh", &["-c", script]).ok();
}

/// One session in each state. Its title names the state.
fn open_sessions(world: &World) -> Vec<Session<'_>> {
    let open = |title: &str, agent: &str| world.open_with(json!({"title": title, "agent": agent}));

    let sealed = open("sealed", "recorded");
    sealed.ask("@say sealed away");
    sealed.tell("stop_session");
    await_true("the journal to be sealed", || read(sealed.file("journal")).len() < 500);

    let running = open("running", "recorded");
    running.ask("@say the first turn");
    running.send(r#"@tool Bash {"command": "touch asked"} @say done"#);
    running.await_request();
    running.send("@say still queued");

    let parked = world.open_with(json!({"title": "parked", "agent": "fake", "args": ["exit=78"]}));
    parked.await_row(json!({"parked": true}));

    let worktree =
        world.open_with(json!({"title": "worktree", "agent": "fake", "worktreeBranch": "fix/a"}));
    worktree.ask("say in a worktree");
    write(Path::new(&string(&worktree.row()["cwd"])).join("notes"), "not committed\n");

    // Its journal is too short to be worth sealing.
    let stopped = open("stopped", "fake");
    stopped.ask("say and stop");
    stopped.tell("stop_session");

    // This one has a cost, a budget, and snapshots from which its turn can be undone.
    let changed = world.open_with(json!({
        "title": "changed", "agent": "recorded", "permissionMode": "acceptEdits", "budgetUsd": 5,
    }));
    changed.ask(r#"@tool Bash {"command": "touch made"} @say done"#);
    changed.await_row(json!({"changes": {"files": 1}}));
    changed.tell("stop_session");
    vec![sealed, running, parked, worktree, stopped, changed]
}

/// Every answer of `listen` from `cursor` on.
fn heard_since(world: &World, mut cursor: Value) -> Vec<Value> {
    let next = || {
        let heard = world.call("listen", json!({"since": cursor, "timeout": 1, "passive": true}));
        cursor = heard["cursor"].clone();
        Some(heard).filter(|heard| heard["timedOut"] != true)
    };
    std::iter::from_fn(next).collect()
}

/// Logs a browser in, and returns its token.
fn log_in(world: &World) -> String {
    let link = world.canopy(&["web", "--print"]).ok();
    let (origin, code) = link.trim_end().split_once("/#login=").unwrap();
    let address = origin.trim_start_matches("http://");
    let body = json!({"code": code, "name": "a browser"}).to_string();
    let head = format!("Host: {address}\r\nOrigin: {origin}\r\nContent-Length: {}", body.len());
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "POST /login HTTP/1.0\r\n{head}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    string(&response.split_once("\r\n\r\n").unwrap().1.parse::<Value>().unwrap()["token"])
}
