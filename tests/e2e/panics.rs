//! A panic in one actor disturbs no other session and no agent.

use canopy_tests::harness::{World, assert_contains, assert_fits, await_fit, await_true, write};
use serde_json::json;

use crate::support::{hold, node};

fn arm(world: &World, name: &str, times: u32) {
    world.call("failpoint", json!({"name": name, "times": times}));
}

#[test]
fn each_of_a_sessions_actors_comes_back_and_its_turn_goes_on() {
    let world = World::start();
    let gate = hold(&world, "go");
    let (victim, bystander) = (world.open(), world.open_fake(&[]));
    let (daemon, agents) = (world.daemon(), [victim.agent(), bystander.agent()]);
    let (mut watcher, mut onlooker) = (victim.watch(), bystander.watch());
    let reply_id = victim.send("go");
    watcher.until_text("before");
    let branch = |key: &str| node(&world.call("tree", json!({})), key).clone();

    for (point, session, shim) in [("session", 1, 0), ("fold", 2, 0), ("shim", 2, 1)] {
        arm(&world, &format!("{point}:{}", victim.key), 1);
        // The request that meets the panic may fail, and may then be sent again.
        await_true("a rename", || {
            let mut client = world.connect();
            let id = client.begin("rename_session", victim.params(json!({"title": point})));
            client
                .outcome(&id)
                .inspect_err(|refusal| assert_eq!(refusal.code, "unavailable"))
                .is_ok()
        });
        let restarts = [shim, session].map(|count| json!({"state": "running", "restarts": count}));
        await_fit(json!({"children": restarts}), || branch(&victim.key));
        assert_eq!(bystander.ask(&format!("say {point} ")), format!("{point} "));
    }

    gate.open();
    assert_eq!(victim.reply(&reply_id), "before after");
    watcher.until_turn_ends();
    assert_eq!(watcher.events.text(), "before after");
    onlooker.until_text("session fold shim ");
    assert_fits(&branch(&bystander.key), json!({"children": [{"restarts": 0}, {"restarts": 0}]}));
    assert_eq!((world.daemon(), [victim.agent(), bystander.agent()]), (daemon, agents));
}

#[test]
fn a_panic_in_the_registry_or_a_connection_costs_at_most_that_connection() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let (daemon, agent) = (world.daemon(), session.agent());
    let (mut watcher, mut subscriber) = (session.watch(), world.connect());
    subscriber.call("subscribe", json!({}));
    session.send("say before \nawait flag\nsay after");
    watcher.until_text("before");

    let mut doomed = world.connect();
    doomed.call("failpoint", json!({"name": "connection", "times": 1}));
    doomed.begin("list_sessions", json!({}));
    assert_eq!(doomed.await_close().len(), 0);

    arm(&world, "registry", 1);
    session.call("rename_session", json!({"title": "Renamed"}));
    let registry = || node(&world.call("tree", json!({})), "registry").clone();
    await_fit(json!({"state": "running", "restarts": 1}), registry);
    subscriber.await_frame(json!({"sessions": [{"title": "Renamed"}]}));

    write(world.project.join("flag"), "");
    watcher.until_turn_ends();
    assert_eq!(watcher.events.text(), "before after");
    assert_eq!(world.open_fake(&[]).ask("say new"), "new");
    assert_eq!((world.daemon(), session.agent()), (daemon, agent));
}

#[test]
fn stop_works_while_the_fold_panics_every_time() {
    let world = World::start();
    let (victim, bystander) = (world.open_fake(&[]), world.open_fake(&[]));
    let (daemon, agent, holder) = (world.daemon(), victim.agent(), victim.holder());
    victim.send("say before\nawait flag\nsay after\nhang");
    victim.watch().until_text("before");
    let point = format!("fold:{}", victim.key);
    arm(&world, &point, u32::MAX);
    write(world.project.join("flag"), "");

    let actor = || node(node(&world.call("tree", json!({})), &victim.key), "session").clone();
    await_fit(json!({"state": "parked"}), actor);
    assert_eq!(victim.row()["state"], "error");
    assert_eq!(bystander.ask("say fine"), "fine");
    assert!(agent.is_alive());

    world.canopy(&["stop", &victim.key]).ok();
    assert!(!agent.is_alive());
    holder.await_exit();
    assert_eq!(world.daemon(), daemon);
    assert_contains(&world.log(), &[&format!("failpoint {point}")]);

    arm(&world, &point, 0);
    world.crash_daemon();
    assert_fits(&victim.row(), json!({"state": "closed", "running": false}));
    assert_eq!(victim.ask("say again"), "again");
    assert_eq!(victim.history().text(), "beforeafteragain");
}
