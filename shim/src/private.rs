//! Files, folders and sockets that only their owner can access. Each is given an explicit mode, because a
//! tighter umask would be inherited by agents and would affect the files in the user's projects.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use canopy_journal::socket_path::SocketPath;

use crate::crash;

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Returns options that open a file for reading and writing, and create it with mode 0600 if it is missing.
pub fn file() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options
}

/// Replaces a file atomically. After a crash or on a full disk, the file has either its old or its
/// new content, never a part.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = file().truncate(true).open(&draft)?;
    crash::point("replace.opened");
    let written = file.write_all(content).and_then(|()| file.sync_data());
    written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    crash::point("replace.written");
    fs::rename(draft, path)
}

/// Deletes a file, or a folder with everything in it. A missing path is not an error.
pub fn delete(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let identity = |it: fs::Metadata| (it.dev(), it.ino());
    Ok(identity(path.metadata()?) == identity(file.metadata()?))
}

/// Takes the file's lock, and returns the file. Returns `None` if someone else holds the lock.
pub fn try_lock(file: File) -> io::Result<Option<File>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether the file exists and its lock cannot be taken, as when another process holds that lock.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock().is_err())
}

/// Sends a file's data to the disk, which may keep it in its own cache until the next `sync_data` of any file.
///
/// On macOS each `sync_data` empties the whole of that cache, which takes many milliseconds. So where several files
/// must be safe at the same moment, only the last needs it.
pub fn sync_ahead(file: &File) -> io::Result<()> {
    if cfg!(target_os = "macos") { Ok(rustix::fs::fsync(file)?) } else { file.sync_data() }
}

/// Makes the creation or removal of `path` survive a power cut.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Listens on `socket`, replacing whatever is at that path. The caller must hold the lock that guards it.
pub fn listen(socket: &SocketPath) -> io::Result<UnixListener> {
    let folder = socket.parent().unwrap_or(socket);
    create_folder(folder)?;
    // Check the owner: the folder may be in /tmp, where another user could have created it first.
    let user = rustix::process::geteuid().as_raw();
    if fs::symlink_metadata(folder)?.uid() != user || fs::metadata(folder)?.uid() != user {
        let message = format!("{} belongs to another user", folder.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    let _ = fs::remove_file(&**socket);
    let listener = UnixListener::bind(&**socket)?;
    fs::set_permissions(&**socket, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
