use std::path::Path;

use canopy_wire::acp::{Update, text_of};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Record, Replay, Summary, Tree};

fn id(number: u128) -> Uuid {
    Uuid::from_u128(number)
}

/// Builds a record. A `parent` of 0 makes it a root.
fn node(number: u128, parent: u128, kind: &str, message: Value) -> Value {
    let parent = (parent > 0).then(|| id(parent));
    json!({"parentUuid": parent, "uuid": id(number), "type": kind, "message": message, "cwd": "/p"})
}

fn user(number: u128, parent: u128, content: impl Into<Value>) -> Value {
    node(number, parent, "user", json!({"content": content.into()}))
}

fn reply(number: u128, parent: u128, text: &str) -> Value {
    let content = json!([{"type": "text", "text": text}]);
    node(number, parent, "assistant", json!({"content": content, "stop_reason": "end_turn"}))
}

fn call(number: u128, parent: u128, tool: &str) -> Value {
    let content = json!([{"type": "tool_use", "id": tool, "name": "Bash", "input": {}}]);
    node(number, parent, "assistant", json!({"content": content, "stop_reason": "tool_use"}))
}

fn result(number: u128, parent: u128, tool: &str) -> Value {
    user(number, parent, json!([{"type": "tool_result", "tool_use_id": tool, "content": "ok"}]))
}

fn parsed(lines: &[Value]) -> impl Iterator<Item = (u64, Record)> {
    (0..)
        .zip(lines)
        .filter_map(|(at, line)| Some((at, Record::parse(line.to_string().as_bytes())?)))
}

/// Summarizes what is new for a reader who has the prompts `known` and has read up to `through`.
fn news(lines: &[Value], known: &[u128], through: Option<u128>) -> String {
    let mut tree = Tree::default();
    parsed(lines).for_each(|(offset, record)| tree.add(&record, offset));
    let (branch, mut replay) = (tree.branch(), Replay::new(Path::new("/p")));
    let is_known = |prompt: Uuid| known.contains(&prompt.as_u128());
    let Some((start, new)) = branch.news(is_known, through.map(id)) else { return String::new() };
    for (offset, record) in parsed(lines).filter(|(at, it)| *at >= start && branch.holds(it, *at)) {
        replay.read(&record, 1);
        if offset < new {
            replay.forget();
        }
    }
    replay.end_turn();
    let mut words = Vec::new();
    for (_, imported_turn) in replay.take() {
        words.extend(imported_turn.prompt.map(|prompt| format!(">{}", text_of(&prompt.content))));
        words.extend(imported_turn.updates.iter().map(|update| match update {
            Update::AgentMessageChunk(chunk) => chunk.content.as_text().unwrap().into(),
            Update::ToolCall(call) => format!("{}(", call.tool_call_id),
            Update::ToolCallUpdate(call) => format!("){}", call.tool_call_id),
            other => format!("{other:?}"),
        }));
        words.extend(imported_turn.notices.iter().map(|_| "notice".into()));
        words.extend(imported_turn.ending.map(|ending| format!("{:?}", ending.stop_reason)));
    }
    words.join(" ")
}

#[test]
fn a_rewound_turn_is_left_out_and_parallel_tools_are_not() {
    let lines = [
        user(1, 0, "a"),
        call(2, 1, "x"),
        call(3, 2, "y"),
        result(4, 2, "x"),
        result(5, 3, "y"),
        reply(6, 5, "A"),
        user(7, 6, "dead"),
        reply(8, 7, "DEAD"),
        user(9, 6, "b"),
    ];
    assert_eq!(news(&lines, &[], None), ">a x( y( )x )y A EndTurn >b Interrupted");
}

#[test]
fn history_reaches_back_over_a_compaction_and_a_torn_line() {
    let boundary = json!({"parentUuid": null, "logicalParentUuid": id(2), "uuid": id(3),
        "type": "system", "subtype": "compact_boundary"});
    let lines = [
        user(1, 0, "a"),
        reply(2, 1, "A"),
        boundary,
        json!("torn"),
        json!({"type": "from-the-future", "uuid": 7}),
        user(5, 4, "b"),
        user(6, 5, "[Request interrupted by user]"),
    ];
    assert_eq!(news(&lines, &[], None), ">a A notice EndTurn >b Cancelled");
}

#[test]
fn keep_alives_and_local_commands_are_no_turns() {
    let lines = [
        user(1, 0, "<command-name>/model</command-name>"),
        user(2, 1, "<local-command-stdout>Set</local-command-stdout>"),
        user(3, 2, "<command-name>/review</command-name><command-args>7</command-args>"),
        reply(4, 3, "fine"),
        user(5, 4, "[Canopy keep-alive] say OK"),
        reply(6, 5, "OK"),
    ];
    assert_eq!(news(&lines, &[], None), ">/review 7 fine EndTurn");
    let mut summary = Summary::default();
    parsed(&lines).for_each(|(_, record)| summary.read(&record));
    assert_eq!((summary.first_prompt.as_str(), &*summary.cwd), ("/review 7", Path::new("/p")));
}

#[test]
fn only_what_is_new_is_read_again() {
    let lines = [
        user(1, 0, "a"),
        reply(2, 1, "A"),
        user(3, 2, "<task-notification>done</task-notification>"),
        reply(4, 3, "later"),
        user(5, 4, "b"),
        reply(6, 5, "B"),
    ];
    assert_eq!(news(&lines, &[1], Some(2)), "later EndTurn >b B EndTurn");
    assert_eq!(news(&lines, &[1], None), ">b B EndTurn");
    assert_eq!(news(&lines, &[1, 5], Some(2)), "");
    assert_eq!(news(&lines, &[1, 5], Some(6)), "");
}
