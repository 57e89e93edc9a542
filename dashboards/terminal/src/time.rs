//! Times as people type them, and as they are shown back.

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// The longest that a prompt may wait. A later time is more likely a mistyped year.
const FURTHEST_DAYS: i64 = 366;
/// What `tonight` means by itself. The console's Tonight button uses the same hour.
const TONIGHT: Time = Time::constant(2, 0, 0, 0);
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which way to look for a time that could be in either the past or the future, such as `02:00`.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Future,
    Past,
}

/// Reads a time that is yet to come, as Unix seconds. The error is a message for the user.
pub fn parse_future(text: &str) -> Result<f64, String> {
    future(text, &ZonedDateTime::now()).map(|time| seconds(&time))
}

/// Reads a time that has passed, as Unix seconds. The error is a message for the user.
pub fn parse_past(text: &str) -> Result<f64, String> {
    past(text, &ZonedDateTime::now()).map(|time| seconds(&time))
}

/// Whether `word` can only be part of a time, as `2am`, `2028` and `a.m.` are after the other words of one.
pub fn is_clock_word(word: &str) -> bool {
    word.starts_with(|it: char| it.is_ascii_digit())
        || matches!(&*word.to_lowercase().replace('.', ""), "am" | "pm")
}

/// Writes a time in this machine's zone, with as much of its date as is needed at `now`. Both are in Unix seconds.
pub fn describe(time: u64, now: u64) -> String {
    let local = |it: u64| {
        Timestamp::from_second(it as i64).unwrap_or_default().to_zoned_datetime(TimeZone::system())
    };
    describe_at(&local(time), &local(now))
}

fn describe_at(time: &ZonedDateTime, now: &ZonedDateTime) -> String {
    let format = match (time.date() - now.date()).get_days() {
        -1 => "yesterday at %H:%M",
        0 => "today at %H:%M",
        1 => "tomorrow at %H:%M",
        _ if time.year() == now.year() => "%a %-d %b at %H:%M",
        _ => "%a %-d %b %Y at %H:%M",
    };
    time.strftime(format).to_string()
}

fn seconds(time: &ZonedDateTime) -> f64 {
    time.timestamp().as_millisecond() as f64 / 1000.0
}

fn future(text: &str, now: &ZonedDateTime) -> Result<ZonedDateTime, String> {
    const EXAMPLES: &str =
        r#"give a time such as 02:00, 9pm, +90m, "tomorrow 8:30" or "2027-03-14 09:00""#;
    let cause = match parse(text, now, Direction::Future) {
        Ok(time) if time < *now => format!("{} has passed", describe_at(&time, now)),
        Ok(time) if time > now.saturating_add(FURTHEST_DAYS.days()) => {
            format!("{} is more than a year away", describe_at(&time, now))
        }
        Ok(time) => return Ok(time),
        Err(cause) => cause.into(),
    };
    Err(format!("{cause}; {EXAMPLES}"))
}

fn past(text: &str, now: &ZonedDateTime) -> Result<ZonedDateTime, String> {
    const EXAMPLES: &str =
        r#"give a time such as 12h, 18:00, yesterday, monday or "2027-03-14 09:00""#;
    let cause = match parse(text, now, Direction::Past) {
        Ok(time) if time > *now => format!("{} is yet to come", describe_at(&time, now)),
        Ok(time) => return Ok(time),
        Err(cause) => cause.into(),
    };
    Err(format!("{cause}; {EXAMPLES}"))
}

fn parse(
    text: &str,
    now: &ZonedDateTime,
    direction: Direction,
) -> Result<ZonedDateTime, &'static str> {
    let text = text.trim();
    let zone = now.time_zone();
    let lower = text.to_lowercase();
    if let Ok(number) = text.parse::<f64>()
        && time_of_day(text).is_none()
    {
        // Accept a bare number only if it is large enough to be a Unix time, as `--json` prints it.
        let time =
            Timestamp::from_millisecond((number * 1000.0) as i64).ok().filter(|_| number > 1e9);
        return time
            .map(|it| it.to_zoned_datetime(zone.clone()))
            .ok_or("a number alone could be an hour or a length of time");
    }
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.to_zoned_datetime(zone.clone()));
    }
    if text.contains('/') {
        return Err("a date with slashes could have the day or the month first");
    }
    let exact = || text.parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok();
    match exact().or_else(|| relative(&lower, now, direction)) {
        Some(time) => Ok(time),
        None => by_day(&lower, now, direction),
    }
}

