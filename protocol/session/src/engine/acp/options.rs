//! Mode, model and effort, which an ACP agent takes only once its session is open.

use std::sync::Arc;

use canopy_wire::acp::Selectable;
use canopy_wire::choices::{Change, DEFAULT_MODE, is_bypass};
use canopy_wire::event::Severity;
use canopy_wire::{ErrorCode, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Acp, rpc};
use crate::engine::Signal;
use crate::engine::loose::{items, owned, text};
use crate::launch::Launch;

/// The prefix of a change request's id. The change's number follows, or the option's name if the change is
/// part of a launch.
pub const CHANGE: &str = "change-";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Options {
    mode: Arc<Select>,
    model: Arc<Select>,
    effort: Arc<Select>,
    /// The changes that the agent has not answered, each with the suffix of its request id.
    wanted: Vec<(String, Change)>,
    reads_model_list: bool,
    ready: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Select {
    setter: Setter,
    current: Option<String>,
    offered: Vec<Selectable>,
}

/// The request that sets an option.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Setter {
    #[default]
    Mode,
    /// `session/set_model` has left ACP, but it is the only way that Gemini offers.
    Model,
    ConfigOption {
        id: String,
    },
}

impl Select {
    /// Reads a list of options whose fields are named after `noun`, such as `availableModes` and `currentModeId`.
    fn listed(list: &Value, noun: &str, id: &str, setter: Setter) -> Arc<Self> {
        let offered = items(&list[format!("available{noun}s")]).iter();
        let offered = offered.filter_map(|option| selectable(option, id)).collect();
        Self { setter, current: owned(&list[format!("current{noun}Id")]), offered }.into()
    }
}

impl Options {
    pub fn for_launch(Launch { choices, reads_model_list, .. }: &Launch) -> Self {
        let changes = [
            choices.mode.clone().map(Change::Mode),
            choices.model.clone().map(Change::Model),
            choices.effort.clone().map(Change::Effort),
        ];
        Self {
            wanted: changes
                .into_iter()
                .flatten()
                .map(|change| (name_of(&change).into(), change))
                .collect(),
            reads_model_list: *reads_model_list,
            ..Self::default()
        }
    }

    /// The option that `change` sets, and the value to set it to.
    fn resolve(&self, change: &Change) -> Result<(&Select, &str), Refusal> {
        let (select, wanted, code) = match change {
            Change::Mode(mode) => (&self.mode, mode, ErrorCode::InvalidPermissionMode),
            Change::Model(model) => (&self.model, model, ErrorCode::InvalidParams),
            Change::Effort(effort) => (&self.effort, effort, ErrorCode::InvalidParams),
        };
        let values = || select.offered.iter().map(|it| it.value.as_str());
        // In canopy, the mode "default" means one that asks for permission, whatever the agent calls it.
        let asking = || {
            values().find(|mode| {
                matches!(change, Change::Mode(_)) && wanted == DEFAULT_MODE && !is_bypass(mode)
            })
        };
        let value =
            values().chain(select.current.as_deref()).find(|value| value == wanted).or_else(asking);
        value.map(|value| (&**select, value)).ok_or_else(|| {
            let offered = if select.offered.is_empty() {
                "none".into()
            } else {
                values().collect::<Vec<_>>().join(", ")
            };
            code.because(format!(
                "the agent has no {} `{wanted}`; it offers {offered}",
                name_of(change)
            ))
        })
    }

    fn read_config(&mut self, list: &Value) {
        // Iterate in reverse, so that the first option of each category wins.
        for option in items(list).iter().rev().filter(|option| option["type"] != "boolean") {
            // The category is optional, so fall back to the option's id.
            let select = match option["category"].as_str().unwrap_or(text(&option["id"])) {
                "mode" => &mut self.mode,
                "model" => &mut self.model,
                "thought_level" | "effort" => &mut self.effort,
                _ => continue,
            };
            let ungrouped = items(&option["options"])
                .iter()
                .flat_map(|it| it.get("options").map_or(std::slice::from_ref(it), items));
            let offered = ungrouped.filter_map(|it| selectable(it, "value")).collect();
            *select = Select {
                setter: Setter::ConfigOption { id: text(&option["id"]).into() },
                current: owned(&option["currentValue"]),
                offered,
            }
            .into();
        }
    }

    /// Signals the offered and current options. Does nothing until the launch's own changes are applied,
    /// because the agent's defaults would otherwise be taken for the user's choices.
    fn report(&self, out: &mut Vec<Signal>) {
        if self.ready {
            out.extend([
                Signal::Modes(self.mode.offered.clone()),
                Signal::Models(self.model.offered.clone()),
            ]);
            out.push(Signal::Efforts(self.effort.offered.clone()));
            out.extend(self.mode.current.clone().map(Signal::Mode));
            out.extend(self.model.current.clone().map(Signal::Model));
            out.extend(self.effort.current.clone().map(Signal::Effort));
        }
    }
}

