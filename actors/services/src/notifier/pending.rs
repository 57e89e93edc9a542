//! Pending notifications: events that may deserve a notification, kept until that can be decided.

use std::collections::HashMap;

use canopy_common::metrics::series;
use canopy_config::settings::Occasion;
use canopy_session::fold::Phase;
use canopy_sessions::activity::Cursor;
use canopy_sessions::session::SessionHandle;
use canopy_wire::event::{Activity, StopReason};
use canopy_wire::{ActivityEvent, ActivityKind, ActivityReason, Millis};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::notice::{self, Notice};
use super::other_machines::OtherMachines;
use crate::notifier::Notifier;

/// How long a notification is delayed, so that a script can answer, the next prompt can start, or a
/// client can report that someone is watching.
pub const GRACE: Millis = 1000;
/// How many of a session's open requests are notified at once. Later ones follow as these are answered.
pub const REQUESTS_TOLD: usize = 3;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingNotifications {
    /// A position in the activity log. Every event before it has been handled or is in `items`.
    pub cursor: Option<Cursor>,
    items: Vec<Item>,
    other_machines: OtherMachines,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub key: Uuid,
    pub occasion: Occasion,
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

enum Action {
    Tell(Box<Notice>),
    /// Send nothing, because someone is watching the session or waiting for its reply.
    Withhold,
    /// Send nothing, because the notification no longer applies or is turned off.
    Drop,
    Wait(Option<Millis>),
}

impl PendingNotifications {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn take_in(&mut self, activity: ActivityEvent, now: Millis) {
        let Some(key) = activity.key else { return };
        let occasion = match (activity.event, activity.reason) {
            (ActivityKind::Permission | ActivityKind::Asking, _) => Occasion::Asking,
            (ActivityKind::SessionParked, _) => Occasion::Parked,
            (ActivityKind::SessionClosed, Some(ActivityReason::Stopped)) => {
                return self.items.retain(|item| item.key != key);
            }
            (ActivityKind::TurnInterrupted, Some(ActivityReason::Stopped)) => return,
            (ActivityKind::TurnInterrupted, _) => Occasion::Failed,
            (ActivityKind::TurnDone, _) => match activity.stop_reason {
                Some(StopReason::Cancelled) => return,
                _ if activity.is_error == Some(true) => Occasion::Failed,
                _ => Occasion::Finished,
            },
            _ => return,
        };
        let item = Item {
            key,
            occasion,
            detail: notice::gist(&activity),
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
        if self.is_empty() {
            return review;
        }
        let resident = notifier.registry.resident();
        let handles: HashMap<_, _> =
            resident.iter().map(|handle| (handle.key, &**handle)).collect();
        self.items.retain(|item| {
            match item.action(notifier, handles.get(&item.key).copied(), now) {
                Action::Tell(notice) => review.notices.push(*notice),
                Action::Withhold => series::NOTIFICATIONS_WITHHELD.only().counter().increment(1),
                Action::Drop => {}
                Action::Wait(until) => {
                    review.next = review.next.into_iter().chain(until).min();
                    return true;
                }
            }
            review.settled = true;
            false
        });
        review
    }
}

impl Item {
    fn action(&self, notifier: &Notifier, handle: Option<&SessionHandle>, now: Millis) -> Action {
        let (settings, presence) = (notifier.config.settings(), &notifier.presence);
        if !settings.notify.on.contains(&self.occasion) {
            return Action::Drop;
        } else if (self.noted..self.noted + GRACE).contains(&now) {
            return Action::Wait(Some(self.noted + GRACE));
        } else if handle.is_some_and(|handle| !handle.feed().is_loaded()) {
            return Action::Wait(None);
        }
        let session = handle.and_then(SessionHandle::session);
        let terminal = session.as_ref().and_then(|it| it.terminal());
        let away_after = settings.notify.away_after.as_millis() as Millis;
        let time = notifier.clock.read();
        let away_from_terminal = terminal.map(|it| time.corrected(it.used) + away_after);
        let is_watched = presence.is_watching(self.key, settings.notify.away_after)
            || away_from_terminal.is_some_and(|away| now < away);
        let is_awaited =
            self.reply_id.as_ref().is_some_and(|id| presence.was_awaiting(self.key, id, self.at));
        let tell = |request| Action::Tell(Notice::new(notifier, self, request).into());
        match self.occasion {
            Occasion::Asking if let Some(terminal) = terminal => match terminal.state {
                Activity::Asking if away_from_terminal.is_some_and(|away| now < away) => {
                    Action::Wait(away_from_terminal)
                }
                Activity::Asking => tell(None),
                _ => Action::Drop,
            },
            Occasion::Asking => {
                let mut open = session.iter().flat_map(|it| it.requests()).enumerate();
                let overdue = time.corrected(self.at) + away_after;
                match open.find(|(_, it)| Some(&it.request_id) == self.request_id.as_ref()) {
                    None => Action::Drop,
                    Some((REQUESTS_TOLD.., _)) => Action::Wait(None),
                    Some(_) if is_watched && now < overdue => Action::Wait(Some(overdue)),
                    Some((_, request)) => tell(Some(&**request)),
                }
            }
            Occasion::Finished | Occasion::Failed
                if session.as_ref().is_some_and(|it| it.is_working()) =>
            {
                Action::Drop
            }
            Occasion::Parked
                if !session
                    .as_ref()
                    .is_some_and(|it| matches!(it.phase(), Phase::Parked { .. })) =>
            {
                Action::Drop
            }
            _ if is_watched || is_awaited => Action::Withhold,
            Occasion::Finished | Occasion::Failed | Occasion::Parked => tell(None),
        }
    }
}
