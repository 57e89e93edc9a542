//! Lays out the review sheet: the list of files, then each file's patch with its comments.

use canopy_wire::changes::Comment;
use canopy_wire::verbs::{ChangedFile, Changes};

use crate::render::changes::{base, summary};
use crate::render::request::spelled;
use crate::text::{Flow, Line, Tone, count};

/// What a line of the sheet stands for. Each `usize` is an index into the changed files, or for
/// `Comment` into the comments.
#[derive(Clone, PartialEq)]
pub enum Item {
    Text,
    /// A file in the list at the top.
    Listed(usize),
    Heading(usize),
    /// A line of a patch. `text` begins with the line's `+`, `-` or space.
    Code {
        file: usize,
        number: u64,
        text: String,
    },
    Comment(usize),
}

pub fn items(changes: &Changes, comments: &[Comment]) -> Vec<(Item, Line)> {
    let heading = format!("{} changed since {}", count(changes.files.len(), "file"), base(changes));
    let mut head = vec![(Item::Text, Line::new(Tone::Dim, heading))];
    head.extend(
        changes.files.iter().enumerate().map(|(place, file)| (Item::Listed(place), summary(file))),
    );
    let mut body = Vec::new();
    let mut unplaced = Vec::from_iter(comments.iter().enumerate());
    for (place, file) in changes.files.iter().enumerate() {
        body.extend([
            (Item::Text, Line::default()),
            (Item::Heading(place), Line::new(Tone::Strong, spelled(&file.path))),
        ]);
        if file.truncated {
            body.push((Item::Text, Line::new(Tone::Dim, "This is too large to show.")));
        }
        // A comment goes below the last line that it quotes, so it waits here, with the number of
        // its quoted lines that are still to come.
        let mut waiting = Vec::new();
        for (item, line) in patch_lines(place, file) {
            if let Item::Code { number, text, .. } = &item {
                let begins_here = |(_, it): &mut (usize, &Comment)| {
                    it.path == file.path
                        && it.line == *number
                        && it.snippet.lines().next() == Some(text.as_str())
                };
                waiting.extend(
                    unplaced
                        .extract_if(.., begins_here)
                        .map(|it| (it, it.1.snippet.lines().count())),
                );
            }
            body.push((item, line));
            waiting.iter_mut().for_each(|(_, lines_left)| *lines_left -= 1);
            body.extend(
                waiting
                    .extract_if(.., |it| it.1 == 0)
                    .flat_map(|(comment, _)| comment_lines(comment, "")),
            );
        }
        body.extend(waiting.into_iter().flat_map(|(comment, _)| comment_lines(comment, "")));
    }
    if !unplaced.is_empty() {
        head.extend([
            (Item::Text, Line::default()),
            (
                Item::Text,
                Line::new(
                    Tone::Dim,
                    "Comments on lines that are not in this diff, or have changed",
                ),
            ),
        ]);
        head.extend(
            unplaced.into_iter().flat_map(|it| {
                comment_lines(it, &format!("{}:{} ", spelled(&it.1.path), it.1.line))
            }),
        );
    }
    head.extend(body);
    head
}

fn comment_lines((place, comment): (usize, &Comment), prefix: &str) -> Vec<(Item, Line)> {
    let lines = Line::block(
        Line::marked(Tone::Warning, format!("    ✎ {prefix}")),
        Tone::Warning,
        &comment.text,
    );
    lines.into_iter().map(|line| (Item::Comment(place), line)).collect()
}

/// A file's patch with line numbers. A removed line has its old number.
fn patch_lines(place: usize, file: &ChangedFile) -> impl Iterator<Item = (Item, Line)> {
    let (mut old, mut new) = (0, 0);
    file.patch.lines().skip_while(|line| !line.starts_with("@@")).map(move |text| {
        let (tone, number) = match text.chars().next() {
            Some('+') => (Tone::Good, new),
            Some('-') => (Tone::Bad, old),
            Some(' ') => (Tone::Plain, new),
            _ => {
                let start = |sign: char| {
                    text.split(' ')
                        .find_map(|it| it.strip_prefix(sign)?.split(',').next()?.parse().ok())
                };
                (old, new) = (start('-').unwrap_or(old), start('+').unwrap_or(new));
                return (Item::Text, Line::new(Tone::Accent, text));
            }
        };
        old += u64::from(!text.starts_with('+'));
        new += u64::from(!text.starts_with('-'));
        let mut line = Line::marked(Tone::Dim, format!("{number:>4} ")).and(tone, text);
        line.flow = Flow::Verbatim;
        (Item::Code { file: place, number, text: text.into() }, line)
    })
}
