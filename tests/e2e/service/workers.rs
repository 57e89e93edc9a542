//! `[workers.NAME]`.

use std::fs;
use std::path::Path;

use canopy_tests::harness::{
    Process, World, append, assert_contains, assert_fits, await_fit, await_some, await_true,
    files_under, items, read, write,
};
use rustix::process::Signal;
use serde_json::{Value, json};

/// Notes each start as "its pid, its holder's pid" in the file named by `$0`.
const NOTE: &str = r#"echo $$ $PPID >>"$0""#;

fn worker(name: &str, notes: &str, script: &str) -> String {
    let command = json!(["sh", "-c", format!("{NOTE}; {script}"), notes]);
    format!("[workers.{}]\ncommand = {command}\n", json!(name))
}

fn sleeper(name: &str) -> String {
    worker(name, name, "exec sleep 600")
}

fn starts(world: &World, notes: &str) -> usize {
    read(world.home.join(notes)).lines().count()
}

/// The processes that a line of a file names, once it is there.
fn noted<const N: usize>(world: &World, notes: &str, line: usize) -> [Process; N] {
    let line =
        await_some(notes, || read(world.home.join(notes)).lines().nth(line).map(String::from));
    let mut pids = line.split(' ').map(|pid| Process::find(pid.parse().unwrap()).unwrap());
    [(); N].map(|()| pids.next().unwrap())
}

fn nodes(world: &World) -> Vec<Value> {
    let tree = world.call("tree", json!({}));
    let branch = items(&tree["children"]).iter().find(|node| node["name"] == "workers").unwrap();
    items(&branch["children"]).to_vec()
}

fn await_node(world: &World, name: &str, pattern: Value) -> Value {
    await_fit(pattern, || {
        nodes(world).into_iter().find(|it| it["name"] == name).unwrap_or_default()
    })
}

#[test]
fn a_worker_outlives_the_daemon_and_is_never_doubled() {
    let world = World::start_with(&sleeper("one"));
    let [first] = noted(&world, "one", 0);
    world.crash_daemon();
    world.canopy(&["daemon", "restart"]).ok();
    assert_contains(&world.canopy(&["daemon", "stop"]).finish().stderr, &["1 worker will run on"]);
    world.start_daemon();
    await_node(&world, "one", json!({"kind": "worker", "state": "running", "restarts": 0}));
    assert!(first.is_alive());

    world.canopy(&["restart", "one"]).ok();
    assert!(!first.is_alive());
    let [second] = noted(&world, "one", 1);
    world.kill_daemon();
    second.kill();
    world.start_daemon();
    noted::<1>(&world, "one", 2);
    await_node(&world, "one", json!({"state": "running", "restarts": 2}));

    world.kill_daemon();
    world.canopy(&["daemon", "stop", "--sessions"]).ok();
    await_true("nothing to be left", || world.processes().is_empty());
    assert_eq!(starts(&world, "one"), 3);
}

#[test]
fn one_that_keeps_failing_is_parked_until_it_is_restarted() {
    let script = "[ -e mended ] && exec sleep 600; echo out of cheese >&2; exit $1";
    let settings = [("flaky", 1), ("misconfigured", 78)]
        .map(|(name, code)| worker(name, name, &script.replace("$1", &code.to_string())));
    let world = World::start_with(&(settings.concat() + "[workers.absent]\ncommand = ['no-such']"));
    let parked = |name| await_node(&world, name, json!({"state": "parked"}))["reason"].to_string();
    for _ in 0..2 {
        assert_contains(&parked("flaky"), &["status: 1", "out of cheese"]);
        assert_contains(&parked("misconfigured"), &["status: 78"]);
        assert_contains(&parked("absent"), &["`no-such` is not on PATH"]);
        assert_eq!((starts(&world, "flaky"), starts(&world, "misconfigured")), (5, 1));
        world.crash_daemon();
    }
    assert_eq!(world.canopy(&["logs", "flaky"]).ok().matches("out of cheese").count(), 5);
    assert_contains(&world.canopy(&["restart", "absent"]).fails(1), &["is not on PATH"]);
    assert_eq!(world.refused("restart_worker", json!({"name": "flak"})).code, "no_such_worker");

    write(world.home.join("mended"), "");
    world.canopy(&["restart", "flaky"]).ok();
    noted::<1>(&world, "flaky", 5);
    await_node(&world, "flaky", json!({"state": "running", "reason": null}));
}

