use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

struct Checkout {
    _scratch: tempfile::TempDir,
    root: PathBuf,
    store: Store,
}

/// Every file and folder below a folder, with its mode and its content.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Checkout {
    /// A repository in which `script` has run, and whose files are then committed.
    fn new(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (root, session) =
            (scratch.path().join("work"), scratch.path().join("data/sessions/key"));
        [&root, &session].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let env = Environment([("PATH".into(), std::env::var("PATH").unwrap())].into());
        let checkout = Self { _scratch: scratch, root, store: Store::new(&session, env) };
        checkout.sh(&format!(
            "git init -q --template=; {script}\ngit add -A; git commit -qm start --allow-empty"
        ));
        checkout
    }

    fn sh(&self, script: &str) {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.root).env_clear().envs(&self.store.env.0);
        for role in ["AUTHOR", "COMMITTER"] {
            sh.env(format!("GIT_{role}_NAME"), "t").env(format!("GIT_{role}_EMAIL"), "t@t.test");
        }
        let output = sh.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn turn(&self, work: impl FnOnce()) -> Changeset {
        let before = self.store.take(&self.root).unwrap();
        work();
        let changeset = Changeset::between(&before, &self.store.take(&self.root).unwrap(), None);
        self.store.keep_contents(&changeset).unwrap();
        changeset
    }

    fn reverse(&self, changesets: &[Changeset]) -> Result<Changeset, Collisions> {
        let reversal = self.store.plan_reversal(&self.root, changesets).unwrap()?;
        for _ in 0..2 {
            assert_eq!(self.store.apply(&reversal).unwrap(), [""; 0]);
        }
        Ok(reversal)
    }

    fn tree(&self) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|item| item.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                let link = fs::read_link(&path).map(|it| it.as_os_str().as_bytes().to_vec());
                tree.insert(
                    path.clone(),
                    (found.mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()),
                );
                folders.extend(found.is_dir().then_some(path));
            }
        }
        tree
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    /// Makes one edit, if the present files allow it.
    fn edit(&self, &(kind, place, line): &Edit) {
        const NAMES: [&str; 7] = ["a", "b", "d", "d/x", "d/e/y", "odd \"name\"\n", "z/z"];
        let (name, other) = (NAMES[place % NAMES.len()], NAMES[line % NAMES.len()]);
        if [name, other].iter().any(|it| {
            folders_above(it.as_bytes()).any(|it| self.root.join(as_path(it)).is_symlink())
        }) {
            return;
        }
        let path = self.root.join(name);
        let _ = fs::create_dir_all(path.parent().unwrap());
        let _ = match kind {
            0..4 if !path.is_symlink() => {
                let text = fs::read_to_string(&path)
                    .unwrap_or_else(|_| (0..24).map(|it| format!("line {it}\r\n")).collect());
                let edited = |(number, text): (usize, &str)| {
                    if number == line { format!("{kind} {text}") } else { text.into() }
                };
                fs::write(
                    &path,
                    String::from_iter(text.split_inclusive('\n').enumerate().map(edited)),
                )
            }
            4 => private::delete(&path),
            5 => fs::rename(&path, self.root.join(other)),
            6 if path.is_file() && !path.is_symlink() => {
                fs::set_permissions(&path, Permissions::from_mode([0o755, 0o600][line % 2]))
            }
            7 => symlink("nowhere", &path),
            _ => fs::create_dir(&path),
        };
    }
}

type Edit = (u8, usize, usize);

fn edits(most: usize) -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((0..9u8, 0..7usize, 0..24usize), 0..most)
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn undo_then_redo_changes_nothing_and_no_edit_of_a_persons_is_lost(
        start in edits(8), staged in edits(3), turns in [edits(5), edits(5)], by_hand in 0..12usize,
    ) {
        let checkout = Checkout::new("echo '* text=auto' >.gitattributes");
        start.iter().for_each(|edit| checkout.edit(edit));
        checkout.sh("git add -A; git commit -qm more --allow-empty");
        staged.iter().for_each(|edit| checkout.edit(edit));
        checkout.sh("git add -A");
        // A tree includes the repository, so each comparison also shows that nothing in there was touched.
        let original = checkout.tree();
        let changesets = turns.map(|turn| checkout.turn(|| turn.iter().for_each(|edit| checkout.edit(edit))));
        let by_hand = ["a", "b", "d/x", "mine"].get(by_hand).map(|name| checkout.root.join(name));
        let by_hand = by_hand.filter(|path| !path.is_symlink() && {
            fs::write(path, fs::read_to_string(path).unwrap_or_default() + "by hand\n").is_ok()
        });
        let latest = checkout.tree();
        match (checkout.reverse(&changesets), &by_hand) {
            (Ok(undo), _) => {
                match &by_hand {
                    Some(path) => prop_assert!(fs::read_to_string(path).unwrap().ends_with("by hand\n")),
                    None => prop_assert_eq!(checkout.tree(), original),
                }
                checkout.reverse(&[undo]).unwrap();
            }
            (Err(collisions), None) => panic!("{collisions:?}"),
            (Err(_), Some(_)) => {}
        }
        prop_assert_eq!(checkout.tree(), latest);
    }
}

