//! What a supervisor remembers about one child.

use std::rc::Rc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::role::Outlook;
use crate::{ChildSpec, Node, Restart, telemetry};

/// A child's place in the starting order. A supervisor never reuses one.
pub(crate) type Id = u64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Static,
    Dynamic,
}

pub(crate) enum Phase {
    /// Starts as soon as the supervisor runs and its strategy allows.
    Queued,
    Running,
    Stopping {
        abort_at: Option<Instant>,
    },
    BackingOff {
        until: Instant,
    },
    Parked {
        _gauge: telemetry::Parked,
    },
    /// A transient child that stopped itself.
    Finished,
}

impl Phase {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Stopping { .. })
    }

    /// When this phase runs out, if it does.
    pub fn expiry(&self) -> Option<Instant> {
        match *self {
            Self::Stopping { abort_at } => abort_at,
            Self::BackingOff { until } => Some(until),
            Self::Queued | Self::Running | Self::Parked { .. } | Self::Finished => None,
        }
    }
}

pub(crate) struct Child {
    pub spec: Rc<ChildSpec>,
    pub origin: Origin,
    pub phase: Phase,
    /// When the latest run began.
    pub started_at: Option<Instant>,
    pub restarts: u64,
    /// Fast failures in a row.
    pub streak: u32,
    pub reason: Option<String>,
    /// One for each `stop_child` under way. Dropping them says that the child is gone.
    pub stop_waiters: Vec<oneshot::Sender<()>>,
}

impl Child {
    pub fn new(spec: ChildSpec, origin: Origin) -> Self {
        Self {
            spec: Rc::new(spec),
            origin,
            phase: Phase::Queued,
            started_at: None,
            restarts: 0,
            streak: 0,
            reason: None,
            stop_waiters: Vec::new(),
        }
    }

    /// Whether the child leaves the tree when its run ends.
    pub fn is_on_last_run(&self) -> bool {
        self.spec.terms.restart == Restart::Temporary || !self.stop_waiters.is_empty()
    }

    /// Dynamic children come in any number, so no fixed budget could be fair to them.
    pub fn draws_on_budget(&self) -> bool {
        self.origin == Origin::Static || self.spec.terms.critical
    }

    /// This child in a snapshot, given the outlook of its supervisor.
    pub fn node(&self, outlook: &Outlook) -> Node {
        let terms = &self.spec.terms;
        let state = match self.phase {
            Phase::Queued if *outlook != Outlook::Expected => "stopped",
            Phase::Queued if self.started_at.is_none() => "starting",
            Phase::Queued | Phase::BackingOff { .. } => "restarting",
            Phase::Running => "running",
            Phase::Stopping { .. } => "stopping",
            Phase::Parked { .. } => "parked",
            Phase::Finished => "stopped",
        };
        let mut node = Node {
            name: terms.name.to_string(),
            kind: terms.kind.to_owned(),
            state: state.to_owned(),
            restarts: self.restarts,
            reason: self.reason.clone(),
            children: self.spec.role.children(),
        };
        if let Some(describe) = &terms.describe {
            describe(&mut node);
        }
        node
    }
}
