//! The holder: the process that owns an agent's stdio, so that the agent does not depend on the daemon.
//!
//! The daemon starts the holder with a socket as stdin and the locked journal as stdout. From then
//! on the holder is one loop around `poll`, in which only writes to the journal block. Decisions are
//! synced on a separate thread. The holder records lines and never parses them.
//!
//! The holder may be killed at any instant too. The agent's [`Pipes`] outlive it, and the next holder adopts
//! the agent from there.

mod agent;
pub mod bridge;
mod family;
mod input;
mod link;
mod local;
mod output;
mod pipes;
mod remote;
pub mod ssh;
mod start;
mod stderr;
mod syncer;
mod watchdog;

use std::collections::VecDeque;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use agent::{Agent, Exit, Ready, Streams};
use bytes::Bytes;
use canopy_journal::holder::{FromHolder, Greeting, ToHolder};
use canopy_journal::record::Fact;
use canopy_journal::socket_path::SocketPath;
use canopy_wire::Seq;
use link::Link;
use syncer::Syncer;
use watchdog::Watchdog;

use crate::crash;
use crate::holding::{self, FILE_CHECK, readable};
use crate::journal::SessionState;
use crate::signals::SignalPipe;

pub use pipes::Pipes;
pub use start::main;
pub use watchdog::kept_environment;

/// How often to retry writing the journal when the disk is full.
const DISK_RETRY: Duration = Duration::from_millis(250);
/// How long a holder that was sent TERM stays, to see whether its agent was sent TERM too.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);

struct Holder {
    streams: Streams,
    agent: Box<dyn Agent>,
    pipes: Pipes,
    watchdog: Watchdog,
    syncer: Syncer,
    /// Each decision that is waiting to be synced, with the lines to send to the agent after the sync.
    unsynced: VecDeque<(Seq, Bytes)>,
    link: Option<Link>,
    greeting: Greeting,
    listener: UnixListener,
    socket: SocketPath,
    exits: SignalPipe,
    stops: SignalPipe,
    /// How long the agent has to exit by itself after a stop.
    stop_grace: Duration,
    is_ending: bool,
    /// When the holder will exit and leave the agent to another. This is set once it has been sent TERM.
    leave_at: Option<Instant>,
    next_file_check: Instant,
}

impl Holder {
    /// Returns how the agent exited, or `None` if the holder is to exit and leave it running.
    fn run(&mut self) -> io::Result<Option<Exit>> {
        loop {
            let is_blocked = self.publish();
            let [stdout, stderr, _, link, listener, syncer, exits, stops] =
                self.wait(is_blocked)?;
            if link {
                self.serve_link();
            }
            if listener {
                self.accept();
            }
            if syncer {
                self.take_syncs();
            }
            let now = Instant::now();
            if stops && self.stops.fired() {
                self.leave_at.get_or_insert(now + SHUTDOWN_WAIT);
            }
            if self.next_file_check <= now {
                self.check_files();
            }
            let ready = Ready { stdout, stderr, child: exits && self.exits.fired() };
            if let Some(exit) = self.agent.serve(ready, &mut self.streams) {
                return Ok(Some(exit));
            }
            if self.leaving_at().is_some_and(|at| at <= now) {
                return Ok(None);
            }
        }
    }

    /// The one place where the holder sleeps: until a descriptor is ready, or a timer is due.
    fn wait(&self, is_blocked: bool) -> io::Result<[bool; 8]> {
        let [stdout, stderr, stdin] = self.agent.watched(&self.streams.input);
        let watched = [
            stdout.filter(|_| !is_blocked),
            stderr.filter(|_| !is_blocked),
            stdin,
            self.link.as_ref().map(Link::watched),
            readable(Some(&self.listener)),
            readable(Some(&self.syncer)),
            readable(Some(&self.exits)),
            readable(Some(&self.stops)),
        ];
        let disk_retry = is_blocked.then(|| Instant::now() + DISK_RETRY);
        let timers = [self.agent.deadline(), self.leaving_at(), disk_retry];
        holding::wait(
            watched,
            timers.into_iter().flatten().fold(self.next_file_check, Instant::min),
        )
    }

    /// A holder that is ending its agent stays until that is done.
    fn leaving_at(&self) -> Option<Instant> {
        self.leave_at.filter(|_| !self.is_ending)
    }

    /// Writes pending records to the journal, and only then tells the daemon about them. Returns whether
    /// the disk refused them.
    fn publish(&mut self) -> bool {
        let grew = self.streams.journal.has_pending();
        let blocked = self.streams.flush().err().map(|error| error.to_string());
        let is_blocked = blocked.is_some();
        // Pause the agent while the journal cannot be written. An agent ignores back-pressure on
        // its output, and would keep working with nothing recorded.
        self.agent.set_paused(is_blocked);
        let Some(link) = &mut self.link else { return is_blocked };
        if link.greeted && grew {
            link.nudge();
        } else if !link.greeted && self.unsynced.is_empty() {
            crash::point("holder.greeting");
            link.greeted = true;
            link.send(&FromHolder::Greeting(self.greeting.clone()));
        }
        link.set_blocked(blocked);
        link.flush();
        is_blocked
    }

