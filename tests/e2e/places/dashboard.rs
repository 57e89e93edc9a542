//! Hosts and worktrees, from the terminal dashboard.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use canopy_tests::harness::{Terminal, World, string, write};
use serde_json::json;
use uuid::Uuid;

use super::repository;
use super::sshd::Sshd;

fn dashboard<'a>(world: &'a World, shown: &str) -> Terminal<'a> {
    let terminal = world.terminal();
    terminal.run("canopy");
    terminal.await_text(shown);
    terminal
}

#[test]
fn a_folder_on_a_host_is_named_from_its_home_and_asked_about() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    write(sshd.home.join("app/.mcp.json"), "{}");
    write(sshd.home.join("app/only-there"), "");
    let terminal = dashboard(&world, "No sessions yet");
    terminal.press("n");
    ["Tab", "C-u"].iter().for_each(|key| terminal.press(key));
    terminal.type_text("app");
    ["Up", "Up"].iter().for_each(|key| terminal.press(key));
    terminal.enter("box");
    terminal.await_text("Trust this folder");
    terminal.press("2");
    terminal.await_text("esc sessions");
    assert_eq!(world.latest_session().row()["cwd"], json!(sshd.home.join("app")));
    let standing = world.call("folder_trust", json!({"sshHost": "box", "path": "~/app"}));
    assert_eq!(standing["trusted"], true);
    terminal.type_text("@onth");
    terminal.await_text("@only-there");
    world.latest_session().tell("stop_session");
}

#[test]
fn a_stopped_session_is_listed_behind_many_transcripts_and_its_kept_worktree_is_told_of() {
    let world = World::start();
    repository(&world, &world.project, &[("file", "")]);
    let session = world.open_with(json!({"agent": "fake", "title": "Twig", "worktreeBranch": "b"}));
    write(Path::new(&string(&session.row()["cwd"])).join("new"), "");
    session.tell("stop_session");
    for id in std::iter::repeat_with(Uuid::new_v4).take(50) {
        let file = world.home.join(format!(".claude/projects/plain/{id}.jsonl"));
        let message = json!({"role": "user", "content": "plain"});
        let record = json!({"type": "user", "uuid": id, "cwd": world.project, "message": message});
        write(&file, format!("{record}\n"));
        let later = SystemTime::now() + Duration::from_secs(60);
        File::open(file).unwrap().set_modified(later).unwrap();
    }
    assert!(world.rows(json!({"scope": "recent"})).iter().all(|row| row["title"] == "plain"));

    let terminal = dashboard(&world, "Twig");
    terminal.type_text("xy");
    terminal.await_text("project.b: it has uncommitted changes");
}
