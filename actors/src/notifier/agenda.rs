//! What may be worth a notification, until it is clear whether it is.

use std::collections::HashMap;

use canopy_config::settings::Occasion;
use canopy_session::fold::Phase;
use canopy_wire::event::{Activity, StopReason};
use canopy_wire::{ActivityEvent, ActivityKind, ActivityReason, Millis};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::notice::{self, Notice};
use super::other_machines::OtherMachines;
use crate::daemon::Daemon;
use crate::metrics::series;
use crate::registry::chronicle::Cursor;
use crate::sessions::Slot;

/// Time for a script to answer, the next prompt to start, or a client to say that it is there.
pub const GRACE: Millis = 1000;
/// A session's further requests are told of as these are answered.
pub const REQUESTS_TOLD: usize = 3;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agenda {
    /// All before it has been dealt with, or is in `items`.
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
    /// When it was put on the agenda, which is later if no daemon ran.
    pub noted: Millis,
}

#[derive(Default)]
pub struct Verdict {
    /// Something has left the agenda, told or not.
    pub settled: bool,
    pub notices: Vec<Notice>,
    /// When to look again, if no session changes before.
    pub next: Option<Millis>,
}

enum Fate {
    Tell(Box<Notice>),
    /// Someone is looking at it.
    Withhold,
    /// It is no longer so.
    Drop,
    Wait(Option<Millis>),
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn take_in(&mut self, happening: ActivityEvent, now: Millis) {
        let Some(key) = happening.key else { return };
        let occasion = match (happening.event, happening.reason) {
            (ActivityKind::Permission | ActivityKind::Asking, _) => Occasion::Asking,
            (ActivityKind::SessionParked, _) => Occasion::Parked,
            (ActivityKind::SessionClosed, Some(ActivityReason::Stopped)) => {
                return self.items.retain(|item| item.key != key);
            }
            (ActivityKind::TurnInterrupted, Some(ActivityReason::Stopped)) => return,
            (ActivityKind::TurnInterrupted, _) => Occasion::Failed,
            (ActivityKind::TurnDone, _) => match happening.stop_reason {
                Some(StopReason::Cancelled) => return,
                _ if happening.is_error == Some(true) => Occasion::Failed,
                _ => Occasion::Finished,
            },
            _ => return,
        };
        let item = Item {
            key,
            occasion,
            detail: notice::gist(&happening),
            title: happening.title.unwrap_or_default(),
            request_id: happening.request_id,
            reply_id: happening.reply_id,
            at: (happening.at * 1000.0) as Millis,
            noted: now,
        };
        // Of several turns that ended in a row, the last one speaks for all.
        self.items.retain(|it| it.key != key || it.request_id.is_some() || it.occasion != occasion);
        self.items.push(item);
    }

    pub fn review(&mut self, daemon: &Daemon, now: Millis) -> Verdict {
        let mut verdict = Verdict::default();
        self.other_machines.review(daemon, now, &mut verdict);
        if self.is_empty() {
            return verdict;
        }
        let resident = daemon.registry.resident();
        let slots: HashMap<_, _> = resident.iter().map(|slot| (slot.key, &**slot)).collect();
        self.items.retain(|item| {
            match item.fate(daemon, slots.get(&item.key).copied(), now) {
                Fate::Tell(notice) => verdict.notices.push(*notice),
                Fate::Withhold => series::NOTIFICATIONS_WITHHELD.only().counter().increment(1),
                Fate::Drop => {}
                Fate::Wait(until) => {
                    verdict.next = verdict.next.into_iter().chain(until).min();
                    return true;
                }
            }
            verdict.settled = true;
            false
        });
        verdict
    }
}

impl Item {
    fn fate(&self, daemon: &Daemon, slot: Option<&Slot>, now: Millis) -> Fate {
        let (settings, audience) = (daemon.settings(), &daemon.audience);
        if !settings.notify.on.contains(&self.occasion) {
            return Fate::Drop;
        } else if (self.noted..self.noted + GRACE).contains(&now) {
            return Fate::Wait(Some(self.noted + GRACE));
        } else if slot.is_some_and(|slot| !slot.feed().is_loaded()) {
            return Fate::Wait(None);
        }
        let session = slot.and_then(Slot::session);
        let terminal = session.as_ref().and_then(|it| it.terminal());
        let away_after = settings.notify.away_after.as_millis() as Millis;
        let time = daemon.clock.read();
        let away_from_terminal = terminal.map(|it| time.corrected(it.used) + away_after);
        let is_watched = audience.is_watching(self.key, settings.notify.away_after)
            || away_from_terminal.is_some_and(|away| now < away);
        let is_awaited =
            self.reply_id.as_ref().is_some_and(|id| audience.was_awaiting(self.key, id, self.at));
        let tell = |request| Fate::Tell(Notice::new(daemon, self, request).into());
        match self.occasion {
            Occasion::Asking if let Some(terminal) = terminal => match terminal.state {
                Activity::Asking if away_from_terminal.is_some_and(|away| now < away) => {
                    Fate::Wait(away_from_terminal)
                }
                Activity::Asking => tell(None),
                _ => Fate::Drop,
            },
            Occasion::Asking => {
                let mut open = session.iter().flat_map(|it| it.requests()).enumerate();
                let overdue = time.corrected(self.at) + away_after;
                match open.find(|(_, it)| Some(&it.request_id) == self.request_id.as_ref()) {
                    None => Fate::Drop,
                    Some((REQUESTS_TOLD.., _)) => Fate::Wait(None),
                    Some(_) if is_watched && now < overdue => Fate::Wait(Some(overdue)),
                    Some((_, request)) => tell(Some(&**request)),
                }
            }
            Occasion::Finished | Occasion::Failed
                if session.as_ref().is_some_and(|it| it.is_working()) =>
            {
                Fate::Drop
            }
            Occasion::Parked
                if !session
                    .as_ref()
                    .is_some_and(|it| matches!(it.phase(), Phase::Parked { .. })) =>
            {
                Fate::Drop
            }
            _ if is_watched || is_awaited => Fate::Withhold,
            Occasion::Finished | Occasion::Failed | Occasion::Parked => tell(None),
        }
    }
}
