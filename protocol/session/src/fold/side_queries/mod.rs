//! Side queries: questions to the model outside the conversation, for a title, a recap or a keep-alive.
//!
//! Each is a decision in the journal, so a new daemon receives the reply and never asks twice.

mod cache;
mod recap;
mod title;

pub use recap::RecapState;
use std::time::Duration;

use canopy_wire::Millis;
use canopy_wire::acp::Update;
use canopy_wire::event::Event;
use serde::{Deserialize, Serialize};

use super::{Decision, NextAction, Phase, Session, Step};
use crate::clock::Reading;
use crate::engine::{Input, SideQuery};

const TIMEOUT: Millis = 90_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SideQueries {
    /// The number of the next side query.
    next: u64,
    /// The side queries that are waiting for a reply. There is at most one of each kind.
    open: Vec<OpenSideQuery>,
    title: title::Title,
    pub recap: recap::Recap,
    pub cache: cache::Cache,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct OpenSideQuery {
    number: u64,
    side_query: SideQuery,
    since: Millis,
}

impl SideQueries {
    pub fn input(&self, side_query: SideQuery) -> Input<'_> {
        Input::SideQuery { number: self.next, side_query, said: &self.title.said }
    }

    pub fn launching(&mut self) {
        self.title.launching();
        self.cache = cache::Cache::default();
    }

    pub fn observe(&mut self, event: &Event, at: Millis) {
        match event {
            Event::Queued { .. } => self.recap.prompted(at),
            Event::TurnStarted { content: Some(content), .. } => self.title.add_prompt(content),
            // The model or the effort has changed, and the prompt cache is separate for each.
            Event::Update { update: Update::ConfigOptionUpdate { .. } } => self.cache.forget(),
            _ => {}
        }
    }

    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    fn is_open(&self, side_query: SideQuery) -> bool {
        self.open.iter().any(|open| open.side_query == side_query)
    }
}

/// Which side queries the user's settings ask for.
#[derive(Clone, Copy, Debug)]
pub struct SideQueryPolicy {
    pub generate_titles: bool,
    pub recap_after: Option<Duration>,
    /// How often to renew the prompt cache. With `None`, it is not kept alive.
    pub keep_alive_every: Option<Duration>,
    /// How long after the last turn to stop keeping the prompt cache alive.
    pub keep_alive_for: Option<Duration>,
}

impl Session {
    /// The next action for side queries. Call this when [`Self::next_action`] has nothing to do yet. A
    /// keep-alive is sent only if `has_quota` is true.
    pub fn next_side_query(
        &self,
        time: Reading,
        policy: &SideQueryPolicy,
        has_quota: bool,
    ) -> NextAction {
        let now = time.now;
        if *self.phase() != Phase::Running || !self.profile().takes_side_queries {
            return NextAction::Nothing;
        }
        let ask = |side_query, due: Option<Millis>| {
            Some((
                due.filter(|_| !self.side_queries.is_open(side_query))?,
                Decision::SideQuery { side_query },
            ))
        };
        let give_up = |open: &OpenSideQuery| {
            (time.corrected(open.since) + TIMEOUT, Decision::DropSideQuery { number: open.number })
        };
        let asks = [
            ask(SideQuery::Recap, self.is_recap_due(policy.recap_after).then_some(now)),
            ask(SideQuery::Title, (policy.generate_titles && self.is_title_due()).then_some(now)),
            ask(SideQuery::KeepAlive, self.keep_alive_due(now, policy).filter(|_| has_quota)),
        ];
        let timeouts = self.side_queries.open.iter().map(give_up);
        match timeouts.chain(asks.into_iter().flatten()).min_by_key(|(due, _)| *due) {
            Some((due, decision)) => NextAction::Decision(decision).not_before(due, now),
            None => NextAction::Nothing,
        }
    }

    pub(super) fn ask_side_query(&mut self, side_query: SideQuery, at: Millis) {
        self.side_queries.open.push(OpenSideQuery {
            number: self.side_queries.next,
            side_query,
            since: at,
        });
        self.side_queries.next += 1;
        match side_query {
            SideQuery::Title => self.side_queries.title.asked(),
            SideQuery::Recap => self.side_queries.recap.asked(self.progress()),
            SideQuery::KeepAlive => self.side_queries.cache.used(None, at),
        }
    }

    pub(super) fn end_side_query(
        &mut self,
        number: u64,
        reply: Result<String, String>,
        step: &mut Step,
    ) {
        let Some(open) = self.side_queries.open.extract_if(.., |open| open.number == number).next()
        else {
            return;
        };
        match (open.side_query, reply) {
            (SideQuery::Title, Ok(title)) => self.set_agent_title(title::tidy(&title), step),
            (SideQuery::Recap, reply) => self.side_queries.recap.end(reply, step),
            // The cache was not renewed, so it will have expired by the time of the next keep-alive.
            (SideQuery::KeepAlive, Err(_)) => self.side_queries.cache.forget(),
            (SideQuery::Title, Err(_)) | (SideQuery::KeepAlive, Ok(_)) => {}
        }
    }

    /// Fails the open side queries if the agent is not listening, since no reply can come.
    pub(super) fn end_orphaned_side_queries(&mut self, step: &mut Step) {
        if self.phase().listens() {
            return;
        }
        let why = self.phase().reason().unwrap_or("the agent has gone").to_owned();
        while let Some(open) = self.side_queries.open.first() {
            self.end_side_query(open.number, Err(why.clone()), step);
        }
        if self.phase().is_at_rest() && self.side_queries.recap.is_awaited {
            self.side_queries.recap.end(Err(why), step);
        }
    }
}

#[cfg(test)]
mod tests;
