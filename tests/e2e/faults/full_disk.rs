//! A real file system that fills up, and then has room again.

use canopy_tests::harness::{
    Session, SmallDisk, assert_contains, assert_fits, await_true, files_under, read, write,
};
use serde_json::json;

use super::{await_sealed, saying};

const CAUSE: &str = "No space left on device";

/// More than the last block of a file has room for.
fn long(prompt: &str) -> String {
    format!("{prompt}\n{}", "-".repeat(20_000))
}

#[track_caller]
fn assert_refuses_prompts(session: &Session) {
    let refusal = session.refused("send_message", json!({"text": long("say refused")}));
    assert_eq!(refusal.code, "storage");
    assert_contains(&refusal.message, &[CAUSE]);
}

/// Fills the disk under a turn, which then says the numbers below 20,000. Returns its `replyId`.
fn pause_a_turn(disk: &SmallDisk, session: &Session) -> String {
    let go = disk.root.join("go");
    let turn = format!("say begun;\nawait {}\nflood 20000 {}", go.display(), saying("#;"));
    let (reply_id, agent) = (session.send(&turn), session.agent());
    session.watch().until_text("begun");
    disk.fill();
    write(go, "");
    await_true("the agent to be paused", || agent.is_paused());
    reply_id
}

#[test]
fn a_turn_is_paused_outlives_its_daemon_and_goes_on_when_space_returns() {
    let disk = SmallDisk::start();
    let session = disk.open_fake(&[]);
    let (mut watcher, agent) = (session.watch(), session.agent());
    let reply_id = pause_a_turn(&disk, &session);
    assert_refuses_prompts(&session);
    let told = || session.row()["reason"].as_str().is_some_and(|reason| reason.contains(CAUSE));
    await_true("the row to say why", told);

    disk.kill_daemon();
    std::fs::remove_file(session.file("events")).unwrap();
    disk.fill();
    disk.start_daemon();
    watcher.resume(disk.dial());
    assert_contains(&session.history().text(), &["begun;"]);
    await_true("the row to say why", told);
    assert_refuses_prompts(&session);

    disk.free_all();
    assert_eq!(watcher.until_turn_ends()["stopReason"], "end_turn");
    let numbers: String = (0..20_000).map(|number| format!("{number};")).collect();
    assert!(watcher.events.text() == format!("begun;{numbers}"));
    assert!(session.history() == watcher.events);
    assert_eq!(watcher.events.fields("queued", "replyId"), [reply_id]);
    assert_eq!((session.ask("say on"), session.agent()), ("on".into(), agent));
    session.await_row(json!({"reason": null}));
}

#[test]
fn a_refused_prompt_never_runs_and_each_acknowledged_one_runs_once() {
    let disk = SmallDisk::start();
    let (running, stopped) = (disk.open_fake(&[]), disk.open_fake(&[]));
    stopped.tell("stop_session");
    disk.fill();
    assert_refuses_prompts(&stopped);

    // Short ones fit the last block for a while, and then one is cut in two.
    let mut client = disk.connect();
    let mut send = |number: &usize| {
        let prompt = json!({"text": format!("say {number};"), "replyId": number.to_string()});
        let id = client.begin("send_message", running.params(prompt));
        client.outcome(&id).map_err(|refusal| assert_contains(&refusal.message, &[CAUSE])).is_ok()
    };
    let mut taken: Vec<usize> = (0..60).filter(&mut send).collect();
    assert!(taken.len() < 60);
    let opening = json!({"cwd": disk.project, "agent": "fake"});
    assert_contains(&disk.refused("open_session", opening).message, &[CAUSE]);

    disk.free_all();
    assert!(send(&60));
    taken.push(60);
    running.reply("60");
    let events = running.history();
    assert_eq!(events.text(), taken.iter().map(|it| format!("{it};")).collect::<String>());
    assert_eq!(events.notices(), "");
    assert_eq!(stopped.ask("say woken"), "woken");
    assert_eq!(stopped.history().text(), "woken");
    assert_eq!(disk.rows(json!({"scope": "recent", "includeOpen": true})).len(), 2);
}

#[test]
fn stop_ends_a_paused_agent_and_is_recorded_when_space_returns() {
    let disk = SmallDisk::start();
    let session = disk.open_fake(&[]);
    let (agent, holder) = (session.agent(), session.holder());
    let reply_id = pause_a_turn(&disk, &session);
    disk.canopy(&["stop", &session.key]).ok();
    assert!(!agent.is_alive());
    holder.await_exit();

    disk.free_all();
    session.await_row(json!({"state": "closed"}));
    assert_eq!(session.wait(&reply_id)["stopReason"], "interrupted");
    assert_eq!(session.history().all(json!({"state": "started"})).len(), 1);
    assert_eq!(session.ask("say on"), "on");
}