/// Reads `+90m`, `in 2 hours`, `3d ago` or a bare `12h`.
fn relative(text: &str, now: &ZonedDateTime, usual: Direction) -> Option<ZonedDateTime> {
    let ahead =
        text.strip_prefix('+').or(text.strip_prefix("in ")).map(|it| (it, Direction::Future));
    let behind =
        text.strip_prefix('-').or(text.strip_suffix(" ago")).map(|it| (it, Direction::Past));
    let (length, direction) = ahead.or(behind).unwrap_or((text, usual));
    let length = humantime::parse_duration(&length.replacen("an hour", "1h", 1)).ok()?;
    match direction {
        Direction::Future => now.checked_add(length).ok(),
        Direction::Past => now.checked_sub(length).ok(),
    }
}

/// Reads a day, a time of day, or both in either order.
fn by_day(
    text: &str,
    now: &ZonedDateTime,
    direction: Direction,
) -> Result<ZonedDateTime, &'static str> {
    let mut words: Vec<_> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let named_date = take_named_date(&mut words, now, direction).map(|date| date.to_string());
    words.extend(named_date.as_deref());
    let says_at = words.contains(&"at");
    let is_tonight = direction == Direction::Future && words.contains(&"tonight");
    words.retain(|word| !matches!(*word, "at" | "on" | "next" | "last" | "this"));
    words.retain(|word| !(is_tonight && *word == "tonight"));
    let (days, rest): (Vec<_>, Vec<_>) =
        words.into_iter().partition(|word| date(word, now).is_some() || weekday(word).is_some());
    let clock = rest.concat();
    let hour_alone = clock.parse::<i8>().ok().filter(|_| says_at && rest.len() == 1);
    let time = match (days.len(), hour_alone) {
        (0, _) if is_tonight => time_tonight(&clock, hour_alone),
        _ if is_tonight => None,
        (1, _) if clock.is_empty() && direction == Direction::Past => Some(Time::midnight()),
        (1, _) if clock.is_empty() => return Err("that day needs a time of day too"),
        // People say "at 9" for the morning, but "at 3" as often means the afternoon as the night.
        (1, Some(1..=6)) => return Err("that hour needs am or pm"),
        (1, Some(hour)) => Time::new(hour, 0, 0, 0).ok(),
        _ => time_of_day(&clock),
    };
    time.and_then(|time| on_day(&days, time, now, direction)).ok_or("that is not a time")
}

/// Returns `time` on the day that `days` names, or on the nearest day if it names none.
fn on_day(
    days: &[&str],
    time: Time,
    now: &ZonedDateTime,
    direction: Direction,
) -> Option<ZonedDateTime> {
    let at = |date: Date| date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok();
    let wanted = match *days {
        [] => None,
        [day] if let Some(date) = date(day, now) => return at(date),
        [day] => weekday(day),
        _ => return None,
    };
    let step = if direction == Direction::Future { 1 } else { -1 };
    let dates = now.date().series(step.days()).take(8);
    let mut times =
        dates.filter(|date| wanted.is_none_or(|it| it == date.weekday())).filter_map(at);
    times.find(|time| (time > now) == (direction == Direction::Future))
}

/// Reads the time of day that goes with `tonight`. The 9 of `tonight at 9` is in the evening.
fn time_tonight(clock: &str, hour_alone: Option<i8>) -> Option<Time> {
    let time = match hour_alone {
        _ if clock.is_empty() => return Some(TONIGHT),
        Some(hour) => Time::new(hour, 0, 0, 0).ok()?,
        None => time_of_day(clock)?,
    };
    let says_half_of_day = clock.contains(char::is_alphabetic);
    match time.hour() {
        0..=5 | 17.. => Some(time),
        6..=12 if !says_half_of_day => Some(time.wrapping_add(12.hours())),
        _ => None,
    }
}

/// Removes a date such as `14 march`, `mar 14th` or `14 march 2028` from `words`, and returns it. Without a year, it is
/// the nearest such date.
fn take_named_date(
    words: &mut Vec<&str>,
    now: &ZonedDateTime,
    direction: Direction,
) -> Option<Date> {
    let month_and_day = |month: &str, day: &str| {
        let index = MONTHS.iter().position(|name| month.len() >= 3 && name.starts_with(month))?;
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| day.strip_suffix(end));
        Some((index as i8 + 1, digits.unwrap_or(day).parse::<i8>().ok()?))
    };
    let (start, (month, day)) = words.windows(2).enumerate().find_map(|(start, pair)| {
        Some((start, month_and_day(pair[0], pair[1]).or(month_and_day(pair[1], pair[0]))?))
    })?;
    let year = words.get(start + 2).filter(|it| it.len() == 4).and_then(|it| it.parse().ok());
    let in_year = |year: i16| Date::new(year, month, day).ok();
    let date = match (year, direction) {
        (Some(year), _) => in_year(year),
        (None, Direction::Future) => {
            in_year(now.year()).filter(|date| *date >= now.date()).or(in_year(now.year() + 1))
        }
        (None, Direction::Past) => {
            in_year(now.year()).filter(|date| *date <= now.date()).or(in_year(now.year() - 1))
        }
    }?;
    words.drain(start..start + 2 + usize::from(year.is_some()));
    Some(date)
}

