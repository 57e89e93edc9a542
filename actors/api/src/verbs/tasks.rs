//! Verbs for an agent's background tasks.

use std::time::Duration;

use canopy_common::off_thread;
use canopy_session::engine::claude::tasks::{PRINT_OUTPUT, readable};
use canopy_session::fold::Decision;
use canopy_wire::verbs::{
    BackgroundTasks, ListTasks, ReadTaskOutput, StopTask, TaskKind, TaskStopped, TaskText,
};
use canopy_wire::{ErrorCode, Refusal};

use super::Request;

const MOST_OUTPUT: usize = 256 << 10;
const STOP_TIME: Duration = Duration::from_secs(20);

pub async fn list_tasks(
    request: &Request<'_>,
    list: ListTasks,
) -> Result<BackgroundTasks, Refusal> {
    let session = request.session(&list.session).await?.view().await?.session;
    Ok(BackgroundTasks { tasks: session.tasks().cloned().collect() })
}

pub async fn read_task_output(
    request: &Request<'_>,
    read: ReadTaskOutput,
) -> Result<TaskText, Refusal> {
    let session = request.session(&read.session).await?.view().await?.session;
    let id = &read.task_id;
    let task = session.task(&read.task_id);
    request.release_lane();
    if let Ok(timer) = &task
        && timer.kind == TaskKind::Timer
    {
        return Ok(TaskText { output: format!("{}\n", timer.description), truncated: false });
    }
    // Look for the output only if the id is alphanumeric, because the id becomes part of a path.
    let printed = if id.chars().all(|it| it.is_ascii_alphanumeric()) {
        let place = request.api.sessions.planner.place_of(session.origin()).await?;
        place.run_script(PRINT_OUTPUT, &[id, &MOST_OUTPUT.to_string()]).await?
    } else {
        None
    };
    let printed = match printed {
        Some(printed) => printed,
        // A running task may have printed nothing yet. Any other id is refused.
        None => task.map(|_| Vec::new())?,
    };
    let truncated = printed.len() == MOST_OUTPUT;
    Ok(TaskText { output: off_thread(move || readable(&printed)).await, truncated })
}

pub async fn stop_task(request: &Request<'_>, stop: StopTask) -> Result<TaskStopped, Refusal> {
    let lease = request.session(&stop.session).await?;
    let decision = lease.view().await?.session.stopping_task(&stop.task_id)?;
    let asked_agent = matches!(decision, Decision::Queue { .. });
    lease.propose(decision, None).await?;
    request.release_lane();
    if !asked_agent {
        let gone = lease.until(|session| session.task(&stop.task_id).err());
        let ignored =
            "the agent has not stopped that task; `canopy restart SESSION` ends all of its tasks";
        tokio::time::timeout(STOP_TIME, gone)
            .await
            .map_err(|_| ErrorCode::AgentRefused.because(ignored))??;
    }
    Ok(TaskStopped { asked_agent, ..TaskStopped::default() })
}
