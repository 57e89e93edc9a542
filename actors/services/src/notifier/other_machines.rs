//! Decides which notifications to send about other machines' sessions.
//!
//! The sessions are read from the machine table, and what has been notified is tracked by session
//! key and only moves forward. So nothing is notified twice when a machine's link changes to one
//! that lags behind, or when either daemon restarts.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use canopy_config::settings::Occasion;
use canopy_sessions::activity;
use canopy_wire::changes::{MergeStage, MergeStatus};
use canopy_wire::event::{Activity, Request, StopReason};
use canopy_wire::verbs::Reply;
use canopy_wire::{ActivityEvent, ActivityKind, Millis, Row};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::notice::{self, Notice};
use super::pending::{Item, Review};
use super::policy::{Candidate, REQUESTS_NOTIFIED, Relevance, occasion_of};
use crate::notifier::Notifier;

/// How many sessions or machines are remembered beyond those listed, before the unlisted ones are forgotten.
const REMEMBERED: usize = 4096;
const REQUESTS_REMEMBERED: usize = 16;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OtherMachines {
    /// When each machine was first listed. Turns that ended before then cause no notification.
    met: BTreeMap<String, Millis>,
    told: BTreeMap<Uuid, Notified>,
    /// When each request, ended turn, failed merge or parking was first seen, for those whose notification is not yet due.
    #[serde(skip)]
    noticed: HashMap<(Uuid, Subject), Millis>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Notified {
    turns: usize,
    /// The session's last-active time when it was found parked. `is_parked` stays true until it runs again.
    parked: Millis,
    is_parked: bool,
    /// Whether the failed merge that the session's row shows has been notified.
    #[serde(default)]
    has_failed_merge: bool,
    requests: VecDeque<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Request(String),
    Turn(usize),
    FailedMerge,
    Parking,
}

impl OtherMachines {
    pub fn review(&mut self, notifier: &Notifier, now: Millis, review: &mut Review) {
        let machines = notifier.machines.machines();
        let rows = notifier.machines.rows(&notifier.registry);
        for machine in &machines {
            review.settled |= !self.met.contains_key(&machine.name);
            self.met.entry(machine.name.clone()).or_insert(now);
        }
        let mut asked = HashMap::<_, Vec<_>>::new();
        for pending in notifier.machines.requests(&notifier.registry) {
            asked.entry(pending.key).or_default().push(pending.request);
        }
        let earlier = std::mem::take(&mut self.noticed);
        for row in rows.iter().filter(|row| !row.offline) {
            let requests = asked.remove(&row.key).unwrap_or_default();
            for (subject, request) in self.unnotified(row, &requests) {
                let noticed = earlier.get(&(row.key, subject.clone())).copied().unwrap_or(now);
                let (item, candidate) = self.describe(notifier, row, &subject, request, noticed);
                let notice =
                    || Notice { is_from_elsewhere: true, ..Notice::new(notifier, &item, request) };
                if review.act(candidate.action(&notifier.config.settings().notify, now), notice) {
                    self.noticed.insert((row.key, subject), noticed);
                } else {
                    self.told.entry(row.key).or_default().note(&subject, row);
                }
            }
        }
        if self.told.len() > rows.len() + REMEMBERED {
            let listed: HashSet<_> = rows.iter().map(|row| row.key).collect();
            self.told.retain(|key, _| listed.contains(key));
        }
        if self.met.len() > machines.len() + REMEMBERED {
            self.met.retain(|name, _| notifier.machines.knows(name));
        }
    }

    fn unnotified<'a>(
        &mut self,
        row: &Row,
        requests: &'a [Arc<Request>],
    ) -> Vec<(Subject, Option<&'a Request>)> {
        let nothing = &mut Notified::default();
        let told = self.told.get_mut(&row.key).unwrap_or(nothing);
        told.is_parked &= row.parked || row.last_active_ms <= told.parked;
        told.has_failed_merge &= failed_merge(row).is_some();
        let asked = requests.iter().take(REQUESTS_NOTIFIED);
        let asked = asked.map(|it| (Subject::Request(it.request_id.clone()), Some(&**it)));
        let parking = row.parked.then_some((Subject::Parking, None));
        let merge = failed_merge(row).map(|_| (Subject::FailedMerge, None));
        let all = asked.chain([(Subject::Turn(row.turns_ended), None)]).chain(merge).chain(parking);
        all.filter(|(subject, _)| !told.covers(subject, row)).collect()
    }

    fn describe(
        &self,
        notifier: &Notifier,
        row: &Row,
        subject: &Subject,
        request: Option<&Request>,
        at: Millis,
    ) -> (Item, Candidate) {
        let settings = notifier.config.settings();
        let machine = row.machine.clone().unwrap_or_default();
        let key = row.key;
        let reply =
            notifier.machines.look(&machine, |seen| seen.replies.get(&key).cloned()).flatten();
        let reply_id = reply.as_ref().and_then(|reply| reply.status.reply_id.clone());
        let news = match (request, subject) {
            (Some(request), _) => {
                Some((Occasion::Asking, notice::excerpt(&activity::asked(request))))
            }
            _ if self.met.get(&machine).is_none_or(|met| row.last_active_ms < *met) => None,
            (None, Subject::Parking) => {
                Some((Occasion::Parked, row.reason.clone().unwrap_or_default()))
            }
            (None, Subject::FailedMerge) => failed_merge(row).map(|merge| {
                let message = Some(merge.message.clone());
                (
                    Occasion::Failed,
                    notice::excerpt(&ActivityEvent { message, ..ActivityEvent::default() }),
                )
            }),
            (None, _) => ended(row, reply),
        };
        let is_muted = settings.notify.machines.as_ref().is_some_and(|it| !it.contains(&machine));
        let relevance = match &news {
            Some((Occasion::Finished, _)) if !is_muted => {
                Relevance::of_finished_turn(row.merge.as_ref())
            }
            _ => Relevance::current_if(news.is_some() && !is_muted),
        };
        let cause = match subject {
            Subject::FailedMerge => ActivityKind::MergeFailed,
            Subject::Request(_) | Subject::Turn(_) | Subject::Parking => ActivityKind::Unknown,
        };
        let (occasion, detail) = news.unwrap_or((Occasion::Finished, String::new()));
        let was_awaited = matches!(subject, Subject::Turn(_))
            && reply_id.as_ref().is_some_and(|id| notifier.presence.was_awaiting(key, id, 0));
        // A turn that ends with no client attached leaves its session unread, so an idle session was seen.
        let was_read = row.state == Activity::Idle && notifier.peers.clients_from_here(key) == 0;
        let is_seen = is_watched(notifier, row) || was_read || was_awaited;
        let overdue_at = at + settings.notify.away_after.as_millis() as Millis;
        let title = format!("{machine}: {}", row.title);
        let request_id = request.map(|it| it.request_id.clone());
        (
            Item { key, occasion, cause, title, detail, request_id, reply_id, at, noted: at },
            Candidate { occasion, noted: at, relevance, is_seen, overdue_at },
        )
    }
}

