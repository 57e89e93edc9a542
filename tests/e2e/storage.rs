//! Files: who may read them, and what damage to them costs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use canopy_tests::harness::{
    World, append, assert_contains, assert_fits, files_under, read, write,
};
use serde_json::json;

use crate::support::bash;

#[test]
fn folders_are_0700_and_files_0600_and_the_users_umask_reaches_the_agent() {
    let world = World::bare();
    let prompt = bash("touch made");
    let script = r#"umask 002; canopy trust && canopy run --permission-mode acceptEdits "$0""#;
    world.program("sh", &["-c", script, &prompt]).ok();
    world.canopy(&["daemon", "restart"]).ok();

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o7777;
    assert_eq!(mode(&world.project.join("made")), 0o664);
    let files = files_under(&world.canopy_home);
    assert!(files.contains(&world.latest_session().file("checkpoint")));
    for path in files.iter().chain([&world.canopy_home]) {
        let expected = if path.is_dir() || path.starts_with(world.canopy_home.join("bin")) {
            0o700
        } else {
            0o600
        };
        assert_eq!(mode(path), expected, "{}", path.display());
    }
}

#[test]
fn deleted_or_corrupt_caches_cost_no_event() {
    let world = World::start();
    let session = world.open_fake(&[]);
    (0..3).for_each(|_| drop(session.ask("say-bytes 3000\ntool-bytes 10")));
    let (history, agent) = (session.history(), session.agent());
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 5] = [
        |_| None,
        |_| Some(Vec::new()),
        |bytes| Some(bytes[..bytes.len() / 2].into()),
        |bytes| Some([&bytes[..], b"junk\n"].concat()),
        |mut bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            Some(bytes)
        },
    ];
    for (cache, damage) in
        ["events", "checkpoint"].iter().flat_map(|it| damages.map(|how| (it, how)))
    {
        world.canopy(&["daemon", "stop"]).ok();
        match damage(fs::read(session.file(cache)).unwrap()) {
            Some(damaged) => fs::write(session.file(cache), damaged).unwrap(),
            None => fs::remove_file(session.file(cache)).unwrap(),
        }
        world.start_daemon();
        assert!(session.history() == history, "after damage to {cache}");
    }

    // Under a running daemon too, and the list of open sessions is no more than a cache either.
    write(session.file("events"), "junk");
    assert_eq!(session.tell("latest_reply")["text"], "x".repeat(3000));
    world.kill_daemon();
    fs::remove_dir_all(world.canopy_home.join("open")).unwrap();
    world.start_daemon();
    assert_fits(&world.rows(json!({})).into(), json!([{"pid": agent.pid}]));
}

#[test]
fn a_damaged_session_affects_no_other_and_nothing_is_deleted() {
    let world = World::start();
    let [garbled, emptied, healthy] = [(); 3].map(|()| world.open_fake(&[]));
    healthy.ask("say one");
    world.power_off();
    write(garbled.file("journal"), "this is no journal\n");
    fs::remove_file(emptied.file("journal")).unwrap();
    write(world.canopy_home.join("sessions/stray file"), "");
    world.start_daemon();

    assert_eq!(healthy.ask("say two"), "two");
    for damaged in [&garbled, &emptied] {
        assert_eq!(damaged.row()["state"], "error");
        let said = world.canopy(&["send", &damaged.key, "hi"]).fails(1);
        assert_contains(&said, &["cannot be read", "canopy rm"]);
        assert_eq!(damaged.refused("session_status", json!({})).code, "session_damaged");
    }
    assert_eq!(world.canopy(&["ls", "--all"]).ok().lines().count(), 4);
    assert_eq!(read(garbled.file("journal")), "this is no journal\n");

    world.canopy(&["rm", &garbled.key]).ok();
    assert!(!garbled.file("").exists() && emptied.file("").exists());
}

#[test]
fn a_torn_tail_and_a_damaged_record_are_stepped_over_and_kept() {
    let world = World::start();
    let session = world.open_fake(&[]);
    session.ask("say one\nsay two\nsay three");
    session.tell("stop_session");
    world.kill_daemon();
    let journal = session.file("journal");
    write(&journal, read(&journal).replace(r#""text":"two""#, r#""text":"2wo""#));
    append(&journal, "1234abcd 0000");
    fs::remove_file(session.file("checkpoint")).ok();
    let damaged = read(&journal);
    world.start_daemon();

    assert_eq!(session.ask("say four"), "four");
    let events = session.history();
    assert_eq!(events.text(), "onethreefour");
    assert_contains(&events.notices(), &["damaged"]);
    assert!(read(&journal).starts_with(&damaged));
}

#[test]
fn the_log_is_rotated_and_bounded() {
    let world = World::cold();
    let logs = world.canopy_home.join("logs");
    write(logs.join("daemon.log"), "old\n".repeat(1_400_000));
    (1..=3).for_each(|age| write(logs.join(format!("daemon.log.{age}")), age));
    world.start_daemon();
    world.open_fake(&[]).ask("say hi");

    assert_eq!(files_under(&logs).len(), 4);
    assert_eq!(read(logs.join("daemon.log.3")), "2");
    let log = world.canopy(&["daemon", "logs"]).ok();
    assert!(log.contains("opened") && !log.contains("old\n"), "{}", log.len());
}
