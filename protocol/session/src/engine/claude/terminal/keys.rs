//! The keys that type a prompt into Claude's interface, so that its text stays text.

use canopy_journal::keys::{PASTE_END, PASTE_START};
use canopy_wire::acp::Content;
use canopy_wire::{ErrorCode, Refusal};

use crate::engine::claude::prompts::typed_text;

/// Ctrl-S sets the input box's text aside until the next prompt is submitted, and leaves shell mode.
const STASH: &str = "\x13";
/// Text that is typed before Ctrl-S, so that the box is not empty. In an empty box, Ctrl-S would stay in shell mode and
/// bring back what was set aside. The marker is set aside together with any draft.
const MARKER: &str = ".";
/// Backspace, which removes the marker once Claude has put the text back.
pub const REMOVE_MARKER: &str = "\x7f";
/// The most characters in one paste. Claude collapses a paste of over 800 characters or of several lines, and tells the
/// model that it was pasted.
const PASTE_CHARS: usize = 500;
const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// The most bytes that are typed as one prompt. Claude redraws its input box for each paste.
const LONGEST_PROMPT: usize = 256 * 1024;

pub fn for_prompt(content: &[Content], needs_marker: bool) -> Result<String, Refusal> {
    let mut text = visible(as_text(content)?.trim_end());
    if text.len() > LONGEST_PROMPT {
        let limit = LONGEST_PROMPT >> 10;
        return Err(ErrorCode::TooLarge.because(format!(
            "a prompt for Claude's own interface may have {limit} KiB; put the text in a file, and name that"
        )));
    }
    // A `!` at the start would run the rest as a shell command without asking, so put a space before it.
    if text.starts_with('!') {
        text.insert(0, ' ');
    }
    // Enter after a backslash starts a new line, and after a word such as `:smi` it picks an emoji. Add a space, so
    // that Enter submits the prompt.
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    if text.ends_with('\\') || last_word.contains(':') {
        text.push(' ');
    }
    let pastes = String::from_iter(pastes(&text).map(paste));
    let marker = if needs_marker { paste(MARKER) } else { String::new() };
    Ok([&marker, STASH, &pastes, "\r"].concat())
}

/// Returns the prompt's text, followed by the text of its attachments.
fn as_text(content: &[Content]) -> Result<String, Refusal> {
    let mut text = typed_text(content);
    for block in content {
        match block {
            Content::Text { .. } | Content::ResourceLink { .. } => {}
            Content::Resource { resource } if let Some(context) = resource.as_context() => {
                text.extend(["\n\n", &context]);
            }
            Content::Resource { .. } | Content::Image { .. } => {
                return Err(ErrorCode::Unsupported.because(
                    "only text can be typed into Claude's own interface; save the file in the session's folder, and name it in the prompt",
                ));
            }
        }
    }
    Ok(text)
}

fn paste(text: &str) -> String {
    [PASTE_START, text, PASTE_END].concat()
}

/// Replaces each control character, which could end a paste or act as a key, with its Unicode symbol, such as ␛.
fn visible(text: &str) -> String {
    const PICTURES: u32 = 0x2400;
    let picture = |it: char| match it {
        '\r' => '\n',
        '\n' | '\t' => it,
        '\0'..' ' => {
            char::from_u32(PICTURES + u32::from(it)).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        _ if it.is_control() => char::REPLACEMENT_CHARACTER,
        _ => it,
    };
    text.replace("\r\n", "\n").chars().map(picture).collect()
}

/// Splits `text` into pieces that Claude takes as they are. A newline begins a piece, and a `!` never does.
fn pastes(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut rest = text.char_indices().enumerate().skip(1);
        let end = rest.find(|(count, (place, it))| {
            *it == '\n' || (*count >= PASTE_CHARS && *it != '!') || cuts_image_name(text, *place)
        });
        let piece;
        (piece, text) = text.split_at(end.map_or(text.len(), |(_, (place, _))| place));
        (!piece.is_empty()).then_some(piece)
    })
}

/// Whether `place` is just before the last letter of an image's file name. If a paste has such a name whole, Claude
/// takes it out of the text and attaches the file, too late for the Enter that follows.
fn cuts_image_name(text: &str, place: usize) -> bool {
    let through = &text.as_bytes()[..=place];
    IMAGE_ENDINGS.iter().any(|ending| {
        let start = through.len().saturating_sub(ending.len());
        through[start..].eq_ignore_ascii_case(ending.as_bytes())
    })
}
