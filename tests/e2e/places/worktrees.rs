//! Worktrees, against real git.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use canopy_tests::harness::{
    Session, World, assert_contains, assert_fits, await_true, items, merged, read, string, write,
    write_program,
};
use serde_json::{Value, json};

use super::{folder_of, git, repository, wanting};
use crate::support::column;

fn world_with(settings: &str) -> World {
    let world = World::start_with(settings);
    let files = [(".gitignore", ".env\nnode_modules/\n.worktrees\n"), ("app/main", "one\n")];
    repository(&world, &world.project, &files);
    write(world.project.join(".env"), "KEY=1");
    world
}

#[test]
fn a_session_gets_a_seeded_worktree_and_its_diff_counts_from_the_base() {
    let setup = r#"worktrees.setup."/" = ["sh", "-c", "echo $CANOPY_BRANCH > node_modules/set-up; echo oops; exit 3"]"#;
    let world = world_with(setup);
    let project = &world.project;
    git(&world, project, "tag first");
    write(project.join(".gitignore"), read(project.join(".gitignore")) + "later\n");
    git(&world, project, "commit -qam second");
    for name in ["node_modules/a/tool", "later", ".worktrees/other"] {
        write(project.join(name), "x");
    }
    symlink("a/tool", project.join("node_modules/link")).unwrap();
    world.program("mkfifo", &["node_modules/pipe"]).ok();
    let hook = project.join(".git/hooks/post-checkout");
    let linger = format!("while [ -e {hook:?} ]; do sleep 0.05; done &");
    write_program(&hook, format!("#!/bin/sh\ntouch node_modules.hooked\n{linger}\n"));

    let run =
        ["run", "-d", "--agent", "fake", "-C", "app", "--worktree", "fix/a", "--base", "first"];
    let ran = world.canopy(&run).finish().exited(0);
    assert_contains(
        &ran.stderr,
        &["checking out fix/a from first", "is not trusted", "working in"],
    );
    let session = world.session(&ran.stdout);
    assert_fits(&session.row(), json!({"worktreeBranch": "fix/a", "project": "project"}));
    let folder = folder_of(&session);
    let top = folder.parent().unwrap();
    assert!(folder.ends_with("project.fix+a/app"), "{folder:?}");
    assert_eq!([".env", "node_modules/link"].map(|name| read(top.join(name))), ["KEY=1", "x"]);
    assert!(top.join("node_modules/pipe").is_symlink());
    for absent in ["later", ".worktrees", "node_modules.hooked", "node_modules/set-up"] {
        assert!(!top.join(absent).exists(), "{absent}");
    }

    write(folder.join("main"), "two\n");
    git(&world, top, "commit -qam work");
    write(top.join("fresh"), "");
    let changes = session.tell("session_diff");
    assert_eq!(changes["base"], git(&world, project, "rev-parse first"));
    assert_eq!(column(items(&changes["files"]), "path"), json!(["app/main", "fresh"]));
    assert_eq!(read(project.join("app/main")), "one\n");
    git(&world, top, "-c core.hooksPath=/dev/null rebase -q main");
    assert_eq!(session.tell("session_diff")["files"], changes["files"]);
    assert_contains(&world.canopy(&["diff", "fix/a", "--stat"]).ok(), &["app/main"]);
    assert_contains(&world.canopy(&["rm", "fix/a"]).fails(1), &["no session has the title"]);
    assert_contains(&world.canopy(&run).finish().exited(0).stderr, &["works there too"]);
    assert_contains(&world.canopy(&["diff", "fix/a"]).fails(1), &["several sessions"]);

    world.canopy(&["trust"]).ok();
    assert_eq!(world.call("folder_trust", json!({"path": folder}))["trusted"], true);
    let opened = world.call("open_session", wanting(&world, "b"));
    assert_contains(&string(&opened["seedWarning"]), &["set-up command failed", "3", "oops"]);
    let top = PathBuf::from(string(&opened["cwd"]));
    assert_eq!(["node_modules/set-up", "later"].map(|name| read(top.join(name))), ["b\n", "x"]);
    assert!(top.join("node_modules.hooked").exists());
    // What the hook left running was not waited for, and ends now.
    fs::remove_file(&hook).unwrap();
}

#[test]
fn a_branch_follows_its_own_copy_on_a_remote_and_no_other() {
    let world = world_with("");
    git(&world, &world.project, "remote add origin .");
    for name in ["main", "fix/a"] {
        git(&world, &world.project, &format!("update-ref refs/remotes/origin/{name} HEAD"));
    }
    let upstreams = ["fix/a", "new"].map(|branch| {
        world.open_with(wanting(&world, branch));
        git(&world, &world.project, &format!("branch --format=%(upstream:short) --list {branch}"))
    });
    assert_eq!(upstreams, ["origin/fix/a", ""]);
}

