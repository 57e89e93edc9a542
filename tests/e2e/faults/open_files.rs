//! A daemon that has no descriptor left.

use canopy_tests::harness::{World, assert_contains, await_true, items, read, write};
use serde_json::json;

#[test]
fn turns_go_on_and_nothing_is_mistaken_for_missing() {
    let world = World::start();
    let [running, stopped] = [(); 2].map(|()| world.open_fake(&[]));
    stopped.tell("stop_session");
    world.kill_daemon();
    world.program("sh", &["-c", "ulimit -n 64 && canopy daemon start"]).ok();
    let go = world.root.join("go");
    running.send(&format!("await {}\nsay done", go.display()));
    let (agent, mut watcher, mut client) = (running.agent(), running.watch(), world.connect());

    let mut crowd: Vec<_> = (0..64).map(|_| world.dial()).collect();
    crowd.iter_mut().for_each(|it| it.send(&json!({"type": "hello", "protocolVersion": 1})));
    await_true("the daemon to run out", || world.log().contains("cannot accept"));
    write(go, "");
    assert_eq!(watcher.until_turn_ends()["stopReason"], "end_turn");
    client.call("send_message", running.params(json!({"text": "say more"})));
    watcher.until_text("donemore");

    // With no descriptor free, then with one, and so on.
    let mut refusals = 0;
    while crowd.pop().is_some() {
        let list = client.begin("list_sessions", json!({"scope": "recent"}));
        let listed =
            client.outcome(&list).inspect(|list| assert_eq!(items(&list["sessions"]).len(), 1));
        let rename = client.begin("rename_session", stopped.params(json!({"title": "named"})));
        for refusal in [listed.err(), client.outcome(&rename).err()].into_iter().flatten() {
            assert_contains(&refusal.message, &["Too many open files"]);
            refusals += 1;
        }
    }
    assert!(refusals > 0);

    stopped.await_row(json!({"state": "closed"}));
    assert_eq!((stopped.ask("say woken"), running.agent()), ("woken".into(), agent));
    assert!(!read(stopped.file("journal")).contains("rebooted"));
}
