//! A session as a fold of its journal. Three pure functions drive it:
//!
//! - [`Session::apply`] folds a record, and yields its events.
//! - [`Session::decide`] checks a proposed [`Decision`], and yields the record to append.
//! - [`Session::next_action`] says what must happen next though nobody asked.
//!
//! The agent keeps writing while the daemon decides, so a decision may be recorded after lines that make it
//! out of date. `apply` therefore checks again whether each decision still applies.

mod activity;
mod admission;
mod apply;
mod budget;
mod changes;
mod decide;
mod decision;
mod editing;
mod import;
mod later;
mod ledger;
mod lent;
mod lifecycle;
mod location;
mod merge;
mod next_action;
mod outage;
mod prompts;
mod quota;
mod repair;
mod requests;
mod review;
mod route;
mod setup;
mod side_queries;
mod tasks;
mod terminal;
mod undo;
mod views;

use std::ops::Range;
use std::sync::Arc;

use canopy_journal::record::{FORMAT, Kind, Process, Record};
use canopy_wire::acp::Update;
use canopy_wire::changes::Comment;
use canopy_wire::environment::Account;
use canopy_wire::event::{Event, Severity, StopReason};
use canopy_wire::{Millis, Seq, json};
use serde::{Deserialize, Serialize};

use crate::engine::{AnyEngine, Background, Invocation, Profile, Spending};
use crate::launch::{Choices, Launch, Origin, Program};

pub use admission::Grant;
pub use budget::{BudgetScope, Shortfall};
pub use changes::{Measurement, Work};
pub use decision::{Decision, DecisionRecord};
pub use import::ImportState;
pub use ledger::{LEDGER_KEPT_FOR, LedgerEntry};
pub use lifecycle::{AfterStop, Phase};
pub use merge::Merge;
pub use next_action::{NextAction, NextActionInputs};
pub use prompts::{PromptProgress, Span};
pub use quota::LimitReport;
pub use side_queries::{RecapState, SideQueryPolicy};
pub use undo::{Conversation, PastUndo, Rewind};

pub use views::{TITLE_CHARS, title_from};

/// The version of the fold, which caches store. Raise it when the same journal would give a different state
/// or different events, so that the caches are rebuilt.
pub const FOLD_VERSION: u32 = 15;

/// The state of a session, folded from its journal. It is cheap to clone, because large fields are shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    origin: Arc<Origin>,
    /// The sequence number of the last byte of the last record.
    head: Seq,
    /// The end of the last record that was more than streamed output of a turn.
    last_milestone: Seq,
    /// The sequence numbers that jumps skipped. A client with such a cursor saw records that have been lost.
    skipped: Vec<Range<Seq>>,
    /// Where the journal was last found to be a copy.
    copied_at: Option<Seq>,
    location: location::Location,
    title: Option<String>,
    agent_title: Option<String>,
    account: Arc<Account>,
    routes: route::Routes,
    quota: quota::Quota,
    conversation: String,
    /// Whether the agent has stored a turn of the conversation, so that a relaunch must resume it.
    remembered: bool,
    past: ImportState,
    recorded: repair::Recorded,
    life: lifecycle::AgentLifecycle,
    terminal: terminal::Terminal,
    setup: setup::Setup,
    prompts: prompts::Prompts,
    requests: requests::Requests,
    side_queries: side_queries::SideQueries,
    open_tools: Vec<String>,
    tools_ended: u64,
    background: Background,
    changes: changes::Changes,
    undos: undo::Undos,
    comments: Arc<Vec<Comment>>,
    merge: Option<Arc<Merge>>,
    /// Whether `merge` has changed since the last turn began. A finished merge is shown only while this is true.
    shows_merge: bool,
    spent: Spending,
    has_reported_cost: bool,
    /// Whether a turn has run in Claude's own interface, which reports no cost.
    has_unreported_turns: bool,
    budget: budget::Budget,
    admission: admission::Admission,
    outage: outage::Outage,
    ledger: ledger::Ledger,
    watched: bool,
    /// Whether a turn ended while nobody was attached, and nobody has attached since.
    unread: bool,
    last_stop_reason: Option<StopReason>,
    clock: ActivityTimes,
    engine: AnyEngine,
}

/// When the session was opened, and when it last showed each kind of activity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ActivityTimes {
    opened: Millis,
    /// The time of the last prompt, start or end of a turn, request or answer.
    active: Millis,
    /// The time of the last line from or to the agent.
    heard: Millis,
    /// When the session was last busy or watched.
    needed: Millis,
}

/// Why a journal cannot be folded. Such a journal is never changed or deleted because of the error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FoldError {
    #[error("its first record is missing or damaged")]
    NoOrigin,
    #[error("a newer canopy wrote it; upgrade canopy to open it")]
    Newer,
}

/// The record that is being folded, and the list that receives its events.
struct Step<'a> {
    record: &'a Record<'a>,
    events: &'a mut Vec<Event>,
}

impl Step<'_> {
    fn update(&mut self, update: Update) {
        self.events.push(Event::Update { update });
    }

    fn notice(&mut self, severity: Severity, message: impl Into<String>) {
        self.events.push(Event::Notice { severity, message: message.into() });
    }
}

