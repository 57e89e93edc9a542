//! The faults. It signals only the processes of its own world.

use std::fs::{self};
use std::process::{Child, Command, Stdio};
use std::thread::{self, Scope};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::clients::Subject;
use super::{Caller, Counts, Dice};
use crate::harness::{Process, World, await_some, await_true};

const DAEMON: &str = "canopy";
const LAUNCHER: &str = "canopy-launcher";
const HOLDER: &str = "canopy-holder";

pub struct Saboteur<'a> {
    pub counts: Counts,
    pub findings: Vec<String>,
    world: &'a World,
    subjects: &'a [Subject],
    dice: Dice,
    caller: Caller,
    /// The launchers that were started from here, and have yet to be collected.
    launchers: Vec<Child>,
    upgrades: usize,
}

impl<'a> Saboteur<'a> {
    /// Starts the first daemon.
    pub fn new(world: &'a World, subjects: &'a [Subject], dice: Dice) -> Self {
        // By a shell: a file that this process wrote may be open in a fork, and would not run.
        let builds = "cd ../bin; ln canopy build-0; cp canopy build-1; echo >>build-1";
        world.program("sh", &["-ec", builds]).ok();
        let (counts, findings, launchers) = Default::default();
        let caller = Caller::new(world);
        let mut saboteur =
            Self { counts, findings, world, subjects, dice, caller, launchers, upgrades: 0 };
        saboteur.await_service();
        saboteur
    }

    /// How many of canopy's own processes have been killed.
    pub fn kills(&self) -> usize {
        let kills = self.counts.0.iter().filter(|(what, _)| what.starts_with("kills of canopy"));
        kills.map(|(_, count)| count).sum()
    }

    /// Lets a daemon live a little, with one other fault or none, and kills some holders under it. Then kills
    /// the daemon, the launcher, both, or every process of canopy's at once.
    pub fn strike<'scope>(&mut self, thaws: &'scope Scope<'scope, '_>) {
        if self.dice.one_in(10) {
            self.counts.add("strikes while a daemon was still starting", 1);
        } else {
            let daemon = self.await_service();
            self.pause(20);
            match self.dice.below(20) {
                0..4 => self.panic_an_actor(),
                4..8 => self.freeze(daemon.clone(), thaws),
                8..10 => self.end_an_agent(),
                10 => self.upgrade(),
                _ => {}
            }
            for _ in 0..self.dice.below(4) {
                self.pause(15);
                let holders = self.world.processes_named(HOLDER);
                let chosen = holders.into_iter().filter(|_| self.dice.one_in(2)).collect();
                self.kill(chosen);
            }
            if !daemon.is_alive() {
                self.findings.push(format!(
                    "daemon exited: {}",
                    self.world.log().lines().last().unwrap_or_default()
                ));
            }
        }
        self.pause(20);
        let names = *self.dice.pick(&[
            &[DAEMON][..],
            &[DAEMON],
            &[LAUNCHER],
            &[DAEMON, LAUNCHER],
            &[DAEMON, HOLDER],
            &[DAEMON, LAUNCHER, HOLDER],
        ]);
        let victims = self.world.processes().into_iter().filter(|it| names.contains(&&*it.name));
        self.kill(victims.collect());
        if self.dice.one_in(10) {
            self.pause(100);
        }
        self.start_if_none();
    }

    fn kill(&mut self, victims: Vec<Process>) {
        for victim in &victims {
            victim.signal(Signal::KILL);
            self.counts.add(&format!("kills of {}", victim.name), 1);
        }
        victims.iter().for_each(Process::await_exit);
    }

    /// Returns the daemon, once one serves.
    pub fn await_service(&mut self) -> Process {
        await_some("a daemon to serve", || {
            let Some(status) = self.caller.attempt("daemon_status", &json!({})) else {
                self.start_if_none();
                return None;
            };
            Process::find(status.unwrap()["pid"].as_u64()? as u32)
        })
    }

    /// Starts a daemon as a command would, but only if no daemon and no launcher is left to do so.
    fn start_if_none(&mut self) {
        self.launchers.retain_mut(|launcher| launcher.try_wait().unwrap().is_none());
        if self.world.processes().iter().all(|it| ![DAEMON, LAUNCHER].contains(&&*it.name)) {
            let mut command = Command::new(self.world.binary());
            command.args(["daemon", "run", "--detach"]).env_clear().envs(self.world.env());
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            self.launchers.push(command.spawn().unwrap());
        }
    }

    fn panic_an_actor(&mut self) {
        let key = &self.dice.pick(self.subjects).key;
        let name = match *self.dice.pick(&["session", "shim", "fold", "registry", "connection"]) {
            one @ ("registry" | "connection") => one.into(),
            of_session => format!("{of_session}:{key}"),
        };
        self.caller.call("failpoint", &json!({"name": name, "times": 1}));
        self.pause(100);
    }

    /// A holder or an agent is often still frozen when the next daemon looks for it.
    fn freeze<'scope>(&mut self, daemon: Process, thaws: &'scope Scope<'scope, '_>) {
        let subject = self.dice.pick(self.subjects);
        let (victim, what) = match self.dice.below(3) {
            0 => (Some(daemon), "frozen daemons"),
            1 => (self.find(subject, "holderPid"), "frozen holders"),
            _ => (self.find(subject, "pid"), "frozen agents"),
        };
        let longest = if self.dice.one_in(20) { 2000 } else { 200 };
        let time = Duration::from_millis(self.dice.below(longest) as u64);
        let Some(victim) = victim else { return };
        victim.signal(Signal::STOP);
        self.counts.add(what, 1);
        thaws.spawn(move || {
            thread::sleep(time);
            victim.signal(Signal::CONT);
        });
        self.pause(100);
    }

    fn end_an_agent(&mut self) {
        let exposed: Vec<_> = self.subjects.iter().filter(|it| it.gets_endings).collect();
        let subject = *self.dice.pick(&exposed);
        let what = match *self.dice.pick(&["kill", "kill", "stop", "restart"]) {
            "kill" => {
                let Some(victim) = self.find(subject, "pid") else { return };
                victim.signal(Signal::KILL);
                "kills of an agent"
            }
            verb => {
                let (verb, session) = (format!("{verb}_session"), json!({"key": subject.key}));
                self.caller.hang_up_on(&verb, &session, true);
                "stops and restarts of a session"
            }
        };
        subject.note(|evidence| evidence.endings += 1);
        self.counts.add(what, 1);
    }

    fn upgrade(&mut self) {
        self.upgrades += 1;
        let (binary, status) = (self.world.binary(), json!({}));
        let build = binary.with_file_name(format!("build-{}", self.upgrades % 2));
        let before = self.caller.call("daemon_status", &status)["build"].take();
        fs::hard_link(build, binary.with_extension("new")).unwrap();
        fs::rename(binary.with_extension("new"), binary).unwrap();
        self.caller.attempt("restart_now", &status).transpose().unwrap();
        if self.dice.one_in(3) {
            return self.counts.add("upgrades with a kill close behind", 1);
        }
        await_true("the new build", || {
            self.caller.call("daemon_status", &status)["build"] != before
        });
        self.counts.add("upgrades", 1);
    }

    fn find(&mut self, subject: &Subject, field: &str) -> Option<Process> {
        let row = self.caller.call("find_session", &json!({"query": subject.key}));
        self.world.processes().into_iter().find(|process| row[field] == process.pid)
    }

    /// This is the choice of a moment, and no wait for anything.
    fn pause(&mut self, most_ms: usize) {
        thread::sleep(Duration::from_micros(self.dice.below(most_ms * 1000) as u64));
    }
}
