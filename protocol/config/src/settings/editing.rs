//! Adds and removes tables in the text of `config.toml`. Everything else stays byte for byte as the user
//! saved it, which a round trip through a TOML document would not do for line endings or a byte order mark.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use toml::de::DeTable;

use super::Settings;

/// Returns the path to write the edited settings to, and their text, which is empty if there is no file yet.
/// The path has its symlinks resolved, so that replacing the file leaves a symlink as it is.
pub fn read_for_editing(file: &Path) -> io::Result<(PathBuf, String)> {
    let file = file.canonicalize().unwrap_or_else(|_| file.into());
    match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((file, String::new())),
        text => Ok((file, text?)),
    }
}

/// Returns `text` with the table `[section.name]` at its end, or `None` if that would be invalid, as when
/// the section is written as one inline table.
pub fn with_table(
    text: &str,
    section: &str,
    name: &str,
    entries: &[(&str, String)],
) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = text.to_owned();
    while !text.is_empty() && !text.ends_with(&newline.repeat(2)) {
        text += newline;
    }
    text += &format!("[{section}.{name}]{newline}");
    for (key, value) in entries {
        text += &format!("{key} = {}{newline}", toml::Value::from(value.as_str()));
    }
    Settings::are_valid(&text).then_some(text)
}

/// Returns `text` without the table `[section.name]` but with every comment, or `None` if other settings
/// would go with the table.
pub fn without_table(text: &str, section: &str, name: &str) -> Option<String> {
    let document = DeTable::parse(text).ok()?;
    let table = document.get_ref().get(section)?.get_ref().get(name)?;
    let entries = table.get_ref().as_table()?.iter().map(|(_, value)| value.span());
    let mut cuts: Vec<_> = entries.chain([table.span()]).map(|span| widen(text, span)).collect();
    cuts.sort_by_key(|cut| cut.start);
    let mut kept = String::new();
    let mut from = 0;
    for cut in cuts {
        kept += &text[from..cut.start.max(from)];
        from = from.max(cut.end);
    }
    kept += &text[from..];
    (all_but(&kept, section, name)? == all_but(text, section, name)?).then_some(kept)
}

/// Widens `span` back to the start of its line, and on to the next line unless a comment follows.
fn widen(text: &str, span: Range<usize>) -> Range<usize> {
    let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let rest = text[span.end..].split_inclusive('\n').next().unwrap_or_default();
    start..span.end + rest.len() - rest.trim_start().len()
}

/// Parses `text`, and leaves out the table `[section.name]`.
fn all_but(text: &str, section: &str, name: &str) -> Option<toml::Table> {
    let mut all: toml::Table = text.parse().ok()?;
    let tables = all.entry(section).or_insert_with(|| toml::Table::new().into());
    tables.as_table_mut()?.remove(name);
    Some(all)
}