#[test]
fn workers_follow_the_settings() {
    let world = World::start_with(&["same", "changed", "removed", "unseen"].map(sleeper).concat());
    let [[same], [changed], [removed], [unseen]] =
        ["same", "changed", "removed", "unseen"].map(|name| noted(&world, name, 0));

    let kept = sleeper("same") + &sleeper("changed") + "env.MORE = '1'\n" + &sleeper("added");
    world.configure(&(kept.clone() + &sleeper("unseen")));
    world.daemon().signal(Signal::HUP);
    noted::<1>(&world, "added", 0);
    noted::<1>(&world, "changed", 1);
    assert!(!changed.is_alive());
    removed.await_exit();

    world.kill_daemon();
    world.configure(&kept);
    world.start_daemon();
    unseen.await_exit();
    await_true("three workers", || nodes(&world).len() == 3);
    // The two that were removed still have their logs.
    assert_eq!(world.canopy_home.join("workers").read_dir().unwrap().count(), 5);
    assert!(same.is_alive());
}

#[test]
fn children_end_with_it_however_it_ends() {
    // One child stays in its process group and ignores TERM, and one has a group of its own.
    let script =
        "(trap '' TERM; exec sleep 600) & a=$!; set -m; sleep 600 & echo $a $! >>children; wait";
    let settings = worker("w", "w", script).replace(r#"["sh""#, r#"["bash""#);
    let world = World::start_with(&settings);
    let run = world.canopy_home.join("workers");
    for (round, victim) in [0, 1].into_iter().enumerate() {
        let (processes, children) =
            (noted::<2>(&world, "w", round), noted::<2>(&world, "children", round));
        await_true("the holder to see them", || {
            let seen = format!("\"pid\":{},", children[1].pid);
            files_under(&run).iter().any(|file| read(file).contains(&seen))
        });
        processes[victim].kill();
        noted::<1>(&world, "w", round + 1);
        assert!(!processes.iter().chain(&children).any(Process::is_alive));
    }
    // Spares the end of the test the wait for KILL.
    noted::<1>(&world, "children", 2)[0].kill();
}

#[test]
fn the_log_is_bounded_while_no_daemon_runs() {
    let script = "until [ -e go ]; do sleep 0.02; done; yes 0123456789 | head -c 20000000; echo; echo the end; exec sleep 600";
    let world = World::start_with(&worker("loud", "loud", script));
    noted::<1>(&world, "loud", 0);
    world.kill_daemon();
    write(world.home.join("go"), "");
    let files = || files_under(&world.canopy_home.join("workers"));
    await_true("the end", || files().iter().any(|file| read(file).contains("the end")));
    assert!(files().iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 5 << 20);
    assert!(world.canopy(&["logs", "loud"]).ok().ends_with("the end\n"));
    world.canopy(&["daemon", "status"]).finish().exited(3);
}

#[test]
fn a_name_is_text_and_the_environment_is_the_login_shells() {
    let (world, name) = (World::cold(), "../../a b/é");
    append(world.home.join(".profile"), "export FROM_PROFILE=yes\n");
    let script = "echo $FROM_PROFILE $OWN key=$ANTHROPIC_API_KEY. $PWD; exec sleep 600";
    fs::create_dir(world.home.join("sub")).unwrap();
    world.configure(&(worker(name, "../notes", script) + "env.OWN = 'own'\ncwd = '~/sub'"));
    world.canopy(&["ls"]).ok();
    noted::<1>(&world, "notes", 0);
    let expected = format!("yes own key=. {}/sub\n", world.home.display());
    world.canopy(&["logs", name, "-f"]).spawn().await_stdout(&expected);
    assert_fits(&nodes(&world)[0], json!({"name": name}));
    assert!(!files_under(&world.root).iter().any(|path| path.ends_with(Path::new("é"))));
}

#[test]
fn a_worker_whose_home_is_deleted_ends() {
    let world = World::start_with(&sleeper("one"));
    let processes = noted::<2>(&world, "one", 0);
    world.kill_daemon();
    // Until its lock has gone, the holder makes its socket's folder again.
    await_true("the home to go", || fs::remove_dir_all(&world.canopy_home).is_ok());
    processes.iter().for_each(Process::await_exit);
}
