//! Finds the arguments of Claude's interface that must not be given to a second launch.

/// The flags that choose a conversation. Later launches resume whichever one was chosen.
const CONVERSATION_FLAGS: &[&str] = &[
    "-c",
    "--continue",
    "-r",
    "--resume",
    "--from-pr",
    "--teleport",
    "--fork-session",
    "--session-id",
];

/// The flags that take no value. A test compares this list and the next with `claude --help`.
const SWITCHES: &[&str] = &[
    "--allow-account-switch",
    "--allow-dangerously-skip-permissions",
    "--ax-screen-reader",
    "--background",
    "--bare",
    "--bg",
    "--brief",
    "--chrome",
    "--continue",
    "--dangerously-skip-permissions",
    "--desktop",
    "--disable-slash-commands",
    "--exclude-dynamic-system-prompt-sections",
    "--fork-session",
    "--forward-subagent-text",
    "--help",
    "--ide",
    "--include-hook-events",
    "--include-partial-messages",
    "--no-chrome",
    "--no-session-persistence",
    "--print",
    "--replay-user-messages",
    "--restricted",
    "--safe-mode",
    "--strict-mcp-config",
    "--tmux",
    "--verbose",
    "--version",
    "-c",
    "-h",
    "-p",
    "-v",
];

/// The flags that take every value up to the next flag. Any other flag takes one.
const LIST_FLAGS: &[&str] = &[
    "--add-dir",
    "--allowed-tools",
    "--allowedTools",
    "--betas",
    "--disallowed-tools",
    "--disallowedTools",
    "--file",
    "--mcp-config",
    "--tools",
];

/// Removes and returns the arguments that are neither a flag nor a flag's value. Claude would take them as a first
/// prompt.
pub fn take_prompt(args: &mut Vec<String>) -> Option<String> {
    let words = take_groups(args, |first| !first.starts_with('-'));
    (!words.is_empty()).then(|| words.join(" "))
}

/// Removes from `args`, and returns, the flags that choose a conversation.
pub fn take_conversation_args(args: &mut Vec<String>) -> Vec<String> {
    take_groups(args, |flag| {
        CONVERSATION_FLAGS.contains(&flag.split_once('=').map_or(flag, |it| it.0))
    })
}

/// Splits `args` into groups, each a flag with its values or a word alone. Removes and returns the groups whose
/// first argument is `chosen`.
fn take_groups(args: &mut Vec<String>, chosen: impl Fn(&str) -> bool) -> Vec<String> {
    let mut given = std::mem::take(args).into_iter().peekable();
    let mut taken = Vec::new();
    while let Some(arg) = given.next() {
        let most_values = match &*arg {
            word if !word.starts_with('-') || word.contains('=') || SWITCHES.contains(&word) => 0,
            flag if LIST_FLAGS.contains(&flag) => usize::MAX,
            _ => 1,
        };
        let group = if chosen(&arg) { &mut taken } else { &mut *args };
        group.push(arg);
        group.extend(
            std::iter::from_fn(|| given.next_if(|it| !it.starts_with('-'))).take(most_values),
        );
    }
    taken
}
