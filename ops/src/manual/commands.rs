use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser};

use super::{assert_none, pages};
use crate::commands::cli::Cli;

/// The words of each `canopy` in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let line = line.replace("$(", " ( ").replace("<(", " ( ").replace(')', " ) ");
    let words = shlex::split(&line).unwrap_or_default();
    let ends_command = |word: &String| word.starts_with(['|', '&', ';', '<', '>', '(', ')']);
    let from_canopy = |command: &[String]| {
        let at = command.iter().position(|word| word == "canopy")?;
        let is_run = at == 0 || command[0] == "ssh" || command[0].contains('=');
        is_run.then(|| command[at..].to_vec())
    };
    words.split(ends_command).filter_map(from_canopy).collect()
}

/// A sentence may name a command or an option and leave out its values; an example may not.
fn faults(line: &str, is_whole: bool) -> Vec<String> {
    let fault = |words: Vec<String>| {
        let fill_in = |word: String| match word.chars().all(|c| c.is_ascii_uppercase()) {
            true => word.to_lowercase(),
            false => word,
        };
        let error = Cli::try_parse_from(words.into_iter().map(fill_in))
            .err()
            .filter(clap::Error::use_stderr)?;
        let is_only_short = match error.kind() {
            ErrorKind::MissingRequiredArgument
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => true,
            ErrorKind::InvalidValue => error.to_string().contains("none was supplied"),
            _ => false,
        };
        (is_whole || !is_only_short).then(|| format!("{line}\n{error}"))
    };
    invocations(line).into_iter().filter_map(fault).collect()
}

/// Returns `command` and all the commands below it.
fn family(command: &Command) -> Vec<&Command> {
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    std::iter::once(command).chain(shown.flat_map(family)).collect()
}

fn canopy() -> Command {
    let mut canopy = Cli::command().disable_help_subcommand(true);
    canopy.build();
    canopy
}

#[test]
fn a_wrong_command_is_found_wherever_it_is_in_a_line() {
    for line in ["canopy lss", "a | canopy ls --al # b", "k=$(canopy rm)", "ssh mini canopy x | b"]
    {
        assert_eq!(faults(line, true).len(), 1, "{line}");
    }
    assert!(faults("canopy rm", false).is_empty());
}

#[test]
fn every_command_line_in_the_manual_parses() {
    assert_none(pages().iter().flat_map(|page| {
        let script = page.blocks("sh").concat().replace("\\\n", " ");
        let examples: Vec<_> = script.lines().flat_map(|line| faults(line, true)).collect();
        page.inline_code().into_iter().flat_map(|code| faults(&code, false)).chain(examples)
    }));
}

#[test]
fn every_help_has_examples_that_parse() {
    for command in family(&canopy()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.lines().filter_map(|line| line.strip_prefix("  "));
        // Two spaces set off what an example is for.
        let examples: Vec<_> = examples.filter_map(|line| line.split("  ").next()).collect();
        let has_one = examples.iter().any(|line| !invocations(line).is_empty());
        assert!(has_one, "{} has no example", command.get_name());
        assert_none(examples.iter().flat_map(|line| faults(line, true)));
    }
}

#[test]
fn the_manual_has_every_command() {
    let manual: String = pages().into_iter().map(|page| page.text).collect();
    let canopy = canopy();
    let names = family(&canopy).into_iter().filter_map(Command::get_bin_name);
    assert_none(names.filter(|name| !manual.contains(name)).map(|name| format!("no `{name}`")));
}
