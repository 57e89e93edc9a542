//! What Claude runs in the background: commands, subagents and timers.

use std::sync::Arc;

use canopy_wire::event::Severity;
use canopy_wire::json;
use canopy_wire::verbs::{BackgroundTask, TaskKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::notices::quote;
use super::{Claude, control, count, items, owned, text};
use crate::engine::Signal;

/// The script that prints the last `$2` bytes of the output of the task `$1`. It runs on the machine that Claude runs
/// on. Asking Claude for the output would not work in its own interface or for a subagent, and each answer would stay
/// in the journal.
pub const PRINT_OUTPUT: &str = r#"for root in "${CLAUDE_CODE_TMPDIR:-/tmp}" "${TMPDIR:-/tmp}" /tmp; do
    for file in "$root/claude-$(id -u)"/*/*/tasks/"$1".output; do
        [ ! -f "$file" ] || exec tail -c "$2" "$file"
    done
done
exit 1"#;

/// A timer, with what is needed to tell which of several has gone off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Timer {
    /// The timer as clients see it. Until the tool call that sets the timer has returned, its id is that of the call.
    task: BackgroundTask,
    /// When the timer goes off for the last time, in Unix milliseconds.
    ends_at: u64,
}

impl Timer {
    fn new(id: &str, description: String) -> Self {
        let task = BackgroundTask { id: id.into(), kind: TaskKind::Timer, description };
        Self { task, ends_at: u64::MAX }
    }
}

/// Reads a task from Claude's stream or from a hook, which name the same things differently.
fn task(task: &Value) -> BackgroundTask {
    let either = |stream: &str, hook: &str| owned(&task[stream]).or_else(|| owned(&task[hook]));
    let kind = match either("task_type", "type").as_deref() {
        Some("local_bash" | "shell" | "monitor") => TaskKind::Command,
        Some("local_agent" | "subagent") => TaskKind::Subagent,
        _ => TaskKind::Other,
    };
    let id = either("task_id", "id").unwrap_or_default();
    BackgroundTask { id, kind, description: quote(&task["description"]) }
}

pub(super) fn stop(id: &str) -> String {
    control::request("canopy-stop-task", json!({"subtype": "stop_task", "task_id": id}))
}

/// The prompt that has Claude stop a task which canopy cannot stop by itself.
pub fn prompt_to_stop(BackgroundTask { id, kind, description }: &BackgroundTask) -> String {
    match kind {
        TaskKind::Timer => format!("Cancel the timer {id} ({description}), and do nothing else."),
        _ => format!("Stop the background task {id}, and do nothing else."),
    }
}

/// Turns what [`PRINT_OUTPUT`] printed into plain text. For a subagent, that is the end of its transcript.
pub fn readable(printed: &[u8]) -> String {
    let records =
        printed.split(|byte| *byte == b'\n').filter_map(|line| json::parse::<Value>(line).ok());
    let records = Vec::from_iter(records.filter(|record| record["isSidechain"] == true));
    if records.is_empty() {
        // Keep only the text after a line's last carriage return, as a terminal would for a progress bar.
        let last_state = |line: &str| {
            strip_ansi_escapes::strip_str(
                line.trim_end_matches('\r')
                    .rsplit('\r')
                    .next()
                    .unwrap_or(line)
                    .replace('\t', "    "),
            ) + "\n"
        };
        return String::from_utf8_lossy(printed).lines().map(last_state).collect();
    }
    let claude = Claude::blank(Uuid::nil(), "/nowhere".into());
    let said = records.iter().filter(|record| record["type"] == "assistant");
    let step = |block: &Value| match text(&block["type"]) {
        "text" => Some(format!("{}\n", text(&block["text"]))),
        "tool_use" => Some(format!(
            "> {}\n",
            claude.describe("", text(&block["name"]), &block["input"]).title?
        )),
        _ => None,
    };
    said.flat_map(|record| items(&record["message"]["content"])).filter_map(step).collect()
}

impl Claude {
    pub(super) fn tasks_changed(&mut self, line: &Value, _: &mut Vec<Signal>) {
        self.set_tasks(items(&line["tasks"]));
        self.run.background.thinking |= !self.run.subagents.is_empty();
    }

