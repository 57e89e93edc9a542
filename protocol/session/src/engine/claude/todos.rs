//! Claude's to-do list as an ACP plan.

use std::sync::Arc;

use canopy_wire::acp::{PlanEntry, PlanStatus, Update};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{items, owned, text};

/// The to-do list. Each entry is paired with Claude's id for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Todos(Arc<Vec<(String, PlanEntry)>>);

pub(super) fn is_todo_tool(name: &str) -> bool {
    matches!(name, "TodoWrite" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet")
}

impl Todos {
    /// Applies a successful call of a to-do tool. Returns the whole plan if it changed.
    pub fn apply(&mut self, tool: &str, input: &Value, result: &Value) -> Option<Update> {
        let mut list = self.0.to_vec();
        match tool {
            "TodoWrite" => list = items(&input["todos"]).iter().map(entry).collect(),
            "TaskList" => list = items(&result["tasks"]).iter().map(entry).collect(),
            "TaskCreate" => list.push(entry(&result["task"])),
            "TaskUpdate" if result["success"] == false => {}
            "TaskUpdate" if input["status"] == "deleted" => {
                list.retain(|(id, _)| *id != input["taskId"])
            }
            "TaskUpdate" => {
                let (_, entry) = list.iter_mut().find(|(id, _)| *id == input["taskId"])?;
                entry.status = PlanStatus::deserialize(&input["status"]).unwrap_or(entry.status);
                entry.content = owned(&input["subject"]).unwrap_or_else(|| entry.content.clone());
            }
            _ => {}
        }
        self.replace(list)
    }

    pub fn clear(&mut self) -> Option<Update> {
        self.replace(Vec::new())
    }

    fn replace(&mut self, list: Vec<(String, PlanEntry)>) -> Option<Update> {
        if list == *self.0 {
            return None;
        }
        self.0 = list.into();
        Some(Update::Plan { entries: self.0.iter().map(|(_, entry)| entry.clone()).collect() })
    }
}

fn entry(todo: &Value) -> (String, PlanEntry) {
    let content = owned(&todo["subject"]).unwrap_or_else(|| text(&todo["content"]).into());
    let status = PlanStatus::deserialize(&todo["status"]).unwrap_or(PlanStatus::Pending);
    (text(&todo["id"]).into(), PlanEntry { content, priority: "medium".into(), status })
}
