//! The sampler: memory and CPU of the daemon and of each session's processes. It looks only when asked.

mod sample;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use canopy_wire::Refusal;
use canopy_wire::verbs::{Usage, Usages};
use sample::{Load, Role, Sample};

use crate::daemon::Daemon;
use crate::metrics::series;
use crate::off_thread;
use crate::registry::unavailable;

/// Linux counts CPU time in steps of 10 ms, so this tells 2% from 4%.
const CPU_WINDOW: Duration = Duration::from_millis(500);

pub struct Sampler {
    daemon: Rc<Daemon>,
    last: Option<Arc<Sample>>,
}

/// Takes a sample, and brings the metrics up to date with it.
pub struct Measure;

impl Message for Measure {
    type Result = Arc<Sample>;
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Sampler> {
    let (daemon, handle) = (daemon.clone(), &daemon.sampler);
    ChildSpec::worker("sampler", "sampler", move |_| Sampler { daemon: daemon.clone(), last: None })
        .handle(handle)
}

impl Actor for Sampler {
    type Context = Context<Self>;
}

impl Handler<Measure> for Sampler {
    type Result = AtomicResponse<Self, Arc<Sample>>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        let slots = self.daemon.registry.resident();
        let sessions: Vec<_> = slots.iter().filter_map(|slot| slot.session()).collect();
        let taking = off_thread(move || Sample::take(sessions.iter().map(|it| &**it)));
        AtomicResponse::new(Box::pin(taking.into_actor(self).map(|sample, sampler, _| {
            // The first sample is only a baseline: agents may be far older than this daemon.
            export(&sample, sampler.last.as_deref().unwrap_or(&sample));
            sampler.last.insert(sample.into()).clone()
        })))
    }
}

fn export(sample: &Sample, earlier: &Sample) {
    let loads = sample.loads(earlier, |reading| reading.role.name());
    for role in Role::ALL.map(Role::name) {
        let Load { processes, memory, cpu } = loads.get(role).copied().unwrap_or_default();
        series::PROCESSES.of(role).gauge().set(processes as f64);
        series::MEMORY.of(role).gauge().set(memory as f64);
        series::CPU.of(role).gauge().increment(cpu);
    }
}

/// Takes [`CPU_WINDOW`] to answer.
pub async fn usage(daemon: &Daemon) -> Result<Usages, Refusal> {
    daemon.registry.loaded().await;
    let earlier = daemon.sampler.send(Measure).await.map_err(unavailable)?;
    tokio::time::sleep(CPU_WINDOW).await;
    let sample = daemon.sampler.send(Measure).await.map_err(unavailable)?;
    let mut usages = Usages::default();
    for (session, load) in sample.loads(&earlier, |reading| reading.session) {
        let cores = load.cpu.div_duration_f64(sample.at - earlier.at);
        let usage = Usage {
            processes: load.processes,
            memory_bytes: load.memory,
            cpu_percent: (cores * 100.0).round() as u32,
        };
        match session {
            Some(key) => drop(usages.sessions.insert(key, usage)),
            None => usages.daemon = usage,
        }
    }
    Ok(usages)
}
