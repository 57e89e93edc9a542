//! What an entered line means: a `!command`, one of canopy's own slash commands, or something for the agent.

use std::path::PathBuf;

use canopy_wire::Snapshot;
use canopy_wire::acp::Selectable;
use canopy_wire::choices::Change;
use canopy_wire::verbs::UndoPart;

use super::Exit;
use super::command_queue::{Command, SendTime};
use crate::render::tasks;
use crate::text::{Line, Tone};
use crate::time;

const COMMANDS: [(&str, &str); 14] = [
    ("mode", "[MODE] Show or set the permission mode"),
    ("model", "[MODEL] Show or set the model"),
    ("effort", "[LEVEL] Show or set how hard the model thinks"),
    ("steer", "TEXT Add to the running turn, without waiting for its end"),
    ("at", "TIME TEXT Hold a prompt until a time, such as 02:00 or +90m"),
    ("queue", "[resume|steer|clear] Show, run or withdraw the prompts that wait"),
    ("tasks", "[ID|stop ID] List the background tasks, show one's output, or stop one"),
    ("undo", "[N] [files|conversation] Go back to before the last prompt, or the Nth from last"),
    ("redo", "Take back the latest undo"),
    ("recap", "Say where things stand, without adding to the conversation"),
    ("rename", "TITLE Give the session a title"),
    ("stop", "Stop the agent and leave; the conversation is kept"),
    ("detach", "Leave; the agent works on"),
    ("help", "Show these commands and the keys"),
];

const KEYS: [(&str, &str); 12] = [
    ("Enter", "Send; during a turn, queue"),
    ("Ctrl-J", "New line (also Alt-Enter, or \\ and Enter)"),
    ("↑ ↓", "Earlier prompts"),
    ("Tab", "Complete a /command or an @file"),
    ("Shift-Tab", "Next permission mode"),
    ("!COMMAND", "Run it in the session's folder; the agent does not see it"),
    ("Ctrl-O", "Show all the output of the last tool"),
    ("Ctrl-X ^E", "Write the prompt in your $EDITOR"),
    ("Esc", "Interrupt the turn; in the dashboard, go back"),
    ("Esc Esc", "Undo the last turn, after a preview"),
    ("Ctrl-C", "Cancel the turn and the queue, or else clear the draft"),
    ("Ctrl-D", "Detach"),
];

/// The commands that only Claude's own interface has, with canopy's way of doing the same.
const ALTERNATIVES: [(&str, &str); 7] = [
    (
        "/resume /continue",
        "`canopy ls --all` lists every conversation, and `canopy resume SESSION` continues one",
    ),
    ("/branch /fork", "`canopy fork SESSION --before N` goes back in a copy of the conversation"),
    (
        "/login /logout",
        "`claude auth login` signs in, `canopy account add NAME` adds an account, and `canopy account switch` moves a session to it",
    ),
    ("/diff", "`canopy diff SESSION` shows what has changed"),
    (
        "/export /copy",
        "`canopy logs SESSION` prints the conversation, or with --last its last reply",
    ),
    ("/status /doctor", "`canopy status SESSION` and `canopy doctor` do that"),
    (
        "/add-dir /agents /config /hooks /ide /keybindings /mcp /memory /permissions /plan /plugin /sandbox /skills /statusline /terminal-setup /theme",
        "leave, and open this session in Claude's own interface with `canopy claude SESSION`",
    ),
];

#[derive(Debug, PartialEq)]
pub(super) enum Intent {
    Send(Vec<Command>),
    Show(Vec<Line>),
    /// Run this shell command.
    Run(String),
    Leave(Exit),
}

