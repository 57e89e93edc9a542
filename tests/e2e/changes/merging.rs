//! Landing sessions' work on the main branch.

use canopy_tests::harness::{
    Session, World, append, assert_contains, assert_fits, await_true, read, write, write_program,
};
use canopy_tests::model::Script;
use serde_json::{Value, json};

use super::{LINES, open, worked, world_with};
use crate::network::{Socket, token};
use crate::notify::receiver::Receiver;
use crate::places::{folder_of, git};
use crate::support::{bash, prompts_heard};

pub const POINTS: [&str; 7] = [
    "merge.committed",
    "merge.updated",
    "merge.checked",
    "merge.decided",
    "merge.landed",
    "merge.blocked",
    "merge.asked",
];

fn running(command: &str) -> Script {
    Script::new().tool("Bash", json!({"command": command})).text("Fixed.")
}

fn await_stage(session: &Session, stage: &str) -> Value {
    session.await_row(json!({"merge": {"stage": stage}}))["merge"].take()
}

fn in_project(world: &World, line: &str) -> String {
    git(world, &world.project, line)
}

/// Merges three sessions, of which the second has a conflict and the third fails the check, with a kill at `point`.
fn merge_three(point: &str) {
    let world = world_with("");
    world
        .model
        .on("it conflicts with main", running("perl -ni -e 'print unless /^[<=>]{7}/' lines"));
    world.model.on("broken is here", running("rm broken"));
    let sessions = [
        worked(&world, "clean", "perl -pi -e s/two/2/ lines; echo 1 > first"),
        worked(&world, "clashing", "perl -pi -e s/two/II/ lines; echo 2 > second"),
        worked(
            &world,
            "failing",
            "touch broken; echo 3 > third; git add third; git commit -qm third",
        ),
    ];
    let passed = world.root.join("passed");
    let check = format!(
        "[ ! -e broken ] || {{ echo broken is here; exit 1; }}; git rev-parse HEAD^{{tree}} >> {passed:?}"
    );
    let command = world.crash_at(point, || {
        let command = world
            .canopy(&["merge", "clean", "clashing", "failing", "--yes", "--check", &check])
            .spawn();
        command.await_stdout("failing");
        command
    });
    command.finish().exited(0);

    let landed = in_project(&world, "log --first-parent --reverse --format=%T main");
    let landed = Vec::from_iter(landed.lines().skip(1));
    assert_eq!(landed.len(), 3, "{point}");
    assert_contains(&read(passed), &landed);
    let every_value = in_project(&world, "reflog --format=%T main");
    assert_eq!(every_value.lines().count(), 4, "{point}");
    assert_eq!(read(world.project.join("lines")), LINES.replace("two", "II\n2"));
    assert_eq!(
        ["first", "second", "third"].map(|name| read(world.project.join(name))),
        ["1\n", "2\n", "3\n"]
    );
    assert_eq!(in_project(&world, "status --short"), "");
    let fixes = prompts_heard(&world).into_iter().filter(|it| it.contains("cannot be merged yet"));
    assert_eq!(fixes.count(), 2, "{point}");
    sessions.iter().for_each(|session| drop(await_stage(session, "landed")));
}

#[test]
fn three_sessions_land_once_each_across_a_kill_before_the_landing() {
    POINTS[..3].iter().for_each(|point| merge_three(point));
}

#[test]
fn three_sessions_land_once_each_across_a_kill_in_the_landing() {
    POINTS[3..5].iter().for_each(|point| merge_three(point));
}

#[test]
fn three_sessions_land_once_each_across_a_kill_before_a_fix() {
    POINTS[5..].iter().for_each(|point| merge_three(point));
}

