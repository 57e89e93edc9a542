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

/// Removes from `args`, and returns, a first prompt and the flags that choose a conversation.
pub fn take_first_launch_args(args: &mut Vec<String>) -> Vec<String> {
    let mut given = std::mem::take(args).into_iter().peekable();
    let (mut prompt, mut flags) = (Vec::new(), Vec::new());
    while let Some(arg) = given.next() {
        let most_values = match &*arg {
            word if !word.starts_with('-') => {
                prompt.push(arg);
                continue;
            }
            flag if flag.contains('=') || SWITCHES.contains(&flag) => 0,
            flag if LIST_FLAGS.contains(&flag) => usize::MAX,
            _ => 1,
        };
        let kept = if is_conversation_flag(&arg) { &mut flags } else { &mut *args };
        kept.push(arg);
        kept.extend(
            std::iter::from_fn(|| given.next_if(|it| !it.starts_with('-'))).take(most_values),
        );
    }
    // The prompt goes first, where no flag can take it for a value.
    [prompt, flags].concat()
}

pub fn selects_conversation(args: &[String]) -> bool {
    args.iter().any(|arg| is_conversation_flag(arg))
}

fn is_conversation_flag(arg: &str) -> bool {
    CONVERSATION_FLAGS.contains(&arg.split_once('=').map_or(arg, |(flag, _)| flag))
}
