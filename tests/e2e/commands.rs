//! The commands that list, wait for, answer and manage sessions.

use canopy_tests::harness::{
    Events, World, assert_contains, assert_fits, items, read, string, write,
};
use canopy_tests::model::Script;
use serde_json::json;

use crate::support::{QUESTION, TALLY, bash, column, node, nodes, question};

#[test]
fn a_session_goes_by_key_id_prefix_or_title_unless_that_is_ambiguous() {
    let world = World::start();
    let open = |key: &str, title: &str| {
        world.open_with(json!({"agent": "fake", "newKey": key, "title": title}))
    };
    let oak = open("abcdef01-0000-4000-8000-000000000000", "Old oak");
    let elm = open("abcdef02-0000-4000-8000-000000000000", "Elm");
    let id = string(&oak.row()["resumeId"]);
    for name in [&oak.key, "abcdef01", &id, &id[..13], "Old oak"] {
        assert_eq!(
            world.canopy(&["send", name, "env CANOPY_SESSION", "--wait"]).ok().trim_end(),
            oak.key
        );
    }
    assert_contains(
        &world.canopy(&["stop", "abcdef0"]).fails(1),
        &["ambiguous", &oak.key, &elm.key],
    );
    world.canopy(&["rename", "Elm", "Old oak"]).ok();
    assert_contains(&world.canopy(&["rm", "Old oak"]).fails(1), &["ambiguous"]);
    assert_eq!(column(&world.rows(json!({})), "running"), json!([true, true]));
}

#[test]
fn ls_follows_stop_restart_rename_and_rm() {
    let world = World::start();
    assert_eq!(world.canopy(&["ls"]).ok(), "");
    let session = world.open_fake(&[]);
    let (key, first) = (&*session.key, session.agent());
    world.canopy(&["rename", key, "Old oak"]).ok();
    world.canopy(&["restart", key]).ok();
    assert_ne!(session.agent(), first);
    assert_eq!(world.canopy(&["ls", "--json"]).json(), json!([session.row()]));
    assert_contains(
        &world.canopy(&["ls"]).ok(),
        &["TITLE", &key[..8], "idle", "project", "Old oak"],
    );

    world.canopy(&["stop", key]).ok();
    assert_eq!(world.canopy(&["ls", "--json"]).json(), json!([]));
    assert_contains(&world.canopy(&["ls", "--all"]).ok(), &["stopped", "Old oak"]);
    assert!(session.file("journal").exists());

    world.canopy(&["restart", key]).ok();
    let agent = session.agent();
    world.canopy(&["rm", key]).ok();
    assert!(!agent.is_alive() && !session.file("").exists());
    assert_contains(&world.canopy(&["rm", key]).fails(1), &["no such session"]);
}

#[test]
fn wait_returns_when_sessions_are_idle_and_cancel_makes_them_so() {
    let world = World::start();
    let (slow, endless) = (world.open_fake(&[]), world.open_fake(&[]));
    assert_eq!(world.canopy(&["send", &slow.key, "await flag"]).ok(), "");
    world.canopy(&["send", &endless.key, "hang"]).ok();
    world.canopy(&["send", &endless.key, "say never"]).ok();
    let wait = |flags: &[&str]| world.canopy(&[&["wait", &slow.key, &endless.key], flags].concat());
    assert_contains(&wait(&["--timeout", "100ms"]).fails(124), &["still working"]);

    let (any, all) = (wait(&["--any"]).spawn(), wait(&[]).spawn());
    write(world.project.join("flag"), "");
    assert_eq!(any.finish().exited(0).stdout, format!("{} idle\n", slow.key));
    all.await_stdout(&slow.key);
    world.canopy(&["daemon", "restart"]).ok();
    assert_eq!(world.canopy(&["cancel", &endless.key]).ok(), "withdrawn: say never\n");
    assert_eq!(all.finish().exited(0).stdout, format!("{} idle\n{} idle\n", slow.key, endless.key));

    let parked = world.open_fake(&["exit=78"]);
    parked.await_row(json!({"parked": true}));
    assert_contains(
        &world.canopy(&["wait", &parked.key]).finish().exited(1).stderr,
        &["flux capacitor"],
    );
}

