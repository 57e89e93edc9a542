//! The application's way into a supervisor.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::budget::Budget;
use crate::child::Origin;
use crate::driver::Driver;
use crate::role::{Instance, Outlook, Role};
use crate::roster::{Notice, Roster, Step};
use crate::{ChildSpec, DuplicateName, Escalation, Node, Strategy};

/// Starts, watches, restarts and stops a list of children.
///
/// It does nothing until it is [run](Self::run) as the root or [nested](ChildSpec::supervisor) in
/// one that runs. Clones refer to the same supervisor and stay good across its restarts. Any
/// method may be called from a child, even from its factory or destructor.
#[derive(Clone)]
pub struct Supervisor(Rc<Shared>);

struct Shared {
    roster: RefCell<Roster>,
    /// Wakes the driver, while that waits.
    waker: Cell<Option<Waker>>,
}

impl Supervisor {
    /// Makes a supervisor with no children and no budget.
    pub fn new(strategy: Strategy) -> Self {
        Self(Rc::new(Shared {
            roster: RefCell::new(Roster::new(strategy)),
            waker: Cell::new(None),
        }))
    }

    /// Allows `intensity` restarts in `period`. Past that, the child that has failed most is parked or, if
    /// it is [critical](ChildSpec::critical), the supervisor [escalates](Escalation).
    ///
    /// A failure counts once, however many siblings restart with it. Those of dynamic children do
    /// not count, unless the child is [critical](ChildSpec::critical): each answers to its own
    /// policy, so that a few bad ones cannot bring down a thousand good ones.
    #[must_use]
    pub fn budget(self, intensity: usize, period: Duration) -> Self {
        self.update(|roster| roster.budget = Some(Budget::new(intensity, period)));
        self
    }

    /// When this supervisor stops, asks all children at once instead of waiting for each in turn.
    ///
    /// This suits a pool of independent children, whose deadlines would otherwise add up.
    #[must_use]
    pub fn stop_together(self) -> Self {
        self.update(|roster| roster.stop_together = true);
        self
    }

    /// Adds a static child, which starts after those added before it and stops before them.
    ///
    /// # Panics
    ///
    /// If the name is taken.
    #[must_use]
    #[track_caller]
    pub fn child(self, spec: impl Into<ChildSpec>) -> Self {
        if let Err(error) = self.add(spec.into(), Origin::Static) {
            panic!("{error}");
        }
        self
    }

    /// Adds a dynamic child, last in the order.
    ///
    /// The child is in the tree, and its handle takes messages, when this returns. Its factory runs
    /// later, on the supervisor's task. A supervisor that is parked or told to stop keeps the child
    /// for its next run, or drops it if it is temporary.
    pub fn start_child(&self, spec: impl Into<ChildSpec>) -> Result<(), DuplicateName> {
        self.add(spec.into(), Origin::Dynamic)
    }

    /// Stops a child, within its deadline, and removes it. Its siblings are left alone.
    ///
    /// The stop begins with the call and goes on if the future is dropped. When the future is
    /// ready, the child has been dropped and its name is free. An unknown name is ready at once.
    pub fn stop_child(&self, name: &str) -> impl Future<Output = ()> + use<> {
        let (waiter, gone) = oneshot::channel();
        self.update(|roster| roster.dismiss(name, waiter));
        async move { gone.await.unwrap_or_default() }
    }

    /// Restarts a child that is parked or has finished, with no delay and its streak forgotten.
    ///
    /// Siblings restart with it as the strategy says. Any other child is left as it is.
    pub fn revive(&self, name: &str) {
        self.update(|roster| roster.revive(name));
    }

    /// [Revives](Self::revive) each child on the way down to a descendant, and that descendant.
    pub fn revive_path(&self, path: &[impl AsRef<str>]) {
        let Some((name, below)) = path.split_first() else { return };
        self.revive(name.as_ref());
        let nested = self.0.roster.borrow().nested(name.as_ref());
        if let Some(nested) = nested {
            nested.revive_path(below);
        }
    }

    /// Whether there is a child of this name, in any state.
    pub fn contains(&self, name: &str) -> bool {
        self.0.roster.borrow().contains(name)
    }

    /// The number of direct children, in any state.
    pub fn len(&self) -> usize {
        self.0.roster.borrow().len()
    }

    /// Whether there are no children.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tree from here down. No child is asked, so a stuck one cannot hold it up.
    ///
    /// This supervisor's own restarts and reason are its parent's to tell, and are left empty.
    pub fn snapshot(&self) -> Node {
        self.0.roster.borrow().node()
    }

    /// Runs the tree from this root, until `shutdown` is ready or an escalation arrives.
    ///
    /// Either way, all children have stopped, in reverse order, when it returns. Dropping the
    /// future aborts them instead.
    ///
    /// # Panics
    ///
    /// If this supervisor is already running, or outside an [`actix::System`].
    pub async fn run(
        &self,
        name: impl Into<String>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Escalation> {
        let mut driver = Driver::new(self);
        let _root = Root::new(self, name.into());
        tokio::select! {
            biased;
            outcome = poll_fn(|cx| driver.poll_outcome(cx)) => return outcome,
            () = shutdown => {}
        }
        self.announce(&Outlook::Stopped);
        driver.ask_to_stop();
        poll_fn(|cx| driver.poll_outcome(cx)).await
    }

    fn add(&self, spec: ChildSpec, origin: Origin) -> Result<(), DuplicateName> {
        self.update(|roster| roster.add(spec, origin))
    }

    pub(crate) fn label(&self, name: Rc<str>, kind: &'static str) {
        self.update(|roster| (roster.name, roster.kind) = (name, kind));
    }

    /// Changes the roster, then acts on its notices with the roster let go.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let result = change(&mut self.0.roster.borrow_mut());
        if let Some(waker) = self.0.waker.take() {
            waker.wake();
        }
        let next_notice = || self.0.roster.borrow_mut().next_notice();
        while let Some(notice) = next_notice() {
            match notice {
                Notice::Announce(spec, outlook) => spec.role.announce(&outlook),
                Notice::Release(child) => drop(child),
            }
        }
        result
    }

    pub(crate) fn next_step(&self, waker: &Waker) -> Step {
        let step = self.0.roster.borrow_mut().next_step(Instant::now());
        if matches!(step, Step::Wait(_)) {
            self.0.waker.set(Some(waker.clone()));
        }
        step
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.0.roster.borrow().name;
        f.debug_struct("Supervisor").field("name", name).finish_non_exhaustive()
    }
}

/// Stands in for the parent that a root lacks, so that no sender waits on a tree that has ended.
struct Root<'a>(&'a Supervisor);

impl<'a> Root<'a> {
    fn new(supervisor: &'a Supervisor, name: String) -> Self {
        supervisor.label(name.into(), "supervisor");
        supervisor.announce(&Outlook::Expected);
        Self(supervisor)
    }
}

impl Drop for Root<'_> {
    fn drop(&mut self) {
        self.0.announce(&Outlook::Stopped);
    }
}
