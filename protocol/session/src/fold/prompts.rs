//! The queue, the running turn, and what became of every prompt.

use std::collections::VecDeque;
use std::sync::Arc;

use canopy_wire::acp::{Chunk, Content, Meta, Update, text_of};
use canopy_wire::event::{Ending, Event, StopReason};
use canopy_wire::{Millis, Seq};
use rpds::{HashTrieMapSync, VectorSync};
use serde::{Deserialize, Serialize};

use super::Step;
use crate::imported::opening_words;

/// How many sent prompts may be waiting at once to join the agent's turn.
const STEERING_AT_ONCE: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Prompts {
    pub queue: VecDeque<Arc<Prompt>>,
    pub paused: bool,
    /// The prompts that were sent to the agent, and that it has not started yet.
    pub sent_to_agent: Vec<Arc<Prompt>>,
    pub turn: Option<Turn>,
    /// When the agent was told to cancel. This is `None` again once it has done so.
    pub cancelled_at: Option<Millis>,
    /// Whether the last turn was interrupted, and the queue has not been resumed since.
    pub interrupted: bool,
    /// Where the journal was last damaged. Any prompt queued before that may already have been sent.
    pub damage: Seq,
    /// The opening words of the first prompt.
    pub first: String,
    /// How many prompts the agent has begun.
    begun: usize,
    /// The prompts that have left the queue, in order. This and the next two fields grow with each turn, so they are
    /// persistent collections, which a clone of the session shares even after a change.
    settled: VectorSync<Settled>,
    /// The index in `settled` of each prompt, by the prompt's id.
    places: HashTrieMapSync<Arc<str>, usize>,
    /// The events of each turn that has ended, in order.
    pub ended: VectorSync<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Prompt {
    /// The `seq` of the record that queued it.
    pub ticket: Seq,
    /// The id by which clients know the prompt. A prompt that is sent again with the same id runs only once.
    pub reply_id: String,
    pub content: Arc<[Content]>,
    /// Whether the prompt may join a running turn, instead of waiting for the turn to end.
    pub steer: bool,
    /// Whether someone steered the prompt while it was held, and so chose to send it anyway.
    pub overrides_hold: bool,
    /// The time that the prompt waits for. Other prompts run ahead of it until then.
    pub held_until: Option<Millis>,
    /// Since when the prompt could run.
    pub ready_at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// The id of the prompt that began the turn. `None` if the agent began it by itself.
    pub reply_id: Option<String>,
    /// The cursor just before the turn's first event.
    pub after: Seq,
}

/// A prompt that has left the queue: its id, its ticket, and the number of its turn, which is `None` if the prompt was
/// withdrawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settled(Arc<str>, Seq, Option<usize>);

/// The events after one cursor, up to and including another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span(pub Seq, pub Seq);

/// A prompt's progress, from the queue to the end of its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptProgress {
    Waiting,
    Running { after: Seq },
    Done(Span),
    Withdrawn,
}

/// Makes the id of a prompt with which canopy itself tells the agent to go on. The console recognizes this form.
pub(super) fn continuation_id(step: &Step) -> String {
    format!("continue-{}", step.record.seq)
}

pub(super) fn summary(content: &[Content]) -> String {
    opening_words(&text_of(content))
}

impl Prompt {
    fn new(reply_id: String, content: Arc<[Content]>, step: &Step) -> Self {
        let ticket = step.record.seq;
        let ready_at = step.record.at;
        Self {
            ticket,
            reply_id,
            content,
            steer: false,
            overrides_hold: false,
            held_until: None,
            ready_at,
        }
    }
}

impl Prompts {
    pub fn enqueue(
        &mut self,
        reply_id: String,
        content: Arc<[Content]>,
        steer: bool,
        held_until: Option<Millis>,
        step: &mut Step,
    ) {
        if self.first.is_empty() {
            self.first = summary(&content);
        }
        step.events.push(Event::Queued { reply_id: reply_id.clone(), content: content.clone() });
        let prompt = Arc::new(Prompt { steer, held_until, ..Prompt::new(reply_id, content, step) });
        // A prompt that waits for a time must not resume a paused queue, because the other prompts would run now.
        if held_until.is_some() && !self.queue.is_empty() {
            return self.queue.push_back(prompt);
        }
        // A prompt that resumes a paused queue is probably about what went wrong, so it goes first.
        let place = if self.paused { 0 } else { self.queue.len() };
        self.queue.insert(place, prompt);
        self.resume();
    }

    /// Queues a prompt that joins the open turn before any other can.
    pub fn enqueue_first(&mut self, reply_id: String, content: Arc<[Content]>, step: &mut Step) {
        step.events.push(Event::Queued { reply_id: reply_id.clone(), content: content.clone() });
        self.queue
            .push_front(Prompt { steer: true, ..Prompt::new(reply_id, content, step) }.into());
        self.resume();
    }