#[test]
fn a_paused_agent_outlives_its_holder_too_and_can_still_be_stopped() {
    let disk = SmallDisk::start();
    let session = disk.open_fake(&[]);
    let (agent, holder) = (session.agent(), session.holder());
    let reply_id = pause_a_turn(&disk, &session);
    holder.kill();
    disk.free_all();
    session.await_row(json!({"turnsEnded": 1, "state": "unread"}));
    session.reply(&reply_id);
    assert_eq!((session.agent(), session.history().notices()), (agent, String::new()));

    std::fs::remove_file(disk.root.join("go")).unwrap();
    let session = disk.open_fake(&[]);
    let (agent, holder) = (session.agent(), session.holder());
    pause_a_turn(&disk, &session);
    holder.kill();
    disk.canopy(&["stop", &session.key]).ok();
    assert!(!agent.is_alive());
    disk.free_all();
}

#[test]
fn rm_and_prune_make_room() {
    let disk = SmallDisk::start();
    let [running, stopped] = [(); 2].map(|()| disk.open_fake(&[]));
    stopped.tell("stop_session");
    let agent = running.agent();
    pause_a_turn(&disk, &running);
    disk.canopy(&["rm", "--force", &running.key]).ok();
    assert!(!agent.is_alive() && !running.file("").exists());

    disk.fill();
    disk.canopy(&["prune", &stopped.key, "--yes"]).ok();
    assert!(!stopped.file("").exists());
}

#[test]
fn after_a_power_cut_a_daemon_starts_and_serves_all_history() {
    let disk = SmallDisk::start();
    let [sealed, open] = [(); 2].map(|()| disk.open_fake(&[]));
    sealed.ask("say-bytes 300000");
    sealed.tell("stop_session");
    await_sealed(&sealed);
    let reply_id = open.send("say-bytes 300000");
    open.reply(&reply_id);
    disk.power_off();
    for events in [&sealed, &open].map(|it| it.file("events")) {
        // A thread that is still dying would keep its blocks, and free them once the disk is full.
        write(&events, "");
        std::fs::remove_file(events).unwrap();
    }
    // The daemon would make room by deleting these.
    std::fs::remove_dir_all(open.file("pipes")).unwrap();
    disk.fill();

    disk.start_daemon();
    for session in [&sealed, &open] {
        assert_eq!(session.history().text().len(), 300_000);
        assert_refuses_prompts(session);
    }
    assert_eq!(open.reply(&reply_id).len(), 300_000);
    assert_eq!(disk.canopy(&["ls", "--all"]).ok().lines().count(), 3);

    disk.free_all();
    for session in [&sealed, &open] {
        assert_eq!(session.ask("say on"), "on");
        assert_eq!(session.history().text().len(), 300_002);
    }
}

#[test]
fn no_file_is_left_empty_or_corrupt_and_no_draft_takes_room() {
    let disk = SmallDisk::start();
    disk.canopy(&["trust"]).ok();
    disk.canopy(&["token", "create", "first"]).ok();
    let contents = || {
        let files = files_under(&disk.canopy_home).into_iter().filter(|file| file.is_file());
        let mut files: Vec<_> = files.filter(|file| !file.ends_with("daemon.log")).collect();
        files.sort();
        files.into_iter().map(|file| (read(&file), file)).collect::<Vec<_>>()
    };
    let before = contents();
    disk.fill();

    let home = disk.home.to_str().unwrap();
    for command in [&["trust", home][..], &["token", "create", "second"]] {
        assert_contains(&disk.canopy(command).fails(1), &[CAUSE]);
    }
    // Room for a part of the binary, which a first session needs a copy of.
    disk.free(1 << 20);
    assert_contains(&disk.canopy(&["run", "--agent", "fake", "say hi"]).fails(1), &[CAUSE]);
    let drafts = files_under(&disk.canopy_home);
    assert!(drafts.iter().all(|file| file.extension().is_none_or(|it| it != "new")), "{drafts:?}");
    let after = contents();
    assert!(before.iter().all(|file| after.contains(file)));
    disk.free_all();
}

#[test]
fn a_journal_that_cannot_be_compressed_stays_whole() {
    let disk = SmallDisk::start();
    let session = disk.open_fake(&[]);
    session.ask(&format!("flood 20000 {}", saying("#;")));
    // A new holder has small files, so its exit frees less room than the compressed journal needs.
    session.tell("restart_session");
    session.ask("say again");
    let mut watcher = session.watch();
    disk.fill();
    disk.free(32 << 10);
    session.tell("stop_session");
    watcher.until(json!({"state": "stopped"}));
    await_true("the attempt", || disk.log().contains("cannot compress"));
    assert_eq!(session.file("journal.sealed").metadata().map_or(0, |file| file.len()), 0);
    assert!(session.history() == watcher.events);
    assert_fits(&session.row(), json!({"state": "closed"}));
    disk.free_all();
}
