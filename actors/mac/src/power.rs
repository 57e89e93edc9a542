//! When this Mac falls asleep by itself.

use std::io;

/// How long the Mac may be idle before it sleeps, on each source of power.
#[derive(Debug, PartialEq)]
pub struct SleepTimes {
    /// This is `None` on a Mac that has no battery.
    pub on_battery: Option<Sleep>,
    pub on_mains: Sleep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sleep {
    Never,
    AfterMinutes(u32),
}

pub async fn sleep_times() -> io::Result<SleepTimes> {
    let settings = crate::run("pmset", &["-g", "custom"]).await?;
    parse(&settings).ok_or_else(|| io::Error::other("`pmset -g custom` names no time to sleep"))
}

fn parse(settings: &str) -> Option<SleepTimes> {
    let on_battery = sleep_under("Battery Power:", settings);
    Some(SleepTimes { on_battery, on_mains: sleep_under("AC Power:", settings)? })
}

fn sleep_under(heading: &str, settings: &str) -> Option<Sleep> {
    let minutes = |name: &str| {
        let section = settings.lines().skip_while(|line| line.trim_end() != heading).skip(1);
        section.take_while(|line| line.starts_with(' ')).find_map(|line| {
            let mut words = line.split_whitespace();
            words.next().filter(|word| *word == name)?;
            words.next()?.parse::<u32>().ok()
        })
    };
    // A Mac stays awake while its display is on, and a time of zero means never.
    Some(match (minutes("sleep")?, minutes("displaysleep")) {
        (0, _) | (_, Some(0)) => Sleep::Never,
        (system, display) => Sleep::AfterMinutes(system.max(display.unwrap_or(0))),
    })
}

#[cfg(test)]
mod tests {
    use super::Sleep::{AfterMinutes, Never};
    use super::*;

    #[test]
    fn a_mac_sleeps_once_both_its_timers_have_run_out() {
        let section = |name: &str, display: u32, system: u32| {
            format!(
                "{name} Power:\n Sleep On Power Button 1\n disksleep            7\n displaysleep         {display}\n sleep                {system} (sleep prevented by powerd)\n"
            )
        };
        let laptop = section("Battery", 2, 1) + &section("AC", 10, 0);
        assert_eq!(
            parse(&laptop),
            Some(SleepTimes { on_battery: Some(AfterMinutes(2)), on_mains: Never })
        );
        for (display, system, on_mains) in [(0, 1, Never), (5, 30, AfterMinutes(30))] {
            let desktop = section("AC", display, system);
            assert_eq!(parse(&desktop), Some(SleepTimes { on_battery: None, on_mains }));
        }
        assert_eq!(parse("AC Power:\nBattery Power:\n sleep 1\n"), None);
    }
}
