//! The few git commands that snapshots need. None of them runs a program that a repository names.
//!
//! The workspace crate has its own way to run git, which is asynchronous and can reach an SSH host.
//! This one blocks, because it also runs in Claude's hooks, where there is no runtime.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use bytes::Bytes;

use crate::Store;
use crate::snapshot::ObjectId;

pub(crate) type Contents = HashMap<ObjectId, Bytes>;

impl Store {
    pub(crate) fn git(&self, folder: &Path, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        // A variable such as GIT_DIR, inherited from a hook, would point git at another repository.
        let is_kept = |name: &str| !name.starts_with("GIT_") || name == "GIT_CONFIG_GLOBAL";
        git.current_dir(folder)
            .env_clear()
            .envs(self.env.0.iter().filter(|(name, _)| is_kept(name)));
        // A partial clone would fetch a missing object through a transport that its config names.
        git.envs([
            ("GIT_ALLOW_PROTOCOL", "none"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("LC_ALL", "C"),
        ]);
        git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]).args(args);
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        git
    }
}

/// Runs `git` with `input`, and returns what it printed.
pub(crate) fn run(mut git: Command, input: &[u8]) -> io::Result<Bytes> {
    let mut child = git
        .stdin(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    let stdin = child.stdin.take().filter(|_| !input.is_empty());
    let output = std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // Ignore a write error. If git stops reading, its stderr says why.
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    })?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(output.stdout.into())
}

/// Reads the blobs `ids` with `git`. Any that its repository lacks are left out of the result.
pub(crate) fn read_blobs(mut git: Command, ids: &[ObjectId]) -> io::Result<Contents> {
    let mut contents = Contents::new();
    if ids.is_empty() {
        return Ok(contents);
    }
    git.args(["cat-file", "--batch=%(objectsize)"]);
    let mut rest = run(git, String::from_iter(ids.iter().map(|id| format!("{id}\n"))).as_bytes())?;
    for id in ids {
        let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { break };
        let size = str::from_utf8(&rest.split_to(end + 1)[..end])
            .ok()
            .and_then(|it| it.parse::<usize>().ok());
        if let Some(size) = size.filter(|size| *size < rest.len()) {
            contents.insert(*id, rest.split_to(size + 1).slice(..size));
        }
    }
    Ok(contents)
}
