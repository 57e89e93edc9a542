//! A session's background tasks.

use canopy_wire::verbs::{BackgroundTask, TaskStopped, TaskText};

use crate::text::{Line, Tone};

pub const NONE: &str = "nothing runs in the background";

/// A line for each task: its id, its kind and what it is for.
pub fn list(tasks: &[BackgroundTask]) -> Vec<Line> {
    let width = tasks.iter().map(|task| task.id.len()).max().unwrap_or(0);
    let line = |task: &BackgroundTask| {
        Line::new(Tone::Accent, format!("{:<width$}  ", task.id))
            .and(Tone::Dim, format!("{:<10}", task.kind.name()))
            .and(Tone::Plain, task.description.replace('\n', " "))
            .clipped()
    };
    tasks.iter().map(line).collect()
}

pub fn remark_on(text: &TaskText) -> Option<&'static str> {
    if text.output.is_empty() {
        return Some("the task has printed nothing yet");
    }
    text.truncated.then_some("the start of the output is left out")
}

pub fn output(text: &TaskText) -> Vec<Line> {
    let remark = remark_on(text).map(|remark| Line::new(Tone::Dim, remark));
    remark.into_iter().chain(text.output.lines().map(|line| Line::new(Tone::Plain, line))).collect()
}

pub fn outcome(stopped: &TaskStopped) -> &'static str {
    match stopped.asked_agent {
        true => "only the agent can stop that task, so it was sent a prompt that tells it to",
        false => "the task was stopped",
    }
}

/// The hint below the prompt box, which counts the tasks and names the command that lists them.
pub fn hint(tasks: &[BackgroundTask]) -> String {
    format!("{} in the background (/tasks)", tasks.len())
}
