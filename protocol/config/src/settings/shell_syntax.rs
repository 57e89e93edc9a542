//! Handles the shell syntax that people write in settings although no shell reads them: `~`, `$HOME` and
//! `$PATH`.

use std::collections::BTreeMap;

use canopy_wire::environment::{Environment, HOME};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Agent, Settings};

/// Replaces a leading `~` or `$HOME` in `word`. This works on text, not a path, so that nothing else changes.
pub(super) fn replace_home(word: &mut String, home: &str) {
    let mut rests = HOME.iter().filter_map(|name| word.strip_prefix(name));
    if let Some(rest) = rests.find(|rest| rest.is_empty() || rest.starts_with('/')) {
        *word = format!("{home}{rest}");
    }
}

impl Settings {
    /// Expands the home folder in the arguments and variables of this machine's programs. Settings that are
    /// known to be paths are expanded where they are used, and an SSH host has its own home folder.
    pub(super) fn expand_home_in_words(&mut self, home: &str) {
        self.agents_home = Some(home.into());
        let mut words: Vec<&mut String> = Vec::new();
        for worker in self.workers.values_mut() {
            words.extend(worker.command.args.iter_mut().chain(worker.env.0.values_mut()));
        }
        words.extend(self.providers.values_mut().flat_map(|it| it.get_mut().env.0.values_mut()));
        let commands = self.worktrees.setup.values_mut().chain(self.worktrees.check.values_mut());
        words.extend(commands.flat_map(|command| &mut command.args));
        words.into_iter().for_each(|word| replace_home(word, home));
    }

    pub(super) fn with_home(&self, mut agent: Agent) -> Agent {
        if let Some(home) = &self.agents_home {
            let words = agent.command.args.iter_mut().chain(agent.env.0.values_mut());
            words.for_each(|word| replace_home(word, home));
        }
        agent
    }

    /// These settings for use on an SSH host: `~` in an agent's table is not expanded to this machine's home.
    pub fn for_a_host(&self) -> Self {
        Self { agents_home: None, ..self.clone() }
    }
}

/// Deserializes an `env` table. Errors never quote a value, which may be a secret.
pub(super) fn variables<'de, D: Deserializer<'de>>(input: D) -> Result<Environment, D::Error> {
    let variables = BTreeMap::<String, String>::deserialize(input).map_err(|_| {
        Error::custom(r#"env is a table of values in quotes, such as { PORT = "8080" }"#)
    })?;
    match variables.iter().find(|(name, value)| refers_to_a_variable(name, value)) {
        Some((name, _)) => Err(Error::custom(format!(
            "the value of {name} names a variable, and no shell is there to expand it; write it out, or export it in your shell's profile"
        ))),
        None => Ok(Environment(variables)),
    }
}

/// Whether `value` expects a shell to expand a variable. A password may contain a `$`, so only the two certain cases
/// count: `A = "$B"` and `A = "x:$A"`.
fn refers_to_a_variable(name: &str, value: &str) -> bool {
    let value = value.replace(['{', '}'], "");
    let is_another = |other: &str| {
        other.starts_with(|it: char| it.is_ascii_uppercase())
            && other.chars().all(|it| matches!(it, 'A'..='Z' | '0'..='9' | '_'))
            && other != "HOME"
    };
    value.strip_prefix('$').is_some_and(is_another)
        || (name != "HOME"
            && value.split([':', ' ']).any(|part| part.strip_prefix('$') == Some(name)))
}
