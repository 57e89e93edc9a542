//! Keeping track of the agent's descendants, since its death cuts the chain that leads to them.

use std::time::{Duration, Instant};

use canopy_journal::record::{Fact, Process};

use crate::journal::Writer;
use crate::process;

/// A tool starts just after a line to or from the agent, so look soon after one, then ever more rarely.
const SOONEST: Duration = Duration::from_millis(100);
const RAREST: Duration = Duration::from_millis(1900);
const GRACE: Duration = Duration::from_millis(500);

pub struct Family {
    agent: Process,
    children: Vec<Process>,
    descendants: Vec<Process>,
    last_look: Instant,
    interval: Duration,
}

impl Family {
    pub fn new(agent: Process) -> Self {
        Self {
            agent,
            children: Vec::new(),
            descendants: Vec::new(),
            last_look: Instant::now(),
            interval: SOONEST,
        }
    }

    pub fn look_soon(&mut self) {
        self.interval = SOONEST;
    }

    pub fn next_look(&self) -> Instant {
        self.last_look + self.interval
    }

    pub fn look(&mut self, journal: &mut Writer) {
        (self.last_look, self.interval) = (Instant::now(), RAREST.min(self.interval * 3 / 2));
        let children = process::children(&self.agent);
        let descendants = process::families(&children);
        // A look that raced with the agent's death would forget them all.
        if !process::is_alive(&self.agent) {
            return;
        }
        if children.iter().any(|child| !self.children.contains(child)) {
            journal.record(&Fact::Children {
                children: children.iter().map(|it| (it.pid, it.started)).collect(),
            });
        }
        (self.children, self.descendants) = (children, descendants);
    }

    pub fn end(&self) {
        process::end_families(&self.descendants, GRACE);
    }
}
