//! Jobs: prompts from the fleet's queue, each run as an ordinary session.
//!
//! The [`consumer`] pulls while there is room, and gives each job that it may take a [`run`] actor.
//! What became of a job is in its [`log`] on the server; a [`Record`] on this machine's disk tells the
//! next daemon which runs to go on with.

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
use crate::relay::{Member, Relay, Spool};

/// What the actors that take and run jobs use.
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

pub(crate) fn spec(member: &Member, config: Config, clock: Rc<Clock>) -> ChildSpec {
    canopy_supervisor::telemetry::declare(run::KIND);
    let host = Rc::new(JobHost {
        records: Spool::at(config.home.data().join("jobs")),
        config,
        clock,
        registry: member.registry.clone(),
        relay: member.relay.clone(),
        verbs: member.verbs.clone(),
        status: member.jobs.clone(),
        branch: Supervisor::new(Strategy::OneForOne).stop_together(),
    });
    // The consumer gives the runs' supervisor its children, so it restarts whenever that does.
    let jobs = Supervisor::new(Strategy::RestForOne)
        .child(ChildSpec::supervisor("runs", "supervisor", &host.branch))
        .child(consumer::spec(&host));
    ChildSpec::supervisor("jobs", "supervisor", &jobs)
}
