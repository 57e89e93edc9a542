//! Using another machine's sessions.

use canopy_tests::harness::{
    World, assert_contains, assert_fits, await_fit, await_true, read, string, write,
};
use serde_json::json;

use super::{MIRROR, pair};
use crate::network::address;
use crate::network::proxy::Proxy;
use crate::support::{TALLY, bash, column, hold, prompts_heard};

#[test]
fn three_machines_list_attach_send_and_approve() {
    let (laptop, mini, rack) = (World::start(), World::start(), World::start_with(MIRROR));
    let (proxy, roots) = (Proxy::start(address(&mini)), laptop.root.join("roots.pem"));
    write(&roots, &proxy.certificate);
    pair(&laptop, &mini, "mini", &["--url", &proxy.url, "--ca-file", roots.to_str().unwrap()]);
    assert_contains(&pair(&laptop, &rack, "rack", &[]), &["canopy-mirror://127.0.0.1:"]);
    pair(&mini, &laptop, "laptop", &[]);
    let on = |machine: &str, world: &World, title: &str| {
        let folder = world.project.to_str().unwrap();
        laptop.canopy(&["run", "-d", "--on", machine, "-C", folder, "--name", title]).ok()
    };
    let (docs, slow) =
        (mini.session(&on("mini", &mini, "docs")), rack.session(&on("rack", &rack, "slow")));
    laptop.open_with(json!({"agent": "fake", "title": "own"}));

    // Two that list each other show each session once, and nobody sees a peer's peers.
    let listed = |world: &World| {
        let mut rows = world.canopy(&["ls", "--json"]).json().as_array().unwrap().clone();
        rows.sort_by_key(|row| string(&row["title"]));
        json!([column(&rows, "title"), column(&rows, "machine")])
    };
    await_fit(json!([["docs", "own", "slow"], ["mini", null, "rack"]]), || listed(&laptop));
    await_fit(json!([["docs", "own"], [null, "laptop"]]), || listed(&mini));
    assert_contains(&mini.canopy(&["send", &slow.key, "x"]).fails(1), &["no such session"]);

    for (name, there) in [("mini:docs", &mini), ("rack:slow", &rack)] {
        let sending = laptop.canopy(&["send", name, &bash(TALLY), "--wait"]).spawn();
        let asked = await_fit(json!([{"machine": &name[..4]}]), || {
            laptop.canopy(&["requests", "--json"]).json()
        });
        laptop.canopy(&["allow", &string(&asked[0]["requestId"])]).ok();
        sending.finish().exited(0);
        assert_eq!(read(there.project.join("tally")), "ran\n");
    }

    // A turn is followed through a cut link, and through the death of either daemon.
    let (gate, terminal) = (hold(&mini, "go"), laptop.terminal());
    terminal.run("canopy attach mini:docs");
    docs.await_row(json!({"clients": 1}));
    let sending = laptop.canopy(&["send", "mini:docs", "go", "--wait"]).spawn();

    terminal.await_text("before");
    proxy.point_at(None);
    laptop.await_machine("mini", json!({"online": false}));
    laptop.crash_daemon();
    mini.crash_daemon();
    gate.open();
    proxy.point_at(Some(address(&mini)));
    assert_eq!(sending.finish().exited(0).stdout, "before after\n");
    terminal.await_text("before after");
    terminal.enter("@words 3");
    terminal.await_text("w1 w2 w3");
    assert_eq!(prompts_heard(&mini)[1..], ["go", "@words 3"]);
    assert_eq!(laptop.session(&docs.key).history().text(), docs.history().text());
    assert!(laptop.model.requests().is_empty());

    // Recents and forks are made of transcripts, which stay where they are.
    let fork = laptop.canopy(&["fork", "rack:slow", "--name", "twin"]).ok();
    assert_fits(&rack.session(&fork).row(), json!({"title": "twin"}));
    let conversation = format!("rack:{}", string(&slow.row()["sessionId"]));
    laptop.canopy(&["rm", "rack:slow"]).ok();
    assert_contains(&laptop.canopy(&["logs", &conversation]).fails(1), &["canopy resume rack:"]);
    let resumed = laptop.canopy(&["resume", &conversation]).ok();
    assert_fits(&rack.session(&resumed).row(), json!({"running": true}));
    assert_eq!(laptop.canopy_home.join("sessions").read_dir().unwrap().count(), 1);
}

