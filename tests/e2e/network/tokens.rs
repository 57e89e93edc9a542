//! `canopy token`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use canopy_tests::harness::{World, assert_contains, assert_fits, files_under, read, write};
use serde_json::json;

use super::{Socket, status, token};
use crate::editors::editor::{Editor, Line};

#[test]
fn a_token_is_shown_once_kept_as_a_hash_and_outlives_the_daemon() {
    let world = World::cold();
    let token = token(&world, "phone");
    assert_contains(&world.canopy(&["token", "create", "phone"]).fails(1), &["exists"]);
    assert_contains(&world.canopy(&["token", "create", "a b"]).fails(1), &["letters"]);
    assert_contains(&world.canopy(&["token", "revoke", "watch"]).fails(1), &["token ls"]);
    world.crash_daemon();
    Socket::hello(&world, &token);

    assert_fits(&world.canopy(&["token", "ls", "--json"]).json(), json!([{"name": "phone"}]));
    assert!(world.canopy(&["token", "ls"]).ok().contains("\nphone  "));
    let file = world.canopy_home.join("tokens.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for file in files_under(&world.canopy_home).iter().filter(|file| file.is_file()) {
        assert!(!read(file).contains(&token), "{}", file.display());
    }
}

#[test]
fn revoking_closes_that_token_s_sockets_and_kills_nothing() {
    let world = World::start();
    let (phone, laptop) = (token(&world, "phone"), token(&world, "laptop"));
    let session = world.open_fake(&[]);
    let (control, mut other) = (Socket::hello(&world, &phone), Socket::hello(&world, &laptop));
    let mut editor = Editor::over(Socket::open(&world, "/acp", &phone), &world, json!({}));
    editor.join("session/load", &session.key);
    editor.prompt("say a\nhang");
    editor.until_text("a");

    world.canopy(&["token", "revoke", "phone"]).ok();
    assert_eq!(control.await_close().1, 1008);
    while editor.advance() {}
    session.await_row(json!({"clients": 0, "state": "working"}));
    assert!(other.call("list_sessions", json!({}))["result"].is_object());

    // A new token of the same name does not bring the old one back.
    token(&world, "phone");
    world.crash_daemon();
    assert_eq!(status(&world, "/ws", &[("authorization", &format!("Bearer {phone}"))]), 401);
}

#[test]
fn a_failed_write_changes_nothing_and_a_damaged_file_admits_nobody() {
    let world = World::start();
    let (token, file) = (token(&world, "phone"), world.canopy_home.join("tokens.json"));
    let (whole, draft) = (read(&file), world.canopy_home.join("tokens.json.new"));
    fs::create_dir(&draft).unwrap();
    assert_contains(
        &world.canopy(&["token", "revoke", "phone"]).fails(1),
        &["cannot use its files"],
    );
    assert_eq!(read(&file), whole);
    Socket::hello(&world, &token);
    fs::remove_dir(draft).unwrap();

    write(&file, "[{");
    world.crash_daemon();
    assert_eq!(status(&world, "/ws", &[("authorization", &format!("Bearer {token}"))]), 503);
    assert_contains(&world.canopy(&["token", "create", "laptop"]).fails(1), &["tokens.json"]);
    write(&file, whole);
    Socket::hello(&world, &token);
}

#[test]
fn a_token_gets_no_terminal() {
    let world = World::start();
    let (token, session) = (token(&world, "script"), world.open_fake(&[]));
    session.tell("open_shell");
    let mut control = Socket::hello(&world, &token);
    let size = json!({"columns": 80, "rows": 24});
    for (verb, params) in [
        ("open_shell", json!({"key": session.key})),
        ("open_terminal", json!({"key": session.key})),
        ("open_session", json!({"cwd": world.project, "terminal": size})),
    ] {
        assert_eq!(control.call(verb, params)["errorCode"], "local_only");
    }
    let mut viewer = Socket::open(&world, "/ws", &token);
    viewer.put(&json!({"type": "attach_terminal", "key": session.key, "shell": true}).to_string());
    assert_eq!(viewer.until(json!({"type": "attach_error"}))["errorCode"], "local_only");
}
