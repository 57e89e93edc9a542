//! A worker's command and its descendants.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use canopy_journal::record::Process;
use canopy_journal::worker::Spawn;

use super::log::Log;
use crate::process;
use crate::process::ending::{Group, POLL_INTERVAL, TERM_GRACE, end_with_group};

/// The most reads of leftover output after the command has ended. This is enough to empty the pipe,
/// but stops an escaped process that keeps writing from holding up the exit.
const LAST_READS: usize = 64;

pub struct WorkerProcess {
    child: Child,
    began: Instant,
    /// The pipe for the command's stdout and stderr, or `None` once all writers have closed it.
    output: Option<PipeReader>,
    root: Option<Process>,
    family: Vec<Process>,
}

impl WorkerProcess {
    pub fn spawn(spawn: &Spawn) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let child = Command::new(&spawn.program)
            .args(&spawn.args)
            .current_dir(&spawn.cwd)
            .env_clear()
            .envs(&spawn.env.0)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .map_err(|error| {
                io::Error::other(format!("cannot run {}: {error}", spawn.program.display()))
            })?;
        let root = process::identify(child.id());
        let family = root.iter().cloned().collect();
        Ok(Self { child, began: Instant::now(), output: Some(output), root, family })
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn family(&self) -> &[Process] {
        &self.family
    }

    pub fn output(&self) -> Option<BorrowedFd<'_>> {
        self.output.as_ref().map(AsFd::as_fd)
    }

    /// Reads the command's output once and appends it to `log`. Returns whether there was any output.
    pub fn copy_output(&mut self, log: &mut Log) -> bool {
        let mut block = [0; 64 * 1024];
        match self.output.as_mut().map(|output| output.read(&mut block)) {
            Some(Ok(got @ 1..)) => {
                log.append(&block[..got]);
                return true;
            }
            Some(Ok(0)) => self.output = None,
            Some(Err(_)) | None => {}
        }
        false
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Updates the list of the command's descendants, which cannot be found through the command
    /// once it has died. Returns whether there are any new ones.
    pub fn scan(&mut self) -> bool {
        let family = process::families(self.root.as_slice());
        // If the command died during the scan, the result may be empty. Keep the descendants already known.
        if !self.root.as_ref().is_some_and(process::is_alive) {
            return false;
        }
        let grew = family.iter().any(|member| !self.family.contains(member));
        self.family = family;
        grew
    }

    /// Ends the command, its known descendants and its process group. The group covers children
    /// that started after the last scan. Output is still copied meanwhile, so that no process
    /// blocks on a write as it exits.
    pub fn end(&mut self, log: &mut Log) {
        self.scan();
        let (family, group) = (std::mem::take(&mut self.family), Group::of_child(&self.child));
        self.family = end_with_group(&family, group, TERM_GRACE, || {
            if !self.copy_output(log) {
                std::thread::sleep(POLL_INTERVAL);
            }
            // Reap the command, because a zombie still counts as a member of its group.
            self.exit_status();
        });
        let _ = (0..LAST_READS).all(|_| self.copy_output(log));
    }
}
