//! Sets up an account's config folder, which shares some files with the user's usual Claude config folder.
//! Everything in this module blocks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use canopy_config::settings::AccountTable;
use canopy_shim::private;
use canopy_wire::{ErrorCode, Refusal};

const TRANSCRIPTS: &str = "projects";
/// The entries that accounts share. They are listed one by one, so that a file in which Claude keeps a login
/// is never shared.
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
/// The shared folders that hold conversation data. They are created before linking, because Claude would
/// otherwise create separate ones for the account.
const CONVERSATIONS: &[&str] = &[TRANSCRIPTS, "file-history", "plans", "tasks"];

/// Prepares the account's folder. If the user chose the folder with `dir`, it is only checked and not
/// changed.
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

/// Links or copies a conversation's transcript from the config folder `from` to `to`, for folders that do not
/// share their transcripts.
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
    // Across file systems the target is a copy, in which the conversation may have continued. Keep a target
    // that already has everything in the source.
    if is_same || begins_with(target, source).unwrap_or(false) {
        return Ok(());
    }
    private::create_folder(target.parent().unwrap_or(target))?;
    let draft = target.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    fs::hard_link(source, &draft).or_else(|_| fs::copy(source, &draft).map(drop))?;
    // Keep the file that is being replaced, because someone may have continued the conversation in it.
    let kept = target.with_added_extension("before-switch");
    if target.exists() && !kept.exists() {
        fs::rename(target, kept)?;
    }
    fs::rename(draft, target)
}

fn begins_with(file: &Path, beginning: &Path) -> io::Result<bool> {
    let mut file = File::open(file)?;
    let mut beginning = BufReader::new(File::open(beginning)?);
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
        "start failed: the account's folder {} cannot be used: {error}; fix that, or change the account's dir in config.toml",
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
