//! The holder link: the actor through which the daemon makes every write to a session's journal.
//!
//! While a holder is alive, this actor talks to it. Otherwise this actor holds the journal's lock itself, and
//! hands the lock to the next holder. The actor carries out one command at a time.

mod link;
mod serving;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use canopy_common::metrics::series;
use canopy_config::home::Home;
use canopy_journal::holder::Assignment;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::{ErrorCode, Millis, Refusal};
use tokio::sync::{mpsc, oneshot, watch};

use super::SessionHandle;
use crate::launch::EnvCache;

/// How long a command may take. This is long enough for a sync on a busy disk.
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
    /// The holder went away. Fold again to see whether the decision was recorded, and decide anew.
    Unknown,
}

type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

pub(crate) enum Command {
    Locate(Reply<JournalOwner>),
    Commit { decision: Bytes, input: Bytes, reply: Reply<CommitOutcome> },
    Import { decisions: Vec<(Millis, Bytes)>, reply: Reply<CommitOutcome> },
    StartHolder { program: PathBuf, assignment: Box<Assignment>, reply: Reply<()> },
    StartNewFile { length: u64, reply: Reply<CommitOutcome> },
    Terminate(Reply<()>),
    AbandonJournal(Reply<()>),
}

/// The address of the holder link actor, which stays valid across the actor's restarts.
#[derive(Default)]
pub(super) struct Address {
    /// The actor's command channel: `None` until the actor first starts, and closed while the actor is down.
    commands: watch::Sender<Option<mpsc::UnboundedSender<Command>>>,
    /// Who writes the journal. This is set only while the actor is idle, so a value also means that no write
    /// is in flight.
    idle_with: Cell<Option<JournalOwner>>,
    /// The cause that the holder last gave for pausing the agent. Only the actor writes this.
    blocked: RefCell<Option<String>>,
    /// Whether the holder is of a release that cannot replace its journal's file. Only the actor writes this.
    has_old_holder: Cell<bool>,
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
    /// Returns who writes the journal. By then, every earlier decision is in the journal or never will be.
    pub(crate) async fn journal_owner(
        &self,
        time_limit: Duration,
    ) -> Result<JournalOwner, Refusal> {
        if let Some(owner) = self.holder_link.idle_with.get() {
            return Ok(owner);
        }
        match self.command(Command::Locate, time_limit).await {
            // The actor met this error before it got the command, and tries again after reporting it, so ask
            // once more.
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

    /// Records many decisions with one sync, each with its own timestamp. This works only while there is no
    /// holder.
    pub(crate) async fn import(
        &self,
        decisions: Vec<(Millis, Bytes)>,
    ) -> Result<CommitOutcome, Refusal> {
        self.command(|reply| Command::Import { decisions, reply }, TIMEOUT).await
    }

    /// Starts a holder. Returns once the journal records how the launch or the adoption went.
    pub(crate) async fn start_holder(
        &self,
        program: PathBuf,
        assignment: Assignment,
    ) -> Result<(), Refusal> {
        let assignment = assignment.into();
        self.command(|reply| Command::StartHolder { program, assignment, reply }, TIMEOUT).await
    }

    /// Whether the journal can be sealed while the session is open.
    pub(crate) fn can_seal(&self) -> bool {
        !self.holder_link.has_old_holder.get()
    }

    /// Has the journal's writer replace the live file, whose `length` bytes are now in the sealed file. This is
    /// refused if the journal has grown since.
    pub(crate) async fn start_new_file(&self, length: u64) -> Result<CommitOutcome, Refusal> {
        self.command(|reply| Command::StartNewFile { length, reply }, TIMEOUT).await
    }

    /// Why the holder has paused the agent, while it cannot write the journal.
    pub(super) fn pause_cause(&self) -> Option<String> {
        self.holder_link.blocked.borrow().clone()
    }

    /// Tells the holder to end its agent. This needs no fold, so it works even when everything else has
    /// failed.
    pub(crate) async fn terminate(&self) -> Result<(), Refusal> {
        self.command(Command::Terminate, TIMEOUT).await
    }

    /// Releases a journal that another file has replaced. The agent is ended, and the new file is opened as a
    /// copy.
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
                .because("the canopy process that runs this session's agent does not answer, and may be frozen; see `canopy tree`")),
        }
    }
}
