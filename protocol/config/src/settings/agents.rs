//! `[agents.NAME]`, and the agents that need no table.

use canopy_wire::choices::Protocol;
use canopy_wire::environment::Environment;
use serde::Deserialize;

const BUILT_IN: &[(&str, Protocol, &[&str])] = &[
    ("claude", Protocol::Claude, &["claude"]),
    ("gemini", Protocol::Acp, &["gemini", "--acp"]),
    ("codex", Protocol::Acp, &["codex-acp"]),
    ("vscode", Protocol::Vscode, &["node"]),
];

pub(super) fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(name, ..)| *name)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub protocol: Protocol,
    pub command: CommandLine,
    pub env: Environment,
    /// The folder of the VS Code extension to run, as written in the settings.
    pub extension: Option<String>,
}

/// A program and its arguments. They are run directly, not through a shell.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct CommandLine {
    pub program: String,
    pub args: Vec<String>,
}

impl TryFrom<toml::Value> for CommandLine {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let mut words = Vec::<String>::deserialize(value).unwrap_or_default().into_iter();
        let program = words.next().filter(|program| !program.is_empty());
        let mut program =
            program.ok_or(r#"a command is a list of words, such as ["claude", "--verbose"]"#)?;
        // Rewrite `$HOME` as `~`, the only spelling of the home folder that works on an SSH host.
        super::shell_syntax::replace_home(&mut program, "~");
        Ok(Self { program, args: words.collect() })
    }
}

/// An `[agents.NAME]` table as written. A built-in agent's table may omit any key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    protocol: Option<Protocol>,
    command: Option<CommandLine>,
    #[serde(deserialize_with = "super::shell_syntax::variables")]
    env: Environment,
    extension: Option<String>,
}

impl Table {
    pub(super) fn resolve(&self, name: &str) -> Result<Agent, String> {
        let built_in = BUILT_IN.iter().find(|(known, ..)| *known == name);
        let protocol = self.protocol.or(built_in.map(|(_, protocol, _)| *protocol));
        let protocol = protocol.ok_or_else(|| {
            format!(r#"[agents.{name}] needs a protocol: "claude", "acp" or "vscode""#)
        })?;
        let usual: &[&str] = match (built_in, protocol) {
            (Some((_, usual, words)), _) if *usual == protocol => words,
            (_, Protocol::Claude) => &["claude"],
            (_, Protocol::Vscode) => &["node"],
            (_, Protocol::Acp) => &[],
        };
        if self.extension.is_some() && protocol != Protocol::Vscode {
            return Err(format!(
                r#"[agents.{name}] has an extension, which needs protocol = "vscode""#
            ));
        }
        let usual = usual.split_first().map(|(program, args)| CommandLine {
            program: program.to_string(),
            args: args.iter().map(ToString::to_string).collect(),
        });
        let command = self
            .command
            .clone()
            .or(usual)
            .ok_or_else(|| format!("[agents.{name}] needs a command"))?;
        Ok(Agent { protocol, command, env: self.env.clone(), extension: self.extension.clone() })
    }
}
