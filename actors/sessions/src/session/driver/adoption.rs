//! Deals with an agent whose holder has died. A new holder adopts the agent if its pipes have outlived the
//! old one. Otherwise the agent is ended, and the history is completed from the agent's own transcript.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::metrics::series;
use canopy_common::{off_thread, process_environment, storage_refusal};
use canopy_journal::holder::{Adoption, Task};
use canopy_journal::record::{Kind, Process};
use canopy_session::fold::{Decision, DecisionRecord, Session};
use canopy_shim::backoff::Backoff;
use canopy_shim::crash;
use canopy_shim::holder::{Pipes, kept_environment};
use canopy_shim::journal::Reader;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal, Seq};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::SessionDriver;
use crate::launch::own_environment;
use crate::session::orphan;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How many adoptions in a row must fail before clients get an error. A single failure may only
/// mean that the new holder was killed too.
const MOST_FAILURES: u32 = 8;
const READ_SIZE: usize = 1 << 20;

const UNRECORDED: &str = "the canopy process that recorded this agent was killed and could not be replaced, so the end of its work may be missing here";

/// The recent attempts to adopt the agent. Those that follow each other closely are slowed down, in case
/// every new holder crashes.
pub(super) struct Attempts {
    last: Option<Instant>,
    backoff: Backoff,
    /// How many new holders in a row have died or failed before they adopted the agent.
    failures: u32,
}

impl Default for Attempts {
    fn default() -> Self {
        Self { last: None, backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), failures: 0 }
    }
}

impl Attempts {
    async fn wait(&mut self) {
        if self.last.is_some_and(|last| last.elapsed() < LONGEST_PAUSE) {
            sleep(self.backoff.next_pause()).await;
        } else {
            self.backoff.reset();
        }
        self.last = Some(Instant::now());
    }
}

impl SessionDriver {
    pub(super) async fn replace_holder(&mut self, session: &Arc<Session>) -> Result<(), Refusal> {
        crash::point("orphan.found");
        let pipes = Pipes::of(&self.handle.folder);
        let agent = session.agent().cloned();
        let adoptable = off_thread(move || match agent {
            Some(agent) => Ok(pipes.can_adopt(&agent)?.then_some(agent)),
            None => io::Result::Ok(None),
        });
        let outcome = match adoptable.await.map_err(storage_refusal)? {
            Some(agent) => match self.adopt(session, agent).await {
                Ok(()) => "adopted",
                Err(refusal) => {
                    self.adoptions.failures += 1;
                    return if self.adoptions.failures < MOST_FAILURES {
                        Ok(())
                    } else {
                        Err(refusal)
                    };
                }
            },
            None => self.end_orphan(session).await.map(|()| "lost")?,
        };
        self.adoptions.failures = 0;
        warn!(session = %self.handle.key, agent = outcome, "the holder died");
        series::ADOPTIONS.of(outcome).counter().increment(1);
        Ok(())
    }

    async fn adopt(&mut self, session: &Arc<Session>, agent: Process) -> Result<(), Refusal> {
        self.adoptions.wait().await;
        let env = self.recover_environment().await;
        let fallback_env = match (&env, &session.origin().host) {
            (None, Some(_)) => {
                own_environment(&self.deps.planner, session.origin().folder_here()).await
            }
            _ => Environment::default(),
        };
        let (folder, reader) = (self.handle.folder.clone(), session.clone());
        let servers = env.iter().flat_map(Environment::mcp_servers).collect();
        let inputs = off_thread(move || undelivered(&folder, &reader, servers))
            .await
            .map_err(storage_refusal)?;
        let children = session.processes().into_iter().filter(|it| *it != agent).collect();
        self.start_holder(
            session,
            Task::Adopt(Adoption { agent, children, inputs, env, fallback_env }),
        )
        .await
    }

    /// Returns the session's environment. If the daemon that knew it died too, the agent's watchdog has it.
    async fn recover_environment(&self) -> Option<Environment> {
        let env_cache = &self.deps.planner.env_cache;
        let key = self.handle.key;
        if !env_cache.has(key) {
            let pipes = Pipes::of(&self.handle.folder);
            let variables =
                off_thread(move || Some(process_environment(pipes.watchdog()?.pid))).await?;
            env_cache
                .keep_unless_known(key, kept_environment(variables.iter().map(String::as_str))?);
        }
        env_cache.get(key)
    }

    /// Ends an agent that may be running with nobody to read its output.
    async fn end_orphan(&mut self, session: &Arc<Session>) -> Result<(), Refusal> {
        let orphaned = session.clone();
        if !off_thread(move || orphan::end(&orphaned)).await {
            return Err(
                ErrorCode::Unavailable.because("the last agent was killed and has not ended yet")
            );
        }
        crash::point("orphan.ended");
        self.repair(session).await?;
        self.commit_without_input(Decision::Lost { reason: UNRECORDED.into() }).await.map(drop)
    }

    /// Deletes the pipes that a holder leaves behind if it dies just after its agent. That also
    /// makes the watchdog exit.
    pub(super) async fn remove_pipes(&mut self) {
        if std::mem::take(&mut self.may_have_pipes) {
            let pipes = Pipes::of(&self.handle.folder);
            // Ignore an error, because the next launch replaces the folder of pipes anyway.
            let _ = off_thread(move || pipes.remove()).await;
        }
    }
}

/// Reads the input of each decision that the last holder may not have delivered. This function blocks.
fn undelivered(
    folder: &Path,
    session: &Session,
    servers: Vec<serde_json::Value>,
) -> io::Result<Vec<(Seq, String)>> {
    let first = Pipes::of(folder).first_undelivered()?;
    let mut journal = Reader::open(folder)?;
    let mut inputs = Vec::new();
    // If `first` is inside a record, the rest of that line is no record and is skipped.
    journal.seek(session.position_of(first));
    while journal.read(READ_SIZE, |record| {
        if record.kind == Kind::Decision {
            let input = session.input(&DecisionRecord::parse(record.payload)?, || servers.clone());
            if !input.is_empty() {
                inputs.push((record.seq, input));
            }
        }
        io::Result::Ok(())
    })? {}
    Ok(inputs)
}
