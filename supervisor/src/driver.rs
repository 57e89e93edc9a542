//! One run of a supervisor: carries out the roster's steps, with real tasks and a real clock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::child::Id;
use crate::role::{Exit, Instance, Outlook, Role};
use crate::roster::{Roster, Step};
use crate::task::Task;
use crate::{ChildSpec, Escalation, Node, Supervisor};

/// Dropping it aborts the children that still run, last first.
pub(crate) struct Driver {
    running: Rc<Running>,
    /// Set only while a backoff or a deadline is pending.
    timer: Option<Pin<Box<Sleep>>>,
}

/// The part of a run that its children report back to.
struct Running {
    supervisor: Supervisor,
    tasks: RefCell<BTreeMap<Id, Task>>,
}

impl Driver {
    pub fn new(supervisor: &Supervisor) -> Self {
        supervisor.update(Roster::begin);
        let running = Running { supervisor: supervisor.clone(), tasks: RefCell::default() };
        Self { running: Rc::new(running), timer: None }
    }

    pub fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Escalation>> {
        loop {
            match self.running.supervisor.next_step(cx.waker()) {
                Step::Start(id, spec) => self.start(id, &spec),
                Step::AskToStop(id) => self.running.tasks.borrow()[&id].ask_to_stop(),
                Step::Abort(id) => {
                    self.running.retire(id, Exit::Failed("aborted at its deadline".to_owned()));
                }
                Step::Wait(Some(until)) => {
                    let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(until)));
                    timer.as_mut().reset(until);
                    ready!(timer.as_mut().poll(cx));
                }
                Step::Wait(None) => {
                    self.timer = None;
                    return Poll::Pending;
                }
                Step::Finish(outcome) => return Poll::Ready(outcome),
            }
        }
    }

    fn start(&self, id: Id, spec: &ChildSpec) {
        let running = Rc::clone(&self.running);
        match Task::start(&*spec.role, move |exit| running.retire(id, exit)) {
            Ok(task) => drop(self.running.tasks.borrow_mut().insert(id, task)),
            Err(exit) => self.running.retire(id, exit),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.running.tasks.take().into_values().rev().for_each(drop);
        self.running.supervisor.update(Roster::reset);
    }
}

impl Running {
    fn retire(&self, id: Id, exit: Exit) {
        let task = self.tasks.borrow_mut().remove(&id);
        drop(task);
        self.supervisor.update(|roster| roster.handle_exit(id, exit, Instant::now()));
    }
}

impl Instance for Driver {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Exit> {
        self.poll_outcome(cx).map(|outcome| match outcome {
            Ok(()) => Exit::Normal,
            Err(escalation) => Exit::Failed(escalation.to_string()),
        })
    }

    fn ask_to_stop(&mut self) {
        self.running.supervisor.update(|roster| roster.wind_down(Ok(())));
    }
}

impl Role for Supervisor {
    fn start(&self) -> Box<dyn Instance> {
        Box::new(Driver::new(self))
    }

    fn announce(&self, outlook: &Outlook) {
        self.update(|roster| roster.announce(outlook));
    }

    fn nested(&self) -> Option<Supervisor> {
        Some(self.clone())
    }

    fn children(&self) -> Vec<Node> {
        self.snapshot().children
    }
}
