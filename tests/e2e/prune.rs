//! `canopy prune` removes what was named and shown, and nothing else.

use canopy_tests::harness::{Session, World, assert_contains, assert_fits};
use serde_json::json;

fn stopped<'a>(world: &'a World, title: &str, cwd: &std::path::Path) -> Session<'a> {
    let session = world.open_with(json!({"agent": "fake", "title": title, "cwd": cwd}));
    session.tell("stop_session");
    session
}

fn exists(session: &Session) -> bool {
    session.file("").exists()
}

#[test]
fn it_needs_a_choice_and_without_a_terminal_only_shows() {
    let world = World::start();
    let (old, running) = (stopped(&world, "old", &world.project), world.open_fake(&[]));
    // With no choice, only worktrees and the trash go.
    world.canopy(&["prune", "--yes"]).ok();
    world.canopy(&["prune", "--older-than", "30", "--yes"]).fails(2);
    assert_contains(
        &world.canopy(&["prune", "old", &running.key, "-y"]).fails(1),
        &["not stopped"],
    );

    let shown = world.canopy(&["prune", "--all"]).stdin("y\n").finish().exited(0);
    assert_contains(&shown.stdout, &["SIZE", "KiB", "old"]);
    assert_contains(&shown.stderr, &["--yes"]);
    assert_fits(&world.canopy(&["prune", "--all", "--json"]).json(), json!([{"key": old.key}]));
    assert!(exists(&old));

    world.canopy(&["prune", "--all", "--yes"]).ok();
    assert!(!exists(&old) && exists(&running));
    assert_eq!(world.rows(json!({"scope": "recent"})).len(), 0);
}

#[test]
fn a_session_must_fit_every_filter() {
    let world = World::start();
    let folders = ["gone/below", "gone-not"].map(|name| world.project.join(name));
    let [below, beside] = folders.each_ref().map(|folder| {
        std::fs::create_dir_all(folder).unwrap();
        stopped(&world, "title", folder)
    });
    std::fs::remove_dir_all(world.project.join("gone")).unwrap();

    world.canopy(&["prune", "--project", "gone", "--older-than", "1d", "--yes"]).ok();
    assert!(exists(&below));
    world.canopy(&["prune", "--project", "gone", "--older-than", "0s", "--yes"]).ok();
    assert!(!exists(&below) && exists(&beside));
}

#[test]
fn a_terminal_is_asked_and_a_session_that_was_woken_meanwhile_stays() {
    let world = World::start();
    let [idle, woken, used] =
        ["idle", "woken", "used"].map(|it| stopped(&world, it, &world.project));
    let terminal = world.terminal();
    terminal.run("canopy prune idle");
    terminal.await_text("Remove 1 session");
    terminal.enter("");
    terminal.await_text("[exit 1]");
    assert!(exists(&idle));

    terminal.run("canopy prune --all");
    terminal.await_text("Remove 3 sessions");
    woken.tell("restart_session");
    used.ask("say hi");
    used.tell("stop_session");
    terminal.enter("y");
    terminal.await_text("removed 1 session");
    assert!(!exists(&idle) && exists(&used));
    assert_eq!(woken.ask("say hi"), "hi");
}

#[test]
fn of_a_prompt_and_a_prune_at_once_exactly_one_succeeds() {
    let world = World::start();
    for round in 0..20 {
        let session = stopped(&world, "raced", &world.project);
        let seen = json!({"lastActiveMs": session.row()["lastActiveMs"]});
        let mut calls = [("send_message", json!({"text": "say hi"})), ("prune_session", seen)];
        calls.rotate_left(round % 2);
        let mut clients = [world.connect(), world.connect()];
        let ids =
            [0, 1].map(|at| clients[at].begin(calls[at].0, session.params(calls[at].1.clone())));
        let won = [0, 1].map(|at| clients[at].outcome(&ids[at]).is_ok());
        assert!(won[0] != won[1]);
        assert_eq!(exists(&session), won[round % 2]);
    }
}
