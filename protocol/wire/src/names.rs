//! Checking the names and ids that people type, and suggesting the one that they probably meant.

use crate::limits::NAME;
use crate::{ErrorCode, Refusal};

/// Checks a name or an id that a client chose.
pub fn check_name(what: &str, value: &str) -> Result<(), Refusal> {
    let problem = match value {
        _ if value.trim().is_empty() => "is required".into(),
        _ if value.len() > NAME => format!("is longer than {NAME} bytes"),
        _ if value.contains('\0') => "holds a NUL character".into(),
        _ => return Ok(()),
    };
    Err(ErrorCode::InvalidParams.because(format!("{what} {problem}")))
}

/// Cuts a name that an agent chose to at most [`NAME`] bytes. A character takes up to four.
pub fn shorten_name(name: &str) -> String {
    name.chars().take(NAME / 4).collect()
}

/// Checks that `value` is among the `known` values. An empty list accepts any value.
pub fn one_of(what: &str, value: &str, known: &[&str]) -> Result<(), String> {
    if known.is_empty() || known.contains(&value) {
        return Ok(());
    }
    let hint = did_you_mean(value, known.iter().copied());
    Err(format!("unknown {what} `{value}`{hint}; use one of {}", known.join(", ")))
}

/// Returns a "did you mean" suffix to put after a wrong name. It is empty if no name is close.
pub fn did_you_mean<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wrong, names).map_or(String::new(), |it| format!(" (did you mean `{it}`?)"))
}

/// The name most like `wrong`, if any is close.
fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong: String = wrong.chars().take(100).flat_map(char::to_lowercase).collect();
    let scored =
        names.into_iter().map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
