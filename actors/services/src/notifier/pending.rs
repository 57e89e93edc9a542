//! Pending notifications: events that may deserve a notification, kept until that can be decided.

use std::collections::HashMap;

use canopy_common::metrics::series;
use canopy_config::settings::Occasion;
use canopy_session::fold::{Phase, Session};
use canopy_sessions::activity::Cursor;
use canopy_sessions::session::SessionHandle;
use canopy_wire::{ActivityEvent, ActivityKind, ActivityReason, Millis};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::notice::{self, Notice};
use super::other_machines::OtherMachines;
use super::policy::{Action, Candidate, REQUESTS_NOTIFIED, Relevance, occasion_of};
use crate::notifier::Notifier;
use crate::schedules::ScheduleAlert;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingNotifications {
    /// A position in the activity log. Every event before it has been handled or is in `items`.
    pub cursor: Option<Cursor>,
    items: Vec<Item>,
    other_machines: OtherMachines,
    /// The schedules' alerts. They are not saved, because the next review settles all of them.
    #[serde(skip)]
    schedule_alerts: Vec<ScheduleAlert>,
    /// When the last notification was sent.
    #[serde(default)]
    pub told_at: Millis,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub key: Uuid,
    pub occasion: Occasion,
    /// The kind of event that caused the item, where that is known.
    #[serde(default)]
    pub cause: ActivityKind,
    pub title: String,
    pub detail: String,
    pub request_id: Option<String>,
    pub reply_id: Option<String>,
    pub at: Millis,
    /// When the item became pending. This is later than `at` if no daemon was running when the
    /// event happened.
    pub noted: Millis,
}

#[derive(Default)]
pub struct Review {
    /// Whether any pending notification was resolved, either by sending it or by discarding it.
    pub settled: bool,
    pub notices: Vec<Notice>,
    /// When to review again, unless a session changes first.
    pub next: Option<Millis>,
}

impl Review {
    /// Carries out `action`, and returns whether the notification is still pending.
    pub fn act(&mut self, action: Action, notice: impl FnOnce() -> Notice) -> bool {
        match action {
            Action::Send => self.notices.push(notice()),
            Action::Withhold => series::NOTIFICATIONS_WITHHELD.only().counter().increment(1),
            Action::Drop => {}
            Action::Wait(until) => {
                self.next = self.next.into_iter().chain(until).min();
                return true;
            }
        }
        self.settled = true;
        false
    }
}

impl PendingNotifications {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn add_schedule_alert(&mut self, alert: ScheduleAlert) {
        self.schedule_alerts.push(alert);
    }

    pub fn add_event(&mut self, activity: ActivityEvent, now: Millis) {
        let Some(key) = activity.key else { return };
        let occasion = match (activity.event, activity.reason) {
            (ActivityKind::Permission | ActivityKind::Asking | ActivityKind::QueueHeld, _) => {
                Occasion::Asking
            }
            (ActivityKind::MergeFailed, _) => {
                self.items.retain(|it| it.key != key || it.occasion != Occasion::Finished);
                Occasion::Failed
            }
            (ActivityKind::SessionParked, _) => Occasion::Parked,
            (ActivityKind::SessionClosed, Some(ActivityReason::Stopped)) => {
                return self.items.retain(|item| item.key != key);
            }
            (ActivityKind::TurnInterrupted, Some(ActivityReason::Stopped)) => return,
            (ActivityKind::TurnInterrupted, _) => Occasion::Failed,
            (ActivityKind::TurnDone, _)
                if let Some(occasion) = occasion_of(activity.stop_reason) =>
            {
                occasion
            }
            _ => return,
        };
        let item = Item {
            key,
            occasion,
            cause: activity.event,
            detail: notice::excerpt(&activity),
            title: activity.title.unwrap_or_default(),
            request_id: activity.request_id,
            reply_id: activity.reply_id,
            at: (activity.at * 1000.0) as Millis,
            noted: now,
        };
        // If several turns end in a row, notify only about the last one.
        self.items.retain(|it| it.key != key || it.request_id.is_some() || it.occasion != occasion);
        self.items.push(item);
    }

