//! Sums up what happened in a span of time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use canopy_session::fold::{LedgerEntry, Session};
use canopy_wire::changes::ChangeTotal;
use canopy_wire::money::{Micros, to_dollars};
use canopy_wire::verbs::{DayCost, Digest, DigestOutcome, PastAnswer, SessionDigest};
use canopy_wire::{Millis, Refusal, seconds_of};
use jiff::{ToSpan, ZonedDateTime};

use super::file::SessionRecord;
use super::{Ledger, start_of};

const DAYS_CHARTED: i64 = 30;
/// The limit on sessions keeps a digest small enough to be sent.
const SESSIONS_LISTED: usize = 10_000;
const ANSWERS_LISTED: usize = 20;
const FIRST_DIGEST_COVERS: Millis = 24 * 3_600_000;

impl Ledger {
    /// What happened after `since`, or else after the last digest that a person has seen. The caller fills in what
    /// comes from the settings.
    pub async fn digest(&self, since: Option<Millis>) -> Result<Digest, Refusal> {
        let (now, read_until) = (self.now(), *self.read_until.watch().await?.borrow());
        let until = now.timestamp().as_millisecond() as Millis;
        // A mark in the future was made before the clock was set back.
        let last_read = Some(read_until).filter(|time| (1..=until).contains(time));
        let since = since.or(last_read).unwrap_or(until.saturating_sub(FIRST_DIGEST_COVERS));
        let resident =
            self.table.resident().into_iter().filter_map(|it| Some((it.key, it.session()?)));
        let resident: HashMap<_, Arc<Session>> = resident.collect();
        self.with_file(move |file| {
            let mut summary = Summary::new(since, &now);
            file.for_each(|record| {
                if record.key.is_none_or(|key| !resident.contains_key(&key)) {
                    summary.add(record, None);
                }
            })?;
            for session in resident.values() {
                summary.add(SessionRecord::of(session), present_outcome(session));
            }
            Ok(summary.finish(until))
        })
        .await
    }

    pub async fn mark_read(&self, until: Millis) -> Result<(), Refusal> {
        let now = self.clock.read().now;
        let mark = |last: &mut Millis| {
            *last = if *last > now { until } else { until.max(*last) }.min(now);
            Ok(())
        };
        self.read_until.edit(mark).await
    }
}

/// How a session stands, and why, unless it is only resting after its last turn.
fn present_outcome(session: &Session) -> Option<(DigestOutcome, Option<String>)> {
    let row = session.row();
    Some(match (session.requests().next(), row.waiting) {
        (Some(request), _) => (DigestOutcome::Asking, Some(request.summary())),
        _ if row.parked => (DigestOutcome::Failed, row.reason),
        (None, Some(waiting)) => (DigestOutcome::Waiting, Some(waiting.cause.description().into())),
        _ if let Some(hold) = session.queue_hold() => {
            (DigestOutcome::Waiting, Some(hold.description().into()))
        }
        _ if session.is_working() => (DigestOutcome::Working, None),
        _ if row.continues_at_reset => (
            DigestOutcome::Waiting,
            Some("it goes on by itself after a usage limit or an outage".into()),
        ),
        _ if row.next_prompt_at.is_some() => {
            (DigestOutcome::Waiting, Some("it has a prompt for later".into()))
        }
        _ => return None,
    })
}

struct Summary {
    since: Millis,
    spent: Micros,
    /// Each session, with the time of its last entry.
    sessions: Vec<(SessionDigest, Millis)>,
    days: Vec<ChartedDay>,
}

struct ChartedDay {
    date: String,
    start: Millis,
    projects: BTreeMap<String, Micros>,
}

impl Summary {
    fn new(since: Millis, now: &ZonedDateTime) -> Self {
        let day = |ago: i64| {
            let time = now.saturating_sub(ago.days());
            ChartedDay {
                date: time.date().to_string(),
                start: start_of(&time),
                projects: BTreeMap::new(),
            }
        };
        Self {
            since,
            spent: 0,
            sessions: Vec::new(),
            days: (0..DAYS_CHARTED).rev().map(day).collect(),
        }
    }

