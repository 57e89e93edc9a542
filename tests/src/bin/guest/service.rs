//! Checks that one turn survives restarts, a logout, kills and an upgrade under the real systemd user manager.

use canopy_tests::harness::{assert_contains, assert_fits, await_some, await_true};
use serde_json::{Value, json};

use crate::machine::{MOUNT, Machine};

const SETTINGS: &str = "sessions.agent = 'witness'
sessions.generate_titles = false
agents.witness = { protocol = 'acp', command = ['/usr/local/bin/witness-agent', '/notes'] }";
const UNIT: &str = "$(basename ~/.config/systemd/user/canopyd*.service)";

pub fn prove(machine: &Machine) {
    machine.run("root", &format!("{MOUNT} && chown user /data /notes"));
    machine.run(
        "user",
        &format!("mkdir /data/canopy && echo \"{SETTINGS}\" >/data/canopy/config.toml && sync"),
    );
    assert_contains(&machine.run("user", "canopy service install"), &["after you log out"]);

    let login = machine.log_in("true");
    let key = login.caller().call("open_session", &json!({"cwd": "/home/user"}))["key"].take();
    let prompt = json!({"key": key, "replyId": "turn", "text": "turn sas"});
    login.caller().call("send_message", &prompt);
    let request = await_some("the request", || {
        login.caller().call("pending_requests", &prompt)["requests"].get(0).cloned()
    });
    let row = json!({"query": key});
    let agent = login.caller().call("find_session", &row)["pid"].take();
    drop(login);

    let upgrade =
        "cp bin/canopy new && echo >>new && mv new bin/canopy && canopy daemon upgrade --now";
    for (step, script, changed) in [
        ("a restart of the unit", &*format!("systemctl --user restart {UNIT}"), Some("pid")),
        ("a logout", "true", None),
        ("killall -9 canopy", "killall -9 canopy", Some("pid")),
        ("a killed launcher", "killall -9 canopy-launcher", Some("launcherPid")),
        ("pkill -9 canopy", "pkill -9 canopy", Some("pid")),
        ("a frozen daemon", "killall -STOP canopy", Some("pid")),
        ("an upgrade", upgrade, Some("build")),
    ] {
        let before = await_status(machine, |_| true);
        machine.run("user", script);
        await_true("the user to be logged out", || {
            !machine.run("root", "loginctl list-sessions").contains(" user")
        });
        let after =
            await_status(machine, |now| changed.is_none_or(|field| now[field] != before[field]));
        let keeps_daemon = changed != Some("pid");
        assert_eq!(
            (&after["service"], after["pid"] == before["pid"]),
            (&json!("systemd"), keeps_daemon),
            "{step}"
        );
        let main_pid =
            machine.run("user", &format!("systemctl --user show --value -p MainPID {UNIT}"));
        assert_eq!(main_pid, after["launcherPid"].to_string(), "{step}");
        assert_fits(
            &machine.log_in("true").caller().call("find_session", &row),
            json!({"pid": agent, "state": "asking"}),
        );
        println!("the turn outlived {step}");
    }

    let login = machine.log_in("true");
    login.caller().call(
        "answer_request",
        &json!({"key": key, "requestId": request["requestId"], "optionId": "1"}),
    );
    assert_fits(
        &login.caller().call("wait_turn", &prompt),
        json!({"stopReason": "end_turn", "text": "turn.0;turn.2;"}),
    );
    machine.run("user", "canopy daemon stop --sessions");
    await_true("every process to end", || {
        machine.run("root", "pgrep 'canopy|witness' || true").is_empty()
    });
}

/// Waits until a daemon that has a launcher answers, with a status that `is_awaited`. This starts none.
fn await_status(machine: &Machine, is_awaited: impl Fn(&Value) -> bool) -> Value {
    await_some("the daemon", || {
        let status: Value =
            machine.run("user", "canopy daemon status --json 2>/dev/null || true").parse().ok()?;
        (status["launcherPid"].is_u64() && is_awaited(&status)).then_some(status)
    })
}
