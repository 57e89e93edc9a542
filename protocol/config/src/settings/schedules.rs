//! `[schedules.NAME]`.

use std::fmt;

use canopy_wire::money::Micros;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;

use super::error::Fault;
use super::{Folder, Settings, limits};

const LONGEST_NAME: usize = 64;
const EXAMPLE: &str = r#"it has a minute, an hour, a day of the month, a month and a day of the week, so "0 3 * * 1-5" is 03:00 on weekdays"#;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a name, such as [schedules.nightly]")]
pub struct Schedule {
    pub cron: Cron,
    pub cwd: Folder,
    pub prompt: String,
    #[serde(default)]
    pub worktree: bool,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub permission_mode: Option<String>,
    #[serde(default, rename = "budget_usd", deserialize_with = "limits::budget")]
    pub budget: Option<Micros>,
}

/// A cron expression. Invariant: it matches some time.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Cron {
    text: String,
    pattern: Box<croner::Cron>,
}

impl Cron {
    /// The first time after `time` that matches, on the clock of that time's zone.
    pub fn next_after(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        self.pattern.find_next_occurrence(time, false).ok()
    }
}

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let wrong =
            |cause: &str| format!("this is not a cron expression, because {cause}; {EXAMPLE}");
        let pattern = parse(&text).ok_or_else(|| wrong(&fault_in(&text)))?.into();
        let cron = Self { text, pattern };
        match cron.next_after(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC)) {
            Some(_) => Ok(cron),
            None => Err(wrong("no date matches it")),
        }
    }
}

/// Parses a cron expression of five fields. A field for seconds is not accepted, because one star too many would then
/// make a nightly run hourly.
fn parse(text: &str) -> Option<croner::Cron> {
    // Under this rule a list of hours, like a single hour, runs once on the night that the clocks change.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.seconds(Seconds::Disallowed).year(Year::Disallowed).build().parse(text).ok()
}

/// Finds the field that is wrong, by trying each alone.
fn fault_in(text: &str) -> String {
    const NAMES: [&str; 5] = [
        "minute (0-59)",
        "hour (0-23)",
        "day of the month (1-31)",
        "month (1-12)",
        "day of the week (0-7)",
    ];
    let fields = Vec::from_iter(text.split_whitespace());
    let is_wrong = |place: &usize| {
        let alone =
            std::array::from_fn::<_, 5, _>(|it| if it == *place { fields[it] } else { "*" });
        parse(&alone.join(" ")).is_none()
    };
    if fields.len() != NAMES.len() {
        return "it does not have five fields".into();
    }
    match (0..NAMES.len()).find(is_wrong) {
        Some(place) => format!("its {} is wrong", NAMES[place]),
        None => "its fields do not go together".into(),
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Settings {
    pub fn schedules(&self) -> impl Iterator<Item = (&str, &Schedule)> {
        self.schedules.iter().map(|(name, table)| (name.as_str(), table.get_ref()))
    }

    pub(super) fn check_schedules(&self) -> Result<(), Fault> {
        self.schedules.iter().try_for_each(|(name, table)| {
            let checked = self.check_schedule(name, table.get_ref());
            checked.map_err(|problem| Fault::at(table, problem))
        })
    }

    fn check_schedule(&self, name: &str, schedule: &Schedule) -> Result<(), String> {
        // The name becomes a part of each run's branch name, so it must be valid there.
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|it| it.is_alphanumeric() || matches!(it, '-' | '_'));
        if !is_plain || name.len() > LONGEST_NAME {
            return Err(format!(
                "a schedule's name has up to {LONGEST_NAME} letters, digits, `-` and `_`, as in [schedules.nightly-tests]"
            ));
        }
        if schedule.prompt.trim().is_empty() {
            return Err("this schedule's prompt is empty; say what the agent is to do".into());
        }
        let protocol =
            self.agent(schedule.agent.as_deref().unwrap_or(self.default_agent()))?.protocol;
        if let Some(mode) = &schedule.permission_mode {
            protocol.check_mode(mode).map_err(|refusal| refusal.message)?;
        }
        match schedule.budget {
            Some(_) => protocol.check_budget().map_err(|refusal| refusal.message),
            None => Ok(()),
        }
    }
}