    pub(super) fn set_tasks(&mut self, listed: &[Value]) {
        // Ambient tasks are Claude's own watchers and housekeeping. They may never end, and are not user work.
        let tasks = Vec::from_iter(listed.iter().filter(|it| it["ambient"] != true).map(task));
        let subagents = tasks.iter().filter(|task| task.kind == TaskKind::Subagent);
        self.run.subagents = subagents.map(|task| task.id.clone()).collect();
        self.run.background.tasks = tasks.into();
    }

    pub(super) fn task_ended(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let call = text(&line["tool_use_id"]);
        let status = quote(&line["status"]);
        self.subagent_ended(call, &status, out);
        self.ask_for_total();
        // A task whose tool call is still open runs in the foreground, and the call's result reports its end.
        if line["ambient"] != true && !self.is_open(call) {
            let message = format!("background task {status}: {}", quote(&line["summary"]));
            out.push(Signal::Notice(Severity::Info, message));
        }
        self.forget_abandoned_call(call);
    }

    pub(super) fn note_timer_call(&mut self, id: &str, tool: &str, input: &Value) {
        if matches!(tool, "CronCreate" | "ScheduleWakeup") && input["stop"] != true {
            self.change_timers(|timers| timers.push(Timer::new(id, quote(&input["prompt"]))));
        }
    }

    /// Updates the timers from the result of the tool call `id`. `details` is null if the call failed.
    pub(super) fn note_timer_result(&mut self, id: &str, tool: &str, details: &Value) {
        if tool == "CronDelete" {
            return self.change_timers(|timers| timers.retain(|it| details["id"] != it.task.id));
        }
        let Some(place) = self.run.timers.iter().position(|timer| timer.task.id == id) else {
            return;
        };
        self.change_timers(|timers| {
            let timer = &mut timers[place];
            if let Some(own_id) = owned(&details["id"]) {
                timer.task.id = own_id;
                let schedule = quote(&details["humanSchedule"]);
                timer.task.description = format!("{schedule}: {}", timer.task.description);
                if details["recurring"] == false {
                    timer.ends_at = count(&details["nextFireAt"]);
                }
            } else if details["scheduledFor"].is_number() {
                timer.ends_at = count(&details["scheduledFor"]);
            } else if details.is_null() {
                timers.remove(place);
            }
        });
    }

    /// Updates the timers from their count, which is all that Claude reports. If the count has fallen, the timers that
    /// were due first have gone off.
    pub(super) fn set_timer_count(&mut self, number: usize) {
        const MOST: usize = 100;
        self.change_timers(|timers| {
            timers.sort_by_key(|timer| timer.ends_at);
            timers.drain(..timers.len().saturating_sub(number));
            let unknown =
                |place| Timer::new(&format!("timer-{place}"), "a scheduled prompt".into());
            timers.extend((timers.len()..number.min(MOST)).map(unknown));
        });
    }

    /// Takes the timers from a hook, which lists them in full.
    pub(super) fn set_timers(&mut self, listed: &[Value]) {
        let timer = |it: &Value| {
            Timer::new(
                text(&it["id"]),
                format!("{}: {}", quote(&it["schedule"]), quote(&it["prompt"])),
            )
        };
        self.change_timers(|timers| *timers = listed.iter().map(timer).collect());
    }

    fn change_timers(&mut self, change: impl FnOnce(&mut Vec<Timer>)) {
        change(&mut self.run.timers);
        self.run.background.timers =
            Arc::new(self.run.timers.iter().map(|it| it.task.clone()).collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timer_that_has_gone_off_is_the_earliest_that_does_not_repeat() {
        let mut claude = Claude::blank(Uuid::nil(), "/".into());
        for (id, recurring, at) in [("daily", true, 1), ("late", false, 9), ("soon", false, 2)] {
            claude.note_timer_call("call", "CronCreate", &json!({"prompt": "go"}));
            let details = json!({"id": id, "recurring": recurring, "nextFireAt": at});
            claude.note_timer_result("call", "CronCreate", &details);
        }
        claude.set_timer_count(2);
        let left = Vec::from_iter(claude.run.background.timers.iter().map(|it| &*it.id));
        assert_eq!(left, ["late", "daily"]);
    }

    #[test]
    fn output_loses_its_colours_and_the_earlier_states_of_a_progress_bar() {
        assert_eq!(readable(b"\x1b[32mready\x1b[0m\r\n1%\r99%\n{}\n"), "ready\n99%\n{}\n");
    }
}
