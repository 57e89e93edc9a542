//! The people in a session: some send prompts, some watch and answer. All have bad connections.

use std::io::ErrorKind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::link::{BREATH, Link};
use super::{Caller, Dice, Entry, Evidence, View};
use crate::harness::{Refusal, World, items, string};

/// A sender waits while this many prompts do.
const BACKLOG: usize = 3;

pub struct Subject {
    pub key: String,
    /// A session that is spared something leaves the checker no excuse to allow for it.
    pub gets_cancels: bool,
    pub gets_endings: bool,
    pub evidence: Mutex<Evidence>,
}

impl Subject {
    pub fn note(&self, change: impl FnOnce(&mut Evidence)) {
        change(&mut self.evidence.lock().unwrap());
    }
}

pub struct Person<'a> {
    pub world: &'a World,
    pub subject: &'a Subject,
    /// Also the option that this person answers with.
    pub number: usize,
    pub dice: Dice,
    pub caller: Caller,
    pub is_over: &'a AtomicBool,
}

impl Person<'_> {
    pub fn send_prompts(mut self) {
        let (subject, session) = (self.subject, json!({"key": self.subject.key}));
        for count in 0.. {
            loop {
                thread::sleep(Duration::from_millis(self.dice.below(80) as u64));
                if self.is_over.load(Ordering::SeqCst) {
                    return;
                }
                let status = self.caller.call("session_status", &session);
                if items(&status["queue"]).len() < BACKLOG || status["queuePaused"] == true {
                    break;
                }
            }
            let id = format!("p{}-{count}", self.number);
            let letters = if self.dice.one_in(20) { "ssS." } else { "ssssssss...a" };
            // A long prompt reaches the agent in several writes, and a holder may be killed between them.
            let padding = "x".repeat(if self.dice.one_in(10) { 100_000 } else { 0 });
            let text = format!("{id} {} {padding}", self.dice.steps(letters, 30));
            let prompt = json!({"key": subject.key, "replyId": id, "text": text});
            self.fumble("send_message", &prompt).unwrap();
            subject.note(|evidence| evidence.prompts.push(id));
            if subject.gets_cancels && self.dice.one_in(12) {
                subject.note(|evidence| evidence.cancels += 1);
                self.caller.attempt("cancel", &session).transpose().unwrap();
            }
        }
    }

    /// Follows the session by cursor, to the end of what it holds once the run is over.
    pub fn watch_and_answer(mut self) {
        let (mut seqs, mut events, mut cursor) = (Vec::new(), Vec::new(), 0);
        'attach: loop {
            let is_last = self.is_over.load(Ordering::SeqCst);
            let attach =
                json!({"type": "attach", "events": true, "key": self.subject.key, "after": cursor});
            let mut link = Link::open(&self.world.socket(), &attach, Duration::from_millis(200));
            while let Ok(open) = &mut link {
                let frame = match open.frame() {
                    Ok(frame) => frame,
                    Err(error) if error.kind() != ErrorKind::WouldBlock => break,
                    Err(_) if self.is_over.load(Ordering::SeqCst) && !is_last => break,
                    Err(_) => continue,
                };
                match frame["type"].as_str().unwrap() {
                    "events" => {
                        cursor = frame["seq"].as_u64().unwrap();
                        seqs.push(cursor);
                        events.extend_from_slice(items(&frame["events"]));
                        items(&frame["events"]).iter().for_each(|event| self.answer(event));
                        if self.dice.one_in(25) {
                            break;
                        }
                    }
                    "caught_up" if is_last => break 'attach,
                    // Either cursor must do.
                    "caught_up" if self.dice.one_in(2) => cursor = frame["seq"].as_u64().unwrap(),
                    "attach_error" => assert_eq!(frame["errorCode"], "unavailable", "{frame}"),
                    _ => {}
                }
            }
            if is_last && link.is_err() {
                break;
            }
            thread::sleep(BREATH);
        }
        self.subject.note(|it| it.views.push(View { seqs, entries: Entry::all_of(&events) }));
    }

    fn answer(&mut self, event: &Value) {
        if event["event"] != "request" || (self.number > 0 && self.dice.one_in(3)) {
            return;
        }
        let (option, call) = (self.number.to_string(), string(&event["toolCall"]["toolCallId"]));
        let answer = json!({
            "key": self.subject.key,
            "requestId": event["requestId"],
            "optionId": option,
            "answerId": format!("by-{option}"),
        });
        let outcome = match self.fumble("answer_request", &answer) {
            Ok(_) => "won",
            Err(it) if ["already_answered", "request_withdrawn"].contains(&&*it.code) => "lost",
            Err(refusal) => panic!("{answer}: {refusal:?}"),
        };
        self.subject.note(|evidence| evidence.answers.push(Entry::new(outcome, &call, &option)));
    }

    /// Gets a request answered, often after a dropped attempt or a response that it pretends to lose.
    fn fumble(&mut self, verb: &str, params: &Value) -> Result<Value, Refusal> {
        match self.dice.below(8) {
            0 => self.caller.hang_up_on(verb, params, true),
            1 => self.caller.hang_up_on(verb, params, false),
            2 => drop(self.caller.attempt(verb, params)),
            _ => {}
        }
        self.caller.insist(verb, params)
    }
}
