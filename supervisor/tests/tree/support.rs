//! A paused system, and an actor that does as it is told and logs its life.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use canopy_supervisor::{
    ChildSpec, Escalation, Handle, Policy, SendError, Shutdown, Supervisor, WorkerSpec,
};
use tokio::time::{sleep, timeout};

pub const SECOND: Duration = Duration::from_secs(1);

/// Runs `test` on a clock that jumps ahead whenever all tasks wait, so that a hang fails at once.
pub fn paused<T>(test: impl Future<Output = T>) -> T {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().start_paused(true).build().expect("a runtime")
    };
    System::with_tokio_rt(runtime)
        .block_on(async { timeout(Duration::from_hours(24), test).await })
        .expect("the test hung")
}

/// Starts the tree, runs `test`, and stops the tree.
pub fn run(root: &Supervisor, test: impl Future<Output = ()>) {
    assert_eq!(paused(root.run("root", test)), Ok(()));
}

pub fn escalation(root: &Supervisor) -> Escalation {
    paused(root.run("root", pending())).expect_err("nothing asked for a shutdown")
}

pub async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(1)).await;
    }
}

pub fn states(supervisor: &Supervisor) -> Vec<String> {
    supervisor.snapshot().children.into_iter().map(|child| child.state).collect()
}

pub fn park_after(park_after: u32) -> Policy {
    Policy { park_after, ..Policy::default() }
}

/// A worker that never gets as far as starting.
pub fn broken(name: &str) -> WorkerSpec<Probe> {
    ChildSpec::worker(name, "broken", |_| panic!("no luck"))
}

pub async fn crash(handle: &Handle<Probe>) {
    assert_eq!(handle.send(Do(|_, _| panic!("boom"))).await, Err(SendError::Crashed));
}

/// `+a` says that `a` started, `?a` that it got `Shutdown`, and `-a` that it was dropped.
#[derive(Clone, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn push(&self, entry: impl Into<String>) {
        self.0.borrow_mut().push(entry.into());
    }

    pub fn take(&self) -> String {
        self.0.take().join(" ")
    }

    pub fn probe(&self, name: &str) -> Probe {
        Probe { name: name.to_owned(), log: self.clone(), linger: SECOND, hook: |_, _| {} }
    }

    pub fn worker(&self, name: &str) -> WorkerSpec<Probe> {
        self.worker_with(name, |_| {})
    }

    pub fn worker_with(&self, name: &str, tweak: fn(&mut Probe)) -> WorkerSpec<Probe> {
        let (log, own_name) = (self.clone(), name.to_owned());
        ChildSpec::worker(name, "probe", move |_| {
            let mut probe = log.probe(&own_name);
            tweak(&mut probe);
            probe
        })
    }
}

pub struct Probe {
    name: String,
    pub log: Log,
    /// How long it takes to obey `Shutdown`.
    pub linger: Duration,
    /// Called with `started`, `stopped` and `drop`.
    pub hook: fn(&Log, &str),
}

impl Actor for Probe {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.log.push(format!("+{}", self.name));
        (self.hook)(&self.log, "started");
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        (self.hook)(&self.log, "stopped");
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.log.push(format!("-{}", self.name));
        (self.hook)(&self.log, "drop");
    }
}

impl Handler<Shutdown> for Probe {
    type Result = ();

    fn handle(&mut self, _: Shutdown, ctx: &mut Context<Self>) {
        self.log.push(format!("?{}", self.name));
        ctx.run_later(self.linger, |_, ctx| ctx.stop());
    }
}

pub struct Do(pub fn(&mut Probe, &mut Context<Probe>));

pub const PING: Do = Do(|_, _| {});
pub const QUIT: Do = Do(|_, ctx| ctx.stop());

impl Message for Do {
    type Result = ();
}

impl Handler<Do> for Probe {
    type Result = ();

    fn handle(&mut self, Do(action): Do, ctx: &mut Context<Self>) {
        action(self, ctx);
    }
}