    fn serve_link(&mut self) {
        let Some(link) = &mut self.link else { return };
        let (messages, open) = link.receive();
        if !open {
            self.link = None;
        }
        for message in messages {
            match message {
                ToHolder::Commit { decision, input } => self.commit(&decision, input),
                ToHolder::Terminate => self.terminate(self.stop_grace),
                ToHolder::StartNewFile { folder, length } => {
                    let outcome = self.start_new_file(&folder, length);
                    self.answer(outcome);
                }
                ToHolder::Assign(_) => {}
            }
        }
    }

    /// Accepts a connection from a new daemon. The old daemon's last complete messages are still
    /// handled, and the new daemon is greeted once they are on disk.
    fn accept(&mut self) {
        let Ok((stream, _)) = self.listener.accept() else { return };
        crash::point("holder.accepted");
        self.serve_link();
        self.link = stream.set_nonblocking(true).is_ok().then(|| Link::new(stream));
    }

    fn commit(&mut self, decision: &[u8], input: Bytes) {
        let seq = self.streams.journal.next_seq();
        match self.streams.journal.append(decision) {
            Ok(()) => {
                crash::point("holder.appended");
                self.unsynced.push_back((seq, input));
                self.syncer.request();
            }
            Err(error) => self.answer(Err(error)),
        }
    }

    /// Replaces the journal's file, whose `length` bytes the daemon has compressed.
    fn start_new_file(&mut self, folder: &Path, length: u64) -> io::Result<()> {
        self.streams.flush()?;
        let Streams { journal, output, .. } = &mut self.streams;
        // A holder that adopts the agent counts the records of the current region, and reads only the live file.
        output.begin_region(journal)?;
        let outcome = journal.start_new_file(folder, length, SessionState::Open);
        // The file may have been replaced even if a later step failed.
        self.syncer.set_file(journal.file().clone());
        outcome
    }

    fn take_syncs(&mut self) {
        for outcome in self.syncer.finished() {
            crash::point("holder.synced");
            // Send the lines even if the sync failed, because the journal already says that they were sent.
            if let Some((seq, input)) = self.unsynced.pop_front() {
                self.streams.input.push(seq, input);
            }
            self.answer(outcome);
        }
    }

    fn answer(&mut self, outcome: io::Result<()>) {
        if let Some(link) = self.link.as_mut().filter(|link| link.greeted) {
            link.send(&outcome.map_or_else(
                |error| FromHolder::Refused(error.to_string()),
                |()| FromHolder::Committed,
            ));
        }
    }

    fn terminate(&mut self, grace: Duration) {
        if !std::mem::replace(&mut self.is_ending, true) {
            self.agent.end(grace, &mut self.streams.journal);
            self.streams.journal.record(&Fact::Terminating);
            crash::point("holder.terminating");
        }
    }

    fn check_files(&mut self) {
        self.next_file_check = Instant::now() + FILE_CHECK;
        if self.folder_is_gone() {
            self.terminate(Duration::ZERO);
        } else {
            holding::keep_listening_unless_moved(&mut self.listener, &self.socket);
        }
    }

    fn folder_is_gone(&self) -> bool {
        holding::is_deleted(self.streams.journal.file())
    }

    /// Flushes, and waits for room on a full disk unless the session is going away. Returns whether it could.
    fn flush_patiently(&mut self) -> bool {
        while self.streams.flush().is_err() {
            if self.is_ending
                || self.leave_at.is_some()
                || self.stops.fired()
                || self.folder_is_gone()
            {
                self.is_ending = true;
                return false;
            }
            std::thread::sleep(DISK_RETRY);
        }
        true
    }

    fn finish(mut self, Exit { code, signal }: Exit) -> io::Result<()> {
        let _ = std::fs::remove_file(&*self.socket);
        crash::point("holder.reaped");
        while self.flush_patiently() && self.agent.drain(&mut self.streams) {}
        // End the descendants before recording the exit, so that whoever sees the record finds none running.
        self.agent.clean_up();
        let Streams { journal, output, .. } = &mut self.streams;
        output.finish(journal);
        if !self.is_ending && (self.leave_at.is_some() || self.stops.fired()) {
            journal.record(&Fact::Terminating);
        }
        journal.record(&Fact::Exited { code, signal });
        self.flush_patiently();
        crash::point("holder.finished");
        let synced = self.streams.journal.file().sync_data();
        for _ in std::mem::take(&mut self.unsynced).iter().filter(|_| synced.is_ok()) {
            self.answer(Ok(()));
        }
        self.link.iter_mut().for_each(Link::flush);
        // If the folder was replaced, the pipes that are there now may be another holder's.
        if !self.folder_is_gone() {
            let _ = self.pipes.remove();
        }
        self.watchdog.dismiss();
        synced
    }
}
