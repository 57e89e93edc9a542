//! Finds the records that make up the current conversation, in a transcript that may have been rewound or
//! written by several Claude processes.
//!
//! The tree is followed turn by turn. It also branches inside a turn, when several tools are called at once,
//! but all of those branches belong to the turn.

use std::collections::HashMap;
use std::ops::Range;

use uuid::Uuid;

use super::{Record, RecordRole, uuid};

/// The tree of a transcript's turns. A record's position is its byte offset in the file.
#[derive(Default)]
pub struct Tree {
    nodes: HashMap<Uuid, Node>,
    turns: Vec<Turn>,
    latest: Option<usize>,
    /// The turn with the latest message.
    leaf: Option<usize>,
}

#[derive(Clone, Copy)]
struct Node {
    turn: usize,
    offset: u64,
}

struct Turn {
    parent: Option<usize>,
    /// The id of the turn's first record.
    prompt: Uuid,
    /// Claude's other id for the prompt, which is the only one that hooks are told.
    hook_id: Option<Uuid>,
    offset: u64,
    unfinished: bool,
}

impl Turn {
    fn ids(&self) -> impl Iterator<Item = Uuid> + use<> {
        std::iter::once(self.prompt).chain(self.hook_id)
    }
}

/// The turns that lead to the latest message.
pub struct Branch {
    tree: Tree,
    /// The indexes of the branch's turns. They ascend, because a parent is written before its children.
    live: Vec<usize>,
}

impl Tree {
    pub fn add(&mut self, record: &Record, offset: u64) {
        let Some(id) = record.id().filter(|id| !self.nodes.contains_key(id)) else { return };
        let role = record.role();
        let parent = match uuid(&record.parent_uuid).or(uuid(&record.logical_parent_uuid)) {
            // The parent's line may have been only partly written. If so, assume the latest turn.
            Some(parent) => self.nodes.get(&parent).map(|it| it.turn).or(self.latest),
            None => self.latest.filter(|_| role == RecordRole::Compaction),
        };
        let turn = match (parent, &role) {
            (None, _) | (_, RecordRole::Prompt | RecordRole::Command(_)) => {
                self.turns.push(Turn {
                    parent,
                    prompt: id,
                    hook_id: uuid(&record.prompt_id),
                    offset,
                    unfinished: false,
                });
                self.turns.len() - 1
            }
            (Some(turn), _) => turn,
        };
        self.nodes.insert(id, Node { turn, offset });
        self.latest = Some(turn);
        self.turns[turn].unfinished = match role {
            RecordRole::Bookkeeping | RecordRole::Compaction => return,
            RecordRole::Prompt
            | RecordRole::Steer
            | RecordRole::Notification
            | RecordRole::ToolResult => true,
            RecordRole::Reply => record.message["stop_reason"] == "tool_use",
            RecordRole::Command(_) | RecordRole::Interruption => false,
        };
        self.leaf = Some(turn);
    }

    /// Returns the conversation from its start to the end of `prompt`'s turn. A transcript is a tree, and that
    /// turn may be on a branch that Claude has since left.
    pub fn branch_to(mut self, prompt: Uuid) -> Branch {
        self.leaf = self.nodes.get(&prompt).map(|node| node.turn);
        // Drop all later records. Another Claude may have added to an earlier turn since, and Claude resumes
        // from the latest message.
        let end = self.last_of_turn(prompt).map(|(_, offset)| offset);
        self.nodes.retain(|_, node| Some(node.offset) <= end);
        self.branch()
    }

    /// The id and the offset of the last record in the turn of this prompt.
    pub fn last_of_turn(&self, prompt: Uuid) -> Option<(Uuid, u64)> {
        let turn = self.turns.iter().position(|turn| turn.ids().any(|id| id == prompt))?;
        let records = self.nodes.iter().filter(|(_, node)| node.turn == turn);
        records.map(|(id, node)| (*id, node.offset)).max_by_key(|(_, offset)| *offset)
    }

    pub fn branch(self) -> Branch {
        Branch { live: self.live(), tree: self }
    }

    /// The ids of the prompts whose turns no longer lead to the latest message, as after a rewind.
    pub fn abandoned_prompts(&self) -> Vec<Uuid> {
        let live = self.live();
        let turns = self.turns.iter().enumerate();
        let abandoned = turns.filter(|(place, _)| live.binary_search(place).is_err());
        abandoned.flat_map(|(_, turn)| turn.ids()).collect()
    }

    fn live(&self) -> Vec<usize> {
        let upward = std::iter::successors(self.leaf, |turn| self.turns[*turn].parent);
        let mut live: Vec<usize> = upward.collect();
        live.reverse();
        live
    }
}

impl Branch {
    pub fn holds(&self, record: &Record, offset: u64) -> bool {
        record.id().and_then(|id| self.node(id)).is_some_and(|node| node.offset == offset)
    }

    /// Where the turn of this prompt begins.
    pub fn start_of(&self, prompt: Uuid) -> Option<u64> {
        self.turns().find(|turn| turn.ids().any(|id| id == prompt)).map(|turn| turn.offset)
    }

    /// Where the last `turns` turns begin.
    pub fn start_of_last(&self, turns: usize) -> Option<u64> {
        self.turns().rev().take(turns).last().map(|turn| turn.offset)
    }

    /// Whether the transcript stops in the middle of the last turn.
    pub fn is_unfinished(&self) -> bool {
        self.tree.leaf.is_some_and(|leaf| self.tree.turns[leaf].unfinished)
    }

    /// Finds what is new for a reader who has the turns of the `known` prompts, and who last read the record
    /// `through`. Returns the offset to read from, and the offset at which the new records begin.
    pub fn news(&self, known: impl Fn(Uuid) -> bool, through: Option<Uuid>) -> Option<(u64, u64)> {
        let known = self.live.iter().rfind(|turn| self.tree.turns[**turn].ids().any(&known));
        match through.and_then(|id| self.node(id)).filter(|read| Some(&read.turn) >= known) {
            Some(read) => Some((self.tree.turns[read.turn].offset, read.offset + 1)),
            None => {
                let next = self.live.iter().find(|turn| Some(*turn) > known)?;
                Some((self.tree.turns[*next].offset, 0))
            }
        }
    }

    /// Finds what follows the record `last` in the turns of the `known` prompts. Returns the range to read,
    /// and the offset at which the new records begin.
    pub fn rest_after(
        &self,
        last: Uuid,
        known: impl Fn(Uuid) -> bool,
    ) -> Option<(Range<u64>, u64)> {
        let last = self.node(last)?;
        let start = self.tree.turns[last.turn].offset;
        let foreign = self.turns().find(|turn| turn.offset > start && !turn.ids().any(&known));
        Some((start..foreign.map_or(u64::MAX, |turn| turn.offset), last.offset + 1))
    }

    fn node(&self, id: Uuid) -> Option<Node> {
        self.tree.nodes.get(&id).copied().filter(|node| self.live.binary_search(&node.turn).is_ok())
    }

    fn turns(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.live.iter().map(|turn| &self.tree.turns[*turn])
    }
}
