//! Panics, backoff, parking, budgets and escalation.

use std::time::Duration;

use actix::AsyncContext;
use canopy_supervisor::{
    ChildSpec, Handle, Policy, Restart, SendError, Strategy, Supervisor, WorkerSpec,
};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[track_caller]
fn check_panic(spec: WorkerSpec<Probe>, trigger: Do, message: &str) {
    let handle = Handle::new();
    let root =
        Supervisor::new(Strategy::OneForOne).child(spec.handle(&handle).policy(park_after(1)));
    run(&root, async {
        handle.tell(trigger);
        until(|| states(&root) == ["parked"]).await;
        let reason = format!("panicked: {message}");
        assert_eq!(root.snapshot().children[0].reason.as_ref(), Some(&reason));
        assert_eq!(handle.send(PING).await, Err(SendError::Parked(reason)));
    });
}

#[test]
fn a_panic_anywhere_is_caught_with_its_message() {
    let log = Log::default();
    check_panic(broken("a"), PING, "no luck");
    check_panic(log.worker("a"), Do(|_, _| panic!("handler")), "handler");
    check_panic(log.worker("a"), Do(|_, _| std::panic::panic_any(7)), "no message");
    let later = Do(|_, ctx| _ = ctx.run_later(SECOND / 2, |_, _| panic!("timer")));
    check_panic(log.worker("a"), later, "timer");
    // These panic in the destructor as well, which must not abort the process.
    let always = log.worker_with("a", |probe| probe.hook = |_, hook| panic!("{hook}"));
    check_panic(always, PING, "started");
    let late =
        log.worker_with("a", |probe| probe.hook = |_, hook| assert!(hook == "started", "{hook}"));
    check_panic(late, QUIT, "stopped");
}

#[test]
fn stop_hooks_run_after_a_stop_but_not_after_a_panic() {
    let (log, a) = (Log::default(), Handle::new());
    let spec = log.worker_with("a", |probe| probe.hook = |log, hook| log.push(hook));
    let root = Supervisor::new(Strategy::OneForOne).child(spec.handle(&a));
    run(&root, async {
        crash(&a).await;
        assert_eq!(a.send(PING).await, Ok(()));
    });
    assert_eq!(log.take(), "+a started -a drop +a started stopped -a drop");
}

#[track_caller]
fn check_restart(restart: Restart, ending: Do, expected: &[&str]) {
    let a = Handle::new();
    let spec = Log::default().worker("a").handle(&a).restart(restart);
    let root = Supervisor::new(Strategy::OneForOne).child(spec);
    run(&root, async {
        let _ = a.send(ending).await;
        let reply = if expected == ["running"] { Ok(()) } else { Err(SendError::Stopped) };
        assert_eq!(a.send(PING).await, reply);
        assert_eq!(states(&root), expected);
    });
}

#[test]
fn the_restart_type_decides_who_comes_back() {
    const PANIC: Do = Do(|_, _| panic!("boom"));
    check_restart(Restart::Permanent, QUIT, &["running"]);
    check_restart(Restart::Permanent, PANIC, &["running"]);
    check_restart(Restart::Transient, QUIT, &["stopped"]);
    check_restart(Restart::Transient, PANIC, &["running"]);
    check_restart(Restart::Temporary, QUIT, &[]);
    check_restart(Restart::Temporary, PANIC, &[]);
}

#[test]
fn delays_double_to_the_cap_and_reset_after_a_long_run() {
    let a = Handle::new();
    let policy = Policy { initial: SECOND, max: 5 * SECOND, fast_fail: 9 * SECOND, park_after: 6 };
    let root = Supervisor::new(Strategy::OneForOne)
        .child(Log::default().worker("a").handle(&a).policy(policy));
    run(&root, async {
        for (uptime, delay) in [(0, 1), (0, 2), (0, 4), (0, 5), (8, 5), (9, 1), (0, 1), (0, 2)] {
            sleep(uptime * SECOND).await;
            crash(&a).await;
            let crashed_at = Instant::now();
            assert_eq!(a.send(PING).await, Ok(()));
            let ratio = crashed_at.elapsed().div_duration_f64(delay * SECOND);
            assert!((0.89..1.11).contains(&ratio), "{ratio} of {delay} s");
        }
    });
}

#[test]
fn a_crash_loop_without_delay_still_yields() {
    let policy = Policy { initial: Duration::ZERO, ..park_after(u32::MAX) };
    let root = Supervisor::new(Strategy::OneForOne).child(broken("a").policy(policy));
    run(&root, until(|| root.snapshot().children[0].restarts > 2));
}

