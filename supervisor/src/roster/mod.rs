//! Every decision of one supervisor, as a state machine.
//!
//! It reads no clock and runs no child's code. Whatever might call back into the supervisor, even
//! a destructor, leaves as a [`Step`] or a [`Notice`] and happens once the roster is let go.

mod exits;
mod steps;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::info;

use crate::budget::Budget;
use crate::child::{Child, Id, Origin, Phase};
use crate::role::Outlook;
use crate::{ChildSpec, DuplicateName, Escalation, Node, Strategy, telemetry};

/// What the driver is to do next.
pub(crate) enum Step {
    Start(Id, Rc<ChildSpec>),
    AskToStop(Id),
    Abort(Id),
    /// Nothing, until the roster changes or this time comes.
    Wait(Option<Instant>),
    Finish(Result<(), Escalation>),
}

/// What must follow a change at once, whether or not the supervisor runs.
pub(crate) enum Notice {
    Announce(Rc<ChildSpec>, Outlook),
    Release(Child),
}

enum Mode {
    Idle,
    Running,
    Stopping(Result<(), Escalation>),
}

pub(crate) struct Roster {
    pub name: Rc<str>,
    pub kind: &'static str,
    pub budget: Option<Budget>,
    pub stop_together: bool,
    strategy: Strategy,
    mode: Mode,
    /// The supervisor's own, which its children inherit.
    outlook: Outlook,

    children: BTreeMap<Id, Child>,
    ids: HashMap<Rc<str>, Id>,
    next_id: Id,

    /// The children in [`Phase::Queued`].
    queued: BTreeSet<Id>,
    /// The children whose phase has an expiry, soonest first.
    timers: BTreeSet<(Instant, Id)>,
    /// Live children to stop one at a time, last first.
    stop_in_turn: BTreeSet<Id>,
    /// Live children to ask without waiting for any other.
    stop_now: BTreeSet<Id>,
    notices: VecDeque<Notice>,
}

/// What the application asks for.
impl Roster {
    pub fn new(strategy: Strategy) -> Self {
        Self {
            name: "supervisor".into(),
            kind: "supervisor",
            budget: None,
            stop_together: false,
            strategy,
            mode: Mode::Idle,
            outlook: Outlook::Expected,
            children: BTreeMap::new(),
            ids: HashMap::new(),
            next_id: 0,
            queued: BTreeSet::new(),
            timers: BTreeSet::new(),
            stop_in_turn: BTreeSet::new(),
            stop_now: BTreeSet::new(),
            notices: VecDeque::new(),
        }
    }

    pub fn add(&mut self, spec: ChildSpec, origin: Origin) -> Result<(), DuplicateName> {
        let name = Rc::clone(&spec.terms.name);
        let child = Child::new(spec, origin);
        if self.contains(&name) {
            self.notices.push_back(Notice::Release(child));
            return Err(DuplicateName(name.to_string()));
        }
        telemetry::declare(child.spec.terms.kind);
        let too_late = child.is_on_last_run() && self.outlook != Outlook::Expected;
        let id = self.next_id;
        self.next_id += 1;
        self.ids.insert(name, id);
        self.children.insert(id, child);
        if too_late {
            self.remove(id);
        } else {
            self.renew(id);
        }
        Ok(())
    }

    /// Stops and removes a child, then drops `waiter`.
    pub fn dismiss(&mut self, name: &str, waiter: oneshot::Sender<()>) {
        let Some(&id) = self.ids.get(name) else { return };
        let child = self.child(id);
        child.stop_waiters.push(waiter);
        if child.phase.is_live() {
            self.announce_to(id, Outlook::Stopped);
            self.stop_now.insert(id);
        } else {
            self.remove(id);
        }
    }

    pub fn revive(&mut self, name: &str) {
        let Some(&id) = self.ids.get(name) else { return };
        if matches!(self.child(id).phase, Phase::Parked { .. } | Phase::Finished) {
            info!(supervisor = &*self.name, child = name, "reviving");
            self.renew(id);
            self.stop_group_of(id);
        }
    }

    pub fn nested(&self, name: &str) -> Option<crate::Supervisor> {
        self.children.get(self.ids.get(name)?)?.spec.role.nested()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.ids.contains_key(name)
    }

