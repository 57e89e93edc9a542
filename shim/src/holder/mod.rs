//! The holder: the process that owns an agent's stdio, so that the agent does not depend on the daemon.
//!
//! The daemon starts the holder with a socket as stdin and the locked journal as stdout. From then
//! on the holder is one loop around `poll`, in which only writes to the journal block. Syncs run on
//! a separate thread. The holder records lines and never parses them.

mod agent;
mod family;
mod lines;
mod link;
mod start;
mod syncer;
mod wait;

use std::collections::VecDeque;
use std::io;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use agent::Agent;
use bytes::Bytes;
use canopy_journal::holder::{FromHolder, Greeting, ToHolder};
use canopy_journal::record::Fact;
use canopy_journal::socket_path::SocketPath;
use family::Family;
use link::Link;
use syncer::Syncer;

use crate::holding;
use crate::journal::Writer;
use crate::signals::SignalPipe;
use crate::{crash, private};

pub use start::main;

/// How often to retry writing the journal when the disk is full.
const DISK_RETRY: Duration = Duration::from_millis(250);

struct Holder {
    journal: Writer,
    agent: Agent,
    family: Family,
    syncer: Syncer,
    /// For each decision that is waiting to be synced, the lines to send to the agent after the sync.
    unsynced: VecDeque<Bytes>,
    link: Option<Link>,
    greeting: Greeting,
    listener: UnixListener,
    socket: SocketPath,
    exits: SignalPipe,
    stops: SignalPipe,
}

impl Holder {
    fn run(&mut self) -> io::Result<ExitStatus> {
        loop {
            self.publish();
            let ready = self.wait()?;
            if ready.stdout && self.agent.stdout.read(&mut self.journal) > 0 {
                self.family.scan_soon();
            }
            if ready.stderr {
                self.agent.stderr.read(&mut self.journal);
            }
            if ready.link {
                self.serve_link();
            }
            if ready.listener {
                self.accept();
            }
            if ready.syncer {
                self.take_syncs();
            }
            if ready.stops && self.stops.fired() {
                self.terminate();
            }
            self.agent.feed();
            self.run_timers();
            if ready.exits
                && self.exits.fired()
                && let Some(status) = self.agent.exit_status()?
            {
                return Ok(status);
            }
        }
    }

    /// Writes pending records to the journal, and only then tells the daemon about them.
    fn publish(&mut self) {
        let grew = self.journal.has_pending();
        let blocked = self.journal.flush().err().map(|error| error.to_string());
        // Pause the agent while the journal cannot be written. An agent ignores back-pressure on
        // its output, and would keep working with nothing recorded.
        self.agent.set_paused(blocked.is_some());
        let Some(link) = &mut self.link else { return };
        if link.greeted && grew {
            link.nudge();
        } else if !link.greeted && self.unsynced.is_empty() {
            crash::point("holder.greeting");
            link.greeted = true;
            link.send(&FromHolder::Greeting(self.greeting.clone()));
        }
        link.set_blocked(blocked);
        link.flush();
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
                ToHolder::Terminate => self.terminate(),
                ToHolder::Spawn(_) => {}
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
        match self.journal.append(decision) {
            Ok(()) => {
                crash::point("holder.appended");
                self.unsynced.push_back(input);
                self.syncer.request();
            }
            Err(error) => self.answer(Err(error)),
        }
    }

    fn take_syncs(&mut self) {
        for outcome in self.syncer.finished() {
            crash::point("holder.synced");
            // Send the lines even if the sync failed, because the journal already says that they were sent.
            self.agent.give(self.unsynced.pop_front().unwrap_or_default());
            self.family.scan_soon();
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

    fn terminate(&mut self) {
        if !self.agent.is_ending() {
            self.family.scan(&mut self.journal);
            self.journal.record(&Fact::Terminating);
            crash::point("holder.terminating");
            self.agent.end();
        }
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        self.agent.escalate(now);
        if self.family.next_scan() > now {
            return;
        }
        self.family.scan(&mut self.journal);
        if self.folder_is_gone() {
            self.terminate();
        } else {
            self.listen_again_if_deleted();
        }
    }

    /// Replaces a socket that something has deleted, because without it no daemon could find this agent.
    fn listen_again_if_deleted(&mut self) {
        // If the whole data folder was moved, the socket moved with it and still works.
        let has_data_folder = || self.socket.ancestors().nth(2).is_some_and(Path::exists);
        if !self.socket.exists()
            && has_data_folder()
            && let Ok(listener) = private::listen(&self.socket)
        {
            self.listener = listener;
        }
    }

    fn folder_is_gone(&self) -> bool {
        holding::is_deleted(self.journal.file())
    }

    fn finish(mut self, status: ExitStatus) -> io::Result<()> {
        let _ = std::fs::remove_file(&*self.socket);
        crash::point("holder.reaped");
        self.agent.stdout.drain(&mut self.journal);
        self.agent.stderr.drain(&mut self.journal);
        // End the descendants before recording the exit, so that whoever sees the record finds none running.
        self.family.end();
        self.journal.record(&Fact::Exited { code: status.code(), signal: status.signal() });
        while self.journal.flush().is_err()
            && !self.agent.is_ending()
            && !self.stops.fired()
            && !self.folder_is_gone()
        {
            std::thread::sleep(DISK_RETRY);
        }
        crash::point("holder.finished");
        let synced = self.journal.file().sync_data();
        for _ in std::mem::take(&mut self.unsynced).iter().filter(|_| synced.is_ok()) {
            self.answer(Ok(()));
        }
        self.link.iter_mut().for_each(Link::flush);
        synced
    }
}
