//! Jobs: prompts from a queue that all machines share, each run as an ordinary session.
//!
//! The [`consumer`] pulls jobs while this machine has capacity, and starts a [`run`] actor for each
//! job that it may take. A job's progress is in its [`log`] on the relay's server. A [`Record`] on
//! this machine's disk tells the next daemon which runs to resume.

mod admission;
pub mod log;
mod run;

mod consumer;

use std::rc::Rc;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor};
use run::Record;

use crate::job_status::JobStatus;
use crate::local::LocalVerbs;
use crate::relay::{Relay, RelayContext, Spool};

/// The handles shared by the job consumer and the actors that run jobs.
pub(crate) struct JobHost {
    config: Config,
    clock: Rc<Clock>,
    registry: Registry,
    relay: Rc<Relay>,
    verbs: Rc<dyn LocalVerbs>,
    status: Rc<JobStatus>,
    records: Spool<Record>,
    /// The supervisor of the runs.
    branch: Supervisor,
}

pub(crate) fn spec(relay_context: &RelayContext, config: Config, clock: Rc<Clock>) -> ChildSpec {
    canopy_supervisor::telemetry::declare(run::KIND);
    let host = Rc::new(JobHost {
        records: Spool::at(config.home.data().join("jobs")),
        config,
        clock,
        registry: relay_context.registry.clone(),
        relay: relay_context.relay.clone(),
        verbs: relay_context.verbs.clone(),
        status: relay_context.jobs.clone(),
        branch: Supervisor::new(Strategy::OneForOne).stop_together(),
    });
    // The job consumer starts the children of the runs' supervisor, so it must restart whenever
    // that supervisor does.
    let jobs = Supervisor::new(Strategy::RestForOne)
        .child(ChildSpec::supervisor("runs", "supervisor", &host.branch))
        .child(consumer::spec(&host));
    ChildSpec::supervisor("jobs", "supervisor", &jobs)
}