#[test]
fn the_persons_uncommitted_work_is_kept_or_the_merge_is_refused() {
    let world = world_with("");
    let session = worked(&world, "work", "echo ten >> lines; echo new > added; rm script");
    let first = in_project(&world, "rev-parse main");
    assert_contains(
        &world.canopy(&["merge", "work"]).finish().exited(1).stdout,
        &["3 files to commit", "deleted  1 file", "new  added", "into main"],
    );
    write(world.project.join("lines"), "mine");
    assert_contains(
        &world.canopy(&["merge", "work", "--yes"]).finish().exited(1).stderr,
        &["main was not changed", "lines"],
    );
    assert_eq!(
        (in_project(&world, "rev-parse main"), read(world.project.join("lines"))),
        (first, "mine".into())
    );
    assert_eq!(session.row()["needsYou"], true);

    write(world.project.join("lines"), LINES);
    append(world.project.join("doomed"), "staged\n");
    in_project(&world, "add doomed");
    let terminal = world.terminal();
    terminal.run("canopy merge work --squash; echo status $?");
    terminal.await_text("Merge?");
    terminal.enter("y");
    terminal.await_text("and its worktree?");
    terminal.enter("y");
    terminal.await_text("status 0");
    assert_eq!(in_project(&world, "status --short"), "M  doomed");
    assert_eq!(in_project(&world, "log --format=%s"), "work\nfirst");
    assert_eq!(in_project(&world, "branch"), "* main");
}

#[test]
fn a_check_that_keeps_failing_needs_you_after_three_rounds() {
    let world = world_with("worktrees.check.\"/\" = ['sh', '-c', 'echo all is lost; exit 1']");
    let session = worked(&world, "work", "echo new > added");
    assert_contains(
        &world.canopy(&["merge", "work", "--yes"]).fails(1),
        &["not trusted", "canopy trust"],
    );
    world.call("trust_folder", json!({"path": world.project}));
    assert_contains(
        &world.canopy(&["merge", "work", "--yes"]).finish().exited(1).stderr,
        &["round 3 of 3", "has tried 3 times"],
    );
    assert_eq!(prompts_heard(&world).iter().filter(|it| it.contains("all is lost")).count(), 3);
    assert_fits(&session.row(), json!({"needsYou": true, "merge": {"stage": "failed"}}));
    assert_eq!(in_project(&world, "log --format=%s"), "first");
    assert_contains(&world.canopy(&["digest"]).ok(), &["Failed", "not merged"]);
}

#[test]
fn a_failed_merge_that_nobody_waits_for_is_notified_with_its_reason() {
    let hook = Receiver::start();
    let world = world_with(&format!("notify.webhook = {{url = '{}', details = true}}", hook.url));
    let session = worked(&world, "work", "echo new > added");
    assert_fits(&hook.next().json(), json!({"state": "finished"}));
    session.call("merge_session", json!({"check": "exit 1"}));
    let notice = hook.next().json();
    assert_fits(&notice, json!({"state": "failed", "key": session.key}));
    assert_contains(notice["detail"].as_str().unwrap(), &["not merged", "has tried 3 times"]);
}

#[test]
fn commits_are_signed_as_by_hand_and_hooks_run_only_where_trusted() {
    let world = world_with("");
    let (key, hooked) = (world.root.join("key"), world.root.join("hooked"));
    world
        .program("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", key.to_str().unwrap()])
        .ok();
    append(
        world.home.join(".gitconfig"),
        &format!("signingKey = {}\n[gpg]\nformat = ssh\n[commit]\ngpgSign = true\n", key.display()),
    );
    write_program(
        world.project.join(".git/hooks/pre-commit"),
        format!("#!/bin/sh\ntouch {hooked:?}\n"),
    );
    write_program(
        world.project.join(".git/hooks/commit-msg"),
        "#!/bin/sh\necho Reviewed >> \"$1\"\n",
    );
    let _sessions = ["one", "two"].map(|name| worked(&world, name, &format!("touch {name}")));
    for (name, is_trusted) in [("one", false), ("two", true)] {
        if is_trusted {
            world.call("trust_folder", json!({"path": world.project}));
        }
        world.canopy(&["merge", name, "--yes"]).ok();
        assert_eq!(hooked.exists(), is_trusted);
        assert_eq!(in_project(&world, "log -1 --format=%B").contains("Reviewed"), is_trusted);
    }
    for commit in in_project(&world, "rev-list --min-parents=1 main").lines() {
        assert_contains(&in_project(&world, &format!("cat-file commit {commit}")), &["gpgsig"]);
    }
}

