//! The holder link: the actor that is the one way into a session's journal.
//!
//! While a holder lives, this actor talks to it. Otherwise it holds the journal's lock itself, and hands
//! that to the next holder. It carries out one command at a time.

mod link;
mod serving;

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use canopy_common::metrics::series;
use canopy_config::home::Home;
use canopy_journal::holder::Spawn;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::{ErrorCode, Millis, Refusal};
use tokio::sync::{mpsc, oneshot, watch};

use super::SessionHandle;
use crate::launch::EnvCache;

/// Long enough for a sync on a busy disk.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Who writes the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JournalOwner {
    Holder,
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitOutcome {
    Recorded,
    /// The holder went away. Fold again to see whether the decision landed, and decide anew.
    Unknown,
}

type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

pub(crate) enum Command {
    Locate(Reply<JournalOwner>),
    Commit { decision: Bytes, input: Bytes, reply: Reply<CommitOutcome> },
    Import { decisions: Vec<(Millis, Bytes)>, reply: Reply<CommitOutcome> },
    Launch { holder: PathBuf, spawn: Box<Spawn>, reply: Reply<()> },
    Terminate(Reply<()>),
    AbandonJournal(Reply<()>),
}

/// How to reach whichever run of the actor is current.
#[derive(Default)]
pub(super) struct Address {
    /// `None` until the actor first starts. The channel is closed while the actor is down.
    commands: watch::Sender<Option<mpsc::UnboundedSender<Command>>>,
    /// Who writes the journal. This is set only while the actor is idle, so that nothing is on its way there.
    idle_with: Cell<Option<JournalOwner>>,
}

pub(super) fn spec(
    handle: &Rc<SessionHandle>,
    home: Home,
    env_cache: EnvCache,
) -> WorkerSpec<Routine> {
    let handle = handle.clone();
    ChildSpec::routine(super::HOLDER_LINK, super::HOLDER_LINK, move || {
        let (commands, inbox) = mpsc::unbounded_channel();
        handle.holder_link.idle_with.set(None);
        handle.holder_link.commands.send_replace(Some(commands));
        serving::serve(handle.clone(), home.clone(), env_cache.clone(), inbox)
    })
}

impl SessionHandle {
    /// Once this returns, every earlier decision is in the journal or never will be.
    pub(crate) async fn journal_owner(
        &self,
        time_limit: Duration,
    ) -> Result<JournalOwner, Refusal> {
        if let Some(owner) = self.holder_link.idle_with.get() {
            return Ok(owner);
        }
        match self.command(Command::Locate, time_limit).await {
            // The actor met this error before it was asked, and looks again once it has reported it.
            Err(refusal) if refusal.code == ErrorCode::Storage => {
                self.command(Command::Locate, time_limit).await
            }
            found => found,
        }
    }

    pub(crate) async fn commit(
        &self,
        decision: Bytes,
        input: Bytes,
    ) -> Result<CommitOutcome, Refusal> {
        let began = Instant::now();
        let command = |reply| Command::Commit { decision, input, reply };
        let outcome = self.command(command, TIMEOUT).await;
        series::SYNC_TIME.of("decision").observe(began.elapsed());
        outcome
    }

    /// Records many decisions with one sync, each under its own time. A holder cannot.
    pub(crate) async fn import(
        &self,
        decisions: Vec<(Millis, Bytes)>,
    ) -> Result<CommitOutcome, Refusal> {
        self.command(|reply| Command::Import { decisions, reply }, TIMEOUT).await
    }

    /// Returns once the journal says how the launch went.
    pub(crate) async fn launch(&self, holder: PathBuf, spawn: Spawn) -> Result<(), Refusal> {
        self.command(|reply| Command::Launch { holder, spawn: spawn.into(), reply }, TIMEOUT).await
    }

    /// Has the holder end its agent. This needs no fold, so it works when all else has failed.
    pub(crate) async fn terminate(&self) -> Result<(), Refusal> {
        self.command(Command::Terminate, TIMEOUT).await
    }

    /// Lets go of a journal that another file has replaced. Its agent is ended, and the new file is
    /// opened as a copy.
    pub(crate) async fn abandon_journal(&self) -> Result<(), Refusal> {
        self.command(Command::AbandonJournal, TIMEOUT).await
    }

    async fn command<T>(
        &self,
        command: impl FnOnce(Reply<T>) -> Command,
        time_limit: Duration,
    ) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        let mut current = self.holder_link.commands.subscribe();
        let asked = async {
            // The actor may be starting, or restarting after a panic.
            if let Ok(commands) =
                current.wait_for(|it| it.as_ref().is_some_and(|it| !it.is_closed())).await
                && let Some(commands) = &*commands
            {
                self.holder_link.idle_with.set(None);
                let _ = commands.send(command(reply));
            }
            answer.await
        };
        match tokio::time::timeout(time_limit, asked).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(ErrorCode::Unavailable
                .because("the link to this session's agent failed; try again")),
            Err(_) => Err(ErrorCode::Unavailable
                .because("this session's holder process does not answer; is it frozen?")),
        }
    }
}
