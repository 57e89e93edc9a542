//! Warns about variables that a session was opened with and no longer has. Their values are never stored, so
//! they are lost when the daemon restarts while the session is stopped.

use canopy_session::engine::profile;
use canopy_session::launch::Origin;
use canopy_wire::environment::Environment;

use super::login_sockets;

/// Variables with these prefixes describe one terminal or shell, and no agent misses them.
const TRANSIENT_PREFIXES: &[&str] = &[
    "_",
    "ALACRITTY_",
    "CANOPY_",
    "COLOR",
    "COLUMNS",
    "COMMAND_MODE",
    "DIRENV_",
    "GHOSTTY_",
    "GNOME_",
    "ITERM_",
    "KITTY_",
    "KONSOLE_",
    "LC_TERMINAL",
    "LESS",
    "LINES",
    "LS_COLORS",
    "LSCOLORS",
    "MOTD_",
    "OLDPWD",
    "P9K_",
    "PS1",
    "PWD",
    "SHLVL",
    "STARSHIP_",
    "STY",
    "TERM",
    "VSCODE_",
    "VTE_",
    "WEZTERM_",
    "WINDOW",
    "XDG_SESSION_",
    "XPC_",
    "ZELLIJ",
];
const MOST_NAMED: usize = 12;

pub(super) fn persistent_names(env: &Environment) -> Vec<String> {
    let is_transient = |name: &str| {
        TRANSIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || login_sockets::VARIABLES.contains(&name)
    };
    env.0.keys().filter(|name| !is_transient(name)).cloned().collect()
}

/// Returns a warning to show at launch if `env` lacks variables that the session was opened with. The
/// account's variables are checked separately.
pub(super) fn warning(origin: &Origin, env: &Environment) -> Option<String> {
    let account = profile(origin.protocol).account;
    let is_lost = |name: &&str| {
        !env.0.contains_key(*name)
            && !account.selectors.contains(name)
            && !account.credentials.contains(name)
    };
    let mut lost = Vec::from_iter(origin.variables.iter().map(String::as_str).filter(is_lost));
    let more = if lost.len() > MOST_NAMED { " and more" } else { "" };
    lost.truncate(MOST_NAMED);
    (!lost.is_empty()).then(|| {
        format!(
            "the agent no longer has {}{more}, which this session was opened with; if it needs them, run `canopy restart --fresh-env` on this session from a shell that has them",
            lost.join(", ")
        )
    })
}
