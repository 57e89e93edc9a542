//! Processes, each known by its id and its start, so that a reused id is never signalled.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::await_true;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    started: u64,
}

impl PartialEq for Process {
    fn eq(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }
}

impl Process {
    /// `None` if it has exited.
    pub fn find(pid: u32) -> Option<Self> {
        let pid = sysinfo::Pid::from_u32(pid);
        let mut system = System::new().unwrap();
        let details = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
        Self::alive(system.process(pid)?)
    }

    /// The live process that a `pid` field names.
    #[track_caller]
    pub fn named_by(pid: &Value) -> Self {
        let found = pid.as_u64().and_then(|pid| Self::find(pid.try_into().ok()?));
        found.unwrap_or_else(|| panic!("no process has the id {pid}"))
    }

    /// Those that run from `folder` or in it. Parents tell nothing, since daemons leave theirs.
    pub(super) fn all_in(folder: &Path) -> Vec<Self> {
        let mut system = System::new().unwrap();
        let details = ProcessRefreshKind::nothing().without_tasks();
        let details = details.with_exe(UpdateKind::Always).with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let inside = |path: Option<&Path>| path.is_some_and(|path| path.starts_with(folder));
        let all = system.processes().values();
        all.filter(|it| inside(it.exe()) || inside(it.cwd())).filter_map(Self::alive).collect()
    }

    /// Lists the processes whose `HOME` is `home`. This is slower than [`Self::all_in`], but also finds an
    /// agent that works outside the test's folder.
    pub(super) fn all_with_home(home: &Path) -> Vec<Self> {
        let mut system = System::new().unwrap();
        let details =
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let variable = format!("HOME={}", home.display());
        let all = system.processes().values();
        all.filter(|it| it.environ().iter().any(|it| *it == *variable))
            .filter_map(Self::alive)
            .collect()
    }

    fn alive(process: &sysinfo::Process) -> Option<Self> {
        (!matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)).then(|| Self {
            pid: process.pid().as_u32(),
            name: process.name().to_string_lossy().into_owned(),
            started: process.start_time(),
        })
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).as_ref() == Some(self)
    }

    /// Stopped by a signal.
    pub fn is_paused(&self) -> bool {
        self.inspect(|process| process.status() == ProcessStatus::Stop)
    }

    /// The most that was ever resident, less the program's own file, of which the kernel maps more or
    /// less as it happens to be cached. Only Linux keeps a peak; elsewhere it is what is resident now.
    pub fn peak_mib(&self) -> u64 {
        let kib = |field| memory_kib(self.pid, "status", field);
        match kib("VmHWM").zip(kib("RssFile")) {
            Some((peak, mapped)) => peak.saturating_sub(mapped) >> 10,
            None => self.inspect(|process| process.memory() >> 20),
        }
    }

    fn inspect<T>(&self, look: impl FnOnce(&sysinfo::Process) -> T) -> T {
        let (pid, mut system) = (sysinfo::Pid::from_u32(self.pid), System::new().unwrap());
        let details = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
        look(system.process(pid).unwrap_or_else(|| panic!("{self:?} has exited")))
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid.cast_signed()).filter(|_| self.is_alive()) {
            kill_process(pid, signal).ok();
        }
    }

    /// `kill -9`, and waits for the end.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.await_exit();
    }

    #[track_caller]
    pub fn await_exit(&self) {
        await_true(&format!("the exit of {self:?}"), || !self.is_alive());
    }
}

/// A size in one of a process's files under `/proc`, which only Linux has.
pub fn memory_kib(pid: u32, file: &str, field: &str) -> Option<u64> {
    let text = super::read(format!("/proc/{pid}/{file}"));
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.trim_end_matches("kB").trim().parse().ok()
}