#[test]
fn a_merge_needs_a_worktree_and_a_named_token_names_no_check() {
    let world = world_with("");
    let plain = open(&world, json!({}));
    assert_contains(&world.canopy(&["merge", &plain.key]).fails(1), &["--worktree"]);
    let session = worked(&world, "work", "touch added");
    assert_contains(
        &world.canopy(&["merge", "work", "--into", "absent"]).fails(1),
        &["no local branch"],
    );
    let mut guest = Socket::hello(&world, &token(&world, "script"));
    assert_eq!(
        guest.call("merge_session", session.params(json!({"check": "true"})))["errorCode"],
        "local_only"
    );
    in_project(&world, "branch release");
    world.canopy(&["merge", "work", "--into", "release", "--yes"]).ok();
    assert_eq!(in_project(&world, "diff --name-only main release"), "added");
}

#[test]
fn a_merge_can_be_cancelled_and_waits_for_the_person_after_a_reboot() {
    let world = world_with("");
    let session = worked(&world, "work", "touch added");
    let begun = folder_of(&session).join("../begun");
    let begin = || {
        std::fs::remove_file(&begun).ok();
        session.call("merge_session", json!({"check": "touch ../begun; exec sleep 600"}));
        await_true("the check", || begun.exists());
    };
    begin();
    world.canopy(&["merge", "work", "--cancel"]).ok();
    await_stage(&session, "cancelled");
    await_true("the check to end", || world.processes_named("sleep").is_empty());

    begin();
    world.power_off();
    world.start_daemon();
    assert_contains(
        await_stage(&session, "failed")["message"].as_str().unwrap(),
        &["restarted", "merge again"],
    );
    assert_eq!(in_project(&world, "log --format=%s"), "first");
    world.canopy(&["merge", "work", "--yes"]).ok();
    assert!(world.project.join("added").exists());
}

#[test]
fn what_a_check_writes_is_left_out_until_the_agent_changes_it() {
    let world = world_with("");
    world.model.on("cannot be merged yet", running("echo mended > lock"));
    let _session = worked(
        &world,
        "work",
        "rm script; mkdir script; touch script/inner; mv src lib; ln -s lib src",
    );
    let check = "date > report; [ -e lock ] || echo stale > lock; grep mended lock";
    world.canopy(&["merge", "work", "--yes", "--check", check]).ok();
    assert_eq!(
        in_project(&world, "diff --name-only --no-renames --diff-filter=A main~ main"),
        "lib/old\nlock\nscript/inner\nsrc"
    );
    assert_contains(
        &world.canopy(&["merge", "work"]).finish().stdout,
        &["Not committed", "report"],
    );
}

#[test]
fn a_target_that_is_being_rebased_is_left_alone() {
    let world = world_with("");
    let _session = worked(&world, "work", "touch added");
    world.program("git", &["rebase", "--root", "--exec", "false"]).finish();
    assert_contains(
        &world.canopy(&["merge", "work", "--yes"]).finish().exited(1).stderr,
        &["being rebased"],
    );
    assert_eq!(in_project(&world, "log --format=%s main"), "first");
}

#[test]
fn an_untrusted_repositorys_merge_settings_neither_run_a_program_nor_drop_work() {
    let world = world_with("");
    let (_session, edited) = (worked(&world, "work", "touch added"), world.root.join("edited"));
    append(world.project.join("lines"), "ten\n");
    in_project(&world, "commit -qam ten");
    let settings = format!(
        "[core]\neditor = touch {}\n[branch \"work\"]\nmergeOptions = --edit -s ours\n[pull]\ntwohead = ours\n",
        edited.display()
    );
    append(world.project.join(".git/config"), &settings);
    world.canopy(&["merge", "work", "--yes"]).ok();
    assert!(!edited.exists() && read(world.project.join("lines")).ends_with("ten\n"));
}

#[test]
fn an_agent_cannot_merge() {
    let world = world_with("");
    let session = worked(&world, "work", "touch added");
    assert_contains(&session.ask(&bash("canopy merge work --yes")), &["an agent may not merge"]);
}