    /// The queued prompts that do not wait for a time.
    fn due(&self) -> impl DoubleEndedIterator<Item = &Arc<Prompt>> {
        self.queue.iter().filter(|prompt| prompt.held_until.is_none())
    }

    pub fn resume(&mut self) {
        self.paused = false;
        self.interrupted = false;
    }

    /// Resumes the queue because a person asked. The prompts count as sent at `at`, so that the session does not get
    /// ahead of others that were waiting for admission meanwhile.
    pub fn resume_all(&mut self, at: Millis) {
        if self.paused {
            self.queue.iter_mut().for_each(|prompt| Arc::make_mut(prompt).ready_at = at);
        }
        self.resume();
    }

    /// How many prompts wait for a person to let them run.
    pub fn paused_count(&self) -> usize {
        if self.paused { self.queue.len() } else { 0 }
    }

    pub fn pause_unless_empty(&mut self) {
        self.paused |= !self.queue.is_empty();
    }

    /// The prompt to give the agent now.
    pub fn next(&self) -> Option<&Prompt> {
        let prompt = match &self.turn {
            _ if self.paused || self.cancelled_at.is_some() => None,
            None => self.due().next().filter(|_| self.sent_to_agent.is_empty()),
            Some(_) => self
                .due()
                .find(|prompt| prompt.steer && self.sent_to_agent.len() < STEERING_AT_ONCE),
        };
        prompt.map(|prompt| &**prompt)
    }

    /// Whether a turn is running, or the agent has been sent a prompt that it has not started.
    pub fn in_flight(&self) -> bool {
        self.turn.is_some() || !self.sent_to_agent.is_empty()
    }

    pub fn runnable(&self) -> bool {
        !self.paused && self.due().next().is_some()
    }

    pub fn mark_sent(&mut self, ticket: Seq) -> Option<Arc<Prompt>> {
        let prompt =
            self.queue.remove(self.queue.iter().position(|prompt| prompt.ticket == ticket)?)?;
        self.sent_to_agent.push(prompt.clone());
        Some(prompt)
    }

    pub fn withdraw(&mut self, chosen: impl Fn(&Prompt) -> bool, step: &mut Step) {
        let (gone, kept): (VecDeque<_>, _) =
            self.queue.drain(..).partition(|prompt| chosen(prompt));
        self.queue = kept;
        gone.iter().for_each(|prompt| self.withdrawn(prompt, step));
    }

    pub fn clear_queue(&mut self, step: &mut Step) {
        self.withdraw(|_| true, step);
        self.paused = false;
    }

    pub fn note_cancel(&mut self, at: Millis) {
        if self.in_flight() {
            self.cancelled_at.get_or_insert(at);
        }
    }

    pub fn dropped(&mut self, ticket: Seq, step: &mut Step) {
        if let Some(prompt) = self.take_sent(ticket) {
            self.withdrawn(&prompt, step);
            if !self.in_flight() {
                self.cancelled_at = None;
            }
        }
    }

    /// Puts a prompt that could not join the turn back in the queue, ahead of those that came after it.
    pub fn returned(&mut self, ticket: Seq) {
        let Some(mut prompt) = self.take_sent(ticket) else { return };
        Arc::make_mut(&mut prompt).steer = false;
        let place = self.queue.iter().take_while(|queued| queued.ticket < ticket).count();
        self.queue.insert(place, prompt);
    }

    pub fn began_unprompted(&mut self, step: &mut Step) {
        if self.turn.is_none() {
            self.start(None, step);
        }
    }

    /// Begins the turn of a prompt that was never in this queue, because it was imported or typed in a terminal.
    pub fn began_elsewhere(&mut self, reply_id: String, content: Arc<[Content]>, step: &mut Step) {
        if self.begun == 0 {
            self.first = summary(&content);
        }
        self.sent_to_agent.push(Prompt::new(reply_id, content, step).into());
        self.began(step.record.seq, step);
    }

    pub fn began(&mut self, ticket: Seq, step: &mut Step) {
        let Some(prompt) = self.take_sent(ticket) else { return };
        // If the agent is in a turn of its own, end that turn. The prompt then gets its own turn, which its
        // sender can wait for.
        if self.turn.as_ref().is_some_and(|turn| turn.reply_id.is_none()) {
            self.close(Ending::plain(StopReason::EndTurn), step);
        }
        self.settle(&prompt, Some(self.ended.len()));
        self.begun += 1;
        if self.turn.is_none() {
            return self.start(Some(&prompt), step);
        }
        step.events.extend(prompt.content.iter().map(|content| {
            let message_id = Some(prompt.reply_id.clone());
            let chunk = Chunk { content: content.clone(), message_id, meta: Meta::default() };
            Event::Update { update: Update::UserMessageChunk(chunk) }
        }));
    }

