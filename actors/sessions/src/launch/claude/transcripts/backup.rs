//! A backup of a stopped session's transcript, for when Claude has deleted the original. Everything in this
//! module blocks.
//!
//! Claude deletes transcripts after 30 days by default, and cannot resume without one. The copy's first
//! line is the transcript's path below `projects/`.

use std::path::{Component, Path};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use canopy_common::packed;
use canopy_session::engine::claude::transcript::Record;
use canopy_shim::private;
use canopy_wire::Millis;

use crate::launch::transcripts::Transcript;

const FILE: &str = "transcript.br";

/// Whether the session in `folder` has a copy that was made after the time `changed`.
pub fn is_newer_than(folder: &Path, changed: Millis) -> bool {
    let saved = folder.join(FILE).metadata().and_then(|file| file.modified()).ok();
    let saved = saved.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    saved.is_some_and(|saved| saved.as_millis() > u128::from(changed))
}

pub fn is_missing(folder: &Path) -> bool {
    !folder.join(FILE).exists()
}

pub fn save(folder: &Path, transcript: &Transcript) -> io::Result<()> {
    let project = transcript.file.parent().and_then(Path::file_name).unwrap_or_default();
    let mut lines = transcript.lines(0..transcript.length)?;
    packed::write(&folder.join(FILE), |out| {
        writeln!(out, "{}/{}.jsonl", project.display(), transcript.id)?;
        while let Some((_, line)) = lines.next()? {
            if Record::parse(line).is_some_and(|record| record.is_needed_to_resume()) {
                out.write_all(line)?;
                out.write_all(b"\n")?;
            }
        }
        Ok(())
    })
}

/// Puts the transcript of `conversation` back into Claude's folder `config`, if there is a copy of it.
pub fn restore(folder: &Path, config: &Path, conversation: &str) -> io::Result<()> {
    let (name, mut content) = match packed::read(&folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let name = Path::new(&name);
    let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
    if !stays_inside || name.file_stem() != Some(conversation.as_ref()) {
        return Ok(());
    }
    let target = config.join("projects").join(name);
    let draft = target.with_extension("new");
    private::create_folder(target.parent().unwrap_or(config))?;
    let mut file = private::file().truncate(true).open(&draft)?;
    let copied = io::copy(&mut content, &mut file).and_then(|_| file.sync_data());
    copied.and_then(|()| fs::rename(&draft, target)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
