//! Reads files inside a session's folder, and refuses any file outside it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use canopy_common::off_thread;
use canopy_wire::verbs::FilePiece;
use canopy_wire::{ErrorCode, Refusal};
use rustix::fs::{Mode, OFlags, openat};

use crate::Place;

const PIECE: u64 = 1 << 20;
const OUTSIDE: &str = "it is outside the session's folder";
const IRREGULAR: &str = "it is not a regular file";

/// The script that reads a file on an SSH host. It prints the file's size on one line, and then the piece.
const READ: &str = r#"root=$(pwd -P)
case $1 in /*) file=$1 ;; *) file=./$1 ;; esac
[ -e "$file" ] || exit 10
file=$(realpath "$file" && echo .) || exit
file=${file%??}
cd -P "${file%/*}/" || exit
case $(pwd -P)/ in "${root%/}"/*) ;; *) exit 11 ;; esac
file=./${file##*/}
[ -f "$file" ] && [ ! -L "$file" ] || exit 12
wc -c <"$file" && tail -c "+$2" <"$file" | head -c "$3""#;

/// Reads a piece of a file from `offset`. The file must be inside `place`, and a relative `path`
/// starts there.
pub async fn piece(place: Place, path: PathBuf, offset: u64) -> Result<FilePiece, Refusal> {
    let read = match place.host {
        Some(_) => read_there(&place, &path, offset).await?,
        None => {
            let path = path.clone();
            off_thread(move || read_here(&place.folder, &path, offset)).await
        }
    };
    let (size, bytes) = read.map_err(|error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let code = if missing { ErrorCode::NoSuchFile } else { ErrorCode::FileRefused };
        code.because(format!("cannot read {}: {error}", path.display()))
    })?;
    let end = offset.saturating_add(bytes.len() as u64);
    let next = (end < size && !bytes.is_empty()).then_some(end);
    Ok(FilePiece { base64: BASE64_STANDARD.encode(bytes), size, next })
}

fn read_here(root: &Path, path: &Path, offset: u64) -> io::Result<(u64, Vec<u8>)> {
    let real = root.join(path).canonicalize()?;
    let inside = real.strip_prefix(root).map_err(|_| io::Error::other(OUTSIDE))?;
    // Check the type before opening the file, because opening a device can have side effects.
    if !real.is_file() {
        return Err(io::Error::other(IRREGULAR));
    }
    let mut file = open_beneath(root, inside)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    file.seek(io::SeekFrom::Start(offset.min(size)))?;
    file.take(PIECE).read_to_end(&mut bytes)?;
    Ok((size, bytes))
}

/// Opens a regular file under `root`, one path component at a time and following no symlink,
/// because an agent may replace any component after the path was resolved.
fn open_beneath(root: &Path, inside: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut reached = rustix::fs::open(root, flags, Mode::empty())?;
    for step in inside {
        reached = openat(&reached, step, flags, Mode::empty())?;
    }
    let file = File::from(reached);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other(IRREGULAR)) }
}

async fn read_there(
    place: &Place,
    path: &Path,
    offset: u64,
) -> Result<io::Result<(u64, Vec<u8>)>, Refusal> {
    let first = offset.saturating_add(1).to_string();
    let length = PIECE.to_string();
    let words = ["sh", "-c", READ, "sh", &path.to_string_lossy(), &first, &length];
    let output = place.exec(words).run().await?;
    let mut parts = output.stdout.splitn(2, |byte| *byte == b'\n');
    let size = parts.next().and_then(|size| str::from_utf8(size).ok()?.trim().parse().ok());
    Ok(match (output.code, size.zip(parts.next())) {
        (Some(0), Some((size, bytes))) => Ok((size, bytes.into())),
        (Some(10), _) => Err(io::ErrorKind::NotFound.into()),
        (Some(11), _) => Err(io::Error::other(OUTSIDE)),
        (Some(12), _) => Err(io::Error::other(IRREGULAR)),
        _ => Err(io::Error::other(output.stderr)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_was_swapped_after_the_check_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("root");
        std::fs::create_dir(&root).unwrap();
        std::fs::write(scratch.path().join("secret"), "").unwrap();
        std::fs::write(root.join("plain"), "").unwrap();
        std::os::unix::fs::symlink("..", root.join("folder")).unwrap();
        std::os::unix::fs::symlink("../secret", root.join("file")).unwrap();
        std::process::Command::new("mkfifo").arg(root.join("pipe")).status().unwrap();
        let opens = |path| open_beneath(&root, Path::new(path)).is_ok();
        assert_eq!(
            ["plain", "folder/secret", "file", "pipe"].map(opens),
            [true, false, false, false]
        );
    }
}