    fn add(&mut self, record: SessionRecord, present: Option<(DigestOutcome, Option<String>)>) {
        let SessionRecord {
            key,
            title,
            project,
            schedule,
            reports_no_cost,
            changes,
            paused_prompts,
            entries,
        } = record;
        let (mut digest, mut spent, mut last) = (SessionDigest::default(), 0, None);
        let mut has_earlier_changes = false;
        for (at, entry) in entries {
            if let LedgerEntry::Spent(amount) = entry {
                self.chart(at, &project, amount);
            }
            if at <= self.since {
                has_earlier_changes |= matches!(entry, LedgerEntry::Changed(_));
                continue;
            }
            match entry {
                // Spending alone, as on a title or a keep-alive, does not put a session in the digest.
                LedgerEntry::Spent(amount) => spent = amount.saturating_add(spent),
                LedgerEntry::QueuePaused if paused_prompts.is_none() => {}
                entry => {
                    last = Some(at);
                    note(&mut digest, at, entry);
                }
            }
        }
        self.spent = self.spent.saturating_add(spent);
        let Some(key) = key.filter(|_| last.is_some() || present.is_some()) else { return };
        if let Some(present) = present {
            (digest.outcome, digest.detail) = present;
        } else if let Some(count) = paused_prompts {
            let prompts = if count.get() == 1 {
                "1 prompt has".into()
            } else {
                format!("{count} prompts have")
            };
            let paused = format!("{prompts} not run, because its queue is paused");
            digest.outcome = digest.outcome.min(DigestOutcome::Waiting);
            digest.detail =
                Some(digest.detail.map_or(paused.clone(), |why| format!("{why}; {paused}")));
        }
        // The sum over turns counts a file once for each turn, which the session's own total does not.
        if let Some(sum) = &mut digest.changes {
            match changes {
                Some(whole) if has_earlier_changes => sum.files = sum.files.min(whole.files),
                Some(whole) => *sum = whole,
                None => {}
            }
        }
        digest.earlier_answers = digest.answers.len().saturating_sub(ANSWERS_LISTED);
        digest.answers.drain(..digest.earlier_answers);
        let cost_usd = (!reports_no_cost).then(|| to_dollars(spent));
        let digest = SessionDigest { key, title, project, schedule, cost_usd, ..digest };
        self.sessions.push((digest, last.unwrap_or(Millis::MAX)));
    }

    fn chart(&mut self, at: Millis, project: &str, amount: Micros) {
        let begun = self.days.partition_point(|day| day.start <= at);
        if let Some(day) = self.days[..begun].last_mut() {
            let sum = day.projects.entry(project.into()).or_default();
            *sum = sum.saturating_add(amount);
        }
    }

    fn finish(mut self, until: Millis) -> Digest {
        self.sessions.sort_by_key(|(session, last)| (session.outcome, Reverse(*last), session.key));
        let more_sessions = self.sessions.len().saturating_sub(SESSIONS_LISTED);
        self.sessions.truncate(SESSIONS_LISTED);
        let day_cost = |ChartedDay { date, projects, .. }| DayCost {
            day: date,
            cost_usd: to_dollars(projects.values().copied().fold(0, Micros::saturating_add)),
            projects: projects.into_iter().map(|(name, spent)| (name, to_dollars(spent))).collect(),
        };
        Digest {
            since: seconds_of(self.since),
            until: seconds_of(until),
            cost_usd: to_dollars(self.spent),
            sessions: self.sessions.into_iter().map(|(session, _)| session).collect(),
            more_sessions,
            days: self.days.into_iter().map(day_cost).collect(),
            ..Digest::default()
        }
    }
}

fn note(digest: &mut SessionDigest, at: Millis, entry: LedgerEntry) {
    match entry {
        LedgerEntry::Finished => {
            digest.turns += 1;
            (digest.outcome, digest.detail) = (DigestOutcome::Finished, None);
        }
        LedgerEntry::Failed(why) => {
            digest.turns += 1;
            digest.failed_turns += 1;
            (digest.outcome, digest.detail) = (DigestOutcome::Failed, Some(why.into()));
        }
        LedgerEntry::Changed(ChangeTotal { files, added, removed }) => {
            let sum = digest.changes.get_or_insert_default();
            (sum.files, sum.added, sum.removed) =
                (sum.files + files, sum.added + added, sum.removed + removed);
        }
        LedgerEntry::Merged(branch) => {
            digest.merged_into = Some(branch.into());
            (digest.outcome, digest.detail) = (DigestOutcome::Finished, None);
        }
        LedgerEntry::MergeFailed(why) => {
            (digest.outcome, digest.detail) = (DigestOutcome::Failed, Some(why.into()));
        }
        LedgerEntry::Answered(answered) => digest.answers.push(PastAnswer {
            at: seconds_of(at),
            request: answered.request,
            allowed: answered.allowed,
            by: answered.by,
        }),
        LedgerEntry::Spent(_)
        | LedgerEntry::RaisedDailyBudget(_)
        | LedgerEntry::DeniedDailyRaise
        | LedgerEntry::QueuePaused => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_digest_lists_the_most_pressing_sessions_and_counts_the_rest() {
        let mut summary = Summary::new(0, &ZonedDateTime::now());
        summary.sessions = vec![(SessionDigest::default(), 2); SESSIONS_LISTED + 2];
        let failed = SessionDigest { outcome: DigestOutcome::Failed, ..SessionDigest::default() };
        summary.sessions.push((failed, 1));
        let digest = summary.finish(3);
        assert_eq!((digest.sessions.len(), digest.more_sessions), (10_000, 3));
        assert_eq!(digest.sessions[0].outcome, DigestOutcome::Failed);
    }
}
