//! The order of starts and stops, deadlines, and the strategies.

use std::future::pending;
use std::time::Duration;

use canopy_supervisor::{ChildSpec, Handle, Restart, SendError, Strategy, Supervisor};
use tokio::time::{Instant, timeout};

use crate::support::*;

fn time_to_stop(root: &Supervisor) -> Duration {
    paused(async {
        let start = Instant::now();
        assert_eq!(root.run("root", async {}).await, Ok(()));
        start.elapsed()
    })
}

#[test]
fn starts_depth_first_and_stops_in_reverse() {
    let log = Log::default();
    let inner = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("b").graceful())
        .child(log.worker("c").graceful());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a"))
        .child(ChildSpec::supervisor("inner", "branch", &inner))
        .child(log.worker("d"));
    assert_eq!(time_to_stop(&root), 2 * SECOND);
    assert_eq!(log.take(), "+a +b +c +d -d ?c -c ?b -b -a");
}

#[test]
fn a_pool_stops_together() {
    let log = Log::default();
    let root = Supervisor::new(Strategy::OneForOne)
        .stop_together()
        .child(log.worker("a").graceful())
        .child(log.worker("b").graceful());
    assert_eq!(time_to_stop(&root), SECOND);
}

#[test]
fn a_worker_is_aborted_at_its_deadline() {
    let log = Log::default();
    let slow = log.worker_with("slow", |probe| probe.linger = 60 * SECOND);
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a"))
        .child(slow.graceful().deadline(3 * SECOND));
    assert_eq!(time_to_stop(&root), 3 * SECOND);
    assert_eq!(log.take(), "+a +slow ?slow -slow -a");
}

#[test]
fn a_subtree_is_aborted_whole_at_its_deadline() {
    let log = Log::default();
    let inner = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("b"))
        .child(log.worker("c").graceful());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a"))
        .child(ChildSpec::supervisor("inner", "branch", &inner).deadline(SECOND / 2));
    assert_eq!(time_to_stop(&root), SECOND / 2);
    assert_eq!(log.take(), "+a +b +c ?c -c -b -a");
}

#[test]
fn dropping_the_root_aborts_the_tree() {
    let (log, a) = (Log::default(), Handle::new());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a").handle(&a))
        .child(log.worker("b").graceful());
    paused(async {
        assert!(timeout(SECOND, root.run("root", pending())).await.is_err());
        assert_eq!(log.take(), "+a +b -b -a");
        assert_eq!(a.send(PING).await, Err(SendError::Stopped));
    });
}

#[test]
fn a_shutdown_cancels_a_pending_restart() {
    let (log, a) = (Log::default(), Handle::new());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a").handle(&a))
        .child(log.worker("b").graceful());
    run(&root, crash(&a));
    assert_eq!(log.take(), "+a +b -a ?b -b");
}

/// Crashes `b`, the second of four children, of which the last is temporary.
#[track_caller]
fn check_strategy(strategy: Strategy, expected: &str) {
    let (log, b) = (Log::default(), Handle::new());
    let root = Supervisor::new(strategy)
        .child(log.worker("a"))
        .child(log.worker("b").handle(&b))
        .child(log.worker("c").graceful())
        .child(log.worker("t").restart(Restart::Temporary));
    run(&root, async {
        log.take();
        crash(&b).await;
        assert_eq!(b.send(PING).await, Ok(()));
        assert_eq!(log.take(), expected);
    });
}

#[test]
fn strategies_choose_who_restarts() {
    check_strategy(Strategy::OneForOne, "-b +b");
    check_strategy(Strategy::RestForOne, "-b -t ?c -c +b +c");
    check_strategy(Strategy::OneForAll, "-b -t ?c -c -a +a +b +c");
}

#[test]
fn a_second_crash_joins_the_restart_under_way() {
    let (log, a, b) = (Log::default(), Handle::new(), Handle::new());
    let root = Supervisor::new(Strategy::RestForOne)
        .child(log.worker("a").handle(&a))
        .child(log.worker("b").handle(&b))
        .child(log.worker("c").graceful());
    run(&root, async {
        crash(&b).await;
        crash(&a).await;
        assert_eq!(b.send(PING).await, Ok(()));
        assert_eq!(log.take(), "+a +b +c -b ?c -a -c +a +b +c");
    });
}

#[test]
fn dependants_wait_until_a_failing_child_is_parked() {
    let root =
        Supervisor::new(Strategy::RestForOne).child(broken("a")).child(Log::default().worker("b"));
    run(&root, async {
        assert_eq!(states(&root), ["restarting", "starting"]);
        until(|| states(&root) == ["parked", "running"]).await;
    });
}