    pub fn review(&mut self, notifier: &Notifier, now: Millis) -> Review {
        let mut review = Review::default();
        self.other_machines.review(notifier, now, &mut review);
        for alert in self.schedule_alerts.drain(..) {
            let notice = Notice::of_schedule(notifier, &alert, now);
            let settings = notifier.config.settings();
            let is_wanted = notice.occasion.is_some_and(|it| settings.notify.on.contains(&it));
            review.act(if is_wanted { Action::Send } else { Action::Drop }, || notice);
        }
        if self.is_empty() {
            return review;
        }
        let resident = notifier.registry.resident();
        let handles: HashMap<_, _> =
            resident.iter().map(|handle| (handle.key, &**handle)).collect();
        self.items.retain(|item| {
            let handle = handles.get(&item.key).copied();
            let session = handle.and_then(SessionHandle::session);
            let mut requests = session.iter().flat_map(|it| it.requests()).enumerate();
            let request = requests.find(|(_, it)| Some(&it.request_id) == item.request_id.as_ref());
            let mut candidate =
                item.candidate(notifier, session.as_deref(), request.map(|(index, _)| index), now);
            if handle.is_some_and(|handle| !handle.feed().is_loaded()) {
                candidate.relevance = Relevance::Undecided;
            }
            let action = candidate.action(&notifier.config.settings().notify, now);
            review.act(action, || Notice::new(notifier, item, request.map(|(_, it)| &**it)))
        });
        review
    }
}

impl Item {
    /// Gathers what the policy needs to know about this item. `index` is the position of the item's
    /// request among the session's open requests, if it is still open.
    fn candidate(
        &self,
        notifier: &Notifier,
        session: Option<&Session>,
        index: Option<usize>,
        now: Millis,
    ) -> Candidate {
        let away_after = notifier.config.settings().notify.away_after;
        let presence = &notifier.presence;
        let relevance = self.relevance(session, index);
        // In Claude's own interface, the person counts as present from their last use of it.
        let terminal_used = session.and_then(Session::terminal_used);
        let since = terminal_used.unwrap_or(self.at);
        let overdue_at = notifier.clock.read().corrected(since) + away_after.as_millis() as Millis;
        let is_awaited = self.request_id.is_none()
            && self
                .reply_id
                .as_ref()
                .is_some_and(|id| presence.was_awaiting(self.key, id, self.at));
        let is_settled_by_merge =
            self.cause == ActivityKind::MergeFailed || self.occasion == Occasion::Finished;
        let is_seen = presence.is_watching(self.key, away_after)
            || (terminal_used.is_some() && now < overdue_at)
            || is_awaited
            || (is_settled_by_merge && presence.was_awaiting_merge(self.key, self.at));
        Candidate { occasion: self.occasion, noted: self.noted, relevance, is_seen, overdue_at }
    }

    fn relevance(&self, session: Option<&Session>, index: Option<usize>) -> Relevance {
        let is_working = session.is_some_and(|it| it.is_working() || it.is_riding_out_outage());
        match (self.occasion, index) {
            _ if self.cause == ActivityKind::QueueHeld => {
                Relevance::current_if(session.and_then(Session::queue_hold).is_some())
            }
            _ if self.cause == ActivityKind::MergeFailed => {
                Relevance::current_if(!session.is_some_and(Session::is_merging))
            }
            (Occasion::Asking, Some(REQUESTS_NOTIFIED..)) => Relevance::Undecided,
            (Occasion::Asking, index) => Relevance::current_if(index.is_some()),
            (Occasion::Finished | Occasion::Failed, _) if is_working => Relevance::Outdated,
            (Occasion::Finished, _) => {
                Relevance::of_finished_turn(session.and_then(|it| it.row().merge).as_ref())
            }
            (Occasion::Failed, _) => Relevance::Current,
            (Occasion::Parked, _) => Relevance::current_if(
                session.is_some_and(|it| matches!(it.phase(), Phase::Parked { .. })),
            ),
        }
    }
}
