//! Runs one run of a child, and contains its panics.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use tokio::task::{AbortHandle, spawn_local};

use crate::role::{Exit, Instance, Role};

/// A running child. Dropping it aborts the child there and then.
pub(crate) struct Task {
    /// Shared with the tokio task and not owned by it, because tokio drops an aborted task some
    /// time later, and a successor may need the socket or lock that this child holds.
    stage: Rc<RefCell<Stage>>,
    abort: AbortHandle,
}

struct Stage {
    instance: Option<Box<dyn Instance>>,
    waker: Waker,
}

impl Task {
    /// Starts a child, and later calls `on_exit` unless it is aborted. A child that ends while
    /// starting is reported as `Err` instead.
    pub fn start(role: &dyn Role, on_exit: impl FnOnce(Exit) + 'static) -> Result<Self, Exit> {
        let instance = Some(contain(|| role.start())?);
        let mut stage = Stage { instance, waker: Waker::noop().clone() };
        // Polling here is what orders the start, all the way down a subtree. No wake-up is lost,
        // since the new task polls again.
        if let Poll::Ready(exit) = stage.poll(&mut Context::from_waker(Waker::noop())) {
            return Err(exit);
        }
        let stage = Rc::new(RefCell::new(stage));
        let shared = Rc::clone(&stage);
        let task = spawn_local(async move {
            on_exit(std::future::poll_fn(|cx| shared.borrow_mut().poll(cx)).await);
        });
        Ok(Self { stage, abort: task.abort_handle() })
    }

    pub fn ask_to_stop(&self) {
        let mut stage = self.stage.borrow_mut();
        if let Some(instance) = &mut stage.instance {
            instance.ask_to_stop();
        }
        stage.waker.wake_by_ref();
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.abort.abort();
        self.stage.borrow_mut().clear();
    }
}

impl Stage {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Exit> {
        let Some(instance) = &mut self.instance else { return Poll::Pending };
        self.waker.clone_from(cx.waker());
        let poll = contain(|| instance.poll(cx)).unwrap_or_else(Poll::Ready);
        if poll.is_ready() {
            self.clear();
        }
        poll
    }

    /// Drops the child outside any unwinding, where a second panic would abort the process.
    fn clear(&mut self) {
        if let Err(Exit::Failed(reason)) = contain(|| drop(self.instance.take())) {
            tracing::warn!(reason, "a child's destructor failed");
        }
    }
}

/// Unwind safety holds because a child that panicked is only ever dropped.
fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Exit> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|payload| Exit::Failed(format!("panicked: {}", message(&*payload))))
}

fn message(payload: &dyn Any) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
