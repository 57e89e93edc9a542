//! Makes untrusted text safe for a terminal. All such text passes through here.

use std::borrow::Cow;

use unicode_width::UnicodeWidthChar;

/// How to show a character that would control a terminal or reorder its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    /// For prose: a control character becomes its picture, such as `␛`. Carriage returns and
    /// direction marks are dropped.
    Muted,
    /// For text that a person approves: the character is spelled out, as is every invisible
    /// character.
    Spelled,
    /// For serialized JSON: the character becomes an escape, so the value is unchanged.
    Json,
}

/// Replaces unsafe characters, keeping newlines and tabs. It looks at one character at a time, so a
/// stream may be cut anywhere.
pub fn safe(text: &str, hidden: Hidden) -> Cow<'_, str> {
    let barred = |c: char| {
        is_control(c) || is_direction_mark(c) || (hidden == Hidden::Spelled && is_invisible(c))
    };
    if !text.contains(barred) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match hidden {
            _ if !barred(c) => shown.push(c),
            Hidden::Muted => shown.extend(picture(c)),
            Hidden::Spelled => shown.push_str(&format!("‹U+{:04X}›", u32::from(c))),
            Hidden::Json => shown.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    shown.into()
}

fn is_control(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
}

fn is_direction_mark(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `c` leaves no mark. Accents have no width either, but they are visible.
fn is_invisible(c: char) -> bool {
    let accent = c.is_alphabetic() || matches!(c, '\u{300}'..='\u{34e}');
    let filler = matches!(c, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    !c.is_ascii() && (filler || c.is_whitespace() || (c.width() == Some(0) && !accent))
}

fn picture(c: char) -> Option<char> {
    match c {
        '\r' => None,
        '\0'..='\x1f' => char::from_u32(u32::from('␀') + u32::from(c)),
        '\x7f'..='\u{9f}' => Some(char::REPLACEMENT_CHARACTER),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_gets_through() {
        let all: String = ('\0'..='\u{2100}').collect();
        for hidden in [Hidden::Muted, Hidden::Spelled, Hidden::Json] {
            let shown = safe(&all, hidden);
            assert_eq!(shown.matches(char::is_control).collect::<String>(), "\t\n");
            assert!(!shown.contains(is_direction_mark));
        }
    }

    #[test]
    fn prose_keeps_its_meaning() {
        assert_eq!(safe("a\x1b[2J\r\n\u{202e}\t👩‍💻", Hidden::Muted), "a␛[2J\n\t👩‍💻");
    }

    #[test]
    fn an_approver_sees_everything() {
        let shown = safe("rm\r\u{200b}\u{e0041}\u{a0}e\u{301}", Hidden::Spelled);
        assert_eq!(shown, "rm‹U+000D›‹U+200B›‹U+E0041›‹U+00A0›e\u{301}");
    }

    #[test]
    fn json_keeps_its_value() {
        let value = "\u{9b}2J\x7f\u{202e}\x1b";
        let json = serde_json::to_string(value).unwrap();
        assert_eq!(serde_json::from_str::<String>(&safe(&json, Hidden::Json)).unwrap(), value);
    }
}
