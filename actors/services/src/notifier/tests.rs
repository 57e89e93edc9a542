//! The notifier alone, on a paused clock. Its notices are caught before they are delivered.

use std::cell::RefCell;

use canopy_common::executable::Executable;
use canopy_common::exit::ExitSignal;
use canopy_sessions::accounts::Limits;
use canopy_sessions::launch::Planner;
use canopy_wire::ActivityKind;
use canopy_wire::changes::{MergeStage, MergeStatus};
use canopy_wire::event::StopReason;
use canopy_wire::verbs::ReportPresence;
use futures_util::future::ready;
use uuid::Uuid;

use super::*;
use crate::schedules::AlertKind;
use canopy_common::testing::{config, on_paused_clock, supervise};

const KEY: Uuid = Uuid::from_u128(7);

/// An activity log in memory, whose cursor is the number of events.
#[derive(Clone, Default)]
struct Log(watch::Sender<Vec<ActivityEvent>>);

impl Log {
    fn end_turn(&self, stop_reason: StopReason, text: &str) {
        let event = ActivityEvent {
            event: ActivityKind::TurnDone,
            key: Some(KEY),
            text: Some(text.into()),
            stop_reason: Some(stop_reason),
            is_error: Some(stop_reason == StopReason::Error),
            ..ActivityEvent::default()
        };
        self.0.send_modify(|events| events.push(event));
    }

    fn add(&self, event: ActivityKind, message: &str) {
        let message = Some(message.into());
        let event = ActivityEvent { event, key: Some(KEY), message, ..ActivityEvent::default() };
        self.0.send_modify(|events| events.push(event));
    }
}

impl ActivitySource for Log {
    fn follow(
        &self,
        cursor: Option<Cursor>,
    ) -> LocalBoxFuture<'_, Result<(Cursor, Events<'_>), Refusal>> {
        let cursor_at = |count: usize| format!("log.{count}").parse().unwrap();
        let start =
            cursor.map_or(self.0.borrow().len(), |cursor| cursor.to_string()[4..].parse().unwrap());
        let events = stream::unfold(start, move |read| async move {
            let event = self.0.subscribe().wait_for(|events| events.len() > read).await.unwrap()
                [read]
                .clone();
            Some((Ok((event, cursor_at(read + 1))), read + 1))
        });
        Box::pin(ready(Ok((cursor_at(start), events.boxed_local()))))
    }
}

struct Scene {
    log: Log,
    notifier: Rc<Notifier>,
    outgoing: mpsc::UnboundedSender<Delivery>,
    due: RefCell<mpsc::UnboundedReceiver<Delivery>>,
}

impl Scene {
    /// None of the other actors is started, so there is no session and no other machine.
    fn new(config: Config) -> Self {
        let clock = Rc::new(Clock::simulated());
        let executable = Executable::current(&config.home, "canopy".into(), b"").unwrap();
        let limits = Limits::new(config.clone(), clock.clone());
        let planner = Planner::new(config.clone(), executable.into(), limits.into(), false, b"");
        let (sessions, _) = Sessions::new(planner, clock.clone(), ExitSignal::default());
        let fleet = Fleet::new(config.clone(), "this".into(), None);
        let (devices, http) = (Rc::new(Devices::new(&config.home)), watch::channel(Port::Closed).1);
        let notifier = Notifier::new(&sessions, &fleet, clock, Rc::default(), devices, http);
        let (log, (outgoing, due)) = (Log::default(), mpsc::unbounded_channel());
        let notifier = Rc::new(Notifier { activity: Box::new(log.clone()), ..notifier });
        Self { log, notifier, outgoing, due: due.into() }
    }

    /// Runs the actor while `happen` happens and for a minute after, and returns the notices that it made.
    async fn notices(&self, happen: impl AsyncFnOnce()) -> Vec<String> {
        let (notifier, outgoing) = (self.notifier.clone(), self.outgoing.clone());
        let actor = ChildSpec::routine("notifier", "notifier", move || {
            let (notifier, outgoing) = (notifier.clone(), outgoing.clone());
            async move { serve(&notifier, &outgoing).await }
        });
        supervise(actor, async {
            sleep(Duration::from_secs(1)).await;
            happen().await;
            sleep(Duration::from_mins(1)).await;
        })
        .await;
        let notices = std::iter::from_fn(|| self.due.borrow_mut().try_recv().ok());
        notices
            .map(|(_, notice, _)| format!("{}: {}", notice.headline, notice.private.detail))
            .collect()
    }
}

