//! The worker holder: the process that owns one run of a worker's command, so that the command does
//! not depend on the daemon.
//!
//! The daemon starts the worker holder with a socket as stdin and the worker's lock as stdout. The
//! holder writes the log, ends the command's descendants along with the command, records how the
//! run ended, and exits. The daemon decides whether there is another run.

mod command;
mod log;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use canopy_journal::worker::{Ending, Run, Spawn, WorkerFiles};
use canopy_wire::json;
use command::WorkerProcess;
use log::Log;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::holding::{self, Inherited, readable};
use crate::private;
use crate::signals::SignalPipe;

/// The first interval between scans for descendants. A command starts most of its children early,
/// so the holder scans soon at first, and then less and less often.
const SOONEST_SCAN: Duration = Duration::from_millis(20);
const RAREST_SCAN: Duration = Duration::from_millis(1900);

/// The entry point of a worker holder process.
pub fn main() -> ExitCode {
    match hold_worker() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Ignore a failed write, because the daemon that reads stderr may have exited long ago.
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

fn hold_worker() -> io::Result<()> {
    let Inherited { mut link, locked_file: lock, binary_lock: _binary_lock } = holding::detach()?;

    let mut line = Vec::new();
    BufReader::new(&link).read_until(b'\n', &mut line)?;
    let spawn: Spawn = json::parse_own(&line)?;
    let (exits, stops) =
        (SignalPipe::new(&[SIGCHLD])?, SignalPipe::new(&[SIGTERM, SIGINT, SIGHUP])?);
    let (listener, log) = (private::listen(&spawn.files.socket)?, Log::open(&spawn.files.log())?);
    let command = WorkerProcess::spawn(&spawn)
        .inspect_err(|_| drop(std::fs::remove_file(&*spawn.files.socket)))?;
    // Tell the daemon that the command is running.
    let _ = link.write_all(b"\n");

    let mut worker_holder = WorkerHolder {
        files: spawn.files,
        link: Some(link),
        command,
        log,
        lock,
        listener,
        exits,
        stops,
    };
    worker_holder.record(None);
    let status = worker_holder.run();
    worker_holder.finish(status)
}

struct WorkerHolder {
    files: WorkerFiles,
    command: WorkerProcess,
    log: Log,
    lock: File,
    link: Option<UnixStream>,
    listener: UnixListener,
    exits: SignalPipe,
    stops: SignalPipe,
}

impl WorkerHolder {
    /// Returns the command's status when it exits, or `None` when the command must be stopped.
    fn run(&mut self) -> Option<ExitStatus> {
        let (mut interval, mut next_scan) = (SOONEST_SCAN, Instant::now() + SOONEST_SCAN);
        loop {
            let [output, link, listener, exits, stops] = self.wait(next_scan).ok()?;
            if output {
                self.command.copy_output(&mut self.log);
            }
            if exits
                && self.exits.fired()
                && let Some(status) = self.command.exit_status()
            {
                return Some(status);
            }
            if (link && self.told_to_stop()) || (stops && self.stops.fired()) {
                return None;
            }
            if listener && let Ok((stream, _)) = self.listener.accept() {
                self.link = Some(stream);
            }
            if next_scan <= Instant::now() {
                if self.folder_is_gone() {
                    return None;
                }
                self.scan();
                interval = RAREST_SCAN.min(interval * 3 / 2);
                next_scan = Instant::now() + interval;
            }
        }
    }

    /// Waits until a descriptor is ready or `until` has passed. Returns which of the output, the
    /// link, the listener and the two signal pipes are ready.
    fn wait(&self, until: Instant) -> io::Result<[bool; 5]> {
        let output = self.command.output();
        let watched = [
            readable(output.as_ref()),
            readable(self.link.as_ref()),
            readable(Some(&self.listener)),
            readable(Some(&self.exits)),
            readable(Some(&self.stops)),
        ];
        holding::wait(watched, until)
    }

    fn told_to_stop(&mut self) -> bool {
        let told = self.link.as_mut().is_some_and(|link| matches!(link.read(&mut [0]), Ok(1)));
        self.link.take_if(|_| !told);
        told
    }

    fn folder_is_gone(&self) -> bool {
        holding::is_deleted(&self.lock)
    }

    fn scan(&mut self) {
        if self.command.scan() {
            self.record(None);
        }
        holding::keep_listening(&mut self.listener, &self.files.socket);
    }

    /// Saves the run's processes and its ending. The file is not synced, because no run outlives a
    /// power cut. Errors are ignored, because a full disk is no reason to end the command.
    fn record(&self, ending: Option<Ending>) {
        let run = json::to_vec(&Run { processes: self.command.family().into(), ending });
        let draft = self.files.run().with_added_extension("new");
        let _ = private::file()
            .truncate(true)
            .open(&draft)
            .and_then(|mut file| file.write_all(&run))
            .and_then(|()| std::fs::rename(draft, self.files.run()));
    }

    fn finish(mut self, status: Option<ExitStatus>) -> io::Result<()> {
        let ran_for = self.command.age();
        // End the processes before recording the ending, so that whoever sees the record finds none running.
        self.command.end(&mut self.log);
        let how = status.map_or("it was stopped".into(), |status| format!("it ended ({status})"));
        let reason = match self.log.last_words() {
            words if words.is_empty() => how.clone(),
            words => format!("{how}: {words}"),
        };
        if !self.folder_is_gone() {
            self.log.remark(&how);
        }
        self.record(Some(Ending { code: status.and_then(|it| it.code()), ran_for, reason }));
        let _ = std::fs::remove_file(&*self.files.socket);
        Ok(())
    }
}
