//! Mode, model and effort: what the user chose, what the agent reports, and what it offers.

use std::collections::VecDeque;
use std::sync::Arc;

use canopy_wire::acp::{Selectable, SlashCommand, Update};
use canopy_wire::choices::{Change, is_bypass};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Step;
use crate::launch::{Choices, Launch};

const REFUSALS_KEPT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Setup {
    /// The choices for the next launch. The mode is updated when the agent itself changes it.
    pub choices: Choices,
    pub reported_model: Option<String>,
    pub modes: Arc<[Selectable]>,
    pub models: Arc<[Selectable]>,
    pub efforts: Arc<[Selectable]>,
    pub commands: Arc<[SlashCommand]>,
    pub asked_for_bypass: bool,
    /// Whether the running agent was launched with the ability to bypass permissions.
    pub offers_bypass: bool,
    /// Whether the running agent is allowed to bypass permissions.
    pub may_bypass: bool,
    /// Whether the running agent has been told to stop bypassing permissions, and has not stopped yet.
    pub warned: bool,
    /// How many changes were decided; the next one has this number.
    pub changes: u64,
    /// The changes that the agent has neither accepted nor refused yet, each with its number.
    pub unconfirmed: Vec<(u64, Change)>,
    /// The latest changes that the agent refused, each as its number and the agent's reason.
    pub refusals: VecDeque<(u64, String)>,
}

impl Setup {
    pub fn new(choices: Choices) -> Self {
        Self {
            asked_for_bypass: choices.mode.as_deref().is_some_and(is_bypass),
            choices,
            ..Self::default()
        }
    }

    pub fn model(&self) -> Option<&str> {
        self.reported_model.as_deref().or(self.choices.model.as_deref())
    }

    pub fn bypasses_without_permission(&self) -> bool {
        self.choices.mode.as_deref().is_some_and(is_bypass) && !self.may_bypass
    }

    pub fn launching(&mut self, launch: &Launch) {
        self.choices = launch.choices.clone();
        self.offers_bypass = launch.offers_bypass;
        self.may_bypass = launch.bypass;
        self.warned = false;
    }

    /// Records a change that the agent has yet to confirm, and returns its number.
    pub fn propose(&mut self, change: Change) -> u64 {
        self.warned |= self.bypasses_without_permission();
        self.unconfirmed.push((self.changes, change));
        self.changes += 1;
        self.changes - 1
    }

    pub fn confirm(&mut self, number: u64, refused: Option<String>, step: &mut Step) {
        let Some(place) = self.unconfirmed.iter().position(|(it, _)| *it == number) else { return };
        match (self.unconfirmed.remove(place).1, refused) {
            (change, None) => self.adopt(change, step),
            (_, Some(why)) => {
                self.refusals.truncate(REFUSALS_KEPT - 1);
                self.refusals.push_front((number, why));
            }
        }
    }

    /// Adopts all unconfirmed changes. With no agent running to refuse them, they apply from the next launch.
    pub fn confirm_all(&mut self, step: &mut Step) {
        for (_, change) in std::mem::take(&mut self.unconfirmed) {
            self.adopt(change, step);
        }
    }

    pub fn report_mode(&mut self, mode: String, step: &mut Step) {
        self.warned &= is_bypass(&mode);
        if self.choices.mode.as_ref() != Some(&mode) {
            self.choices.mode = Some(mode.clone());
            step.update(Update::CurrentModeUpdate { current_mode_id: mode });
        }
    }

    pub fn report_model(&mut self, model: String, step: &mut Step) {
        if self.reported_model.as_ref() == Some(&model) {
            return;
        }
        // The model was changed outside canopy, as by a slash command. A relaunch must not undo that.
        if self.reported_model.is_some() && self.choices.model.is_some() {
            self.choices.model = Some(model.clone());
        }
        self.reported_model = Some(model);
        self.announce_options(step);
    }

    pub fn report_effort(&mut self, effort: String, step: &mut Step) {
        if self.choices.effort.as_ref() != Some(&effort) {
            self.adopt(Change::Effort(effort), step);
        }
    }

    pub fn report_commands(&mut self, commands: Vec<SlashCommand>, step: &mut Step) {
        if *self.commands != *commands {
            self.commands = commands.clone().into();
            step.update(Update::AvailableCommandsUpdate { available_commands: commands });
        }
    }

    pub fn adopt(&mut self, change: Change, step: &mut Step) {
        match change {
            Change::Mode(mode) => {
                self.asked_for_bypass |= is_bypass(&mode);
                return self.report_mode(mode, step);
            }
            Change::Model(model) => {
                self.choices.model = Some(model);
                self.reported_model = None;
            }
            Change::Effort(effort) => self.choices.effort = Some(effort),
        }
        self.announce_options(step);
    }

    fn announce_options(&self, step: &mut Step) {
        let option = |id: &str,
                      name: &str,
                      category: &str,
                      current: Option<&str>,
                      offered: &[Selectable]| {
            let current = current?;
            let mut options = offered.to_vec();
            if !options.iter().any(|option| option.value == current) {
                options.push(Selectable { value: current.into(), name: current.into() });
            }
            Some(json!({
                "id": id, "name": name, "category": category, "type": "select",
                "currentValue": current, "options": options,
            }))
        };
        let options = [
            option("model", "Model", "model", self.model(), &self.models),
            option(
                "effort",
                "Effort",
                "thought_level",
                self.choices.effort.as_deref(),
                &self.efforts,
            ),
        ];
        let config_options = options.into_iter().flatten().collect();
        step.update(Update::ConfigOptionUpdate { config_options });
    }
}
