//! The sampler measures the memory and CPU use of the daemon and of each session's processes, only
//! on request.

mod sample;

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_common::metrics::series;
use canopy_common::{off_thread, unavailable};
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Handle, WorkerSpec};
use canopy_wire::Refusal;
use canopy_wire::verbs::{Usage, Usages};
use sample::{Load, Role, Sample};

/// The time between the two samples that give CPU use. Linux counts CPU time in steps of 10 ms, so
/// this window can tell 2% from 4%.
const CPU_WINDOW: Duration = Duration::from_millis(500);

pub struct Sampler {
    registry: Registry,
    last: Option<Arc<Sample>>,
}

/// Takes a sample, and brings the metrics up to date with it.
pub struct Measure;

impl Message for Measure {
    type Result = Arc<Sample>;
}

pub fn spec(registry: Registry) -> WorkerSpec<Sampler> {
    ChildSpec::worker("sampler", "sampler", move |_| Sampler {
        registry: registry.clone(),
        last: None,
    })
}

impl Actor for Sampler {
    type Context = Context<Self>;
}

impl Handler<Measure> for Sampler {
    type Result = AtomicResponse<Self, Arc<Sample>>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        let handles = self.registry.resident();
        let sessions: Vec<_> = handles.iter().filter_map(|handle| handle.session()).collect();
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

/// Measures the current memory and CPU use of the daemon and of each session. This takes [`CPU_WINDOW`].
pub async fn usage(sampler: &Handle<Sampler>) -> Result<Usages, Refusal> {
    let earlier = sampler.send(Measure).await.map_err(unavailable)?;
    tokio::time::sleep(CPU_WINDOW).await;
    let sample = sampler.send(Measure).await.map_err(unavailable)?;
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