    pub fn end(&mut self, ending: Ending, step: &mut Step) {
        self.close(ending, step);
        if self.sent_to_agent.is_empty() {
            self.cancelled_at = None;
        }
    }

    /// Ends the turn because the agent is gone. The agent may have acted on the prompts that it was sent, so
    /// they count as begun and never run again.
    pub fn interrupt(&mut self, ending: Ending, step: &mut Step) {
        self.presume_begun(step);
        self.end(ending, step);
    }

    /// Treats every prompt that was sent to the agent as begun, for when the agent's acknowledgement may never come.
    pub fn presume_begun(&mut self, step: &mut Step) {
        while let Some(prompt) = self.sent_to_agent.first() {
            self.began(prompt.ticket, step);
        }
    }

    /// Finds a prompt's ticket and progress.
    pub fn find(&self, reply_id: &str) -> Option<(Seq, PromptProgress)> {
        if let Some(prompt) =
            self.sent_to_agent.iter().chain(&self.queue).find(|prompt| prompt.reply_id == reply_id)
        {
            return Some((prompt.ticket, PromptProgress::Waiting));
        }
        let Settled(_, ticket, turn) = self.settled.get(*self.places.get(reply_id)?)?;
        let progress = match turn.map(|number| self.ended.get(number)) {
            None => PromptProgress::Withdrawn,
            Some(Some(span)) => PromptProgress::Done(*span),
            Some(None) => PromptProgress::Running { after: self.turn.as_ref()?.after },
        };
        Some((*ticket, progress))
    }

    /// The id of the prompt with this ticket, if it has left the queue.
    pub fn reply_id_of(&self, ticket: Seq) -> Option<&str> {
        self.settled.iter().rfind(|settled| settled.1 == ticket).map(|settled| &*settled.0)
    }

    /// The ids of the prompts that began a turn, the latest first. Prompts that only joined a turn are left out.
    pub fn turn_starters(&self) -> impl Iterator<Item = &str> {
        let mut begun = self.settled.iter().rev().filter(|settled| settled.2.is_some()).peekable();
        std::iter::from_fn(move || {
            let mut opener = begun.next()?;
            while let Some(earlier) = begun.next_if(|it| it.2 == opener.2) {
                opener = earlier;
            }
            Some(&*opener.0)
        })
    }

    pub fn last_begun(&self) -> Option<&str> {
        self.settled.iter().rfind(|settled| settled.2.is_some()).map(|settled| &*settled.0)
    }

    pub fn last_ended(&self) -> Option<&str> {
        let has_ended = |settled: &&Settled| settled.2.is_some_and(|turn| turn < self.ended.len());
        self.settled.iter().rfind(has_ended).map(|settled| &*settled.0)
    }

    /// The prompt that will be the last to finish, unless the queue changes.
    pub fn last_to_run(&self) -> Option<&str> {
        let waiting = self.due().next_back().filter(|_| !self.paused).or(self.sent_to_agent.last());
        waiting.map(|prompt| prompt.reply_id.as_str()).or(self.last_begun())
    }

    /// The number of prompts that the agent has begun, plus the number of turns that it has ended.
    pub fn message_count(&self) -> usize {
        self.begun + self.ended.len()
    }

    fn start(&mut self, prompt: Option<&Prompt>, step: &mut Step) {
        let reply_id = prompt.map(|prompt| prompt.reply_id.clone());
        self.turn = Some(Turn { reply_id: reply_id.clone(), after: step.record.seq - 1 });
        step.events.push(Event::TurnStarted {
            reply_id,
            content: prompt.map(|prompt| prompt.content.clone()),
        });
    }

    fn close(&mut self, ending: Ending, step: &mut Step) {
        let Some(Turn { reply_id, after }) = self.turn.take() else { return };
        self.interrupted = ending.stop_reason == StopReason::Interrupted;
        self.paused |= self.interrupted || ending.stop_reason == StopReason::Error;
        self.ended.push_back_mut(Span(after, step.record.last()));
        step.events.push(Event::TurnEnded { reply_id, ending });
    }

    fn take_sent(&mut self, ticket: Seq) -> Option<Arc<Prompt>> {
        let place = self.sent_to_agent.iter().position(|prompt| prompt.ticket == ticket)?;
        Some(self.sent_to_agent.remove(place))
    }

    fn withdrawn(&mut self, prompt: &Prompt, step: &mut Step) {
        self.settle(prompt, None);
        step.events.push(Event::Withdrawn { reply_id: prompt.reply_id.clone() });
    }

    fn settle(&mut self, prompt: &Prompt, turn: Option<usize>) {
        let reply_id = Arc::<str>::from(prompt.reply_id.as_str());
        self.places.insert_mut(reply_id.clone(), self.settled.len());
        self.settled.push_back_mut(Settled(reply_id, prompt.ticket, turn));
    }
}
