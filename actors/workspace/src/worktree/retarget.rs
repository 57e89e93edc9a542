//! Rewrites paths into the original checkout so that they point into the worktree.
//!
//! A Python virtual environment, pnpm's scripts and CMake's cache all hold the absolute path of
//! their checkout, and so does the `PATH` of a shell in which an environment is active. Unless
//! those paths are rewritten, the agent would run, test and install into the user's own checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canopy_journal::worktree::Worktree;
use canopy_wire::environment::Environment;
use memchr::memmem;
use url::Url;

/// Variables with these prefixes are never rewritten. They locate things that exist only at their
/// current path, or they choose an account.
const FIXED_VARIABLES: &[&str] = &[
    "CANOPY_",
    "XDG_",
    "TMPDIR",
    "SSH_",
    "DIRENV_",
    "PWD",
    "OLDPWD",
    "HOME",
    "CLAUDE_CONFIG_DIR",
    "ANTHROPIC_",
    "AWS_",
    "GOOGLE_",
];

#[derive(Clone)]
pub struct Retarget {
    checkouts: Vec<PathBuf>,
    worktree: PathBuf,
}

impl Retarget {
    pub fn new(worktree: &Worktree, env: &Environment) -> Self {
        let home = Path::new(env.get("HOME").unwrap_or("/"));
        let checkouts = worktree.source.iter().chain([&worktree.repository]);
        // Skip a checkout that contains the home folder, such as a repository of dotfiles, because
        // a path into it is just a path into the home folder. Also skip one that contains the
        // worktree, as a bare repository's folder may.
        let checkouts =
            checkouts.filter(|it| !home.starts_with(it) && !worktree.path.starts_with(it));
        Self { checkouts: checkouts.cloned().collect(), worktree: worktree.path.clone() }
    }

    /// Whether the paths in `file` should be rewritten. A checkout path as short as `/app` appears
    /// in many files by chance, so it is rewritten only in the files that installers write it into.
    pub fn applies_to(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.checkouts.iter().all(|checkout| checkout.components().count() > 2)
            || file
                .parent()
                .is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"))
            || name.starts_with("__editable__")
            || [".pth", ".egg-link", "pyvenv.cfg", "CMakeCache.txt"]
                .iter()
                .any(|end| name.ends_with(end))
    }

    /// Returns `text` with its paths rewritten, or `None` if it has no path into a checkout.
    pub fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut changed: Option<Vec<u8>> = None;
        for checkout in &self.checkouts {
            let latest = changed.as_deref().unwrap_or(text);
            changed = replace_path(latest, checkout, &self.worktree).or(changed);
            // Also rewrite the path's URL form, which pip writes, and in which a space is escaped.
            if let (Ok(old), Ok(new)) =
                (Url::from_file_path(checkout), Url::from_file_path(&self.worktree))
                && Path::new(old.path()) != checkout
            {
                let latest = changed.as_deref().unwrap_or(text);
                changed =
                    replace_path(latest, old.path().as_ref(), new.path().as_ref()).or(changed);
            }
        }
        changed
    }

    /// Returns only the variables of `env` that rewriting changes, with their new values.
    pub fn variables(&self, env: &Environment) -> Environment {
        let is_fixed = |name: &str| FIXED_VARIABLES.iter().any(|prefix| name.starts_with(prefix));
        let changed =
            env.0.iter().filter(|(name, _)| !is_fixed(name)).filter_map(|(name, value)| {
                Some((name.clone(), String::from_utf8(self.text(value.as_bytes())?).ok()?))
            });
        Environment(changed.collect())
    }
}

/// Replaces the path `old` with `new` in `text`, or returns `None` if it is absent. Only the whole
/// path matches, so `/src/app` is not found in `/src/app2` or `/mnt/src/app`.
fn replace_path(text: &[u8], old: &Path, new: &Path) -> Option<Vec<u8>> {
    let old = old.as_os_str().as_bytes();
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+".contains(byte) || !byte.is_ascii();
    let mut replaced = Vec::new();
    let mut copied = 0;
    for start in memmem::find_iter(text, old) {
        let before = &text[..start];
        let end = start + old.len();
        // A compiler flag such as `-I` is joined to its path, and must not be mistaken for part of
        // a longer path.
        let word =
            before.rsplit(|byte| !is_in_name(byte) && *byte != b'/').next().unwrap_or_default();
        let continues_path = word.last().is_some_and(is_in_name) && !word.starts_with(b"-");
        if !continues_path
            && !text.get(end).is_some_and(is_in_name)
            && !names_sibling(&text[start..], old.len())
        {
            replaced.extend([&text[copied..start], new.as_os_str().as_bytes()].concat());
            copied = end;
        }
    }
    (copied > 0).then(|| [&replaced, &text[copied..]].concat())
}

/// Whether the path in the first `length` bytes of `text` continues after a space to name something
/// else that exists, such as `app copy` beside `app`.
fn names_sibling(text: &[u8], length: usize) -> bool {
    let rest = text[length..].split(|byte| b"/\"'\n:".contains(byte)).next().unwrap_or_default();
    rest.starts_with(b" ") && Path::new(OsStr::from_bytes(&text[..length + rest.len()])).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_short_path_is_replaced_only_where_installers_write_it() {
        let applies = |checkout: &str, file: &str| {
            Retarget { checkouts: vec![checkout.into()], worktree: "/new".into() }
                .applies_to(Path::new(file))
        };
        assert!(applies("/src/app", "node_modules/router/index.js"));
        assert!(!applies("/app", "node_modules/router/index.js"));
        assert!(applies("/app", ".venv/bin/pip") && applies("/app", ".venv/lib/app.pth"));
    }

    #[test]
    fn a_url_is_replaced_and_a_sibling_with_a_longer_name_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().display();
        std::fs::create_dir(format!("{top}/my app copy")).unwrap();
        let retarget = Retarget {
            checkouts: vec![format!("{top}/my app").into()],
            worktree: "/new one".into(),
        };
        let text = format!("file://{top}/my%20app '{top}/my app copy/x' {top}/my app && ls");
        let expected = format!("file:///new%20one '{top}/my app copy/x' /new one && ls");
        assert_eq!(retarget.text(text.as_bytes()), Some(expected.into_bytes()));
    }

    #[test]
    fn only_whole_paths_are_replaced() {
        let check = |text: &str, expected: Option<&str>| {
            let replaced =
                replace_path(text.as_bytes(), Path::new("/src/app"), Path::new("/src/app.fix"));
            assert_eq!(replaced.map(|it| String::from_utf8(it).unwrap()).as_deref(), expected);
        };
        check("#!/src/app/.venv/bin/python", Some("#!/src/app.fix/.venv/bin/python"));
        check("/src/app:/src/app/lib", Some("/src/app.fix:/src/app.fix/lib"));
        check("file:///src/app -I/src/app/h", Some("file:///src/app.fix -I/src/app.fix/h"));
        check("/src/app2 /src/app.fix /mnt/src/app", None);
    }
}