/// Whether someone is watching the session. Only this machine's clients report whether a person is
/// present, so any other attached client is assumed to be a person.
fn is_watched(notifier: &Notifier, row: &Row) -> bool {
    row.clients > notifier.peers.clients_from_here(row.key)
        || notifier.presence.is_watching(row.key, notifier.config.settings().notify.away_after)
}

fn failed_merge(row: &Row) -> Option<&MergeStatus> {
    row.merge.as_ref().filter(|merge| merge.stage == MergeStage::Failed)
}

impl Notified {
    fn covers(&self, subject: &Subject, row: &Row) -> bool {
        match subject {
            Subject::Request(id) => self.requests.contains(id),
            Subject::Turn(turns) => *turns <= self.turns,
            Subject::FailedMerge => self.has_failed_merge,
            Subject::Parking => self.is_parked || row.last_active_ms <= self.parked,
        }
    }

    fn note(&mut self, subject: &Subject, row: &Row) {
        match subject {
            Subject::Request(id) => {
                self.requests.truncate(REQUESTS_REMEMBERED - 1);
                self.requests.push_front(id.clone());
            }
            Subject::Turn(turns) => self.turns = *turns,
            Subject::FailedMerge => self.has_failed_merge = true,
            Subject::Parking => (self.parked, self.is_parked) = (row.last_active_ms, true),
        }
    }
}

/// Returns the occasion and the detail for a turn that has ended, or `None` if the turn was
/// cancelled or the session is busy again. `reply` is missing if the roster had no room for it.
fn ended(row: &Row, reply: Option<Reply>) -> Option<(Occasion, String)> {
    let Reply { text, text_truncated, ending, .. } = reply.unwrap_or_default();
    if matches!(row.state, Activity::Working | Activity::Asking) {
        return None;
    }
    let stop_reason = ending.as_ref().map(|it| it.stop_reason);
    let occasion = occasion_of(stop_reason.or(row.interrupted.then_some(StopReason::Interrupted)))?;
    let event = ActivityKind::TurnDone;
    let message = ending.and_then(|it| it.message);
    let activity = ActivityEvent {
        event,
        message,
        text: Some(text),
        text_truncated,
        ..ActivityEvent::default()
    };
    Some((occasion, notice::excerpt(&activity)))
}
