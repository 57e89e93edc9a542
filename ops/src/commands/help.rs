//! The list of commands by topic, and the advice for a command line that does not parse.

use std::ffi::OsString;
use std::fmt::Write;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, CommandFactory};

use super::cli::Cli;
use crate::exit::Exit;
use crate::output;

const TOPICS: [(&str, &str); 10] = [
    ("Talk to an agent", "run attach send queue cancel resume fork claude teleport shell"),
    ("See what it does", "ls digest status logs tasks recap wait listen"),
    ("Review and land its work", "diff undo merge"),
    ("Answer it", "requests allow deny answer trust"),
    ("Manage sessions", "rename stop restart rm prune"),
    ("Accounts and limits", "account usage continue"),
    ("Browsers, phones and editors", "web menubar pair device notify acp extension token"),
    ("Other machines", "peer machines relay job runner"),
    ("The daemon", "doctor daemon service tree revive"),
    ("Your shell", "completions man"),
];

/// Commands that are never suggested for a mistyped word, since people run a suggestion without
/// thinking.
const DESTRUCTIVE: &[&str] =
    &["rm", "remove", "prune", "revoke", "uninstall", "stop", "cancel", "undo"];

/// Returns the top-level command, with help that groups the subcommands by topic. Clap has headings for options only,
/// so each topic is rendered as a command of its own.
pub fn overview() -> Command {
    let canopy = Cli::command();
    let heading = *canopy.get_styles().get_header();
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n\n");
    for (topic, names) in TOPICS {
        let members = names.split(' ').filter_map(|name| canopy.find_subcommand(name)).cloned();
        let members = members.enumerate().map(|(place, member)| member.display_order(place));
        let list = Command::new(topic).subcommands(members).disable_help_subcommand(true);
        let list = list.max_term_width(100).help_template("{subcommands}").render_help();
        let _ = writeln!(template, "{heading}{topic}:{heading:#}\n{}", list.ansi());
    }
    let _ = write!(template, "{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    canopy.help_template(template)
}

/// Prints the error for arguments that do not parse, or the help or version that they ask for.
pub fn explain(args: Vec<OsString>) -> Exit {
    let mut canopy = overview();
    match canopy.try_get_matches_from_mut(&args) {
        Err(mistake) if mistake.use_stderr() => {
            // Print through `output`, since the error quotes the arguments, which may hold
            // anything.
            output::tell(&advise(mistake, &canopy, &args));
            Exit::USAGE
        }
        asked => {
            let _ = asked.map_err(|help| help.print());
            Exit::DONE
        }
    }
}

fn advise(mut mistake: clap::Error, canopy: &Command, args: &[OsString]) -> String {
    let named = |command: &'_ Command, word| command.find_subcommand(word).cloned();
    let command =
        args.iter().skip(1).fold(canopy.clone(), |it, word| named(&it, word).unwrap_or(it));
    let said = |kind| mistake.get(kind).map(ToString::to_string).unwrap_or_default();
    let takes_text = ["run", "send", "rename", "submit", "queue"].contains(&command.get_name());
    let tip = match mistake.kind() {
        ErrorKind::InvalidSubcommand if said(ContextKind::InvalidSubcommand).contains(' ') => {
            Some("a prompt goes after `canopy run`")
        }
        ErrorKind::UnknownArgument
            if takes_text && !said(ContextKind::InvalidArg).starts_with('-') =>
        {
            Some("put quotes round a prompt or a title of several words")
        }
        ErrorKind::MissingRequiredArgument if said(ContextKind::InvalidArg).contains("REQUEST") => {
            Some("`canopy requests` lists what waits for an answer")
        }
        ErrorKind::MissingRequiredArgument if said(ContextKind::InvalidArg).contains("SESSION") => {
            Some("`canopy ls` lists the sessions")
        }
        _ => None,
    };
    if let Some(ContextValue::Strings(mut similar)) =
        mistake.remove(ContextKind::SuggestedSubcommand)
    {
        similar.retain(|name| !DESTRUCTIVE.contains(&name.as_str()));
        if !similar.is_empty() {
            mistake.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(similar));
        }
    }
    if let Some(tip) = tip {
        mistake.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    let text = mistake.render().to_string();
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let examples = examples.split("\n\n").next().unwrap_or_default();
    text.replacen("For more information", &format!("{examples}\n\nFor more information"), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_under_one_topic() {
        let canopy = Cli::command();
        let shown = canopy.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown = Vec::from_iter(shown.map(Command::get_name));
        let mut placed = Vec::from_iter(TOPICS.iter().flat_map(|(_, names)| names.split(' ')));
        shown.sort_unstable();
        placed.sort_unstable();
        assert_eq!(placed, shown);
        let help = overview().render_help().to_string();
        assert!(help.contains("\n\nAnswer it:\n  requests "), "{help}");
    }

    #[test]
    fn a_mistake_comes_with_the_way_out() {
        for (words, expected) in [
            (&["fix the tests"][..], "a prompt goes after `canopy run`"),
            (&["run", "fix", "it"], "put quotes round"),
            (&["allow"], "`canopy requests` lists"),
            (&["stop"], "`canopy ls` lists"),
            (&["token", "create"], "Examples:\n  canopy token create laptop\n"),
        ] {
            let args = Vec::from_iter(["canopy"].iter().chain(words).map(OsString::from));
            let mistake = overview().try_get_matches_from(&args).unwrap_err();
            let advice = advise(mistake, &overview(), &args);
            assert!(advice.contains(expected), "{advice}");
        }
    }
}
