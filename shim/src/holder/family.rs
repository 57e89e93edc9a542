//! Keeps track of the agent's descendants. Once the agent dies they can no longer be found through it.

use std::time::{Duration, Instant};

use canopy_journal::record::{Fact, Process};

use crate::journal::Writer;
use crate::process;

/// The shortest interval between scans for descendants. Tools start just after a line to or from
/// the agent, so the holder scans soon after each line, and then less and less often.
const SOONEST: Duration = Duration::from_millis(100);
const RAREST: Duration = Duration::from_millis(1900);
const GRACE: Duration = Duration::from_millis(500);

pub struct Family {
    agent: Process,
    children: Vec<Process>,
    descendants: Vec<Process>,
    last_scan: Instant,
    interval: Duration,
}

impl Family {
    /// `children` are those that the journal already names.
    pub fn new(agent: Process, children: Vec<Process>) -> Self {
        Self {
            agent,
            descendants: children.clone(),
            children,
            last_scan: Instant::now(),
            interval: SOONEST,
        }
    }

    pub fn scan_soon(&mut self) {
        self.interval = SOONEST;
    }

    pub fn next_scan(&self) -> Instant {
        self.last_scan + self.interval
    }

    pub fn scan(&mut self, journal: &mut Writer) {
        (self.last_scan, self.interval) = (Instant::now(), RAREST.min(self.interval * 3 / 2));
        let children = process::children(&self.agent);
        let descendants = process::families(&children);
        // If the agent died during the scan, the result may be empty. Keep the descendants already known.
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
