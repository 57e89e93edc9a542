//! Mode, model and effort, in both of ACP's forms: `modes` and config options. An editor that knows
//! config options ignores `modes` and treats each list of options as complete, so every list
//! includes the mode.

use canopy_wire::Snapshot;
use canopy_wire::acp::Selectable;
use serde_json::{Value, json};

pub const MODE: &str = "mode";
pub const MODEL: &str = "model";
pub const EFFORT: &str = "effort";
/// The value shown while the agent uses its own default, since an option must have a value.
pub const UNSET: &str = "default";

#[derive(Clone, Default, PartialEq)]
pub struct Options {
    mode: Select,
    model: Select,
    effort: Select,
}

#[derive(Clone, Default, PartialEq)]
struct Select {
    current_value: Option<String>,
    options: Vec<Selectable>,
}

impl Select {
    /// Returns the current value and choices that include it, or `None` if the agent has no such
    /// setting.
    fn shown(&self) -> Option<(&str, Vec<Selectable>)> {
        let value = self.current_value.as_deref().unwrap_or(UNSET);
        let mut choices = Some(self.options.clone()).filter(|choices| !choices.is_empty())?;
        if !choices.iter().any(|choice| choice.value == value) {
            choices.insert(0, Selectable { value: value.into(), name: value.into() });
        }
        Some((value, choices))
    }
}

impl Options {
    pub fn of(state: &Snapshot) -> Self {
        let select = |current: &Option<String>, options: &[Selectable]| Select {
            current_value: current.clone(),
            options: options.to_vec(),
        };
        Self {
            mode: select(&state.mode, &state.modes),
            model: select(&state.model, &state.models),
            effort: select(&state.effort, &state.efforts),
        }
    }

    pub fn is_unset(&self, id: &str) -> bool {
        self.all().iter().any(|(it, .., select)| *it == id && select.current_value.is_none())
    }

    pub fn config(&self) -> Vec<Value> {
        let describe = |(id, name, category, select): (&str, &str, &str, &Select)| {
            let (value, choices) = select.shown()?;
            Some(json!({
                "id": id, "name": name, "category": category, "type": "select",
                "currentValue": value, "options": choices,
            }))
        };
        self.all().into_iter().filter_map(describe).collect()
    }

    /// The result of `session/new`, `session/load` and `session/resume`.
    pub fn result(&self) -> Value {
        let mut result = json!({"configOptions": self.config()});
        if let Some((current, modes)) = self.mode.shown() {
            let modes: Vec<_> =
                modes.iter().map(|it| json!({"id": it.value, "name": it.name})).collect();
            result["modes"] = json!({"currentModeId": current, "availableModes": modes});
        }
        result
    }

    fn all(&self) -> [(&str, &str, &str, &Select); 3] {
        [
            (MODE, "Mode", "mode", &self.mode),
            (MODEL, "Model", "model", &self.model),
            (EFFORT, "Effort", "thought_level", &self.effort),
        ]
    }
}