#[test]
fn parking_spares_siblings_and_revival_restarts_them() {
    let (log, a) = (Log::default(), Handle::new());
    let root = Supervisor::new(Strategy::OneForAll)
        .child(log.worker("a").handle(&a).policy(park_after(1)))
        .child(log.worker("b"));
    run(&root, async {
        root.revive("b");
        crash(&a).await;
        assert_eq!(states(&root), ["parked", "running"]);
        root.revive("a");
        assert_eq!(a.send(PING).await, Ok(()));
        assert_eq!(log.take(), "+a +b -a -b +a +b");
        assert_eq!(root.snapshot().children[0].reason, None);
    });
}

#[test]
fn a_descendant_is_revived_by_its_path() {
    let a = Handle::new();
    let inner = Supervisor::new(Strategy::OneForOne)
        .child(Log::default().worker("a").handle(&a).policy(park_after(1)));
    let root = Supervisor::new(Strategy::OneForOne)
        .child(ChildSpec::supervisor("inner", "branch", &inner));
    run(&root, async {
        crash(&a).await;
        root.revive_path(&["nobody", "a"]);
        assert_eq!(states(&inner), ["parked"]);
        root.revive_path(&["inner", "a"]);
        assert_eq!(a.send(PING).await, Ok(()));
    });
}

#[test]
fn a_critical_child_escalates_to_the_root() {
    let log = Log::default();
    let inner = Supervisor::new(Strategy::OneForOne).child(broken("store").critical());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a"))
        .child(log.worker("b").graceful())
        .child(ChildSpec::supervisor("inner", "branch", &inner).critical());
    assert_eq!(
        escalation(&root).to_string(),
        "inner keeps failing: store keeps failing: panicked: no luck"
    );
    assert_eq!(log.take(), "+a +b ?b -b -a");
}

#[test]
fn a_critical_child_that_spends_the_budget_escalates() {
    let root = Supervisor::new(Strategy::OneForOne).budget(2, SECOND).child(broken("a").critical());
    assert_eq!(
        escalation(&root).to_string(),
        "a went over the budget of 2 restarts in 1s: panicked: no luck"
    );
    assert_eq!(root.snapshot().children[0].restarts, 2);
}

#[test]
fn a_child_that_fails_slowly_is_parked_by_the_budget_and_takes_no_sibling_down() {
    let (log, slow, vital) = (Log::default(), Handle::new(), Handle::new());
    let root = Supervisor::new(Strategy::OneForOne)
        .budget(3, 60 * SECOND)
        .child(log.worker("slow").handle(&slow))
        .child(log.worker("vital").handle(&vital).critical());
    run(&root, async {
        for child in [&slow, &slow, &slow, &vital, &slow, &vital] {
            sleep(2 * SECOND).await;
            crash(child).await;
        }
        until(|| states(&root) == ["parked", "running"]).await;
    });
}

#[test]
fn a_routine_that_returns_is_treated_by_its_restart_type() {
    let once = |name: &str| ChildSpec::routine(name, "routine", || sleep(2 * SECOND));
    let root = Supervisor::new(Strategy::OneForOne)
        .child(once("permanent"))
        .child(once("transient").restart(Restart::Transient))
        .child(once("temporary").restart(Restart::Temporary));
    run(&root, async {
        sleep(3 * SECOND).await;
        assert_eq!(states(&root), ["running", "stopped"]);
        assert_eq!(root.snapshot().children[0].restarts, 1);
    });
}

#[test]
fn a_budget_refills_with_time() {
    let a = Handle::new();
    let root = Supervisor::new(Strategy::OneForAll)
        .budget(1, SECOND)
        .child(Log::default().worker("a").handle(&a))
        .child(Log::default().worker("b"));
    run(&root, async {
        for _ in 0..10 {
            crash(&a).await;
            sleep(2 * SECOND).await;
        }
    });
}

#[test]
fn a_parked_subtree_answers_for_its_children_until_revived() {
    let (log, a, b) = (Log::default(), Handle::new(), Handle::new());
    let inner = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a").handle(&a).critical().policy(park_after(1)));
    inner.start_child(log.worker("b").handle(&b)).unwrap();
    let root = Supervisor::new(Strategy::OneForOne)
        .child(ChildSpec::supervisor("inner", "branch", &inner).policy(park_after(1)));
    run(&root, async {
        crash(&a).await;
        let parked = Err(SendError::Parked("a keeps failing: panicked: boom".to_owned()));
        assert_eq!(a.send(PING).await, parked);
        assert_eq!(b.send(PING).await, parked);
        root.revive("inner");
        assert_eq!(b.send(PING).await, Ok(()));
        assert_eq!(log.take(), "+a +b -a -b +a +b");
    });
}
