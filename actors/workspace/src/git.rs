//! Runs git. A repository's own config can name programs, which run only if the repository is trusted.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use canopy_common::off_thread;
use canopy_wire::{ErrorCode, Refusal};

use crate::exec::{Exec, Output};
use crate::{Place, fields};

/// Environment variables to unset. If inherited from a git hook or alias, they would point git at
/// another repository.
const REDIRECTING: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
];

/// Matches the config keys that can make git run a program when it reads or writes a file's content.
const NAMING_PROGRAMS: &str = r"^(filter\..*\.(clean|smudge|process|required)|hook\..*\.(command|event)|merge\..*\.driver|branch\..*\.mergeoptions|pull\.twohead|gpg\.(.*\.)?(program|defaultkeycommand)|lfs\.(extension|customtransfer)\..*|credential\.(.*\.)?helper|core\.(sshcommand|askpass|fsmonitor))$";

/// The usual values of the git-crypt and git-lfs filters and of the signing settings, which name
/// programs on the user's PATH. Without these filters a checkout has ciphertext or pointers in
/// place of its files. So an untrusted repository that sets them gets these values in place of its
/// own.
const USUAL_PROGRAMS: &[(&str, &str)] = &[
    ("filter.git-crypt.smudge", "git-crypt smudge"),
    ("filter.git-crypt.clean", "git-crypt clean"),
    ("filter.git-crypt.required", "true"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
    ("pull.twohead", "ort"),
    ("gpg.program", "gpg"),
    ("gpg.openpgp.program", "gpg"),
    ("gpg.ssh.program", "ssh-keygen"),
    ("gpg.x509.program", "gpgsm"),
];

/// The repository's main branch, as full ref names, so that a tag of the same name cannot shadow it.
#[derive(Default)]
pub struct MainBranch {
    pub local: Option<String>,
    pub remote: Option<String>,
}

impl MainBranch {
    pub fn refs(&self) -> impl Iterator<Item = &str> {
        self.local.iter().chain(&self.remote).map(String::as_str)
    }
}

pub struct Git<'a> {
    place: &'a Place,
    trusted: bool,
    overrides: Vec<(String, String)>,
    variables: Vec<(String, Option<String>)>,
}

impl<'a> Git<'a> {
    /// Prepares git for commands that read no file's content, and so do not need the repository to
    /// be trusted.
    pub fn for_metadata(place: &'a Place) -> Self {
        let overrides = [("core.fsmonitor", ""), ("core.hooksPath", "/dev/null")];
        let overrides = overrides.map(|(key, value)| (key.into(), value.into())).into();
        Self { place, trusted: false, overrides, variables: Vec::new() }
    }

    pub async fn for_content(place: &'a Place, trusted: bool) -> Result<Self, Refusal> {
        if trusted {
            // Turn off fsmonitor, which would leave a process running for each worktree.
            let overrides = vec![("core.fsmonitor".into(), String::new())];
            return Ok(Self { place, trusted, overrides, variables: Vec::new() });
        }
        let mut git = Self::for_metadata(place);
        let listing = ["git", "config", "-z", "--show-scope", "--get-regexp", NAMING_PROGRAMS];
        let listed = git.exec_program(&listing).run().await?;
        if listed.stderr.contains(".git/worktrees/") {
            return Err(ErrorCode::NotARepository.because(
                "this worktree's repository has moved; run `git worktree repair` in the main checkout",
            ));
        }
        // An old git ignores overrides in the environment, so it lists no key in the `command` scope.
        if !listed.succeeded() || !fields(&listed.stdout).any(|field| field == b"command") {
            return Err(ErrorCode::ProgramFailed.because(format!(
                "this needs git 2.31 or later, and a config that it can read. {}",
                listed.stderr
            )));
        }
        git.overrides.extend(safe_overrides(&listed.stdout).ok_or_else(|| {
            ErrorCode::ProgramFailed
                .because("the repository's config is not UTF-8; save it as UTF-8")
        })?);
        Ok(git)
    }

    /// Returns the names of the filters that do not run during a checkout because the repository is
    /// untrusted.
    pub fn disabled_filters(&self) -> impl Iterator<Item = &str> {
        let disabled = self.overrides.iter().filter(|(_, value)| value.is_empty());
        disabled.filter_map(|(key, _)| key.strip_prefix("filter.")?.strip_suffix(".smudge"))
    }