    pub fn len(&self) -> usize {
        self.children.len()
    }

    pub fn node(&self) -> Node {
        let state = match (&self.mode, &self.outlook) {
            (Mode::Running, _) => "running",
            (Mode::Stopping(_), _) => "stopping",
            (Mode::Idle, Outlook::Expected) => "starting",
            (Mode::Idle, Outlook::Parked(_)) => "parked",
            (Mode::Idle, Outlook::Stopped) => "stopped",
        };
        Node {
            name: self.name.to_string(),
            kind: self.kind.to_owned(),
            state: state.to_owned(),
            children: self.children.values().map(|child| child.node(&self.outlook)).collect(),
            ..Node::default()
        }
    }
}

/// The supervisor's own life.
impl Roster {
    pub fn begin(&mut self) {
        assert!(matches!(self.mode, Mode::Idle), "supervisor {} is already running", self.name);
        self.mode = Mode::Running;
    }

    /// Stops every child, and then finishes with `outcome`. The first outcome stands.
    pub fn wind_down(&mut self, outcome: Result<(), Escalation>) {
        if matches!(self.mode, Mode::Running) {
            self.mode = Mode::Stopping(outcome);
            self.stop_in_turn.extend(live(self.children.iter()));
            if self.stop_together {
                self.stop_now.extend(&self.stop_in_turn);
            }
        }
    }

    /// Forgets the run that just ended. No child may be live any more.
    pub fn reset(&mut self) {
        self.mode = Mode::Idle;
        self.stop_in_turn.clear();
        self.stop_now.clear();
        if let Some(budget) = &mut self.budget {
            budget.refill();
        }
        for id in self.children.keys().copied().collect::<Vec<_>>() {
            if self.child(id).is_on_last_run() {
                self.remove(id);
            } else {
                self.renew(id);
            }
        }
    }

    pub fn announce(&mut self, outlook: &Outlook) {
        self.outlook = outlook.clone();
        let staying = self.children.values().filter(|child| child.stop_waiters.is_empty());
        self.notices
            .extend(staying.map(|child| Notice::Announce(Rc::clone(&child.spec), outlook.clone())));
    }
}

/// Bookkeeping.
impl Roster {
    fn child(&mut self, id: Id) -> &mut Child {
        self.children.get_mut(&id).expect("an id is forgotten along with its child")
    }

    /// The only way to change phase, so that `queued` and `timers` stay true.
    fn enter(&mut self, id: Id, phase: Phase) {
        let expiry = phase.expiry();
        if matches!(phase, Phase::Queued) {
            self.queued.insert(id);
        } else {
            self.queued.remove(&id);
        }
        if let Some(old) = mem::replace(&mut self.child(id).phase, phase).expiry() {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(expiry.map(|expiry| (expiry, id)));
    }

    /// Queues a child with a clean record.
    fn renew(&mut self, id: Id) {
        self.child(id).streak = 0;
        self.enter(id, Phase::Queued);
        self.announce_to(id, self.outlook.clone());
    }

    fn remove(&mut self, id: Id) {
        self.enter(id, Phase::Finished);
        self.announce_to(id, Outlook::Stopped);
        if let Some(child) = self.children.remove(&id) {
            self.ids.remove(&child.spec.terms.name);
            self.notices.push_back(Notice::Release(child));
        }
    }

    fn stop_group_of(&mut self, id: Id) {
        self.stop_in_turn.extend(live(self.children.range(self.strategy.group(id))));
    }

    fn announce_to(&mut self, id: Id, outlook: Outlook) {
        let spec = Rc::clone(&self.child(id).spec);
        self.notices.push_back(Notice::Announce(spec, outlook));
    }
}

fn live<'a>(children: impl Iterator<Item = (&'a Id, &'a Child)>) -> impl Iterator<Item = Id> {
    children.filter(|(_, child)| child.phase.is_live()).map(|(&id, _)| id)
}

/// Never `now` itself, so that even a crash loop without delay yields the thread, and never so far
/// off that the sum overflows.
fn after(now: Instant, delay: Duration) -> Instant {
    const DECADE: Duration = Duration::from_hours(10 * 365 * 24);
    now + delay.clamp(Duration::from_millis(1), DECADE)
}
