//! `[schedules]`, with the real daemon. A year on a simulated clock is among the unit tests.

use canopy_tests::harness::{World, assert_contains, assert_fits, await_fit, string, write};
use canopy_tests::model::Script;
use serde_json::{Value, json};

use crate::monitoring::await_metrics;
use crate::notify::receiver::Receiver;
use crate::places::repository;
use crate::support::{hold, node, prompts_heard};

pub const POINTS: [&str; 2] = ["schedule.decided", "schedule.opened"];

/// The settings of a schedule, after making it look as if the last daemon had died before that was due.
fn overdue(world: &World, folder: &str, more: &str) -> String {
    write(
        world.canopy_home.join("schedules.json"),
        json!({"yearly": {"cron": "0 3 1 1 *", "done_until": 0}}),
    );
    format!("[schedules.yearly]\ncron = '0 3 1 1 *'\ncwd = '{folder}'\nprompt = 'tidy up'\n{more}")
}

fn schedule(world: &World) -> Value {
    world.call("list_schedules", json!({}))["schedules"][0].take()
}

fn all_rows(world: &World) -> Vec<Value> {
    world.rows(json!({"scope": "recent", "includeOpen": true, "keyedOnly": true}))
}

#[test]
fn a_run_happens_once_wherever_the_daemon_dies() {
    for point in POINTS {
        let world = World::bare();
        repository(&world, &world.home.join("app"), &[("file", "text")]);
        world.configure(&overdue(
            &world,
            "~/app",
            "worktree = true\nbudget_usd = 2\npermission_mode = 'plan'",
        ));
        let points = world.root.join("points");
        write(points.join(point), 0);
        let start =
            || world.canopy(&["daemon", "start"]).env("CANOPY_CRASH_POINTS", &points).spawn();
        world.crash_at(point, start).finish();

        await_metrics(&world, json!({"scheduled_runs_total{outcome=succeeded}": 1}));
        let rows = all_rows(&world);
        assert_eq!((rows.len(), prompts_heard(&world).len()), (1, 1), "{point}");
        assert_fits(
            &rows[0],
            json!({"schedule": "yearly", "budgetUsd": 2.0, "permissionMode": "plan"}),
        );
        assert!(string(&rows[0]["worktreeBranch"]).starts_with("yearly-20"));
        assert_contains(
            &world.canopy(&["tree"]).ok(),
            &["yearly (schedule)  running · next due 20"],
        );
        assert_contains(&world.canopy(&["ls"]).finish().stderr, &["schedule yearly is next due"]);
        assert_contains(
            &world.canopy(&["logs", "yearly"]).finish().exited(1).stderr,
            &["is a schedule", &string(&rows[0]["key"])[..8]],
        );
    }
}

#[test]
fn a_missing_folder_and_a_failed_run_are_told() {
    let world = World::bare();
    let hook = Receiver::start();
    let more = format!(
        "permission_mode = 'bypassPermissions'\n[notify]\nwebhook = {{url = '{}', details = true}}",
        hook.url
    );
    world.configure(&overdue(&world, "~/missing", &more));
    world.start_daemon();
    let notice = hook.next().json();
    assert_fits(&notice, json!({"state": "failed", "title": "yearly"}));
    assert_contains(&string(&notice["detail"]), &["missing"]);
    let doctor = || world.canopy(&["doctor"]).finish().exited(1).stdout;
    assert_contains(&doctor(), &["yearly: there is no folder"]);
    await_metrics(
        &world,
        json!({"schedules{state=failing}": 1, "scheduled_runs_total{outcome=failed}": 1}),
    );
    assert_contains(&world.canopy(&["digest"]).ok(), &["missing does not exist"]);
    write(world.home.join("missing/file"), "");
    assert_contains(&doctor(), &["yearly: its runs would be refused", "allow_bypass"]);
    assert_contains(&string(&schedule(&world)["problem"]), &["its last run failed", "missing"]);
    await_fit(json!({"state": "running", "restarts": 1}), || {
        node(&world.call("tree", json!({})), "yearly").clone()
    });
}

#[test]
fn a_scheduled_session_rides_out_an_outage_unasked() {
    let world = World::bare();
    world.model.on("tidy up", Script::new().fail(500));
    let gate = hold(&world, "outage");
    world.configure(&overdue(&world, "~", "[agents.claude.env]\nCLAUDE_CODE_MAX_RETRIES = '0'"));
    world.start_daemon();
    gate.await_arrival().unwrap();
    assert_fits(&json!(all_rows(&world)), json!([{"state": "working", "turnsEnded": 1}]));
}
