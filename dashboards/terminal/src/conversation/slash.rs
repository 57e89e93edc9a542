//! The slash commands that canopy keeps for itself. All others are the agent's.

use canopy_wire::Snapshot;
use canopy_wire::acp::Selectable;
use canopy_wire::choices::Change;

use super::Exit;
use super::command_queue::Command;
use crate::text::{Line, Tone};

const COMMANDS: [(&str, &str); 10] = [
    ("mode", "[MODE] Show or set the permission mode"),
    ("model", "[MODEL] Show or set the model"),
    ("effort", "[LEVEL] Show or set how hard the model thinks"),
    ("steer", "TEXT Add to the running turn, without waiting for its end"),
    ("queue", "[resume|steer|clear] Show, run or withdraw the prompts that wait"),
    ("recap", "Say where things stand, without adding to the conversation"),
    ("rename", "TITLE Give the session a title"),
    ("stop", "Stop the agent and leave; the conversation is kept"),
    ("detach", "Leave; the agent works on"),
    ("help", "Show these commands and the keys"),
];

const KEYS: [(&str, &str); 6] = [
    ("Enter", "Send; during a turn, queue"),
    ("Ctrl-J", "New line (also Alt-Enter, or \\ and Enter)"),
    ("↑ ↓", "Earlier prompts"),
    ("Tab", "Complete a /command, the agent's too"),
    ("Ctrl-C", "Cancel the turn, or else clear the draft"),
    ("Ctrl-D", "Detach"),
];

#[derive(Debug, PartialEq)]
pub(super) enum Intent {
    Send(Vec<Command>),
    Show(Vec<Line>),
    Leave(Exit),
}

pub(super) fn interpret(text: &str, session: &Snapshot) -> Intent {
    let (word, rest) =
        text.trim_end().split_once(char::is_whitespace).unwrap_or((text.trim_end(), ""));
    let show = |text: &str| Intent::Show(vec![Line::new(Tone::Dim, text)]);
    let command = match (word, rest.trim()) {
        ("/mode", "") => return Intent::Show(setting("mode", &session.mode, &session.modes)),
        ("/model", "") => return Intent::Show(setting("model", &session.model, &session.models)),
        ("/effort", "") => return Intent::Show(setting("effort", &session.effort, &[])),
        ("/mode", mode) => Command::Change(Change::Mode(mode.into())),
        ("/model", model) => Command::Change(Change::Model(model.into())),
        ("/effort", effort) => Command::Change(Change::Effort(effort.into())),
        ("/steer", "") => return show("/steer needs the text to add"),
        ("/steer", text) => Command::Prompt { text: text.into(), steer: true },
        ("/recap", "") => Command::Recap,
        ("/rename", "") => return show("/rename needs a title"),
        ("/rename", title) => Command::Rename(title.into()),
        ("/queue", _) if session.queue.is_empty() => return show("No prompt waits."),
        ("/queue", "resume") => Command::ResumeQueue,
        ("/queue", "steer") => Command::Steer { reply_id: session.queue[0].reply_id.clone() },
        ("/queue", "clear") => {
            return Intent::Send(
                session
                    .queue
                    .iter()
                    .map(|it| Command::Withdraw { reply_id: it.reply_id.clone() })
                    .collect(),
            );
        }
        ("/queue", _) => {
            let numbered =
                session.queue.iter().zip(1..).map(|(it, number)| format!("{number}. {}", it.text));
            return Intent::Show(
                numbered.map(|text| Line::new(Tone::Dim, text).clipped()).collect(),
            );
        }
        ("/help", _) => {
            let commands = COMMANDS.iter().map(|(name, about)| entry(&format!("/{name}"), about));
            return Intent::Show(
                commands.chain(KEYS.iter().map(|(key, about)| entry(key, about))).collect(),
            );
        }
        ("/stop", "") => return Intent::Leave(Exit::Stopped),
        ("/detach" | "/exit" | "/quit", "") => return Intent::Leave(Exit::Detached),
        _ => Command::Prompt { text: text.into(), steer: false },
    };
    Intent::Send(vec![command])
}

/// The name and description of each command that `draft` is the start of.
pub(crate) fn candidates<'a>(
    draft: &'a str,
    session: &'a Snapshot,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let agents = session
        .commands
        .iter()
        .map(|command| (command.name.as_str(), command.description.as_str()));
    let all = COMMANDS
        .into_iter()
        .chain(agents.filter(|(name, _)| COMMANDS.iter().all(|(ours, _)| ours != name)));
    all.filter(move |(name, _)| {
        draft.strip_prefix('/').is_some_and(|start| name.starts_with(start))
    })
}

pub(super) fn entry(name: &str, about: &str) -> Line {
    Line::marked(Tone::Accent, format!("  {name:<10} ")).and(Tone::Dim, about)
}

fn setting(name: &str, current: &Option<String>, offered: &[Selectable]) -> Vec<Line> {
    let current = current.as_deref().unwrap_or("the agent's default");
    let heading = Line::new(Tone::Dim, format!("The {name} is ")).and(Tone::Plain, current);
    let heading = heading.and(Tone::Dim, format!("; `/{name} NAME` sets it."));
    std::iter::once(heading)
        .chain(offered.iter().map(|it| entry(&format!("{:<18}", it.value), &it.name)))
        .collect()
}
