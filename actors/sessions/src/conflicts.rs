//! Warns of sessions whose changes will not merge with each other's, or with the main branch.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use canopy_common::off_thread;
use canopy_shim::private;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::Row;
use canopy_wire::changes::{ChangeTotal, Conflict, MergeStage};
use canopy_wire::environment::Environment;
use canopy_wire::event::Activity;
use canopy_wire::stamp::Stamp;
use canopy_workspace::conflicts::{self, Found, Other};
use canopy_workspace::{Place, head};
use tracing::debug;
use uuid::Uuid;

use crate::launch::{self, Planner, trust};
use crate::registry::Registry;

/// The delay before each comparison, so that a burst of changes to sessions causes only one.
const SETTLE: Duration = Duration::from_millis(500);
/// How often to check whether someone has committed or staged anything. A check costs a `stat` of a
/// few files in each checkout's git folder.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// How often the checkouts are compared even if nothing seems to have changed, since an edit by
/// hand changes none of git's files. For a large repository the interval grows, so that comparing
/// takes at most 1% of the time.
const COMPARE_EVERY: Duration = Duration::from_secs(60);
const MOST_CHECKOUTS: usize = 32;

/// What is known of one repository without running git. The checkouts are compared again whenever
/// this changes.
#[derive(Clone, Default, PartialEq)]
struct Repository {
    /// The sessions in each checkout, the most recently active first.
    checkouts: BTreeMap<PathBuf, Vec<Member>>,
    /// The stamps of the files that git changes when it commits or stages something.
    stamps: Vec<Option<Stamp>>,
}

#[derive(Clone, PartialEq)]
struct Member {
    key: Uuid,
    title: String,
    /// How many turns have ended, and the total of their changes. This differs after each turn and
    /// each undo.
    progress: (usize, Option<ChangeTotal>),
}

/// The result of a repository's latest comparison.
struct Compared {
    repository: Repository,
    conflicts: Vec<(Uuid, Conflict)>,
    /// When to compare again even if `repository` is unchanged.
    due: Instant,
}

pub(crate) fn spec(planner: Rc<Planner>, registry: Registry) -> WorkerSpec<Routine> {
    ChildSpec::routine("conflicts", "conflicts", move || watch(planner.clone(), registry.clone()))
}

async fn watch(planner: Rc<Planner>, registry: Registry) {
    registry.loaded().await;
    let mut changes = registry.changes();
    let mut known = HashMap::<PathBuf, Compared>::new();
    loop {
        tokio::time::sleep(SETTLE).await;
        changes.mark_unchanged();
        let mut rows = registry.listed_rows();
        let is_any_open = rows.iter().any(|row| row.state != Activity::Closed);
        // Include stopped sessions that have a worktree, because it may hold work that is still to
        // be merged.
        if rows.iter().any(|row| row.worktree_branch.is_some())
            || known.values().any(|it| !it.conflicts.is_empty())
        {
            let is_listed = |row: &Row| row.state != Activity::Closed || row.needs_you;
            rows = registry.all_rows().await.unwrap_or(rows);
            rows.retain(|row| is_listed(row) || row.worktree_branch.is_some());
        }
        let repositories =
            if rows.is_empty() { HashMap::new() } else { off_thread(move || group(rows)).await };
        known.retain(|folder, _| repositories.contains_key(folder));
        for (folder, repository) in repositories {
            if known
                .get(&folder)
                .is_none_or(|it| it.repository != repository || it.due <= Instant::now())
            {
                let began = Instant::now();
                let conflicts = compare(&planner, &repository).await;
                let due = began + COMPARE_EVERY.max(began.elapsed() * 100);
                known.insert(folder, Compared { repository, conflicts, due });
            }
        }
        let mut by_session = HashMap::<_, Vec<_>>::new();
        for (key, conflict) in known.values().flat_map(|it| &it.conflicts) {
            by_session.entry(*key).or_default().push(conflict.clone());
        }
        registry.set_conflicts(by_session);
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(LOOK_EVERY), if is_any_open && !known.is_empty() => {}
        }
    }
}

/// Groups the sessions by repository. This function blocks.
fn group(rows: Vec<Row>) -> HashMap<PathBuf, Repository> {
    let mut repositories = HashMap::<PathBuf, Repository>::new();
    let has_work = |row: &Row| {
        row.ssh_host.is_none() && row.merge.as_ref().is_none_or(|it| it.stage != MergeStage::Landed)
    };
    for row in rows.into_iter().filter(has_work).filter(|row| row.cwd.is_dir()) {
        let Some((root, folder)) =
            trust::git_root(&row.cwd).and_then(|root| Some((root, head::common_dir(root)?)))
        else {
            continue;
        };
        let checkouts = &mut repositories.entry(folder).or_default().checkouts;
        if checkouts.len() < MOST_CHECKOUTS || checkouts.contains_key(root) {
            let member =
                Member { key: row.key, title: row.title, progress: (row.turns_ended, row.changes) };
            checkouts.entry(root.into()).or_default().push(member);
        }
    }
    for (folder, repository) in &mut repositories {
        let own = repository
            .checkouts
            .keys()
            .flat_map(|root| ["HEAD", "index"].map(|name| head::git_dir(root).join(name)));
        let files = own.chain(["refs/heads", "reftable"].map(|name| folder.join(name)));
        repository.stamps = files.map(|file| file.metadata().ok().map(Into::into)).collect();
    }
    repositories
}

async fn compare(planner: &Planner, repository: &Repository) -> Vec<(Uuid, Conflict)> {
    let place = |(root, members): (&PathBuf, &Vec<Member>)| {
        Place::here(
            root,
            planner.env_cache.get(members[0].key).unwrap_or_else(Environment::current),
        )
    };
    let places = Vec::from_iter(repository.checkouts.iter().map(place));
    // The scratch folder gets copies of untracked files, which may hold secrets, so it is deleted
    // after each comparison.
    let scratch = planner.config.home.data().join("scratch/conflicts");
    let trusted = launch::is_trusted(planner, &places[0]).await;
    let found = conflicts::find(&places, trusted, &scratch).await;
    clear(&scratch).await;
    let members = Vec::from_iter(repository.checkouts.values());
    let mut conflicts = Vec::new();
    for Found { one, other, files } in found
        .inspect_err(|refusal| debug!(%refusal, "cannot look for conflicts"))
        .unwrap_or_default()
    {
        let mut add = |index: usize, key: Option<Uuid>, name: &str| {
            let conflict = Conflict { key, name: name.into(), files: files.clone() };
            conflicts.extend(members[index].iter().map(|member| (member.key, conflict.clone())));
        };
        match other {
            Other::Branch(name) => add(one, None, &name),
            Other::Checkout(other) => {
                for (index, rival) in [(one, &members[other][0]), (other, &members[one][0])] {
                    add(index, Some(rival.key), &rival.title);
                }
            }
        }
    }
    conflicts
}

async fn clear(scratch: &Path) {
    let scratch = scratch.to_owned();
    let _ = off_thread(move || private::delete(&scratch)).await;
}
