//! What differs between two states of a checkout.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use bytes::Bytes;
use canopy_wire::Millis;
use serde::{Deserialize, Serialize};

use crate::scan::{CLOCK_TICK, unless_gone, with_prefix};
use crate::snapshot::{Entry, Snapshot, Stat, Version};
use crate::{LARGEST_FILE, as_path, as_text};

const MOST_NAMED: usize = 10;

/// The changes between two states of a checkout. A changeset is stored for as long as its session
/// exists, so every later release must be able to read this format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changeset {
    pub root: PathBuf,
    pub(crate) files: Vec<Change>,
    pub(crate) new_folders: Vec<Bytes>,
    pub(crate) gone_folders: Vec<Bytes>,
    /// A phrase for each other change that was noticed and cannot be undone, such as a commit.
    #[serde(rename = "lasting")]
    pub irreversible: Vec<String>,
}

/// One file's change. A version of `None` means that the file is known to be absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub name: Bytes,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Changeset {
    /// Compares two snapshots. If `after` was taken well after the work ended, `until` gives the
    /// time of that end. Files that changed later are then left out, since someone else may have
    /// changed them.
    pub fn between(before: &Snapshot, after: &Snapshot, until: Option<Millis>) -> Self {
        let is_late =
            |entry: &Entry| until.is_some_and(|it| entry.stat.changed_at / 1_000_000 > it as i64);
        let mut files = Vec::new();
        let mut late = BTreeSet::new();
        let mut uncovered = BTreeMap::new();
        let mut old_files = before.files.iter().peekable();
        let mut gone = Vec::new();
        let mut moved_in = Vec::new();
        let was_moved_in = moved_in_test(before);
        for new in &after.files {
            gone.extend(std::iter::from_fn(|| old_files.next_if(|old| old.name < new.name)));
            let old = old_files.next_if(|old| old.name == new.name).map(Entry::version);
            if old == Some(new.version()) {
                continue;
            } else if old.is_none() && before.may_hide(&new.name) {
                if new.stat.changed_at >= before.read_at
                    && before.left_out(&new.name) != Some(new.stat)
                {
                    uncovered.insert(&new.name, before.left_out(&new.name).unwrap_or(new.stat));
                }
            } else if old.is_none() && was_moved_in(new.stat) {
                moved_in.push(&new.name);
            } else if is_late(new) {
                late.insert(&new.name);
            } else {
                files.push(Change {
                    name: new.name.clone(),
                    before: old,
                    after: Some(new.version()),
                });
            }
        }
        // A file that is missing from `after` may be inside a large ignored folder, whose contents
        // a snapshot does not list. In that case, check on disk that the file is really gone.
        let is_absent = |name: &[u8]| {
            !after.may_hide(name)
                || unless_gone(after.root.join(as_path(name)).symlink_metadata())
                    .is_ok_and(|it| it.is_none())
        };
        let deleted = gone.into_iter().chain(old_files).filter(|old| is_absent(&old.name));
        files.extend(deleted.map(|old| Change {
            name: old.name.clone(),
            before: Some(old.version()),
            after: None,
        }));
        files.sort_by(|a, b| a.name.cmp(&b.name));

        let stat_in = |snapshot: &Snapshot, name: &[u8]| {
            snapshot.left_out(name).or(snapshot.file(name).map(|it| it.stat))
        };
        for (one, other) in [(before, after), (after, before)] {
            let differs = |(name, stat): &&(Bytes, Stat)| stat_in(other, name) != Some(*stat);
            uncovered.extend(one.left_out.iter().filter(differs).map(|(name, stat)| (name, *stat)));
        }
        let is_large = |stat: &Stat| stat.size > LARGEST_FILE && !stat.is_folder();
        let with_size = |large: bool| {
            uncovered.iter().filter(move |it| is_large(it.1) == large).map(|it| *it.0)
        };
        let mut irreversible = Vec::from_iter(
            [
                describe(
                    "changes to ignored files, or inside another repository",
                    with_size(false),
                ),
                describe(
                    &format!("changes to files of over {} MiB", LARGEST_FILE >> 20),
                    with_size(true),
                ),
                describe(
                    "files that were moved here from an ignored place, or from outside",
                    moved_in.into_iter(),
                ),
                describe("files that changed again before canopy could look", late.into_iter()),
            ]
            .into_iter()
            .flatten(),
        );
        if before.head != after.head {
            let commit = as_text(after.head.get(..7).unwrap_or_default());
            irreversible
                .push(format!("a commit or a change of branch, which left HEAD at {commit}"));
        } else if before.staged != after.staged {
            irreversible.push("changes to what git has staged".into());
        }
        let new_folders = folders_only_in(after, before);
        let gone_folders = folders_only_in(before, after);
        Self { root: after.root.clone(), files, new_folders, gone_folders, irreversible }
    }

    /// Whether applying the changeset would change nothing.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.new_folders.is_empty() && self.gone_folders.is_empty()
    }

    /// Whether any file has changed. A changeset that only adds or removes folders has none.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|change| as_text(&change.name))
    }

    /// Combines changesets, the earliest first. Each file goes from its first version to its last.
    pub fn combined(all: impl IntoIterator<Item = Self>) -> Self {
        let mut root = PathBuf::new();
        let mut files = BTreeMap::<Bytes, Change>::new();
        for changeset in all {
            root = changeset.root;
            for change in changeset.files {
                files
                    .entry(change.name.clone())
                    .and_modify(|it| it.after = change.after)
                    .or_insert(change);
            }
        }
        Self { root, files: files.into_values().collect(), ..Self::default() }
    }

    /// Drops the files that are the same before and after, as can happen in a combined changeset.
    pub fn net(mut self) -> Self {
        self.files.retain(|it| it.before != it.after);
        self
    }
}

/// Returns a function that tells whether a seemingly new file was moved from a place that the
/// snapshot `before` does not cover. An undo must not delete such a file, because it has no copy of
/// it.
fn moved_in_test(before: &Snapshot) -> impl Fn(Stat) -> bool {
    let left_out: HashSet<_> = before.left_out.iter().map(|(_, stat)| stat.identity()).collect();
    let covered =
        LazyCell::new(|| HashSet::<_>::from_iter(before.files.iter().map(|it| it.stat.identity())));
    let earlier = 1..before.time as i64 * 1_000_000 - CLOCK_TICK;
    move |stat| {
        left_out.contains(&stat.identity())
            || (earlier.contains(&stat.created_at) && !covered.contains(&stat.identity()))
    }
}

/// Returns the folders that `one` has and that `other` is known to lack, apart from those that hold
/// ignored files.
fn folders_only_in(one: &Snapshot, other: &Snapshot) -> Vec<Bytes> {
    let is_absent =
        |name: &&Bytes| other.folders.binary_search(name).is_err() && !other.may_hide(name);
    let has_no_left_out = |name: &&Bytes| {
        with_prefix(&one.left_out, &[name, &b"/"[..]].concat(), |it| &it.0).is_empty()
    };
    one.folders.iter().filter(is_absent).filter(has_no_left_out).cloned().collect()
}

/// Returns `what` followed by the first few of `names`, or `None` if there are no names.
fn describe<'a>(what: &str, mut names: impl Iterator<Item = &'a Bytes>) -> Option<String> {
    let mut shown = Vec::from_iter(names.by_ref().take(MOST_NAMED).map(|name| as_text(name)));
    if let more @ 1.. = names.count() {
        shown.push(format!("and {more} more"));
    }
    (!shown.is_empty()).then(|| format!("{what}: {}", shown.join(", ")))
}
