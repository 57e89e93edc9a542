//! Folders on this machine or on an SSH host, with their files, repositories and worktrees.
//! This crate knows nothing of sessions.

pub mod browse;
mod command;
pub mod conflicts;
pub mod diff;
mod exec;
pub mod find;
mod git;
pub mod head;
pub mod merge;
pub mod read;
pub mod ssh;
pub mod uncommitted;
pub mod worktree;

use std::path::{Path, PathBuf};

use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};
use exec::Exec;
use ssh::Host;

/// A folder, and the means to run programs in it.
#[derive(Clone)]
pub struct Place {
    /// The SSH host that the folder is on, if any. With a host, `folder` is not a path on this machine.
    pub host: Option<Host>,
    pub folder: PathBuf,
    /// The environment of the programs that run on this machine, including `ssh`.
    pub env: Environment,
}

impl Place {
    pub fn here(folder: impl Into<PathBuf>, env: Environment) -> Self {
        Self { host: None, folder: folder.into(), env }
    }

    /// Makes the folder's path absolute and resolves its symlinks. Agents and trust checks use this form.
    pub async fn resolved(self) -> Result<Self, Refusal> {
        let printed = self.exec(["pwd", "-P"]).run().await?;
        let folder = PathBuf::from(printed.line());
        if folder.is_absolute() { Ok(Self { folder, ..self }) } else { Err(self.gone()) }
    }

    /// Returns the folder's name as it is shown to users and stored in the list of trusted folders.
    pub fn address(&self) -> PathBuf {
        address(self.host.as_ref().map(|host| host.name.as_str()), &self.folder)
    }

    /// Runs a shell script with these arguments. Returns what it printed, or `None` if it failed.
    pub async fn run_script(
        &self,
        script: &str,
        args: &[&str],
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let output = self.exec([&["sh", "-c", script, "sh"], args].concat()).run().await?;
        Ok(output.succeeded().then_some(output.stdout))
    }

    fn exec(&self, words: impl IntoIterator<Item = impl Into<String>>) -> Exec<'_> {
        Exec::new(self, words.into_iter().map(Into::into).collect())
    }

    fn gone(&self) -> Refusal {
        not_a_folder(&self.address())
    }
}

/// Returns `folder`, or `HOST:/folder` for a folder on an SSH host. The latter is a relative path,
/// so it never counts as being inside a folder of this machine.
pub fn address(host: Option<&str>, folder: &Path) -> PathBuf {
    host.map_or_else(|| folder.into(), |host| format!("{host}:{}", folder.display()).into())
}

/// Splits a program's output into NUL-terminated fields. A last field that was cut short is left out.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).filter_map(|field| field.strip_suffix(b"\0"))
}

/// Checks that `path` is an absolute path to a folder, and resolves its symlinks. Agents and trust
/// checks use this form.
pub fn existing_folder(path: &Path) -> Result<PathBuf, Refusal> {
    if !path.is_absolute() {
        return Err(ErrorCode::InvalidCwd.because(format!(
            "{} is not a full path; give one that begins with /",
            path.display()
        )));
    }
    let folder =
        path.canonicalize().ok().filter(|folder| folder.is_dir() && folder.to_str().is_some());
    folder.ok_or_else(|| not_a_folder(path))
}

fn not_a_folder(path: &Path) -> Refusal {
    ErrorCode::FolderMissing
        .because(format!("not a folder: {}; create it or name another", path.display()))
}
