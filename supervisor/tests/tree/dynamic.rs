//! Children that come and go.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use canopy_supervisor::{
    ChildSpec, DuplicateName, Handle, Restart, SendError, Strategy, Supervisor,
};
use tokio::time::sleep;

use crate::support::*;

#[test]
fn a_name_and_a_handle_are_free_once_their_child_is_gone() {
    let (log, a) = (Log::default(), Handle::new());
    let root = Supervisor::new(Strategy::OneForOne);
    run(&root, async {
        root.start_child(log.worker("a").handle(&a).graceful()).unwrap();
        assert_eq!(a.send(PING).await, Ok(()));
        let (first, second) = (root.stop_child("a"), root.stop_child("a"));
        assert_eq!(root.start_child(log.worker("a")), Err(DuplicateName("a".to_owned())));
        tokio::join!(first, second, root.stop_child("unknown"));
        assert_eq!(log.take(), "+a ?a -a");
        assert_eq!(a.send(PING).await, Err(SendError::Stopped));

        root.start_child(log.worker("a").handle(&a)).unwrap();
        assert_eq!(a.send(PING).await, Ok(()));
    });
}

#[test]
fn a_child_can_be_removed_in_any_state() {
    let root = Supervisor::new(Strategy::OneForOne)
        .child(broken("parked").policy(park_after(1)))
        .child(broken("restarting"));
    run(&root, async {
        root.start_child(broken("starting")).unwrap();
        for name in states(&root) {
            assert!(root.contains(&name));
            root.stop_child(&name).await;
        }
        sleep(SECOND).await;
        assert!(root.is_empty());
    });
}

#[test]
fn a_slow_stop_holds_up_no_sibling() {
    let (log, b) = (Log::default(), Handle::new());
    let root = Supervisor::new(Strategy::OneForOne)
        .child(log.worker("a").graceful())
        .child(log.worker("b").handle(&b));
    run(&root, async {
        drop(root.stop_child("a"));
        crash(&b).await;
        assert_eq!(b.send(PING).await, Ok(()));
        assert_eq!(states(&root), ["stopping", "running"]);
        until(|| !root.contains("a")).await;
    });
}

#[test]
fn a_factory_may_change_its_own_supervisor() {
    let log = Log::default();
    let root = Supervisor::new(Strategy::OneForOne);
    let (own_root, own_log) = (root.clone(), log.clone());
    let spec = ChildSpec::worker("a", "probe", move |_| {
        own_root.start_child(own_log.worker("b")).unwrap();
        drop(own_root.stop_child("a"));
        own_log.probe("a")
    });
    root.start_child(spec).unwrap();
    run(&root, until(|| !root.contains("a")));
    assert_eq!(log.take(), "+a +b -a -b");
}

#[test]
fn a_stopped_supervisor_lets_go_of_what_it_is_offered() {
    let root = Supervisor::new(Strategy::OneForOne);
    run(&root, async {});
    let log = Log::default();
    let probe = log.probe("late");
    root.start_child(ChildSpec::once("late", "probe", |_| probe)).unwrap();
    assert_eq!(log.take(), "-late");
}

#[test]
fn a_removed_subtree_is_freed() {
    let root = Supervisor::new(Strategy::OneForOne);
    run(&root, async {
        let (log, a) = (Log::default(), Handle::new());
        let owned = std::rc::Rc::new("reason");
        let weak = std::rc::Rc::downgrade(&owned);
        let spec = log.worker("a").describe(move |node| node.reason = Some(owned.to_string()));
        let inner = Supervisor::new(Strategy::OneForOne).child(spec.handle(&a));
        root.start_child(ChildSpec::supervisor("inner", "branch", &inner)).unwrap();
        drop(inner);
        assert_eq!(a.send(PING).await, Ok(()));
        root.stop_child("inner").await;
        assert_eq!(a.send(PING).await, Err(SendError::Stopped));
        assert!(weak.upgrade().is_none());
    });
}

#[test]
fn dynamic_and_temporary_children_spend_no_budget() {
    let root = Supervisor::new(Strategy::OneForOne)
        .budget(0, SECOND)
        .child(broken("temporary").restart(Restart::Temporary));
    let inner = Supervisor::new(Strategy::OneForOne).child(broken("a").critical());
    root.start_child(ChildSpec::supervisor("inner", "branch", &inner)).unwrap();
    run(&root, until(|| states(&root) == ["parked"]));
}

#[test]
fn a_large_tree_starts_idles_and_stops() {
    let log = Log::default();
    let root = Supervisor::new(Strategy::OneForOne);
    for n in 0..1000 {
        let inner =
            Supervisor::new(Strategy::RestForOne).child(log.worker("a")).child(log.worker("b"));
        root.start_child(ChildSpec::supervisor(format!("s{n}"), "branch", &inner)).unwrap();
    }
    for n in 0..4096 {
        let probe = log.probe("t");
        root.start_child(ChildSpec::once(format!("t{n}"), "probe", |_| probe)).unwrap();
    }
    let polls = Cell::new(0);
    let mut tree = pin!(root.run("root", async {
        assert_eq!(log.take().matches('+').count(), 6096);
        sleep(SECOND).await;
        let before = polls.get();
        sleep(3600 * SECOND).await;
        assert_eq!(polls.get(), before + 1, "the idle root woke");
        for n in 0..2048 {
            root.stop_child(&format!("t{n}")).await;
        }
        assert_eq!(root.len(), 3048);
    }));
    let outcome = paused(poll_fn(|cx| {
        polls.update(|n| n + 1);
        tree.as_mut().poll(cx)
    }));
    assert_eq!(outcome, Ok(()));
    assert_eq!(log.take().matches('-').count(), 6096);
}
