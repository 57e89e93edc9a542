//! Says what is wrong in a settings file, where, and what was probably meant.

use std::io;
use std::path::Path;
use std::str::Utf8Error;

use canopy_wire::names::did_you_mean;
use toml::Spanned;
use toml::de::DeTable;

use super::Settings;

const NOT_UTF8: &str = "this is not UTF-8, but perhaps UTF-16 or Latin-1; save the file as UTF-8";

/// An error in the settings file. It never quotes the line, which may hold a secret, because errors are
/// logged.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadSettings(String);

impl BadSettings {
    pub(super) fn unreadable(file: &Path, error: &io::Error) -> Self {
        Self(format!(
            "cannot read {}: {error}; it must be a file that you may read",
            file.display()
        ))
    }
}

/// A problem in the settings, with its byte offset in the file.
#[derive(Debug)]
pub(super) struct Fault {
    offset: usize,
    problem: String,
}

impl Fault {
    pub(super) fn at<T>(value: &Spanned<T>, problem: String) -> Self {
        Self { offset: value.span().start, problem }
    }

    pub(super) fn of_toml(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let said = error.message();
        let before = &text[..text.floor_char_boundary(offset)];
        let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next();
        if let Some(damage) =
            line.and_then(editor_damage_in).filter(|_| DeTable::parse(text).is_err())
        {
            return Self { offset, problem: damage.into() };
        }
        // serde's message has the form: unknown field `x`, expected one of `a`, `b`.
        let mut names = said.split('`').skip(1).step_by(2);
        let problem = match names.next().filter(|_| said.starts_with("unknown ")) {
            Some(key)
                if said.starts_with("unknown field")
                    && let Some(table) = table_of(key) =>
            {
                format!("unknown key `{key}` here; it belongs under [{table}]")
            }
            Some(wrong) => said
                .replacen("unknown field", "unknown key", 1)
                .replacen("unknown variant", "unknown value", 1)
                .replacen(", expected", &format!("{}, expected", did_you_mean(wrong, names)), 1),
            None => said.into(),
        };
        Self { offset, problem }
    }

    pub(super) fn in_file(self, file: &Path, text: &str) -> BadSettings {
        let line = text.bytes().take(self.offset).filter(|byte| *byte == b'\n').count() + 1;
        BadSettings(format!("{}, line {line}: {}", file.display(), self.problem))
    }
}

impl From<Utf8Error> for Fault {
    fn from(error: Utf8Error) -> Self {
        Self { offset: error.valid_up_to(), problem: NOT_UTF8.into() }
    }
}

/// Detects damage by a text editor, such as curly quotes. The parser would report only the resulting error.
fn editor_damage_in(line: &str) -> Option<&'static str> {
    let has = |signs: &[char]| line.contains(signs);
    let checks = [
        (has(&['\0']), NOT_UTF8),
        (line.starts_with(r"{\rtf"), "this is rich text; save the file as plain text"),
        (has(&['“', '”', '„', '‘', '’']), "this has curly quotes; type straight ones"),
        (has(&['\u{a0}', '\u{200b}', '\u{3000}']), "this has an unusual space; type it again"),
    ];
    checks.into_iter().find(|(is_there, _)| *is_there).map(|(_, problem)| problem)
}

/// Finds which of the commonly used tables accepts `key`.
fn table_of(key: &str) -> Option<&'static str> {
    let takes = |table: &&str| {
        let tried = toml::from_str::<Settings>(&format!("{table}.{key} = 0"));
        !tried.is_err_and(|error| error.message().starts_with("unknown field"))
    };
    let is_bare = !key.is_empty() && key.chars().all(|it| it.is_ascii_lowercase() || it == '_');
    let tables = ["sessions", "limits", "restart", "upgrade", "http", "notify", "worktrees"];
    tables.into_iter().filter(|_| is_bare).find(takes)
}
