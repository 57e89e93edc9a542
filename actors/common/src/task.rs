//! Runs a single future, such as one that serves a socket, as a temporary child in the supervision tree.

use std::time::Duration;

use actix::prelude::*;
use canopy_supervisor::{ChildSpec, Shutdown, Supervisor};
use tokio::sync::oneshot;

/// How long a task or a connection has to end by itself, once it has been asked to stop.
pub const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// Completes when the task is asked to stop. The task then has [`SHUTDOWN_GRACE`] to end by itself.
pub type Stopping = oneshot::Receiver<()>;

struct Task(Option<oneshot::Sender<()>>);

impl Actor for Task {
    type Context = Context<Self>;
}

impl Handler<Shutdown> for Task {
    type Result = ();

    fn handle(&mut self, _: Shutdown, _: &mut Context<Self>) {
        self.0.take();
    }
}

/// Starts `work` as a child of `branch`. No other child of `branch` may have the same `name`.
pub fn start<F: Future<Output = ()> + 'static>(
    branch: &Supervisor,
    name: String,
    kind: &'static str,
    work: impl FnOnce(Stopping) -> F + 'static,
) {
    let task = move |context: &mut Context<Task>| {
        let (running, stopping) = oneshot::channel();
        let task = Task(Some(running));
        context.spawn(work(stopping).into_actor(&task).map(|(), _, context| context.stop()));
        task
    };
    let _ =
        branch.start_child(ChildSpec::once(name, kind, task).graceful().deadline(SHUTDOWN_GRACE));
}