fn name_of(change: &Change) -> &'static str {
    match change {
        Change::Mode(_) => "mode",
        Change::Model(_) => "model",
        Change::Effort(_) => "effort",
    }
}

fn selectable(option: &Value, id: &str) -> Option<Selectable> {
    Some(Selectable { value: owned(&option[id])?, name: text(&option["name"]).into() })
}

impl Acp {
    pub(super) fn session_opened(&mut self, result: &Value, out: &mut Vec<Signal>) {
        let options = &mut self.run.options;
        options.mode = Select::listed(&result["modes"], "Mode", "id", Setter::Mode);
        if options.reads_model_list {
            options.model = Select::listed(&result["models"], "Model", "modelId", Setter::Model);
        }
        options.read_config(&result["configOptions"]);
        self.make_next_change(out);
    }

    /// Sends the launch's next change, or signals that the agent is ready. Changes go one at a time, because
    /// the model decides which efforts are available.
    fn make_next_change(&mut self, out: &mut Vec<Signal>) {
        while let Some((tag, change)) = self.run.options.wanted.first().cloned() {
            match self.run.options.resolve(&change) {
                Ok((select, value)) if select.current.as_deref() == Some(value) => {
                    self.settle(&tag, Ok(()), out)
                }
                Ok((select, value)) => {
                    return self.run.auto_replies.push(self.set(&tag, select, value));
                }
                // An agent without modes has only the default.
                Err(_) if change == Change::Mode(DEFAULT_MODE.into()) => {
                    self.settle(&tag, Ok(()), out)
                }
                Err(refusal) => self.settle(&tag, Err(refusal.message), out),
            }
        }
        self.run.options.ready = true;
        self.run.options.report(out);
        out.push(Signal::Ready);
    }

    fn set(&self, tag: &str, select: &Select, value: &str) -> String {
        let (method, mut params) = match &select.setter {
            Setter::Mode => ("session/set_mode", json!({"modeId": value})),
            Setter::Model => ("session/set_model", json!({"modelId": value})),
            Setter::ConfigOption { id } => {
                ("session/set_config_option", json!({"configId": id, "value": value}))
            }
        };
        params["sessionId"] = json!(self.run.session_id);
        rpc::request(&format!("{CHANGE}{tag}"), method, params)
    }

    /// Checks that the agent offers `change`, if its options are known yet. The request itself is sent as an
    /// automatic reply, because it may have to wait for the session to open.
    pub(super) fn check_change(&self, change: &Change) -> Result<(), Refusal> {
        if self.run.options.ready { self.run.options.resolve(change).map(drop) } else { Ok(()) }
    }

    pub(super) fn change_sent(&mut self, number: u64, change: &Change, out: &mut Vec<Signal>) {
        self.run.options.wanted.push((number.to_string(), change.clone()));
        if !self.run.options.ready {
            return;
        }
        match self.run.options.resolve(change) {
            Ok((select, value)) => {
                self.run.auto_replies.push(self.set(&number.to_string(), select, value))
            }
            Err(refusal) => self.settle(&number.to_string(), Err(refusal.message), out),
        }
    }

    pub(super) fn changed(
        &mut self,
        tag: &str,
        outcome: Result<&Value, &Value>,
        out: &mut Vec<Signal>,
    ) {
        let options = &mut self.run.options;
        let Some((_, change)) = options.wanted.iter().find(|(it, _)| it == tag).cloned() else {
            return;
        };
        if let Ok(result) = outcome {
            let value = options.resolve(&change).ok().map(|(_, value)| value.to_owned());
            let select = match change {
                Change::Mode(_) => &mut options.mode,
                Change::Model(_) => &mut options.model,
                Change::Effort(_) => &mut options.effort,
            };
            Arc::make_mut(select).current = value;
            options.read_config(&result["configOptions"]);
        }
        self.settle(tag, outcome.map(drop).map_err(rpc::explain), out);
        if self.run.options.ready {
            self.run.options.report(out)
        } else {
            self.make_next_change(out)
        }
    }

    fn settle(&mut self, tag: &str, outcome: Result<(), String>, out: &mut Vec<Signal>) {
        self.run.options.wanted.retain(|(it, _)| it != tag);
        out.extend(match (tag.parse(), outcome) {
            (Ok(number), outcome) => Some(Signal::Changed { number, refused: outcome.err() }),
            (Err(_), Ok(())) => None,
            // In the wrong mode, the agent might act without asking where the user wanted to be asked.
            (Err(_), Err(why)) if tag == "mode" => Some(Signal::Unusable(why)),
            (Err(_), Err(why)) => Some(Signal::Notice(Severity::Warning, why)),
        });
    }

    pub(super) fn options_updated(&mut self, update: &Value, out: &mut Vec<Signal>) {
        let options = &mut self.run.options;
        if let Some(mode) = owned(&update["currentModeId"]) {
            Arc::make_mut(&mut options.mode).current = Some(mode);
        }
        options.read_config(&update["configOptions"]);
        options.report(out);
    }
}
