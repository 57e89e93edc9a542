//! A session is compressed, while it is open and once it has stopped, and nothing that a client can see changes.

use canopy_tests::harness::{
    Session, World, assert_fits, await_true, files_under, items, read, repository, write,
};
use canopy_tests::model::Script;
use serde_json::json;

fn size(session: &Session) -> u64 {
    files_under(&session.file("")).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

#[test]
fn a_compressed_session_serves_old_cursors_and_goes_on() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let mut live = session.watch();
    let first = session.send("say-bytes 2000000");
    live.until_turn_ends();
    let (cursor, seen) = (live.seq, live.events.len());
    (0..12).for_each(|turn| drop(session.ask(&format!("say {turn}"))));
    // The reply was stored twice: in the journal, and as events.
    let before = 2 * 2_000_000;
    session.tell("stop_session");
    let whole = session.history();
    let recent = session.watch_with(json!({"turns": 10})).events.to_vec();
    drop(live);

    await_true("the session to shrink", || size(&session) < before / 50);
    await_true("the checkpoint that follows", || {
        !read(session.file("checkpoint")).contains(r#""events_after":0,"#)
    });
    world.crash_daemon();
    assert_eq!(session.watch_with(json!({"turns": 10})).events[..], recent[..]);
    assert!(size(&session) < before / 50, "the last turns need no unpacking");
    assert_eq!(session.watch_with(json!({"after": cursor})).events[..], whole[seen..]);
    assert_eq!(session.reply(&first).len(), 2_000_000);
    assert!(items(&session.call("read_events", json!({"turns": 99}))["events"]) == &whole[..]);
    assert_eq!(session.ask("say more"), "more");
    assert!(session.history().starts_with(&whole));
}

#[test]
fn a_compressed_claude_session_resumes_without_its_caches() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    session.tell("stop_session");
    await_true("the journal to be sealed", || {
        session.file("journal").metadata().unwrap().len() < 1000
    });
    world.kill_daemon();
    std::fs::remove_file(session.file("checkpoint")).unwrap();
    world.start_daemon();
    assert_eq!(session.ask("two"), "heard: one | two");
    assert_eq!(session.history().text(), "heard: oneheard: one | two");
}

fn await_sealing(session: &Session) {
    await_true("the session to be sealed", || {
        let length = |name| session.file(name).metadata().map_or(0, |file| file.len());
        length("journal") + length("events") < 256 * 1024
    });
}

#[test]
fn an_open_claude_session_stores_under_ten_bytes_for_each_byte_of_its_replies() {
    let world = World::start();
    // The reply is real prose, which the model streams ten bytes at a time.
    let prose = &read(repository().join("docs/wire.md"));
    let prose: String = prose.chars().filter(char::is_ascii).take(20_000).collect();
    world.model.otherwise(Script::new().chunks(&prose, prose.len() / 10));
    let session = world.open();
    let agent = session.agent();
    (0..8).for_each(|_| assert!(session.ask("go on") == prose));
    await_sealing(&session);
    let stored = size(&session) as usize;
    assert!(stored < 10 * 8 * prose.len(), "{stored} bytes");
    assert!(session.history().text() == prose.repeat(8) && agent.is_alive());
}

#[test]
fn a_session_that_was_sealed_while_open_outlives_its_daemon_and_its_holder() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let (agent, mut live) = (session.agent(), session.watch());
    let first = session.send("say-bytes 300000");
    live.until_turn_ends();
    let (cursor, seen) = (live.seq, live.events.len());
    await_sealing(&session);
    // Link to the journal as some backup tools do. The daemon must notice the next sealing although the
    // old file is then never deleted.
    std::fs::hard_link(session.file("journal"), world.root.join("link")).unwrap();
    // A client that was attached throughout, and a holder that adopts after a second sealing, miss nothing.
    session.ask("say-bytes 300000");
    live.until_turn_ends();
    await_sealing(&session);
    for word in ["one", "two"] {
        session.holder().kill();
        assert_eq!(session.ask(&format!("say {word}")), word);
        live.until_turn_ends();
    }
    let whole = session.history();
    assert!(live.events[..] == whole[..] && whole.text().len() == 600_006);

    world.crash_daemon();
    assert!(session.file("events.sealed").exists(), "the cache is kept, not folded again");
    assert!(session.watch_with(json!({"after": cursor})).events[..] == whole[seen..]);
    assert_eq!(session.reply(&first).len(), 300_000);
    write(session.file("events.sealed"), "junk");
    assert!(session.history() == whole && agent.is_alive());

    // Damage to the end of the sealed journal costs those records, and the agent works on.
    world.kill_daemon();
    let sealed = std::fs::read(session.file("journal.sealed")).unwrap();
    std::fs::write(session.file("journal.sealed"), &sealed[..sealed.len() - 1]).unwrap();
    std::fs::remove_file(session.file("checkpoint")).unwrap();
    world.start_daemon();
    assert_fits(&session.row(), json!({"running": true, "pid": agent.pid}));
}
