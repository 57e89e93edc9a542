//! A session's events, as lines that never change once they are written.

use std::collections::HashMap;
use std::sync::Arc;

use canopy_wire::acp::{Chunk, Content, Meta, PlanEntry, PlanStatus, ToolCall, Update};
use canopy_wire::event::{AgentState, Answerer, AnswererKind, Ending, Event, Request, StopReason};

use super::changes;
use super::markdown::Markdown;
use super::{abridge, remark, tool};
use crate::text::{Line, Tone};
use crate::turn;

const CHANGED_FILES_SHOWN: usize = 8;
const ABRIDGED_PROMPT_LINES: usize = 12;
/// An unfinished line is laid out again as it grows, so it is broken after this many bytes.
const LONGEST_LINE: usize = 8 << 10;
const PROMPT_NAME_CHARS: usize = 80;
const SUBAGENT_INDENT: usize = 2;

/// How much of each prompt to show.
#[derive(Debug, Default)]
pub enum Prompts {
    #[default]
    Whole,
    Abridged,
    /// Like `Abridged`, but leaves out the prompt with this id, which the person has just typed.
    Except(String),
}

/// Who wrote a run of lines. A blank line separates one run from the next.
#[derive(Clone, Debug, PartialEq)]
enum Author {
    Prompt,
    Reply(Option<String>),
    Thought,
    Aside,
    /// Tools, subagents and remarks.
    Work,
}

#[derive(Debug)]
struct OpenLine {
    source: String,
    /// How much of `source` has been printed.
    taken: usize,
    /// The line's tone, or `None` if it is Markdown.
    tone: Option<Tone>,
    indent: usize,
}

impl OpenLine {
    fn as_written(&self) -> Line {
        Line::new(self.tone.unwrap_or(Tone::Plain), &self.source[self.taken..])
            .indented(self.indent)
    }
}

#[derive(Debug, Default)]
pub struct Transcript {
    prompts: Prompts,
    finished: Vec<Line>,
    /// Whether Markdown is left as it was written.
    literal: bool,
    /// Whether each tool call is shown with all its output.
    unfolded: bool,
    /// The line that text is streaming into.
    open: Option<OpenLine>,
    author: Option<Author>,
    /// The call whose subagent wrote the latest text.
    speaker: Meta,
    after_blank: bool,
    markdown: Markdown,
    running: Vec<ToolCall>,
    plan: Vec<PlanEntry>,
    /// The indent of each subagent's lines, by the call that started it.
    indents: HashMap<String, usize>,
    /// The call that started the subagent whose lines were written last, if a subagent's were.
    heading: Option<String>,
    requests: HashMap<String, Arc<Request>>,
    /// The first words of each prompt, by its id, to name a turn that is undone.
    prompts_shown: HashMap<String, String>,
    /// Why the latest turn was interrupted. The next event about the agent often gives the same
    /// reason, which is then not shown twice.
    interruption: Option<String>,
    /// Whether the latest line about the agent says that it is about to be relaunched.
    awaits_relaunch: bool,
}