#[test]
fn a_request_that_is_refused_leaves_no_branch() {
    let world = world_with("");
    for (more, code, words) in [
        (json!({"worktreeBranch": "--force"}), "worktree_failed", "cannot be a branch's name"),
        (json!({"worktreeBranch": "../up"}), "worktree_failed", "cannot be a branch's name"),
        (json!({"worktreeBranch": "main"}), "worktree_failed", "already"),
        (json!({"worktreeBase": "--nope"}), "worktree_failed", "there is no commit"),
        (json!({"cwd": world.home}), "not_a_repository", "worktree failed: "),
        (json!({"agent": "nobody"}), "unknown_agent", "nobody"),
    ] {
        let refusal = world.refused("open_session", merged(wanting(&world, "new"), more));
        assert_eq!(refusal.code, code, "{refusal:?}");
        assert_contains(&refusal.message, &[words]);
    }
    assert_eq!(git(&world, &world.project, "branch"), "* main");
}

#[test]
fn removing_a_session_never_removes_work() {
    let world = world_with("");
    let open = || world.open_with(wanting(&world, "work"));
    let remove = |session: Session| world.canopy(&["rm", &session.key]).finish().exited(0).stderr;
    let (first, second) = (open(), open());
    let top = folder_of(&first);
    second.tell("stop_session");
    assert_contains(
        &remove(first),
        &["kept the worktree of work", top.to_str().unwrap(), "uses it"],
    );

    write(top.join("new"), "");
    let pruned = world.canopy(&["prune", "--all", "--yes"]).finish().exited(0);
    assert_contains(&pruned.stderr, &["uncommitted changes"]);
    git(&world, &top, "add new");
    git(&world, &top, "commit -qm new");
    git(&world, &top, "update-ref refs/remotes/origin/work HEAD");
    assert_contains(&remove(open()), &["1 unmerged commit"]);

    git(&world, &world.project, "merge -q work");
    write(top.join(".env"), "KEY=2");
    assert_contains(&remove(open()), &[".env was written there"]);
    fs::remove_file(top.join(".env")).unwrap();
    write(top.join("node_modules/built"), "");
    assert_contains(&remove(open()), &["removed the worktree of work"]);
    assert!(!top.exists());
    assert_eq!(git(&world, &world.project, "branch"), "* main");

    git(&world, &world.project, "branch work");
    assert_contains(&remove(open()), &["removed the worktree of work"]);
    assert_eq!(git(&world, &world.project, "branch"), "* main\n  work");
}

#[test]
fn a_request_that_a_kill_cut_off_is_finished_by_its_repeat() {
    let world = world_with("");
    let script = "cd $CANOPY_REPOSITORY; echo begun >> log; until [ -e go ]; do sleep 0.05; done; echo ended >> log";
    world.configure(&format!("worktrees.setup.{:?} = ['sh', '-c', '{script}']", world.project));
    let key = "5b0c2f0e-6f0b-4c57-9a51-0d7c6f1e2a33";
    let params = merged(wanting(&world, "cut"), json!({"newKey": key}));
    let mut client = world.connect();
    client.begin("open_session", params.clone());
    client.await_frame(json!({"type": "progress", "key": key, "message": "setting up: sh"}));
    await_true("the set-up command", || world.project.join("log").exists());
    world.crash_daemon();

    let mut client = world.connect();
    let id = client.begin("open_session", params.clone());
    client.await_frame(json!({"message": "waiting for earlier work on this worktree"}));
    write(world.project.join("go"), "");
    let opened = client.outcome(&id).unwrap();
    assert_eq!(world.call("open_session", params), opened);
    assert_eq!(read(world.project.join("log")), "begun\nended\n".repeat(2));
    assert_eq!(read(folder_of(&world.session(key)).join(".env")), "KEY=1");
    assert_eq!(world.rows(json!({})).len(), 1);
}

#[test]
fn a_commit_is_not_merged_by_being_in_a_worktree_that_started_from_it() {
    let world = world_with("");
    let source = world.open_with(wanting(&world, "source"));
    git(&world, &folder_of(&source), "commit -q --allow-empty -m work");
    let fork = world.open_with(merged(wanting(&world, "fork"), json!({"worktreeBase": "source"})));
    let kept = |session: Session| session.tell("remove_session")["worktree"]["kept"].take();
    assert_eq!((kept(source), kept(fork)), (json!("it has 1 unmerged commit"), Value::Null));
    assert_eq!(git(&world, &world.project, "branch"), "* main\n+ source");
}
