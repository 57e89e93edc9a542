//! What the model is asked beside the conversation: a title, a recap, a keep-alive.
//!
//! Each is a decision in the journal, so a new daemon hears the reply and never asks twice.

mod cache;
mod recap;
mod title;

pub use recap::Recapping;
use serde::{Deserialize, Serialize};

use super::{Decision, Owed, Phase, Session, Step};
use crate::Millis;
use crate::acp::Update;
use crate::clock::Reading;
use crate::engine::{Aside, Input};
use crate::event::Event;
use crate::settings::Settings;

const PATIENCE: Millis = 90_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Asides {
    /// The number of the next one.
    next: u64,
    /// At most one of each kind.
    open: Vec<Open>,
    title: title::Title,
    pub recap: recap::Recap,
    pub cache: cache::Cache,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Open {
    number: u64,
    aside: Aside,
    since: Millis,
}

impl Asides {
    pub fn input(&self, aside: Aside) -> Input<'_> {
        Input::Aside { number: self.next, aside, said: &self.title.said }
    }

    pub fn launching(&mut self) {
        self.title.launching();
        self.cache = cache::Cache::default();
    }

    pub fn observe(&mut self, event: &Event, at: Millis) {
        match event {
            Event::Queued { .. } => self.recap.prompted(at),
            Event::TurnStarted { content: Some(content), .. } => self.title.hear(content),
            // Another model or effort has a cache of its own.
            Event::Update { update: Update::ConfigOptionUpdate { .. } } => self.cache.forget(),
            _ => {}
        }
    }

    fn is_open(&self, aside: Aside) -> bool {
        self.open.iter().any(|open| open.aside == aside)
    }
}

impl Session {
    /// As [`Self::owed`], for when that has nothing to do now. `has_quota` permits a keep-alive.
    pub fn owed_aside(&self, time: Reading, settings: &Settings, has_quota: bool) -> Owed {
        let now = time.now;
        if *self.phase() != Phase::Running || !self.profile().takes_asides {
            return Owed::Nothing;
        }
        let ask = |aside, due: Option<Millis>| {
            Some((due.filter(|_| !self.asides.is_open(aside))?, Decision::Aside { aside }))
        };
        let give_up = |open: &Open| {
            (time.corrected(open.since) + PATIENCE, Decision::DropAside { number: open.number })
        };
        let asks = [
            ask(Aside::Recap, self.is_recap_due(settings.sessions.recap_after).then_some(now)),
            ask(
                Aside::Title,
                (settings.sessions.generate_titles && self.is_title_due()).then_some(now),
            ),
            ask(
                Aside::KeepAlive,
                self.keep_alive_due(now, settings.keep_alive).filter(|_| has_quota),
            ),
        ];
        match self
            .asides
            .open
            .iter()
            .map(give_up)
            .chain(asks.into_iter().flatten())
            .min_by_key(|it| it.0)
        {
            Some((due, _)) if due > now => Owed::Until(due),
            Some((_, decision)) => Owed::Decision(decision),
            None => Owed::Nothing,
        }
    }

    pub(super) fn ask_aside(&mut self, aside: Aside, at: Millis) {
        self.asides.open.push(Open { number: self.asides.next, aside, since: at });
        self.asides.next += 1;
        match aside {
            Aside::Title => self.asides.title.asked(),
            Aside::Recap => self.asides.recap.asked(self.progress()),
            Aside::KeepAlive => self.asides.cache.used(None, at),
        }
    }

    pub(super) fn end_aside(
        &mut self,
        number: u64,
        reply: Result<String, String>,
        step: &mut Step,
    ) {
        let Some(open) = self.asides.open.extract_if(.., |open| open.number == number).next()
        else {
            return;
        };
        match (open.aside, reply) {
            (Aside::Title, Ok(title)) => self.set_agent_title(title::tidy(&title), step),
            (Aside::Recap, reply) => self.asides.recap.end(reply, step),
            // The cache will have expired by the next one.
            (Aside::KeepAlive, Err(_)) => self.asides.cache.forget(),
            (Aside::Title, Err(_)) | (Aside::KeepAlive, Ok(_)) => {}
        }
    }

    /// Without an agent, no reply will come.
    pub(super) fn end_orphaned_asides(&mut self, step: &mut Step) {
        if self.phase().listens() {
            return;
        }
        let why = self.phase().reason().unwrap_or("the agent has gone").to_owned();
        while let Some(open) = self.asides.open.first() {
            self.end_aside(open.number, Err(why.clone()), step);
        }
        if self.phase().is_at_rest() && self.asides.recap.is_awaited {
            self.asides.recap.end(Err(why), step);
        }
    }
}

#[cfg(test)]
mod tests;