impl Transcript {
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts, ..Self::default() }
    }

    /// A transcript that leaves Markdown as written. It is for output that cannot be redrawn, where
    /// a `*` is printed before its meaning is known.
    pub fn literal(prompts: Prompts) -> Self {
        Self { literal: true, ..Self::new(prompts) }
    }

    /// Shows all the output of each tool call.
    pub fn unfolded(self) -> Self {
        Self { unfolded: true, ..self }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { reply_id, content: Some(content) } => {
                self.prompt(reply_id.as_ref(), content)
            }
            Event::TurnStarted { content: None, .. } => {
                self.note(Tone::Dim, "the agent went on by itself")
            }
            Event::Update { update } => self.update(update),
            Event::Request(request) => {
                drop(self.requests.insert(request.request_id.clone(), request.clone()))
            }
            Event::Answered { request_id, option_id, by } => {
                self.answered(request_id, option_id.as_deref(), by.as_ref())
            }
            Event::TurnEnded { ending, .. } => self.turn_ended(ending),
            Event::Undone { reply_id } => self.mark_prompt("Undone", reply_id),
            Event::Redone { reply_id } => self.mark_prompt("Redone", reply_id),
            Event::TurnChanges { problem: Some(problem), .. } => self.note(Tone::Warning, problem),
            Event::TurnChanges { changes: summary, .. } => {
                let heading =
                    Line::marked(Tone::Dim, "• Changed ").then(&changes::total(summary.total));
                self.insert(
                    std::iter::once(heading).chain(changes::brief(summary, CHANGED_FILES_SHOWN)),
                )
            }
            Event::Withdrawn { .. } => self.note(Tone::Dim, "a waiting prompt was withdrawn"),
            Event::Agent { state, reason } => {
                let is_explained = self.interruption.take().is_some_and(|it| Some(it) == *reason);
                let was_awaited =
                    std::mem::replace(&mut self.awaits_relaunch, *state == AgentState::Backoff);
                match state {
                    AgentState::Exited if is_explained => {}
                    AgentState::Stopped if is_explained => {
                        self.note(Tone::Dim, "the session was stopped")
                    }
                    AgentState::Started if was_awaited => self.note(Tone::Dim, "relaunched"),
                    _ => self.remark(event),
                }
            }
            Event::Notice { .. } => self.remark(event),
            Event::Recap { text } => self.insert_apart(Line::block(
                Line::marked(Tone::Accent, "Recap: "),
                Tone::Dim,
                text,
            )),
            // Ignore a retraction: written lines never change, and a notice says that the reply
            // broke off.
            Event::Retracted { .. }
            | Event::Queued { .. }
            | Event::Edited { .. }
            | Event::Terminal { .. }
            | Event::QueueHeld { .. }
            | Event::MergeFailed { .. }
            | Event::Unknown => {}
        }
    }

    fn mark_prompt(&mut self, how: &str, reply_id: &str) {
        let prompt = self.prompts_shown.get(reply_id).map_or("an earlier prompt", String::as_str);
        self.insert([Line::new(Tone::Warning, format!("• {how}: {prompt}")).clipped()])
    }

    pub fn note(&mut self, tone: Tone, text: &str) {
        self.insert(Line::block(Line::marked(tone, "• "), tone, text));
    }

    /// Adds lines that come from no event.
    pub fn insert(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.write(Author::Work, 0, lines);
    }

    /// Like [`Self::insert`], with a blank line on either side.
    pub fn insert_apart(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.write(Author::Aside, 0, lines);
    }

    /// The lines that were finished since the last call.
    pub fn take_finished(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.finished)
    }

    /// The unfinished lines, as they stand now.
    pub fn open_lines(&self) -> Vec<Line> {
        match &self.open {
            Some(open) if open.tone.is_some() => vec![open.as_written()],
            open => self.markdown.preview(open.as_ref().map_or("", |open| &open.source)),
        }
    }

    /// Takes the unfinished line of a [`Self::literal`] transcript. The next finished line is the
    /// rest of it.
    pub fn take_open_line(&mut self) -> Option<Line> {
        let open = self.open.as_mut()?;
        let line = open.as_written();
        open.taken = open.source.len();
        open.indent = 0;
        Some(line)
    }

    pub fn close_line(&mut self) {
        self.end_line();
        self.markdown.flush().into_iter().for_each(|line| self.finish(line));
    }

    /// The to-do that is in progress, and how far the list has come.
    pub fn step(&self) -> Option<String> {
        let place = self.plan.iter().position(|entry| entry.status == PlanStatus::InProgress)?;
        Some(format!("{}/{} {}", place + 1, self.plan.len(), self.plan[place].content))
    }

    /// The tools that have no outcome yet.
    pub fn running(&self) -> impl Iterator<Item = Line> {
        self.running.iter().map(|call| tool::heading(call).indented(self.indent(&call.meta)))
    }

    fn turn_ended(&mut self, ending: &Ending) {
        let tone =
            if ending.stop_reason == StopReason::Cancelled { Tone::Warning } else { Tone::Bad };
        match turn::explain_ending(ending) {
            Some(problem) => self.note(tone, &problem),
            None => self.close_line(),
        }
        self.interruption =
            ending.message.clone().filter(|_| ending.stop_reason == StopReason::Interrupted);
    }

    fn remark(&mut self, event: &Event) {
        if let Some((tone, text)) = remark(event) {
            self.note(tone, &text);
        }
    }

    fn update(&mut self, update: &Update) {
        match update {
            Update::UserMessageChunk(Chunk { content, message_id, meta }) if meta.is_empty() => {
                self.prompt(message_id.as_ref(), std::slice::from_ref(content));
            }
            Update::AgentMessageChunk(chunk) => {
                self.stream(Author::Reply(chunk.message_id.clone()), chunk)
            }
            Update::AgentThoughtChunk(chunk) if chunk.meta.is_empty() => {
                self.stream(Author::Thought, chunk)
            }
            Update::ToolCall(call) => {
                self.close_line();
                self.running.push(ToolCall {
                    raw_input: None,
                    content: Vec::new(),
                    ..(**call).clone()
                });
                self.progress(call);
            }
            Update::ToolCallUpdate(update) => self.progress(update),
            Update::Plan { entries } => self.update_plan(entries),
            _ => {}
        }
    }

    fn prompt(&mut self, id: Option<&String>, content: &[Content]) {
        let most = match &self.prompts {
            Prompts::Except(typed) if Some(typed) == id => return,
            Prompts::Abridged | Prompts::Except(_) => ABRIDGED_PROMPT_LINES,
            Prompts::Whole => usize::MAX,
        };
        let text = content.iter().map(describe).collect::<Vec<_>>().join("\n");
        let first_words =
            text.lines().next().unwrap_or_default().chars().take(PROMPT_NAME_CHARS).collect();
        if let Some(id) = id {
            self.prompts_shown.insert(id.clone(), first_words);
        }
        let lines = Line::block(Line::marked(Tone::Accent, "› "), Tone::Strong, &text);
        self.write(Author::Prompt, 0, abridge(lines, most));
    }

    fn stream(&mut self, author: Author, Chunk { content, meta, .. }: &Chunk) {
        self.write_subagent_heading(meta);
        if self.speaker != *meta {
            self.close_line();
            self.speaker = meta.clone();
        }
        self.heading.clone_from(&meta.parent_tool_call_id);
        let fixed_tone = if meta.is_empty() {
            (author == Author::Thought).then_some(Tone::Thought)
        } else {
            Some(Tone::Dim)
        };
        self.begin(if meta.is_empty() { author } else { Author::Work });
        let tone = fixed_tone.or(self.literal.then_some(Tone::Plain));
        let indent = self.indent(meta);
        let blank = || OpenLine { source: String::new(), taken: 0, tone, indent };
        for c in describe(content).chars() {
            let open = self.open.get_or_insert_with(blank);
            if c != '\n' {
                open.source.push(c);
            }
            let limit = if c == ' ' { LONGEST_LINE } else { 2 * LONGEST_LINE };
            if c == '\n' || (open.source.len() > limit && !self.literal) {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let lines = match self.open.take() {
            Some(OpenLine { source, tone: None, .. }) => self.markdown.line(&source),
            open => open.iter().map(OpenLine::as_written).collect(),
        };
        lines.into_iter().for_each(|line| self.finish(line));
    }

    fn progress(&mut self, update: &ToolCall) {
        let Some(place) =
            self.running.iter().position(|call| call.tool_call_id == update.tool_call_id)
        else {
            return;
        };
        tool::merge(&mut self.running[place], update);
        if tool::is_over(update) {
            let call = self.running.remove(place);
            self.write_subagent_heading(&call.meta);
            let mut lines = tool::outcome(&call);
            if let Some(fold) = lines[0].fold.take_if(|_| self.unfolded) {
                lines.splice(1.., fold.hidden);
            }
            self.write(Author::Work, self.indent(&call.meta), lines);
            self.heading = call.meta.parent_tool_call_id;
        }
    }

    /// Shows the to-dos that are new or have changed. An agent sends its whole list for every
    /// change.
    fn update_plan(&mut self, entries: &[PlanEntry]) {
        let known = std::mem::replace(&mut self.plan, entries.to_vec());
        self.insert(entries.iter().filter(|entry| !known.contains(entry)).map(to_do));
    }

    /// Writes the call that started a subagent above the subagent's lines, without waiting for the
    /// call's result. The call is written again whenever other lines have come between.
    fn write_subagent_heading(&mut self, meta: &Meta) {
        let Some(parent) =
            meta.parent_tool_call_id.as_ref().filter(|id| self.heading.as_ref() != Some(id))
        else {
            return;
        };
        let call = self.running.iter().find(|call| call.tool_call_id == *parent);
        let indent = call.map_or(0, |call| self.indent(&call.meta));
        // The call may be in a part of the history that was not loaded.
        let heading = call.map_or_else(|| Line::new(Tone::Dim, "• Subagent"), tool::heading);
        self.indents.insert(parent.clone(), indent + SUBAGENT_INDENT);
        self.write(Author::Work, indent, [heading]);
        self.heading = Some(parent.clone());
    }

    fn indent(&self, meta: &Meta) -> usize {
        meta.parent_tool_call_id.as_ref().and_then(|id| self.indents.get(id)).copied().unwrap_or(0)
    }

    fn answered(&mut self, request_id: &str, option_id: Option<&str>, by: Option<&Answerer>) {
        let Some(request) = self.requests.remove(request_id) else { return };
        let option =
            request.options.iter().find(|option| Some(option.option_id.as_str()) == option_id);
        let verdict = option
            .map_or(if by.is_some() { "Answered" } else { "Withdrawn" }, |option| &option.name);
        self.insert([Line::new(
            Tone::Dim,
            format!(
                "• {verdict}{}: {}",
                by.map_or(String::new(), answered_by),
                tool::title(&request.tool_call)
            ),
        )
        .clipped()]);
    }

    fn write(&mut self, author: Author, indent: usize, lines: impl IntoIterator<Item = Line>) {
        self.close_line();
        self.heading = None;
        self.begin(author);
        lines.into_iter().for_each(|line| self.finish(line.indented(indent)));
    }

    fn begin(&mut self, author: Author) {
        if self.author.as_ref() == Some(&author) {
            return;
        }
        self.close_line();
        self.markdown = Markdown::default();
        let is_thought = author == Author::Thought;
        if self.author.replace(author).is_some() && !self.after_blank {
            self.finish(Line::default());
        }
        if is_thought {
            self.finish(Line::new(Tone::Dim, "Thinking"));
        }
    }

    fn finish(&mut self, line: Line) {
        self.after_blank = line.is_empty();
        self.finished.push(line);
    }
}

/// Says who answered, as a suffix for a verdict. It is empty for the usual case, an answer from
/// this machine's own terminal.
pub(super) fn answered_by(Answerer { kind, name }: &Answerer) -> String {
    let name = name.as_deref().unwrap_or("another client");
    match kind {
        AnswererKind::Local => String::new(),
        AnswererKind::Terminal => " in Claude's terminal".into(),
        AnswererKind::Agent => format!(" (by the agent of session {name:.8})"),
        AnswererKind::Token => format!(" (with the token {name})"),
        AnswererKind::Device | AnswererKind::Relay | AnswererKind::Other => {
            format!(" (from {name})")
        }
    }
}

fn describe(content: &Content) -> String {
    match content {
        Content::Text { text } => text.clone(),
        Content::Image { mime_type, .. } => format!("[{mime_type}]"),
        Content::ResourceLink { name, .. } => format!("[{name}]"),
        Content::Resource { resource } => format!("[{}]", resource.uri),
    }
}

fn to_do(entry: &PlanEntry) -> Line {
    let (mark_tone, mark, tone) = match entry.status {
        PlanStatus::Pending => (Tone::Dim, "  [ ] ", Tone::Plain),
        PlanStatus::InProgress => (Tone::Accent, "  [>] ", Tone::Strong),
        PlanStatus::Completed => (Tone::Good, "  [x] ", Tone::Dim),
    };
    Line::marked(mark_tone, mark).and(tone, &entry.content)
}

#[cfg(test)]
#[path = "transcript_tests.rs"]
mod tests;
