//! Journals and data folders that earlier builds wrote. `tests/fixtures/README.md` says how to add some.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use canopy_tests::harness::{
    Session, World, assert_contains, assert_fits, files_under, helper, items, read, repository,
    string,
};
use serde_json::{Value, json};

use crate::network::Socket;
use crate::network::browser::fetch;
use crate::support::column;

#[test]
fn every_recorded_journal_gives_its_events_and_resumes_from_its_cursors() {
    let files = files_under(&repository().join("tests/fixtures"));
    let keys: Vec<_> = files.iter().filter(|file| file.ends_with("key")).collect();
    assert!(keys.len() >= 2);
    keys.iter().for_each(|key| check(key.parent().unwrap()));
}

fn check(fixture: &Path) {
    let world = World::cold();
    let session = world.session(&read(fixture.join("key")));
    fs::create_dir_all(session.file("")).unwrap();
    for name in ["journal", "journal.sealed"] {
        fs::copy(fixture.join(name), session.file(name)).unwrap();
    }
    let frames = read(fixture.join("frames.jsonl"));
    let frames: Vec<Value> = frames.lines().map(|line| line.parse().unwrap()).collect();
    world.start_daemon();

    // Its agent ran when it was recorded, in another boot.
    let mut expected: Vec<_> = frames.iter().flat_map(|it| items(&it["events"])).cloned().collect();
    expected.push(json!({"event": "agent", "state": "stopped"}));
    session.await_row(json!({"state": "closed"}));
    assert_resumes(&session, &frames, &expected);

    session.call("rename_session", json!({"title": "written to"}));
    expected.push(json!({"update": {"title": "written to"}}));
    world.crash_daemon();
    assert_resumes(&session, &frames, &expected);
}

/// Checks that the session has the `expected` events, and that the cursor of each frame gives the rest.
fn assert_resumes(session: &Session, frames: &[Value], expected: &[Value]) {
    let (mut after, mut seen) = (json!(0), 0);
    for frame in frames.iter().chain([&json!({"events": []})]) {
        let events = &session.watch_with(json!({"after": after})).events;
        assert_eq!(events.len(), expected.len() - seen, "{} after {after}", session.key);
        events.iter().zip(&expected[seen..]).for_each(|(got, it)| assert_fits(got, it.clone()));
        (after, seen) = (frame["seq"].clone(), seen + items(&frame["events"]).len());
    }
}

#[test]
fn every_recorded_data_folder_opens_whole() {
    let files = files_under(&repository().join("tests/fixtures"));
    let archives: Vec<_> = files.iter().filter(|file| file.ends_with("files.tar.gz")).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let (_lock, world) = World::at_fixed_path();
        let unpack = ["--no-same-owner", "-xzf", archive.to_str().unwrap()];
        world.program("tar", &unpack).in_folder(&world.root).ok();
        symlink(helper("fake-agent"), world.root.join("bin/fake-agent")).unwrap();
        world.start_daemon();
        let seen: Value = read(archive.with_file_name("seen.json")).parse().unwrap();

        items(&seen["sessions"]).iter().for_each(|session| check_session(&world, session));
        check_listening(&world, &seen);
        check_access(&world, &seen);
        check_worktree(&world);
    }
}

fn check_session(world: &World, recorded: &Value) {
    let (row, frames) = (&recorded["row"], items(&recorded["frames"]));
    let session = world.session(&string(&row["key"]));
    let same = ["title", "sessionId", "cwd", "worktreeBranch", "parked", "firstPrompt"];
    session.await_row(same.iter().map(|name| (*name, row[name].clone())).collect());

    // The recording ended as a power cut does, which adds events to the sessions that ran.
    let mut expected: Vec<_> = frames.iter().flat_map(|it| items(&it["events"])).cloned().collect();
    let later = session.history().split_off(expected.len());
    let ends_stopped = later.iter().any(|event| event["state"] == "stopped");
    assert_eq!(ends_stopped, row["running"] == true, "{later:?}");
    expected.extend(later);
    assert_resumes(&session, frames, &expected);

    if row["title"] == "running" {
        let kept = json!({"queuePaused": true, "queue": [{"text": "@say still queued"}]});
        assert_fits(&session.tell("session_status"), kept);
    }
    if row["title"] == "changed" {
        session.await_row(json!({"costUsd": row["costUsd"], "budgetUsd": 5.0}));
        assert!(world.project.join("made").exists());
        world.canopy(&["undo", &session.key, "--only", "files", "--yes"]).ok();
        assert!(!world.project.join("made").exists());
    }
}

fn check_listening(world: &World, seen: &Value) {
    let mut cursor = &seen["firstCursor"];
    for heard in items(&seen["heard"]) {
        assert_fits(&world.call("listen", json!({"since": cursor})), heard.clone());
        cursor = &heard["cursor"];
    }
    let next = world.call("listen", json!({"since": cursor, "events": ["turn_interrupted"]}));
    // An unpacked folder counts as a restored backup, except one of 0.1.0, which cannot tell that from a reboot.
    let is_known_as_copy = string(&next["event"]["message"]).contains("restored from a backup");
    let reason = if is_known_as_copy { "stopped" } else { "daemon_restart" };
    assert_fits(&next["event"], json!({"title": "running", "reason": reason}));
}

fn check_access(world: &World, seen: &Value) {
    let listed = Socket::hello(world, &string(&seen["token"])).call("list_agents", json!({}));
    assert_eq!(listed["result"]["defaultId"], "claude");
    let devices = world.call("list_devices", json!({}));
    assert_eq!(column(items(&devices["devices"]), "name"), json!(["a browser"]));
    // A device's token holds only at the origin where it logged in, and that port is another now.
    let origin = string(&devices["devices"][0]["origin"]);
    let bearer = format!("Bearer {}", string(&seen["deviceToken"]));
    let headers = [("authorization", &*bearer), ("host", origin.trim_start_matches("http://"))];
    assert_eq!(fetch(world, "GET /login", &headers, "").0, 204);
    assert_eq!(world.call("folder_trust", json!({"path": world.project}))["trusted"], true);
}

fn check_worktree(world: &World) {
    assert_contains(&world.canopy(&["diff", "worktree"]).ok(), &["+not committed"]);
    let folder = string(&world.call("find_session", json!({"query": "worktree"}))["cwd"]);
    let joined = world.open_with(json!({"agent": "fake", "worktreeBranch": "fix/a"}));
    assert_eq!(joined.row()["cwd"], folder);
    assert_eq!(joined.ask("say still here"), "still here");

    joined.tell("remove_session");
    fs::remove_file(Path::new(&folder).join("notes")).unwrap();
    world.canopy(&["rm", "worktree"]).ok();
    assert!(!Path::new(&folder).exists());
}