#[test]
fn requests_are_listed_and_answered_by_id() {
    let world = World::start();
    let session = world.open();
    let key = &*session.key;
    let raise = |prompt: &str| {
        session.send(prompt);
        assert_eq!(
            world.canopy(&["wait", key]).finish().exited(4).stdout,
            format!("{key} asking\n")
        );
        string(&world.canopy(&["requests", "--json"]).json()[0]["requestId"])
    };
    let reply = || string(&session.tell("wait_turn")["text"]);

    let id = raise(&bash(TALLY));
    assert_contains(&world.canopy(&["requests"]).ok(), &[&id, TALLY]);
    assert_contains(&world.canopy(&["allow", key]).fails(2), &[&id]);
    assert_contains(&world.canopy(&["answer", &id, "Oak"]).fails(2), &["not a question"]);
    world.canopy(&["deny", &id, "-m", "use a pencil"]).ok();
    assert_eq!(reply(), "tool failed: use a pencil");
    assert_contains(&world.canopy(&["allow", &id]).fails(1), &["already answered"]);
    assert_eq!(read(world.project.join("tally")), "");

    world.canopy(&["allow", &raise(&bash("touch leaf")), "--always"]).ok();
    reply();
    session.ask(&bash("touch leaf"));

    let id = raise(&question());
    assert_contains(&world.canopy(&["requests", key]).ok(), &[QUESTION, "1. Oak", "2. Birch"]);
    assert_contains(&world.canopy(&["allow", &id]).fails(2), &["canopy answer"]);
    assert_contains(&world.canopy(&["answer", &id, "3"]).fails(2), &["no option 3"]);
    world.canopy(&["answer", &id, "2"]).ok();
    assert_contains(&reply(), &["Birch"]);
    assert_eq!(world.canopy(&["requests"]).ok(), "");
}

#[test]
fn logs_prints_the_history_and_follows_it_through_a_kill() {
    let world = World::start();
    let session = world.open();
    world.model.on(
        "look around",
        Script::new().tool("Bash", json!({"command": "echo moss"})).text("Mossy."),
    );
    session.ask("look around");
    let history = world.canopy(&["logs", &session.key]).ok();
    assert_contains(&history, &["look around", "echo moss", "Mossy."]);
    let lines = world.canopy(&["logs", "--json"]).ok();
    assert_eq!(
        Events(lines.lines().map(|line| line.parse().unwrap()).collect()),
        session.history()
    );

    let follow = world.canopy(&["logs", "-f", &session.key]).spawn();
    follow.await_stdout("Mossy.");
    world.daemon().kill();
    world.canopy(&["send", &session.key, "later"]).ok();
    let followed = follow.await_stdout("heard: look around | later");
    assert_eq!(followed.matches("Mossy.").count(), 1, "{followed}");
}

#[test]
fn the_tree_has_an_actor_for_each_session_shim_and_connection() {
    let world = World::start();
    let (open, stopped) = (world.open_fake(&[]), world.open_fake(&[]));
    stopped.tell("stop_session");
    let _clients = (world.connect(), open.watch());
    open.ask("say up");

    let tree = world.canopy(&["tree", "--json"]).json();
    assert_fits(&tree, json!({"name": "root", "state": "running", "restarts": 0}));
    let actors =
        ["shim", "session"].map(|kind| json!({"kind": kind, "state": "running", "children": []}));
    assert_fits(
        &node(&tree, "sessions")["children"],
        json!([{"name": open.key, "children": actors}]),
    );
    let count = |kind: &str| nodes(&tree).iter().filter(|node| node["kind"] == kind).count();
    assert_eq!(count("registry"), 1);
    assert!(count("connection") >= 3, "{tree}");
    assert!(items(&tree["children"]).iter().all(|child| child["state"] == "running"));
    assert_contains(&world.canopy(&["tree"]).ok(), &["root", "├─ registry", &open.key, "├─ shim"]);
}

#[test]
fn help_goes_to_stdout_and_starts_nothing() {
    let world = World::bare();
    let commands = "run attach send wait logs requests allow deny answer cancel stop restart rename rm ls tree daemon";
    for command in commands.split(' ') {
        assert_contains(&world.canopy(&[command, "--help"]).ok(), &[&format!("canopy {command}")]);
    }
    assert!(world.canopy(&["--version"]).ok().starts_with("canopy "));
    assert!(!world.canopy_home.exists());
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let world = World::start();
    world.open_fake(&[]).ask(&"say-bytes 100000\n".repeat(10));
    let script = "set -o pipefail; canopy logs --json | head -c 1";
    let outcome = world.program("bash", &["-c", script]).finish().exited(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("{", ""));
}