impl Session {
    /// Begins the fold with the journal's first record, which has no events.
    pub fn open(record: &Record) -> Result<Self, FoldError> {
        if record.seq != 0 || record.kind != Kind::Decision {
            return Err(FoldError::NoOrigin);
        }
        let origin = match json::parse_own(record.payload) {
            Ok(Decision::Open(origin)) if origin.format <= FORMAT => origin,
            Ok(Decision::Open(_)) | Err(_) => return Err(FoldError::Newer),
            Ok(_) => return Err(FoldError::NoOrigin),
        };
        Ok(Self {
            head: record.last(),
            last_milestone: 0,
            skipped: Vec::new(),
            copied_at: None,
            location: location::Location::default(),
            title: origin.title.clone(),
            agent_title: None,
            account: Arc::new(origin.account.clone()),
            routes: route::Routes { chosen: origin.route.clone(), launched: origin.route.clone() },
            quota: quota::Quota::default(),
            conversation: origin.conversation.clone(),
            remembered: false,
            past: ImportState::default(),
            recorded: repair::Recorded::default(),
            life: lifecycle::AgentLifecycle::default(),
            terminal: terminal::Terminal::new(origin.terminal.clone()),
            setup: setup::Setup::new(origin.choices.clone()),
            prompts: prompts::Prompts::default(),
            requests: requests::Requests::default(),
            side_queries: side_queries::SideQueries::default(),
            open_tools: Vec::new(),
            tools_ended: 0,
            background: Background::default(),
            changes: changes::Changes::default(),
            undos: undo::Undos::default(),
            comments: Arc::default(),
            merge: None,
            shows_merge: false,
            spent: Spending::default(),
            has_reported_cost: false,
            has_unreported_turns: false,
            budget: budget::Budget::default(),
            admission: admission::Admission::default(),
            outage: outage::Outage::default(),
            ledger: ledger::Ledger::default(),
            watched: false,
            unread: false,
            last_stop_reason: None,
            clock: ActivityTimes {
                opened: record.at,
                active: record.at,
                heard: record.at,
                needed: record.at,
            },
            engine: AnyEngine::new(&origin),
            origin: origin.into(),
        })
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn head(&self) -> Seq {
        self.head
    }

    /// Whether `seq` is a valid cursor: the journal has reached it, and its record has not been lost.
    pub fn knows(&self, seq: Seq) -> bool {
        seq <= self.head && !self.skipped.iter().any(|range| range.contains(&seq))
    }

    /// Where the journal was last found to be a copy. This distinguishes a journal from each copy of it that has been
    /// opened.
    pub fn copied_at(&self) -> Option<Seq> {
        self.copied_at
    }

    /// The offset in the journal's file of the byte with the sequence number `seq`.
    pub fn position_of(&self, seq: Seq) -> u64 {
        let jumps = self.skipped.iter().filter(|range| range.end <= seq).count();
        seq.saturating_sub(jumps as u64 * canopy_journal::record::JUMP)
    }

    pub fn phase(&self) -> &Phase {
        &self.life.phase
    }

    /// The agent that the journal last saw alive.
    pub fn agent(&self) -> Option<&Process> {
        self.life.run.as_ref().map(|run| &run.agent)
    }

    pub fn holder(&self) -> Option<&Process> {
        self.life.run.as_ref().map(|run| &run.holder)
    }

    /// The agent and its children, as the journal last saw them.
    pub fn processes(&self) -> Vec<Process> {
        let Some(run) = &self.life.run else { return Vec::new() };
        let child = |&(pid, started)| Process { pid, started, boot: run.agent.boot.clone() };
        run.children.iter().map(child).chain([run.agent.clone()]).collect()
    }

    /// The program that the latest launch ran.
    pub fn program(&self) -> &Program {
        &self.life.program
    }

    /// The names of the editor's MCP servers that the latest launch had.
    pub fn mcp_servers(&self) -> &[String] {
        &self.life.mcp_servers
    }

    /// The bytes to write to the agent's stdin for `entry`. The MCP `servers` are filled in only for
    /// automatic replies, which the engine itself wrote.
    pub fn input(
        &self,
        entry: &DecisionRecord,
        servers: impl Fn() -> Vec<serde_json::Value>,
    ) -> String {
        let mut input = String::new();
        for line in &entry.lines {
            match entry.decision {
                Decision::AutoReply => input.push_str(&self.engine.reveal(line, servers())),
                _ => input.push_str(line),
            }
            input.push('\n');
        }
        input
    }

    fn profile(&self) -> &'static Profile {
        match self.terminal.options {
            Some(_) => &crate::engine::claude::terminal::PROFILE,
            None => crate::engine::profile(self.origin.protocol),
        }
    }

    /// How often the agent was relaunched after a crash.
    pub fn relaunches(&self) -> u64 {
        self.life.relaunches
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn conversation(&self) -> &str {
        &self.conversation
    }

    /// Whether the conversation has had a turn, so that starting it afresh would lose something.
    pub fn remembered(&self) -> bool {
        self.remembered
    }

    /// Whether the agent can copy this conversation by itself.
    pub fn agent_forks(&self) -> bool {
        self.engine.forks()
    }

    pub fn choices(&self) -> &Choices {
        &self.setup.choices
    }

    pub fn asked_for_bypass(&self) -> bool {
        self.setup.asked_for_bypass
    }

    pub fn spent(&self) -> Spending {
        self.spent
    }

    pub fn invocation(&self, launch: &Launch) -> Invocation {
        self.engine.invocation(&self.origin, launch)
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
pub(crate) mod rig;
#[cfg(test)]
mod tests;
