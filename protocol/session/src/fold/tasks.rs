//! The agent's background tasks, as clients list and stop them.

use canopy_wire::acp::Content;
use canopy_wire::verbs::{BackgroundTask, TaskKind};
use canopy_wire::{ErrorCode, Refusal};

use super::{Decision, Session};
use crate::engine::claude::tasks::prompt_to_stop;

impl Session {
    /// The commands, subagents and timers that outlive a turn.
    pub fn tasks(&self) -> impl Iterator<Item = &BackgroundTask> {
        self.background.tasks.iter().chain(&*self.background.timers)
    }

    pub fn task(&self, id: &str) -> Result<&BackgroundTask, Refusal> {
        self.tasks().find(|task| task.id == id).ok_or_else(|| {
            ErrorCode::UnknownTask.because(format!(
                "the task {id:?} has ended, or is mistyped; `canopy tasks` lists those that run"
            ))
        })
    }

    /// Returns the decision that stops a task. Claude has no request that stops a timer, and takes no requests at all
    /// in its own interface, so in those cases the decision queues a prompt that asks it to.
    pub fn stopping_task(&self, id: &str) -> Result<Decision, Refusal> {
        let task = self.task(id)?;
        if task.kind != TaskKind::Timer && !self.runs_in_terminal() {
            return Ok(Decision::StopTask { task_id: id.into() });
        }
        // The prompt's id stays the same until a turn ends, so a second click queues nothing, but a later one can try
        // again.
        let reply_id = format!("stop-task-{id}-{}", self.turns_ended());
        Ok(Decision::Queue {
            reply_id,
            content: [Content::text(prompt_to_stop(task))].into(),
            steer: true,
            at: None,
        })
    }
}
