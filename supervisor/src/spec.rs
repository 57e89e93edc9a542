//! What a supervisor is told about a child.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler};
use actix::{ActorContext, ActorFutureExt, WrapFuture};

use crate::role::Role;
use crate::worker::Worker;
use crate::{Handle, Node, Policy, Shutdown, Supervisor};

const WORKER_DEADLINE: Duration = Duration::from_secs(5);

/// Which endings call for a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// All of them, even when the actor stops itself.
    Permanent,
    /// A panic or an escalation. A child that stops itself stays in the tree as `stopped`.
    Transient,
    /// None. The child leaves the tree when it ends, and its failure affects no other.
    Temporary,
}

/// How to start, restart and stop one child.
///
/// Its `name` is unique among its siblings. Its `kind` labels [metrics](crate::telemetry), so an
/// application should have few of them.
#[must_use = "a spec does nothing until a supervisor is given it"]
pub struct ChildSpec<R = Box<dyn Role>> {
    pub(crate) terms: ChildSettings,
    pub(crate) role: R,
}

/// A [`ChildSpec`] that still knows its actor's type. It converts into a plain one.
pub type WorkerSpec<A> = ChildSpec<Worker<A>>;

/// The actor of a [`ChildSpec::routine`].
pub struct Routine;

impl Actor for Routine {
    type Context = Context<Self>;
}

type Describe = Box<dyn Fn(&mut Node)>;

pub(crate) struct ChildSettings {
    pub name: Rc<str>,
    pub kind: &'static str,
    pub restart: Restart,
    pub policy: Policy,
    pub deadline: Option<Duration>,
    pub critical: bool,
    pub describe: Option<Describe>,
}

impl ChildSettings {
    fn new(name: String, kind: &'static str, deadline: Option<Duration>) -> Self {
        Self {
            name: name.into(),
            kind,
            restart: Restart::Permanent,
            policy: Policy::default(),
            deadline,
            critical: false,
            describe: None,
        }
    }
}

impl ChildSpec {
    /// An actor, built afresh by `factory` for each run.
    pub fn worker<A: Actor<Context = Context<A>>>(
        name: impl Into<String>,
        kind: &'static str,
        factory: impl FnMut(&mut Context<A>) -> A + 'static,
    ) -> WorkerSpec<A> {
        ChildSpec {
            terms: ChildSettings::new(name.into(), kind, Some(WORKER_DEADLINE)),
            role: Worker {
                factory: RefCell::new(Box::new(factory)),
                handle: Handle::new(),
                send_shutdown: None,
            },
        }
    }

    /// An actor that takes no messages, and runs a fresh `work` from each start. When `work` returns, the
    /// actor has stopped itself, and its [`Restart`] type says what follows.
    pub fn routine<F: Future<Output = ()> + 'static>(
        name: impl Into<String>,
        kind: &'static str,
        mut work: impl FnMut() -> F + 'static,
    ) -> WorkerSpec<Routine> {
        Self::worker(name, kind, move |context: &mut Context<Routine>| {
            context.spawn(work().into_actor(&Routine).map(|(), _, context| context.stop()));
            Routine
        })
    }

    /// A [temporary](Restart::Temporary) actor whose factory gives something away, such as a
    /// socket. Leave it temporary: any second start fails.
    pub fn once<A: Actor<Context = Context<A>>>(
        name: impl Into<String>,
        kind: &'static str,
        factory: impl FnOnce(&mut Context<A>) -> A + 'static,
    ) -> WorkerSpec<A> {
        let mut factory = Some(factory);
        Self::worker(name, kind, move |context| {
            factory.take().expect("a child made by `ChildSpec::once` cannot restart")(context)
        })
        .restart(Restart::Temporary)
    }

    /// A nested supervisor. It fails when it [escalates](crate::Escalation).
    ///
    /// Each run starts all of its children afresh, the dynamic and the parked ones too. Only
    /// temporary children do not carry over.
    pub fn supervisor(
        name: impl Into<String>,
        kind: &'static str,
        supervisor: &Supervisor,
    ) -> Self {
        let terms = ChildSettings::new(name.into(), kind, None);
        supervisor.label(Rc::clone(&terms.name), kind);
        Self { terms, role: Box::new(supervisor.clone()) }
    }
}

impl<R> ChildSpec<R> {
    /// Sets which endings call for a restart. Default: [`Restart::Permanent`].
    pub fn restart(mut self, restart: Restart) -> Self {
        self.terms.restart = restart;
        self
    }

    /// Sets the backoff, and when to park. Default: [`Policy::default`].
    pub fn policy(mut self, policy: Policy) -> Self {
        self.terms.policy = policy;
        self
    }

    /// Sets how long the child may take to stop before it is aborted.
    ///
    /// Default: 5 s for a worker, and none for a supervisor, whose children have their own.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.terms.deadline = Some(deadline);
        self
    }

    /// Makes the supervisor [escalate](crate::Escalation) where it would have parked this child.
    pub fn critical(mut self) -> Self {
        self.terms.critical = true;
        self
    }

    /// Amends this child's node in every snapshot. The function must not change the tree.
    pub fn describe(mut self, describe: impl Fn(&mut Node) + 'static) -> Self {
        self.terms.describe = Some(Box::new(describe));
        self
    }
}

impl<A: Actor<Context = Context<A>>> WorkerSpec<A> {
    /// Keeps `handle` pointed at this child. A handle serves one child at a time.
    pub fn handle(mut self, handle: &Handle<A>) -> Self {
        self.role.handle = handle.clone();
        self
    }

    /// Stops the actor by sending it [`Shutdown`].
    ///
    /// By default it is stopped at once, as if by `ctx.stop()`, and its mail goes unread.
    pub fn graceful(mut self) -> Self
    where
        A: Handler<Shutdown>,
    {
        self.role.send_shutdown = Some(|addr| addr.do_send(Shutdown));
        self
    }
}

impl<A: Actor<Context = Context<A>>> From<WorkerSpec<A>> for ChildSpec {
    fn from(spec: WorkerSpec<A>) -> Self {
        Self { terms: spec.terms, role: Box::new(spec.role) }
    }
}
