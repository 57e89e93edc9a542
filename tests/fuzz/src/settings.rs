//! `config.toml`: it is refused with a line's number, or the daemon can act on all of it.

use std::time::{Duration, Instant};

use canopy_config::settings::Settings;

use crate::Dice;

const TABLES: &[(&str, &str)] = &[
    ("sessions", "agent idle_timeout stall_after allow_bypass permission_mode keep_awake"),
    ("agents.claude", "protocol command env extension"),
    ("agents.a", "protocol command env extension"),
    ("restart", "initial max fast_fail park_after"),
    ("upgrade", "check_every max_wait"),
    ("http", "listen"),
    ("workers.w", "command env cwd"),
];

const VALUES: &str = r#"'a' 'claude' 'acp' 'vscode' 'plan' 'never' '15m' '0s' '1ns' '1.5h' '' 'é'
    '18446744073709551615s' '500000000000y' '9223372036854775807s' '127.0.0.1:0' '[::1]:99999'
    0 5 -1 4294967296 nan true [] [''] ['a','b'] ["\u0000"] {} {A='b'} {'='='b'} 1979-05-27"#;

pub fn settings(dice: &mut Dice) {
    let (mut text, values) = (Vec::new(), VALUES.split_whitespace().collect::<Vec<_>>());
    for _ in 0..1 + dice.below(2) {
        let (table, keys) = dice.pick(TABLES);
        text.extend(format!("[{table}]\n").bytes());
        for key in keys.split(' ') {
            if dice.one_in(3) {
                text.extend(format!("{key} = {}\n", dice.pick(&values)).bytes());
            }
        }
    }
    if dice.one_in(4) {
        dice.damage(&mut text);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    match Settings::load(file.path()) {
        Ok(settings) => usable(&settings),
        Err(error) => {
            assert!(error.to_string().contains(", line ") || str::from_utf8(&text).is_err())
        }
    }
}

fn usable(settings: &Settings) {
    settings.agent(settings.default_agent()).unwrap();
    let Settings { sessions, restart, upgrade, .. } = settings;
    let timers =
        [sessions.idle_timeout, sessions.stall_after, upgrade.check_every, upgrade.max_wait];
    let delays = [restart.initial, restart.max, restart.fast_fail];
    for delay in timers.into_iter().flatten().chain(delays) {
        // Delays are doubled, added to the time, and recorded in milliseconds.
        assert!(Instant::now().checked_add(delay.saturating_mul(2)).is_some(), "{delay:?}");
        assert!(delay < Duration::from_millis(1 << 52), "{delay:?}");
    }
}
