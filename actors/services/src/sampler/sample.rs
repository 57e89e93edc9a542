//! One sample of the memory and CPU time of canopy's own processes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use canopy_journal::record::Process;
use canopy_session::fold::Session;
use canopy_shim::process;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Daemon,
    Holder,
    Agent,
    Tool,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Daemon, Self::Holder, Self::Agent, Self::Tool];

    pub fn name(self) -> &'static str {
        match self {
            Self::Daemon => "daemon",
            Self::Holder => "holder",
            Self::Agent => "agent",
            Self::Tool => "tool",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The session that the process belongs to, or `None` for the daemon.
    pub session: Option<Uuid>,
    pub role: Role,
    pub memory: u64,
    /// The CPU time used since the process started.
    cpu: Duration,
}

/// The totals for a group of processes in a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub processes: usize,
    pub memory: u64,
    /// The CPU time used since an earlier sample.
    pub cpu: Duration,
}

pub struct Sample {
    pub at: Instant,
    /// The readings by pid and start time, so that a process with a reused pid inherits nothing.
    readings: HashMap<(u32, u64), Reading>,
}

impl Sample {
    /// Samples the daemon and the processes of `sessions`, and no others. This function blocks.
    pub fn take<'a>(sessions: impl Iterator<Item = &'a Session>) -> Self {
        let daemon = process::identify(std::process::id()).map(|it| (it, None, Role::Daemon));
        let members: Vec<_> = daemon.into_iter().chain(sessions.flat_map(members_of)).collect();
        let pids: Vec<_> = members.iter().map(|(it, ..)| Pid::from_u32(it.pid)).collect();
        // Use a new `System` each time, so that no data is kept about processes that have exited.
        let Ok(mut system) = System::new() else {
            return Self { at: Instant::now(), readings: HashMap::new() };
        };
        let details = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, details);
        let read = |(member, session, role): (Process, _, _)| {
            let found = system.process(Pid::from_u32(member.pid))?;
            let cpu = Duration::from_millis(found.accumulated_cpu_time());
            let reading = Reading { session, role, memory: found.memory(), cpu };
            Some(((member.pid, member.started), reading))
        };
        Self { at: Instant::now(), readings: members.into_iter().filter_map(read).collect() }
    }

    /// Adds up the processes for which `group` returns the same key. A process that is missing from
    /// `earlier` has started since then, so all of its CPU time counts.
    pub fn loads<K: Eq + std::hash::Hash>(
        &self,
        earlier: &Self,
        group: impl Fn(&Reading) -> K,
    ) -> HashMap<K, Load> {
        let mut loads = HashMap::<K, Load>::new();
        for (id, reading) in &self.readings {
            let had = earlier.readings.get(id).map_or(Duration::ZERO, |it| it.cpu);
            let load = loads.entry(group(reading)).or_default();
            load.processes += 1;
            load.memory += reading.memory;
            load.cpu += reading.cpu.saturating_sub(had);
        }
        loads
    }
}

fn members_of(session: &Session) -> Vec<(Process, Option<Uuid>, Role)> {
    let Some(agent) = session.agent() else { return Vec::new() };
    let family = process::families(&session.processes());
    let holder =
        session.holder().filter(|it| process::is_alive(it)).map(|it| (it.clone(), Role::Holder));
    let family = family.into_iter().map(|member| {
        let role = if member == *agent { Role::Agent } else { Role::Tool };
        (member, role)
    });
    family.chain(holder).map(|(it, role)| (it, Some(session.origin().key), role)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a sample from each process's pid, start time and seconds of CPU time.
    fn sample(processes: &[(u32, u64, u64)]) -> Sample {
        let reading = |&(pid, started, cpu)| {
            let cpu = Duration::from_secs(cpu);
            ((pid, started), Reading { session: None, role: Role::Tool, memory: 10, cpu })
        };
        Sample { at: Instant::now(), readings: processes.iter().map(reading).collect() }
    }

    #[test]
    fn cpu_time_survives_exits_and_reused_pids() {
        let earlier = sample(&[(1, 0, 5), (2, 0, 100), (3, 0, 100)]);
        let later = sample(&[(1, 0, 7), (3, 9, 1)]);
        let expected = Load { processes: 2, memory: 20, cpu: Duration::from_secs(3) };
        assert_eq!(later.loads(&earlier, |_| ())[&()], expected);
    }
}
