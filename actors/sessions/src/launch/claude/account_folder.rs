//! An account's config folder: what it shares with the user's usual one. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use canopy_config::settings::AccountTable;
use canopy_shim::private;
use canopy_wire::{ErrorCode, Refusal};

const TRANSCRIPTS: &str = "projects";
/// Named one by one, so that no file in which Claude keeps a login is ever among them.
const SHARED: &[&str] = &[
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "keybindings.json",
    "output-styles",
    "plugins",
    "rules",
    "settings.json",
    "skills",
];
/// What belongs to conversations. These are made first, or Claude would make the account its own.
const CONVERSATIONS: &[&str] = &[TRANSCRIPTS, "file-history", "plans", "tasks"];

/// A folder of the user's own is left as it is.
pub fn ready(account: &AccountTable, folder: &Path, usual: &Path) -> Result<(), Refusal> {
    let outcome = match account.dir {
        Some(_) => folder.read_dir().map(drop),
        None => share(folder, usual),
    };
    outcome.map_err(|error| unusable(folder, &error))
}

fn share(folder: &Path, usual: &Path) -> io::Result<()> {
    private::create_folder(folder)?;
    CONVERSATIONS.iter().try_for_each(|name| private::create_folder(&usual.join(name)))?;
    for name in SHARED.iter().chain(CONVERSATIONS).filter(|name| usual.join(name).exists()) {
        match symlink(usual.join(name), folder.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Makes a conversation's transcript appear in `to`, where the two folders do not share theirs.
pub fn carry(conversation: &str, from: &Path, to: &Path) -> Result<(), Refusal> {
    let name = format!("{conversation}.jsonl");
    let mut projects = from.join(TRANSCRIPTS).read_dir().into_iter().flatten().flatten();
    let Some(project) = projects.find(|it| it.path().join(&name).is_file()) else { return Ok(()) };
    let target = to.join(TRANSCRIPTS).join(project.file_name()).join(&name);
    link(&project.path().join(&name), &target).map_err(|error| unusable(to, &error))
}

fn link(source: &Path, target: &Path) -> io::Result<()> {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino()));
    let is_same = identity(target).ok() == Some(identity(source)?);
    // Across file systems it is a copy, in which the conversation may have gone on since.
    if is_same || begins_with(target, source).unwrap_or(false) {
        return Ok(());
    }
    private::create_folder(target.parent().unwrap_or(target))?;
    let draft = target.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    fs::hard_link(source, &draft).or_else(|_| fs::copy(source, &draft).map(drop))?;
    // Someone may have gone on with an earlier copy.
    let kept = target.with_added_extension("before-switch");
    if target.exists() && !kept.exists() {
        fs::rename(target, kept)?;
    }
    fs::rename(draft, target)
}

fn begins_with(file: &Path, beginning: &Path) -> io::Result<bool> {
    let (mut file, mut beginning) = (File::open(file)?, BufReader::new(File::open(beginning)?));
    loop {
        let expected = beginning.fill_buf()?;
        let mut found = vec![0; expected.len()];
        file.read_exact(&mut found)?;
        if found.is_empty() || found != expected {
            return Ok(found.is_empty());
        }
        beginning.consume(found.len());
    }
}

fn unusable(folder: &Path, error: &io::Error) -> Refusal {
    ErrorCode::StartFailed.because(format!(
        "start failed: the account's folder {} cannot be used: {error}; mend that, or its dir in config.toml",
        folder.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_replaced_unless_it_has_all_that_the_source_has() {
        for (copy, carried) in
            [("one two three", "one two three"), ("one", "one two"), ("one six ten", "one two")]
        {
            let folder = tempfile::tempdir().unwrap();
            let (source, target) = (folder.path().join("source"), folder.path().join("target"));
            fs::write(&source, "one two").unwrap();
            fs::write(&target, copy).unwrap();
            link(&source, &target).unwrap();
            assert_eq!(fs::read_to_string(target).unwrap(), carried);
        }
    }
}
