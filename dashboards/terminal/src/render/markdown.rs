//! Renders Markdown while it streams. A line is final once its newline has come, and a table once
//! the line after it has.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::text::{Align, Flow, Line, Tone};

const SHORTEST_FENCE: usize = 3;
/// The most rows in one table. A table is laid out again for each new row, so an endless one must
/// be cut.
const MOST_TABLE_ROWS: usize = 500;
const RULE_COLUMNS: usize = 24;

#[derive(Clone, Debug, Default)]
pub(super) struct Markdown {
    fence: Option<Fence>,
    /// Lines that begin with `|`, which wait until the widths of their columns are known.
    table: Vec<String>,
}

#[derive(Clone, Debug)]
struct Fence {
    marks: String,
    language: String,
}

impl Markdown {
    /// Takes a line without its newline, and returns those that are now final.
    pub fn line(&mut self, source: &str) -> Vec<Line> {
        let text = source.trim();
        if let Some(fence) = &self.fence {
            if text.starts_with(&fence.marks) && text.trim_matches(['`', '~']).is_empty() {
                self.fence = None;
                return vec![Line::new(Tone::Dim, "╰─")];
            }
            return vec![fence.code(source)];
        }
        if text.starts_with('|') && self.table.len() < MOST_TABLE_ROWS {
            self.table.push(text.into());
            return Vec::new();
        }
        let mut lines = self.flush();
        self.fence = Fence::opened_by(text);
        lines.push(match &self.fence {
            Some(fence) => Line::new(Tone::Dim, format!("╭─ {}", fence.language)).clipped(),
            None => prose(source),
        });
        lines
    }

    /// Returns the lines that were being held back.
    pub fn flush(&mut self) -> Vec<Line> {
        let rows = std::mem::take(&mut self.table);
        table(&rows).unwrap_or_else(|| rows.iter().map(|row| prose(row)).collect())
    }

    /// Shows how the unfinished lines would look if the text ended with `rest`.
    pub fn preview(&self, rest: &str) -> Vec<Line> {
        let mut ended = self.clone();
        let mut lines = if rest.is_empty() { Vec::new() } else { ended.line(rest) };
        lines.extend(ended.flush());
        lines
    }
}

impl Fence {
    fn opened_by(text: &str) -> Option<Self> {
        let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let language = text.trim_start_matches(mark);
        let marks = &text[..text.len() - language.len()];
        (marks.len() >= SHORTEST_FENCE && !language.contains('`'))
            .then(|| Self { marks: marks.into(), language: language.trim().into() })
    }

    fn code(&self, source: &str) -> Line {
        let tone = match source.chars().next() {
            _ if self.language != "diff" => Tone::Accent,
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Dim,
        };
        let mut line = Line::new(tone, source);
        line.flow = Flow::Verbatim;
        line
    }
}

fn prose(source: &str) -> Line {
    let text = source.trim();
    if text.is_empty() {
        return Line::default();
    }
    let is_rule_of = |mark| text.chars().all(|c| c == mark || c == ' ') && text.len() >= 3;
    if ['-', '*', '_'].into_iter().any(is_rule_of) {
        return Line::new(Tone::Dim, "─".repeat(RULE_COLUMNS)).clipped();
    }
    let indent = &source[..source.len() - source.trim_start().len()];
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    let (marker, tone, text) = match first {
        "-" | "*" | "+" => ("• ".into(), Tone::Plain, rest),
        ">" => ("▎ ".into(), Tone::Emphasis, rest),
        "#" | "##" | "###" | "####" | "#####" | "######" => (String::new(), Tone::Strong, rest),
        _ if first.strip_suffix(['.', ')']).is_some_and(is_number) => {
            (format!("{first} "), Tone::Plain, rest)
        }
        _ => (String::new(), Tone::Plain, text),
    };
    inline(Line::marked(Tone::Dim, format!("{indent}{marker}")), tone, text)
}

