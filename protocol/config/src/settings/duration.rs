//! Lengths of time as people write them: "90s", "15 min", "1h 30m", "never".

use std::fmt;
use std::time::Duration;

use serde::Deserializer;
use serde::de::{Error, Visitor};

/// The longest time that a setting may give. A longer one could overflow a clock, and the user can write "never"
/// instead.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 100);

/// Reads a time that may be zero, or "never", which gives `None`.
pub(super) fn zero_or_never<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    input.deserialize_str(Time)
}

/// Reads a time above zero, or "never", which gives `None`.
pub(super) fn or_never<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    match zero_or_never(input)? {
        Some(Duration::ZERO) => {
            Err(Error::custom(r#"this time must be above zero; "never" turns it off"#))
        }
        time => Ok(time),
    }
}

pub(super) fn finite<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    zero_or_never(input)?
        .ok_or_else(|| Error::custom(r#"this cannot be "never"; give a time such as "30s""#))
}

pub(super) fn above_zero<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let time = Some(finite(input)?).filter(|time| !time.is_zero());
    time.ok_or_else(|| Error::custom("this time must be above zero"))
}

struct Time;

impl Visitor<'_> for Time {
    type Value = Option<Duration>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(r#"a time with a unit, in quotes, such as "30s" or "15m""#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(None);
        }
        // Parse in lower case, because nobody who writes "15M" here means months.
        match humantime::parse_duration(text.trim().to_lowercase().as_str()) {
            Ok(time) if time <= LONGEST => Ok(Some(time)),
            _ => Err(Error::invalid_value(serde::de::Unexpected::Str(text), &self)),
        }
    }
}