pub(super) fn interpret(text: &str, images: Vec<PathBuf>, session: &Snapshot) -> Intent {
    let (word, rest) =
        text.trim_end().split_once(char::is_whitespace).unwrap_or((text.trim_end(), ""));
    let show = |text: &str| Intent::Show(vec![Line::new(Tone::Dim, text)]);
    match text.strip_prefix('!').map(str::trim) {
        Some("") => {
            return show(
                "! needs a command to run; to send a prompt that begins with it, put a space first",
            );
        }
        Some(line) => return Intent::Run(line.into()),
        None => {}
    }
    let command = match (word, rest.trim()) {
        ("/mode", "") => return Intent::Show(setting("mode", &session.mode, &session.modes)),
        ("/model", "") => return Intent::Show(setting("model", &session.model, &session.models)),
        ("/effort", "") => return Intent::Show(setting("effort", &session.effort, &[])),
        ("/mode", mode) => Command::Change(Change::Mode(mode.into())),
        ("/model", model) => Command::Change(Change::Model(model.into())),
        ("/effort", effort) => Command::Change(Change::Effort(effort.into())),
        ("/steer", "") => return show("/steer needs the text to add"),
        ("/steer", text) => Command::Prompt { text: text.into(), steer: true, images, at: None },
        ("/at", words) => match split_time(words) {
            Ok((at, text)) => {
                Command::Prompt { text: text.into(), steer: false, images, at: Some(at) }
            }
            Err(problem) => return show(&problem),
        },
        ("/tasks", "") if session.tasks.is_empty() => return show(tasks::NONE),
        ("/tasks", "" | "stop") => {
            let hint = Line::new(
                Tone::Dim,
                "`/tasks ID` shows its output, and `/tasks stop ID` stops it.",
            );
            return Intent::Show([tasks::list(&session.tasks), vec![hint]].concat());
        }
        ("/tasks", words) => match words.strip_prefix("stop ") {
            Some(id) => Command::StopTask { task_id: id.trim().into() },
            None => Command::ReadTask { task_id: words.into() },
        },
        ("/undo" | "/rewind", words) => match undo(words) {
            Some(command) => command,
            None => return show("/undo takes a number of prompts, and `files` or `conversation`"),
        },
        ("/redo", "") => Command::Undo { before: 1, only: None, redo: true, version: None },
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
        _ if let Some(alternative) = alternative_to(word, session) => {
            return show(&format!("{word} does not work here; {alternative}"));
        }
        _ => Command::Prompt { text: text.into(), steer: false, images, at: None },
    };
    Intent::Send(vec![command])
}

/// Splits the arguments of `/at` into a time and a prompt. The time is the longest run of leading
/// words that parses as one, such as `tomorrow at 9 am`.
fn split_time(words: &str) -> Result<(SendTime, &str), String> {
    const MOST_WORDS_IN_A_TIME: usize = 7;
    let gaps = words.match_indices(char::is_whitespace).take(MOST_WORDS_IN_A_TIME);
    let mut outcome: Result<(SendTime, &str), String> =
        Err("/at needs a time and a prompt, as in `/at 02:00 run the slow tests`".into());
    for (number, (gap, _)) in gaps.enumerate() {
        let (typed, prompt) = words.split_at(gap);
        let ends_in_clock_word =
            typed.split_whitespace().next_back().is_some_and(time::is_clock_word);
        match time::parse_future(typed) {
            // If one more word gives the same time, that word begins the prompt, as "on" does in
            // `/at 9am on second thought…`.
            Ok(at)
                if !ends_in_clock_word
                    && matches!(&outcome, Ok((earlier, _)) if earlier.unix_seconds == at) => {}
            Ok(at) => {
                outcome =
                    Ok((SendTime { unix_seconds: at, typed: typed.into() }, prompt.trim_start()))
            }
            Err(problem) if number == 0 => outcome = Err(problem),
            Err(_) => {}
        }
    }
    outcome
}

fn undo(words: &str) -> Option<Command> {
    let (mut before, mut only) = (1, None);
    for word in words.split_whitespace() {
        match word {
            "files" => only = Some(UndoPart::Files),
            "conversation" => only = Some(UndoPart::Conversation),
            number => before = number.parse().ok()?,
        }
    }
    Some(Command::Undo { before, only, redo: false, version: None })
}

/// Returns canopy's alternative to `command`, if that is one of Claude's commands and this session
/// does not offer it.
fn alternative_to(command: &str, session: &Snapshot) -> Option<&'static str> {
    let is_claude = session.modes.iter().any(|mode| mode.value == "acceptEdits");
    // An empty list proves nothing: Claude lists no commands before it has started, and none in its
    // own interface, where they all work.
    let is_missing = !session.commands.is_empty()
        && !session.commands.iter().any(|it| command.strip_prefix('/') == Some(&it.name));
    let (_, alternative) =
        ALTERNATIVES.iter().find(|(names, _)| names.split(' ').any(|name| name == command))?;
    (is_claude && is_missing).then_some(alternative)
}

/// The name and description of each command that begins with `draft`.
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

fn entry(name: &str, about: &str) -> Line {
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
