//! Lists and creates folders, for a client that lets the user pick one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use canopy_common::off_thread;
use canopy_wire::verbs::{Directory, DirectoryEntry};
use canopy_wire::{ErrorCode, Refusal};

use crate::{Place, fields};

/// The most entries in a listing, so that the answer fits in one line on the wire however long the names are.
const MOST_ENTRIES: usize = 10_000;

const LIST: &str = r#"[ -r . ] || exit 1
printf '%s\0' "$PWD"
for name in * .[!.]* ..?*; do
    if [ -d "$name" ]; then printf 'd%s\0' "$name"
    elif [ -e "$name" ] || [ -L "$name" ]; then printf 'f%s\0' "$name"
    fi
done"#;

pub async fn list(place: Place, show_hidden: bool) -> Result<Directory, Refusal> {
    let (path, mut entries) = match place.host {
        Some(_) => list_there(&place).await?,
        None => off_thread(move || list_here(&place)).await?,
    };
    off_thread(move || {
        entries.retain(|entry| show_hidden || !entry.name.starts_with('.'));
        entries
            .sort_by_cached_key(|it| (!it.is_directory, it.name.to_lowercase(), it.name.clone()));
        let truncated = entries.len() > MOST_ENTRIES;
        entries.truncate(MOST_ENTRIES);
        Ok(Directory { path, entries, truncated })
    })
    .await
}

fn list_here(place: &Place) -> Result<(PathBuf, Vec<DirectoryEntry>), Refusal> {
    let path = folder_here(place)?;
    let entries = path.read_dir().map_err(|_| unreadable())?.flatten().filter_map(|entry| {
        let kind = entry.file_type().ok()?;
        let is_directory = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
        Some(DirectoryEntry { name: entry.file_name().into_string().ok()?, is_directory })
    });
    Ok((path, entries.collect()))
}

async fn list_there(place: &Place) -> Result<(PathBuf, Vec<DirectoryEntry>), Refusal> {
    let listed = place.exec(["sh", "-c", LIST]).run().await?;
    let mut fields = fields(&listed.stdout).filter_map(|field| str::from_utf8(field).ok());
    let path = fields.next().ok_or_else(unreadable)?.into();
    let entries = fields
        .filter_map(|field| field.split_at_checked(1))
        .map(|(kind, name)| DirectoryEntry { name: name.into(), is_directory: kind == "d" });
    Ok((path, entries.collect()))
}

pub async fn make(place: Place, name: String) -> Result<PathBuf, Refusal> {
    if place.folder.as_os_str().is_empty() || name.trim().is_empty() {
        return Err(ErrorCode::InvalidParams.because("parent and name are required"));
    }
    if name.contains(['/', '\0']) || name == "." || name == ".." {
        return Err(ErrorCode::InvalidParams
            .because("a folder's name cannot contain `/`, or be `.` or `..`"));
    }
    if place.host.is_none() {
        return off_thread(move || {
            let path = folder_here(&place)?.join(name);
            fs::create_dir(&path).map(|()| path).map_err(|error| not_made(error.kind()))
        })
        .await;
    }
    let made = place.exec(["sh", "-c", r#"LC_ALL=C mkdir -- "$0" && pwd"#, &name]).run().await?;
    match &made.stderr {
        _ if made.succeeded() => Ok(Path::new(&made.line()).join(name)),
        stderr if stderr.ends_with("exists") => Err(not_made(io::ErrorKind::AlreadyExists)),
        stderr if stderr.ends_with("denied") => Err(not_made(io::ErrorKind::PermissionDenied)),
        _ => Err(not_made(io::ErrorKind::Other)),
    }
}

fn folder_here(place: &Place) -> Result<PathBuf, Refusal> {
    let path = place.env.expand_home(&place.folder);
    if !path.is_absolute() {
        return Err(ErrorCode::InvalidCwd.because("path must be absolute"));
    }
    if !path.is_dir() {
        return Err(ErrorCode::FolderMissing.because("not a folder"));
    }
    Ok(path.components().collect())
}

fn unreadable() -> Refusal {
    ErrorCode::FileRefused.because("cannot read folder")
}

fn not_made(cause: io::ErrorKind) -> Refusal {
    match cause {
        io::ErrorKind::AlreadyExists => ErrorCode::AlreadyExists.because("already exists"),
        io::ErrorKind::PermissionDenied => ErrorCode::FileRefused.because("permission denied"),
        _ => ErrorCode::FileRefused.because("cannot create folder"),
    }
}