fn date(word: &str, now: &ZonedDateTime) -> Option<Date> {
    match word {
        "yesterday" => now.date().yesterday().ok(),
        "today" => Some(now.date()),
        "tomorrow" => now.date().tomorrow().ok(),
        _ => Date::strptime("%Y-%m-%d", word).ok(),
    }
}

fn weekday(word: &str) -> Option<Weekday> {
    let is_named =
        |day: &Weekday| word.len() >= 3 && format!("{day:?}").to_lowercase().starts_with(word);
    Weekday::Monday.cycle_forward().take(7).find(is_named)
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(".m.", "m").replace(".m", "m");
    let text = text.replace("noon", "12:00").replace("midnight", "0:00").replace('.', ":");
    let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"];
    formats.iter().find_map(|format| Time::strptime(format, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saturday afternoon in Berlin, on the day before the clocks go forward.
    fn now() -> ZonedDateTime {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        jiff::civil::date(2027, 3, 27).at(15, 0, 0, 0).to_zoned_datetime(berlin).unwrap()
    }

    fn shown(time: Result<ZonedDateTime, String>) -> String {
        time.map_or_else(|refusal| refusal, |time| describe_at(&time, &now()))
    }

    #[test]
    fn a_time_to_come_is_read_as_people_type_it() {
        for (text, expected) in [
            ("16:00", "today at 16:00"),
            ("1:30", "tomorrow at 01:30"),
            ("02:30", "tomorrow at 03:30"),
            ("9PM", "today at 21:00"),
            (" 12:15 am ", "tomorrow at 00:15"),
            ("18.30", "today at 18:30"),
            ("midnight", "tomorrow at 00:00"),
            ("+90m", "today at 16:30"),
            ("+90M", "today at 16:30"),
            ("in 2 hours", "today at 17:00"),
            ("Tomorrow at 8:30", "tomorrow at 08:30"),
            ("9am tomorrow", "tomorrow at 09:00"),
            ("in an hour", "today at 16:00"),
            ("next monday 9am", "Mon 29 Mar at 09:00"),
            ("tonight", "tomorrow at 03:00"),
            ("tonight at 9", "today at 21:00"),
            ("11:30pm tonight", "today at 23:30"),
            ("tomorrow at 9", "tomorrow at 09:00"),
            ("4:00 a.m.", "tomorrow at 04:00"),
            ("4 P.M.", "today at 16:00"),
            ("monday 9am", "Mon 29 Mar at 09:00"),
            ("14 March 9am", "Tue 14 Mar 2028 at 09:00"),
            ("April 2nd, 2027 at 9", "Fri 2 Apr at 09:00"),
            ("sat noon", "Sat 3 Apr at 12:00"),
            ("2027-04-01 9:00", "Thu 1 Apr at 09:00"),
            ("2027-04-01T09:00", "Thu 1 Apr at 09:00"),
            ("2027-04-01T09:00:00Z", "Thu 1 Apr at 11:00"),
        ] {
            assert_eq!(shown(future(text, &now())), expected, "{text}");
        }
    }

    #[test]
    fn a_past_time_is_read_as_people_type_it() {
        for (text, expected) in [
            ("12h", "today at 03:00"),
            ("2d ago", "Thu 25 Mar at 15:00"),
            ("18:00", "yesterday at 18:00"),
            ("yesterday", "yesterday at 00:00"),
            ("monday", "Mon 22 Mar at 00:00"),
            ("24 dec", "Thu 24 Dec 2026 at 00:00"),
            ("2026-12-24", "Thu 24 Dec 2026 at 00:00"),
            ("1798761600.5", "Fri 1 Jan at 01:00"),
        ] {
            assert_eq!(shown(past(text, &now())), expected, "{text}");
        }
        assert!(shown(past("+1h", &now())).contains("is yet to come"));
    }

    #[test]
    fn a_wrong_time_is_refused_with_its_cause_and_an_example() {
        for (text, cause) in [
            ("25:00", "not a time"),
            ("13pm", "not a time"),
            ("tomorrow", "needs a time of day"),
            ("monday", "needs a time of day"),
            ("tomorrow at 3", "needs am or pm"),
            ("tonight 9am", "not a time"),
            ("31 April 9am", "not a time"),
            ("", "not a time"),
            ("2027-02-30 10:00", "not a time"),
            ("+90", "number alone"),
            ("9", "number alone"),
            ("3/4 10:00", "day or the month"),
            ("today 9:00", "today at 09:00 has passed"),
            ("2207-04-01", "more than a year"),
        ] {
            let refusal = future(text, &now()).unwrap_err();
            assert!(
                refusal.contains(cause) && refusal.contains("such as 02:00"),
                "{text}: {refusal}"
            );
        }
    }
}
