//! Files, without the error handling.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Makes the folders above it too.
pub fn write(path: impl AsRef<Path>, content: impl ToString) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

/// Linux runs no file that is open for writing, and another test's new child may have this one open
/// for a moment longer. It shares the lock too, so that can be waited for.
pub fn write_program(path: impl AsRef<Path>, script: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let mut file = File::create(&path).unwrap();
    file.lock().unwrap();
    file.write_all(script.as_ref()).unwrap();
    file.set_permissions(fs::Permissions::from_mode(0o755)).unwrap();
    drop(file);
    File::open(path).unwrap().lock_shared().unwrap();
}

pub fn append(path: impl AsRef<Path>, content: &str) {
    File::options().append(true).open(path).unwrap().write_all(content.as_bytes()).unwrap();
}

/// A missing file reads as empty.
pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Everything below `folder`, folders included. Links are not followed, and named pipes are left out.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        found.extend(entry.file_type().is_ok_and(|kind| !kind.is_fifo()).then(|| entry.path()));
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_under(&entry.path()));
        }
    }
    found
}
