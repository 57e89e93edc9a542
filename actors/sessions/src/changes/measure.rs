//! Finds what a turn has changed, from the snapshots on either side of it.

use std::io;
use std::time::Duration;

use canopy_session::fold::{Measurement, Session, Work};
use canopy_shim::now;
use canopy_snapshots::{Changeset, Store, checkout_of};
use canopy_wire::Millis;

use super::Changesets;

/// How far a snapshot may be from a turn's beginning or end, and still count as taken at that
/// moment. A snapshot for the beginning must also precede the turn's first tool call.
pub const FRESH_FOR: Millis = 2000;
/// The time limit for measuring a turn. Clients are told that a turn has ended only once its
/// changes are known, so this also limits how long they wait.
const TIME_LIMIT: Duration = Duration::from_secs(20);

impl Changesets {
    /// Finds and stores what `work` changed. `work` must have ended, and be the session's earliest
    /// unmeasured work. `cause` says why the snapshot before it failed, if that is known.
    pub(crate) async fn measure(
        &self,
        session: &Session,
        work: &Work,
        cause: Option<String>,
    ) -> Measurement {
        let owned_work = work.clone();
        let is_latest = session.unmeasured().len() == 1;
        let folder = session.folder().to_owned();
        let compare = move |store: &Store| {
            let missing = || {
                io::Error::other(cause.unwrap_or("no snapshot was ready before it began".into()))
            };
            let mut changeset = match compare(store, &owned_work, is_latest)? {
                Some(changeset) => changeset,
                // The snapshot is missing, but an agent that has called no tool cannot have changed
                // a file.
                None if owned_work.tools.is_none() => {
                    return Ok((Changeset::default(), None, false));
                }
                None => return Err(missing()),
            };
            if checkout_of(&folder).as_ref() != Some(&changeset.root) {
                changeset
                    .irreversible
                    .push(format!("what the agent did after it moved to {}", folder.display()));
            }
            let commits =
                if changeset.has_files() { Some(store.keep_contents(&changeset)?) } else { None };
            let is_notable = !changeset.is_empty() || !changeset.irreversible.is_empty();
            if is_notable {
                store.save(&owned_work.id.to_string(), &changeset)?;
            }
            Ok((changeset, commits, is_notable))
        };
        let mut measurement = Measurement { work: work.id, ..Measurement::default() };
        let timed_out =
            |_| Err(io::Error::other(format!("its snapshot took over {} s", TIME_LIMIT.as_secs())));
        match tokio::time::timeout(TIME_LIMIT, self.with(compare)).await.unwrap_or_else(timed_out) {
            Ok((changeset, commits, is_notable)) => {
                measurement.has_changeset = is_notable;
                if let Some(commits) = commits {
                    let (changes, total) = tokio::join!(
                        self.summary_of(&changeset, commits),
                        self.add_to_total(changeset.clone())
                    );
                    measurement.changes = changes;
                    measurement.total = total.ok();
                }
            }
            Err(error) => {
                measurement.problem =
                    Some(format!("this turn's changes cannot be shown or undone: {error}"))
            }
        }
        measurement
    }
}

/// Compares the snapshots from before and after `work`, taking the second one if necessary. Returns
/// `None` if no snapshot was complete before the work could change a file. This function blocks.
fn compare(store: &Store, work: &Work, is_latest: bool) -> io::Result<Option<Changeset>> {
    let times = store.times();
    let ended = work.ended.unwrap_or(work.began);
    store.forget_before(work.began.saturating_sub(FRESH_FOR));
    let in_time =
        work.began.saturating_sub(FRESH_FOR)..=work.tools.map_or(ended, |(first, _)| first);
    let root = checkout_of(&work.folder);
    let candidates = times.iter().rev().filter(|time| in_time.contains(time));
    let Some(before) = candidates
        .filter_map(|time| store.snapshot(*time))
        .find(|it| Some(&it.root) == root.as_ref())
    else {
        return Ok(None);
    };
    // If the work has only just ended, take a new snapshot. Otherwise the checkout may have changed
    // since, so prefer a snapshot from the work's end, such as a hook of Claude's interface takes.
    let is_just_over = is_latest && now() < ended + FRESH_FOR;
    let earliest =
        ended.saturating_sub(FRESH_FOR).max(work.tools.map_or(before.time, |(_, last)| last + 1));
    let candidates = times.iter().filter(|time| !is_just_over && **time >= earliest);
    let (looked_at, after) =
        match candidates.filter_map(|time| store.snapshot(*time)).find(|it| it.root == before.root)
        {
            Some(after) => (after.time, after),
            None => (now(), store.take(&before.root)?),
        };
    let is_late = looked_at > ended + FRESH_FOR;
    Ok(Some(Changeset::between(&before, &after, is_late.then_some(ended))))
}