    pub fn exec(&self, args: &[&str]) -> Exec<'a> {
        // Pass these overrides as options too, since git before 2.31 takes no config from the environment.
        let guards = ["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"];
        let guards: &[&str] = if self.trusted { &[] } else { &guards };
        self.exec_program(&[&["git"], guards, args].concat())
    }

    /// Like [`Self::exec`], but `words` is the whole command line, such as a script that itself runs git.
    pub fn exec_program(&self, words: &[&str]) -> Exec<'a> {
        let mut exec = self.place.exec(words.iter().copied());
        exec.variables.extend(REDIRECTING.iter().map(|name| (name.to_string(), None)));
        let mut set =
            |name: &str, value: &str| exec.variables.push((name.into(), Some(value.into())));
        set("LC_ALL", "C");
        set("GIT_OPTIONAL_LOCKS", "0");
        set("GIT_TERMINAL_PROMPT", "0");
        if !self.trusted {
            // Forbid all transports. A partial clone fetches missing objects through one that its
            // config names.
            set("GIT_ALLOW_PROTOCOL", "none");
        }
        // Pass the overrides in the environment, because `-c` cannot carry a key that contains `=`.
        set("GIT_CONFIG_COUNT", &self.overrides.len().to_string());
        for (number, (key, value)) in self.overrides.iter().enumerate() {
            set(&format!("GIT_CONFIG_KEY_{number}"), key);
            set(&format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        exec.variables.extend(self.variables.iter().cloned());
        exec
    }

    pub async fn run(&self, args: &[&str]) -> Result<Output, Refusal> {
        self.finish(self.exec(args)).await
    }

    pub async fn finish(&self, exec: Exec<'_>) -> Result<Output, Refusal> {
        let output = exec.run().await?;
        if output.succeeded() || output.cut { Ok(output) } else { Err(self.failure(&output)) }
    }

    /// Runs a git command whose failure is a valid answer. Returns its output, or `None` if it failed.
    pub async fn ask(&self, args: &[&str]) -> Result<Option<String>, Refusal> {
        let output = self.exec(args).run().await?;
        Ok(output.succeeded().then(|| output.line()))
    }

    pub async fn commit(&self, name: &str) -> Result<Option<String>, Refusal> {
        let commit = format!("{name}^{{commit}}");
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &commit]).await
    }

    /// Finds the first branch that exists among the one that `origin/HEAD` names, `main` and `master`.
    pub async fn main_branch(&self) -> Result<MainBranch, Refusal> {
        const ORIGIN: &str = "refs/remotes/origin/";
        let default = self.ask(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"]).await?;
        let default = default.as_deref().and_then(|name| name.strip_prefix(ORIGIN));
        for name in default.into_iter().chain(["main", "master"]) {
            let local = format!("refs/heads/{name}");
            let remote = format!("{ORIGIN}{name}");
            let existing =
                self.run(&["for-each-ref", "--format=%(refname)", &local, &remote]).await?.line();
            let if_exists = |name: String| existing.lines().any(|it| it == name).then_some(name);
            let main = MainBranch { local: if_exists(local), remote: if_exists(remote) };
            if main.refs().next().is_some() {
                return Ok(main);
            }
        }
        Ok(MainBranch::default())
    }

    /// The repository's own folder, which all its worktrees share.
    pub async fn common_folder(&self) -> Result<PathBuf, Refusal> {
        Ok(self
            .run(&["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .await?
            .line()
            .into())
    }

    /// Runs a command that prints NUL-terminated names, and returns the names without consecutive
    /// repeats.
    pub async fn names(&self, args: &[&str]) -> Result<Vec<String>, Refusal> {
        let mut names = Vec::from_iter(
            fields(&self.run(args).await?.stdout).map(|it| String::from_utf8_lossy(it).into()),
        );
        names.dedup();
        Ok(names)
    }

    /// Stages every change and every new file, except the files in `except`. This avoids `git add`,
    /// which would look into submodules and so run the programs that their configs name.
    pub async fn stage_all(&self, except: &HashSet<String>) -> Result<(), Refusal> {
        // Deletions go first, since a folder or a symlink may have taken the place of what was deleted.
        let deleted =
            ["diff-files", "--name-only", "-z", "--diff-filter=D", "--ignore-submodules=dirty"];
        let others = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"];
        let is_wanted = |name: &&[u8]| {
            !name.ends_with(b"/") && !except.contains(&*String::from_utf8_lossy(name))
        };
        for (list, action) in [(deleted, "--force-remove"), (others, "--remove")] {
            let listed = self.run(&list).await?;
            let mut stage = self.exec(&[
                "-c",
                "core.splitIndex=false",
                "update-index",
                "--add",
                action,
                "--replace",
                "-z",
                "--stdin",
            ]);
            stage.input = fields(&listed.stdout)
                .filter(is_wanted)
                .flat_map(|name| [name, b"\0"])
                .flatten()
                .copied()
                .collect();
            if !stage.input.is_empty() {
                self.finish(stage).await?;
            }
        }
        Ok(())
    }

    /// Returns the files that git neither tracks nor ignores, with their metadata. A nested
    /// repository is listed as one name that ends in `/`.
    pub async fn untracked(&self) -> Result<Vec<(String, Metadata)>, Refusal> {
        let names = self.names(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let folder = self.place.folder.clone();
        let with_metadata = move |name: String| {
            folder.join(&name).symlink_metadata().ok().map(|found| (name, found))
        };
        Ok(off_thread(move || names.into_iter().filter_map(with_metadata).collect()).await)
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.variables.push((name.into(), Some(value.as_ref().to_string_lossy().into())));
    }

    /// How many commits `git rev-list` finds in `range`.
    pub async fn count_commits(&self, range: &[&str]) -> Result<usize, Refusal> {
        let args = [&["rev-list", "--count", "--ignore-missing"], range, &["--"]].concat();
        let count = self.run(&args).await?.line();
        count
            .parse()
            .map_err(|_| ErrorCode::ProgramFailed.because(format!("git counted {count:?} commits")))
    }

    fn failure(&self, output: &Output) -> Refusal {
        let address = self.place.address();
        let address = address.display();
        if output.stderr.contains("not a git repository: ") && output.stderr.contains("/worktrees/")
        {
            return ErrorCode::NotARepository.because(format!(
                "{address} is a worktree whose repository has moved or is gone; run `git worktree repair` in the main checkout"
            ));
        }
        if output.stderr.contains("not a git repository") {
            return ErrorCode::NotARepository
                .because(format!("{address} is not in a git repository; `git init` makes one"));
        }
        ErrorCode::ProgramFailed.because(format!("git failed in {address}: {}", output.stderr))
    }
}

/// Returns the name of a local or remote branch as a user would write it, such as `origin/main`.
pub fn short_name(name: &str) -> &str {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/remotes/")).unwrap_or(name)
}

/// Returns each key that the repository sets in `listing`, with a safe value to override it: the
/// user's own value, a value from [`USUAL_PROGRAMS`], or an empty one.
fn safe_overrides(listing: &[u8]) -> Option<Vec<(String, String)>> {
    let fields: Vec<_> =
        fields(listing).map(|it| str::from_utf8(it).ok()).collect::<Option<_>>()?;
    let (user_settings, repository_settings): (Vec<_>, Vec<_>) = fields
        .chunks_exact(2)
        .map(|pair| (pair[0], pair[1].split_once('\n').unwrap_or((pair[1], "true"))))
        .partition(|(scope, _)| matches!(*scope, "system" | "global"));
    let restored = repository_settings.iter().map(|(_, (key, _))| {
        // Credential helpers accumulate, and only an empty value clears the list.
        let stays_empty = key.ends_with(".helper") || *key == "core.fsmonitor";
        let own = user_settings.iter().rfind(|(_, (it, _))| it == key && !stays_empty);
        let usual = USUAL_PROGRAMS.iter().find(|(it, _)| it == key);
        // Replace a merge driver with `false`, which reports a conflict. An empty driver would
        // succeed, and so drop the other side's changes.
        let disabled = if key.starts_with("merge.") { "false" } else { "" };
        let value = own.map(|(_, setting)| setting).or(usual).map_or(disabled, |(_, value)| value);
        (key.to_string(), value.into())
    });
    Some(restored.collect())
}

#[cfg(test)]
mod tests {
    use canopy_wire::environment::Environment;

    use super::*;

    #[tokio::test]
    async fn a_git_that_takes_no_config_from_the_environment_runs_no_monitor_either() {
        let folder = tempfile::tempdir().unwrap();
        let place = Place::here(folder.path(), Environment::current());
        let git = Git::for_metadata(&place);
        std::fs::write(folder.path().join("file"), "").unwrap();
        for args in [&["init"][..], &["add", "file"], &["config", "core.fsmonitor", "touch ran #"]]
        {
            git.run(args).await.unwrap();
        }
        let mut listing = git.exec(&["ls-files", "--others", "--deleted"]);
        listing.variables.push(("GIT_CONFIG_COUNT".into(), None));
        git.finish(listing).await.unwrap();
        assert!(!folder.path().join("ran").exists());
    }
}