fn with_scene(test: impl AsyncFnOnce(&Scene)) {
    let (_folder, config) = config("notify.desktop = true");
    on_paused_clock(async { test(&Scene::new(config)).await });
}

#[test]
fn turns_that_end_within_a_moment_make_one_notice_and_a_cancelled_one_none() {
    with_scene(async |scene| {
        let notices = scene.notices(async || {
            scene.log.end_turn(StopReason::EndTurn, "first");
            sleep(Duration::from_millis(500)).await;
            scene.log.end_turn(StopReason::EndTurn, "second");
            sleep(Duration::from_secs(2)).await;
            scene.log.end_turn(StopReason::Cancelled, "third");
            scene.log.end_turn(StopReason::Error, "fourth");
        });
        assert_eq!(notices.await, ["Finished: second", "Failed: fourth"]);
    });
}

#[test]
fn a_turn_that_someone_is_looking_at_makes_no_notice() {
    with_scene(async |scene| {
        let client = scene.notifier.presence.client_presence();
        client.report(ReportPresence { visible: vec![KEY], awaiting: None });
        let notices = scene.notices(async || scene.log.end_turn(StopReason::EndTurn, "seen"));
        assert_eq!(notices.await, [""; 0]);
    });
}

#[test]
fn a_restart_repeats_no_notice_and_misses_none() {
    with_scene(async |scene| {
        let notices = scene.notices(async || scene.log.end_turn(StopReason::EndTurn, "before"));
        assert_eq!(notices.await, ["Finished: before"]);
        scene.log.end_turn(StopReason::EndTurn, "meanwhile");
        assert_eq!(scene.notices(async || {}).await, ["Finished: meanwhile"]);
    });
}

#[test]
fn a_failed_merge_replaces_its_last_turn_and_is_withheld_from_whoever_waits_for_it() {
    with_scene(async |scene| {
        let notices = scene.notices(async || {
            scene.log.end_turn(StopReason::EndTurn, "I fixed it");
            scene.log.add(ActivityKind::MergeFailed, "the check fails");
        });
        assert_eq!(notices.await, ["Merge failed: the check fails"]);

        let _waiting = scene.notifier.presence.await_merge(KEY);
        let notices = scene.notices(async || scene.log.add(ActivityKind::MergeFailed, "again"));
        assert_eq!(notices.await, [""; 0]);
    });
}

#[test]
fn a_turn_is_not_finished_until_its_merge_has_landed() {
    use policy::Relevance;
    let relevance = |stage| {
        let merge =
            MergeStatus { stage, into: "main".into(), message: String::new(), pull_request: None };
        Relevance::of_finished_turn(Some(&merge))
    };
    assert!(matches!(relevance(MergeStage::Checking), Relevance::Undecided));
    assert!(matches!(relevance(MergeStage::Failed), Relevance::Outdated));
    assert!(matches!(relevance(MergeStage::Landed), Relevance::Current));
}

#[test]
fn a_hold_that_has_ended_makes_no_notice() {
    with_scene(async |scene| {
        let notices = scene.notices(async || scene.log.add(ActivityKind::QueueHeld, "held"));
        assert_eq!(notices.await, [""; 0]);
    });
}

#[test]
fn a_schedules_alerts_make_a_notice_each() {
    with_scene(async |scene| {
        let notices = scene.notices(async || {
            for kind in [AlertKind::RunNotOpened, AlertKind::Parked] {
                let alert =
                    ScheduleAlert { kind, schedule: "nightly".into(), reason: "no folder".into() };
                scene.notifier.schedule_alerts.send(alert);
            }
        });
        assert_eq!(notices.await, ["Schedule failed: no folder", "Schedule parked: no folder"]);
    });
}
