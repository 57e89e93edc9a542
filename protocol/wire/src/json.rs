//! JSON at the edges: reading what others wrote, and fitting what we write into a line.

use std::borrow::Cow;

use memchr::memmem;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits::JSON_DEPTH;

/// Why a line could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it nests deeper than {JSON_DEPTH} levels")]
    TooDeep,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// Reads a line from a client or an agent. Text that is not valid Unicode becomes U+FFFD.
pub fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T, Unreadable> {
    if too_deep(line) {
        return Err(Unreadable::TooDeep);
    }
    let line = &*without_raw_keys(line);
    Ok(parse_own(line)
        .or_else(|_| parse_own(mend_surrogates(&String::from_utf8_lossy(line)).as_bytes()))?)
}

/// Whether parts of `line` can be forwarded without parsing, because they break no limit and need no repair.
pub fn is_plain(line: &[u8]) -> bool {
    let needs_care =
        |at: usize| line[at] == b'\r' || matches!(line.get(at + 1..at + 3), Some(b"ud" | b"uD"));
    !too_deep(line) && !memchr::memchr2_iter(b'\\', b'\r', line).any(needs_care)
}

/// Parses JSON that canopy wrote. There is no depth limit, because canopy may wrap input that was already
/// checked in a few more levels.
pub fn parse_own<'a, T: Deserialize<'a>>(line: &'a [u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(line);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end()?;
    Ok(value)
}

const PLAIN_DATA: &str = "canopy's types have string keys and cannot fail to serialize";

/// Appends `value` as compact JSON, which holds no raw newline or tab.
pub fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect(PLAIN_DATA);
}

pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect(PLAIN_DATA)
}

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect(PLAIN_DATA)
}

/// Serializes `value` in at most `limit` bytes, shortening its longest strings and lists if it must.
pub fn fit(value: &impl Serialize, limit: usize) -> Vec<u8> {
    fit_keeping(value, limit, 0)
}

/// Like [`fit`], but cuts no list to fewer than `items` items. The result may therefore be longer than `limit`.
pub(crate) fn fit_keeping(value: &impl Serialize, limit: usize, items: usize) -> Vec<u8> {
    let mut bytes = to_vec(value);
    if bytes.len() <= limit {
        return bytes;
    }
    let mut value = to_value(value);
    let mut longest = limit / 16;
    while bytes.len() > limit && longest >= items.max(1) {
        shorten(&mut value, longest);
        bytes = to_vec(&value);
        longest /= 4;
    }
    bytes
}

fn shorten(value: &mut Value, longest: usize) {
    match value {
        Value::String(text) if text.len() > longest => {
            text.truncate(text.floor_char_boundary(longest));
            text.push_str("… [cut]");
        }
        Value::Array(items) => {
            items.truncate(longest);
            items.iter_mut().for_each(|item| shorten(item, longest));
        }
        Value::Object(fields) => {
            let mut kept = 0;
            fields.retain(|name, field| {
                kept += 1;
                shorten(field, longest);
                kept <= longest && name.len() <= longest
            });
        }
        _ => {}
    }
}

fn too_deep(line: &[u8]) -> bool {
    // Nearly every line has too few brackets to need the careful count.
    if memchr::memchr2_iter(b'[', b'{', line).nth(JSON_DEPTH).is_none() {
        return false;
    }
    let mut depth = 0usize;
    let mut quoted = false;
    let mut escaped = false;
    line.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > JSON_DEPTH
    })
}

/// Puts a space in front of serde_json's private `RawValue` key, which makes it an ordinary key. serde_json
/// would otherwise parse the key's string value as JSON, however deeply that nests.
fn without_raw_keys(line: &[u8]) -> Cow<'_, [u8]> {
    const KEY: &str = "$serde_json::private::RawValue";
    let is_key = |quote: &usize| {
        let longest = &line[*quote..line.len().min(quote + 6 * KEY.len() + 2)];
        let mut reader = serde_json::Deserializer::from_slice(longest);
        String::deserialize(&mut reader).is_ok_and(|text| text == KEY)
    };
    let starts = memmem::find_iter(line, b"\"$").chain(memmem::find_iter(line, br#""\u0024"#));
    let mut quotes: Vec<usize> = starts.filter(is_key).collect();
    if quotes.is_empty() {
        return line.into();
    }
    quotes.sort_unstable();
    let mut mended = Vec::new();
    let mut copied = 0;
    for quote in quotes {
        mended.extend(line[copied..=quote].iter().chain(b" "));
        copied = quote + 1;
    }
    mended.extend(&line[copied..]);
    mended.into()
}

/// Replaces unpaired surrogates with U+FFFD. JavaScript writes half a pair when it cuts a string, and
/// serde_json would refuse the whole line.
fn mend_surrogates(line: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = line.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(line);
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', line.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn broken_unicode_becomes_the_replacement_character() {
        let text: String = parse(b"\"a\\ud83d b\\ude00 \\ud83d\\ude00 \\\\ud83d \xff\"").unwrap();
        assert_eq!(text, "a\u{fffd} b\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn nesting_is_allowed_up_to_the_limit() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse::<Value>(nested(128).as_bytes()).is_ok());
        assert!(matches!(parse::<Value>(nested(129).as_bytes()), Err(Unreadable::TooDeep)));
        assert!(parse::<Value>(format!("\"\\\"{}\"", nested(500)).as_bytes()).is_ok());
    }

    #[test]
    fn no_key_makes_a_string_count_as_json() {
        for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::Raw\u0056alue"] {
            let value: Value = parse(format!(r#"[{{"{key}":"[1]"}},"$5"]"#).as_bytes()).unwrap();
            assert_eq!(value, json!([{" $serde_json::private::RawValue": "[1]"}, "$5"]));
        }
    }

    #[test]
    fn long_strings_and_lists_are_cut_and_the_rest_is_kept() {
        let value = json!({"id": "t1", "text": "é".repeat(9000), "list": vec![7; 9000]});
        let fitted = fit(&value, 4096);
        assert!(fitted.len() <= 4096);
        let fitted: Value = parse(&fitted).unwrap();
        assert_eq!(fitted["id"], "t1");
        assert!(fitted["text"].as_str().unwrap().ends_with("é… [cut]"));
    }
}