#[test]
fn an_edit_elsewhere_in_a_file_is_kept_and_one_to_the_same_line_collides() {
    let checkout = Checkout::new("seq 9 >list");
    let turn = [checkout.turn(|| checkout.sh("seq 9 | sed s/1/one/ >list; echo new >new"))];
    checkout.sh("echo 10 >>list; echo mine >>new");
    assert_eq!(checkout.reverse(&turn), Err(Collisions(vec!["new".into()])));
    assert!(checkout.read("list").starts_with("one"));
    checkout.sh("rm new");
    checkout.reverse(&turn).unwrap();
    assert_eq!(checkout.read("list"), String::from_iter((1..=10).map(|it| format!("{it}\n"))));
}

#[test]
fn a_file_that_was_ignored_or_too_large_is_named_and_never_deleted() {
    let checkout = Checkout::new(
        "printf '.env\\nmodules\\n*.log\\n' >.gitignore; echo key >.env; mkdir modules logs; touch logs/a.log",
    );
    checkout.sh("cd modules; seq 99 | xargs touch; head -c 17000000 /dev/zero >../big");
    let turn = checkout
        .turn(|| checkout.sh(": >.gitignore; echo more >>.env; echo small >big; touch logs/new"));
    assert_eq!(Vec::from_iter(turn.names()), [".gitignore", "logs/new"]);
    let irreversible = turn.irreversible.join("\n");
    assert!(
        irreversible.contains(": .env") && irreversible.contains("16 MiB: big"),
        "{irreversible}"
    );
    checkout.reverse(&[turn]).unwrap();
    assert_eq!(
        [".env", "big", "modules/7"].map(|name| checkout.read(name)),
        ["key\nmore\n", "small\n", ""]
    );
}

#[test]
fn a_changeset_outlives_the_repositorys_objects_and_runs_none_of_its_programs() {
    let checkout = Checkout::new("echo old >file; echo '* filter=spy' >.gitattributes");
    checkout.sh("git config filter.spy.clean 'touch ../ran; cat'; git config core.fsmonitor 'touch ../ran #'");
    let turn = checkout.turn(|| checkout.sh("echo new >file"));
    checkout.sh("rm -rf .git/objects/??");
    checkout.store.forget_snapshots().unwrap();
    checkout.reverse(&[turn]).unwrap();
    assert_eq!(checkout.read("file"), "old\n");
    assert!(!checkout.root.with_file_name("ran").exists());
}

#[test]
fn a_commit_and_a_file_that_changed_after_the_turn_are_named() {
    let checkout = Checkout::new("");
    let before = checkout.store.take(&checkout.root).unwrap();
    checkout.sh("touch late; git commit -qm more --allow-empty");
    let turn = Changeset::between(
        &before,
        &checkout.store.take(&checkout.root).unwrap(),
        Some(before.time - 1000),
    );
    assert!(
        turn.is_empty()
            && turn.irreversible[0].ends_with(": late")
            && turn.irreversible[1].starts_with("a commit")
    );
}

#[test]
fn files_that_moved_out_of_a_folder_of_ignored_things_come_back() {
    let checkout = Checkout::new(
        "echo modules >.gitignore; mkdir -p web/modules; echo app >web/main; cd web/modules; seq 99 | xargs touch; cd ../..",
    );
    let original = checkout.tree();
    checkout.sh("cp .git/index ../index");
    let turn = checkout
        .turn(|| checkout.sh("mkdir app; git mv web/main app; git rm -qf --cached app/main"));
    checkout.reverse(&[turn]).unwrap();
    checkout.sh("cp ../index .git/index");
    assert_eq!(checkout.tree(), original);
}

#[test]
fn a_file_that_was_moved_from_an_ignored_place_is_named_and_never_deleted() {
    let checkout = Checkout::new("echo .env >.gitignore; echo key >.env");
    let turn = checkout.turn(|| checkout.sh("mv .env settings; touch new"));
    assert!(
        turn.irreversible.iter().any(|it| it.contains("moved here") && it.ends_with(": settings")),
        "{turn:?}"
    );
    checkout.reverse(&[turn]).unwrap();
    assert_eq!(checkout.read("settings"), "key\n");
    assert!(!checkout.root.join("new").exists());
}

#[test]
fn too_many_untracked_bytes_are_refused_before_any_is_copied() {
    let checkout = Checkout::new("");
    for number in 0..40 {
        fs::File::create(checkout.root.join(number.to_string()))
            .unwrap()
            .set_len(LARGEST_FILE)
            .unwrap();
    }
    assert!(checkout.store.take(&checkout.root).unwrap_err().to_string().contains(".gitignore"));
    assert!(!checkout.store.folder.join(snapshot::COPIES).exists());
}