fn inline(mut line: Line, base: Tone, text: &str) -> Line {
    // A prefix that keeps the text after it from being parsed as the start of a block.
    const GUARD: &str = ". ";
    if !text.contains(['*', '_', '`', '[', '<', '\\']) {
        return line.and(base, text);
    }
    let guarded = format!("{GUARD}{text}");
    let (mut tones, mut links) = (Vec::new(), Vec::new());
    for (event, place) in Parser::new(&guarded).into_offset_iter() {
        let tone = tones.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Strong) => tones.push(Tone::Strong),
            Event::Start(Tag::Emphasis) => tones.push(Tone::Emphasis),
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => drop(tones.pop()),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                tones.push(Tone::Link);
                links.push((dest_url, String::new()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                tones.pop();
                if let Some((url, _)) = links.pop().filter(|(url, label)| **url != **label) {
                    line.push(Tone::Dim, &format!(" ({url})"));
                }
            }
            Event::Code(code) => line.push(Tone::Accent, &code),
            Event::Text(text) | Event::InlineHtml(text) => {
                let text = text.get(GUARD.len().saturating_sub(place.start)..).unwrap_or_default();
                links.iter_mut().for_each(|(_, label)| label.push_str(text));
                line.push(tone, text);
            }
            _ => {}
        }
    }
    line
}

/// Lays `rows` out as a table. Returns `None` if the second row is not the rule that follows a
/// table's heading.
fn table(rows: &[String]) -> Option<Vec<Line>> {
    let [heading, rule, body @ ..] = rows else { return None };
    let aligns: Vec<Align> = cells(rule).map(align).collect::<Option<_>>()?;
    let row = |source, tone| {
        cells(source).map(|cell| inline(Line::default(), tone, &cell.replace("\\|", "|"))).collect()
    };
    let body = body.iter().map(|source| row(source, Tone::Plain));
    Some(Line::table(std::iter::once(row(heading, Tone::Strong)).chain(body).collect(), &aligns))
}

fn cells(row: &str) -> impl Iterator<Item = &str> {
    let mut after_backslash = false;
    let parts = move |c| !std::mem::replace(&mut after_backslash, c == '\\') && c == '|';
    row[1..].split_terminator(parts).map(str::trim)
}

fn align(rule: &str) -> Option<Align> {
    let dashes = rule.trim_matches(':');
    let is_right = rule.ends_with(':') && !rule.starts_with(':');
    (!dashes.is_empty() && dashes.chars().all(|c| c == '-')).then_some(if is_right {
        Align::Right
    } else {
        Align::Left
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(source: &str, width: usize, expected: &str) {
        let mut markdown = Markdown::default();
        let mut lines: Vec<_> = source.lines().flat_map(|line| markdown.line(line)).collect();
        lines.extend(markdown.flush());
        let rows = lines.iter().flat_map(|line| line.rows(width));
        let rows: Vec<_> = rows.map(|row| row.to_string().trim_end().to_owned()).collect();
        assert_eq!(rows.join("\n"), expected);
    }

    #[test]
    fn marks_become_tones() {
        let line = prose("**a** `*` _b_ [c](d)");
        let spans: Vec<_> = line.spans().filter(|(_, text)| *text != " ").collect();
        use Tone::{Accent, Dim, Emphasis, Link, Strong};
        assert_eq!(
            spans,
            [(Strong, "a"), (Accent, "*"), (Emphasis, "b"), (Link, "c"), (Dim, " (d)")]
        );
    }

    #[test]
    fn blocks_keep_their_shape() {
        check("# Plan\n- one two three\n  2. b\n> q", 12, "Plan\n• one two\n  three\n  2. b\n▎ q");
        check("````md\n```\n# **a**\n````\n**b**", 20, "╭─ md\n```\n# **a**\n╰─\nb");
    }

    #[test]
    fn what_is_no_markdown_stays() {
        for text in ["<div> Vec<u8>", "[a]: b", "2 * 3 * 4", "a_b_c", "#1 wins", "| a", "**open"] {
            check(text, 20, text);
        }
    }

    #[test]
    fn a_table_lines_up_and_folds_its_cells() {
        let source = "| Name | N |\n|---|--:|\n| 日本 `a\\|b` one | 10 |\n| c | 2 | x |\nend";
        let wide = "Name         │  N │\n─────────────┼────┼──\n日本 a|b one │ 10 │\nc            │  2 │ x\nend";
        check(source, 40, wide);
        check("| a | b |\n|-|-|\n| one two | x |", 8, "a    │ b\n─────┼──\none  │ x\ntwo  │");
    }
}