#[test]
fn every_command_takes_a_session_on_a_peer_with_a_token_s_rights() {
    let (laptop, mini) = (World::start(), World::start_with(MIRROR));
    pair(&laptop, &mini, "mini", &[]);
    let folder = mini.home.join("app");
    write(folder.join("notes"), "one\n");
    let canopy = |args: &[&str]| laptop.canopy(args).env("SECRET", "hush");
    let git = |line: &str| mini.program("/bin/sh", &["-c", line]).in_folder(&folder).ok();
    git("git init -q -b main && git add . && git -c user.name=t -c user.email=t@t commit -qm 1");

    // The shell has made `~` the laptop's.
    let run = |path: &str, prompt: &str| {
        let path = laptop.home.join(path).display().to_string();
        canopy(&["run", "--on", "mini", "-C", &path, "--agent", "fake", "--name", "docs", prompt])
    };
    assert_contains(&run("gone", "say no").fails(1), &["mini has no folder"]);
    assert_eq!(run("app", "env HOME").ok().trim(), mini.home.to_str().unwrap());
    assert!(!canopy(&["send", "mini:docs", "env SECRET", "--wait"]).ok().contains("hush"));
    assert_eq!(canopy(&["run", "-c", "--on", "mini", "-C", "app", "say again"]).ok(), "again\n");
    let there = mini.latest_session();
    let here = laptop.session(&there.key);
    assert_eq!(here.ask("say-bytes 300000").len(), 300_000);
    assert_contains(&canopy(&["logs", "mini:docs"]).ok(), &["again"]);
    assert_contains(&canopy(&["status", "mini:docs"]).ok(), &["main (git)"]);
    write(folder.join("notes"), "two\n");
    assert_contains(&canopy(&["diff", "mini:docs"]).ok(), &["+two"]);
    assert_eq!(here.call("find_files", json!({"query": "not"}))["files"], json!(["notes"]));

    // Requests that are sent together take effect in order.
    let (mut client, before) =
        (laptop.connect(), laptop.call("listen_cursor", json!({"machine": "mini"})));
    let prompts = ["hang", "say 1", "say 2", "say 3"];
    let ids = prompts.map(|text| client.begin("send_message", here.params(json!({"text": text}))));
    ids.iter().for_each(|id| drop(client.outcome(id).unwrap()));
    await_fit(
        json!(prompts[1..].iter().map(|text| json!({"text": text})).collect::<Vec<_>>()),
        || canopy(&["queue", "mini:docs", "--json"]).json(),
    );
    assert_contains(&canopy(&["cancel", "mini:docs"]).ok(), &["withdrawn: say 3"]);
    let heard = canopy(&["listen", "mini:docs", "--since", &string(&before["cursor"])]).json();
    assert_fits(&heard, json!({"event": {"event": "turn_done", "stopReason": "cancelled"}}));
    assert_contains(&canopy(&["wait", "mini:docs"]).ok(), &["idle"]);

    // A session connection is the peer's, and is no way to send an environment either.
    let mut watcher = here.watch_with(json!({"compress": "br"}));
    assert!(watcher.client.z_frames > 0);
    there.await_row(json!({"clients": 1}));
    canopy(&["stop", "mini:docs"]).ok();
    watcher
        .client
        .call("send_message", json!({"text": "env SECRET\nsay woken", "env": {"SECRET": "hush"}}));
    watcher.until_text("woken");
    assert!(!watcher.events.text().contains("hush"));
    assert_eq!(
        watcher.client.refused("list_agents", json!({"machine": "other"})).code,
        "no_such_machine"
    );
    drop(watcher);
    there.await_row(json!({"clients": 0}));
    for (verb, params) in [
        ("stop_daemon", json!({})),
        ("restart_now", json!({})),
        ("list_tokens", json!({})),
        ("peer_status", json!({})),
        ("trust_folder", json!({"path": folder})),
        ("open_session", json!({"cwd": folder, "agent": "fake", "args": ["stubborn"]})),
    ] {
        let params = canopy_tests::harness::merged(params, json!({"machine": "mini"}));
        assert_eq!(laptop.refused(verb, params).code, "local_only", "{verb}");
    }
    assert_contains(&canopy(&["restart", "mini:docs", "--fresh-env"]).fails(2), &["never leaves"]);
    canopy(&["restart", "mini:docs"]).ok();

    // A stopped session is found by its key alone, even by a daemon that has never heard of it.
    canopy(&["rename", "mini:docs", "manual"]).ok();
    canopy(&["stop", "mini:manual"]).ok();
    await_true("it to leave the list", || laptop.rows(json!({"machines": true})).is_empty());
    canopy(&["resume", &there.key[..8]]).ok();
    canopy(&["stop", "mini:manual"]).ok();
    laptop.crash_daemon();
    laptop.await_machine("mini", json!({"online": true}));
    assert_contains(&here.history().text(), &["woken"]);
    assert_fits(
        &canopy(&["ls", "--on", "mini", "--all", "--json"]).json(),
        json!([{"title": "manual", "machine": "mini"}]),
    );
    // As after copying one machine's folder to another.
    std::fs::create_dir_all(here.file("")).unwrap();
    assert_contains(&canopy(&["rm", "mini:manual"]).fails(1), &["both mini and this machine"]);
    std::fs::remove_dir(here.file("")).unwrap();
    assert!(
        canopy(&["prune", "mini:manual", "--yes", "--json"]).json()[0]["bytes"].as_u64() > Some(0)
    );
    assert!(!there.file("journal").exists());
}
