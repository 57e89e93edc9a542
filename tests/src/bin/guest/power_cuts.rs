//! Cuts the power at random while prompts and answers are sent. The chaos checker judges what is left.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use canopy_tests::chaos::{Caller, Dice, Entry, Evidence, check, parse_notes};
use canopy_tests::harness::{Client, Watcher, await_true, items, string};
use serde_json::{Value, json};

use crate::machine::Machine;

const SESSIONS: usize = 2;
const LONGEST_WORK_MS: usize = 600;

/// A simulated user of one session, with the prompts and answers that the daemon has acknowledged.
struct Person {
    key: String,
    dice: Dice,
    evidence: Evidence,
    /// The prompt that is being sent. If a cut comes first, it is sent again, as a real client would.
    prompt: Option<Value>,
}

pub fn prove(folder: &Path, cuts: usize) {
    let mut dice = Dice::new(1);
    let (machine, login) = Machine::restore(folder);
    let mut people = [(); SESSIONS].map(|()| {
        let key =
            string(&login.caller().call("open_session", &json!({"cwd": "/home/user"}))["key"]);
        Person {
            key,
            dice: dice.split(),
            evidence: Evidence { endings: cuts + 1, ..Evidence::default() },
            prompt: None,
        }
    });
    drop((machine, login));

    for cut in 1..=cuts {
        let ((machine, login), answers) = (Machine::restore(folder), AtomicUsize::new(0));
        thread::scope(|scope| {
            for person in &mut people {
                scope.spawn(|| person.work(login.caller(), &answers));
            }
            await_true("the work to begin", || answers.load(Ordering::SeqCst) > 0);
            // This sleep picks a random moment for the cut. It does not wait for a condition.
            thread::sleep(Duration::from_millis(dice.below(LONGEST_WORK_MS) as u64));
            drop(machine);
        });
        if cut % 10 == 0 {
            println!("{cut} power cuts");
        }
    }

    let (machine, login) = Machine::restore(folder);
    let mut findings = Vec::new();
    for mut person in people {
        person.finish(login.caller());

        let Person { key, evidence, .. } = person;
        let watcher = Watcher::attach(Client::dial(&login.socket).unwrap(), json!({"key": key}));
        let history = &watcher.events;
        let notes = parse_notes(&machine.run("user", &format!("cat /notes/{key}")));
        let evidence = Evidence { history: Entry::all_of(history), notes, ..evidence };
        let interrupted = history.all(json!({"stopReason": "interrupted"})).len();
        let (prompts, answers) = (evidence.prompts.len(), evidence.answers.len());
        println!(
            "{prompts} prompts and {answers} answers were acknowledged, and {interrupted} turns interrupted"
        );
        findings.extend(check(&evidence));
    }
    findings.iter().for_each(|finding| eprintln!("finding: {finding:.400}"));
    assert!(findings.is_empty(), "{} promises were broken", findings.len());
}

impl Person {
    /// Keeps a prompt queued and answers every request, until the daemon no longer answers.
    fn work(&mut self, mut caller: Caller, answers: &AtomicUsize) -> Option<()> {
        loop {
            let status = self.serve(&mut caller, answers)?;
            if items(&status["queue"]).is_empty() || self.prompt.is_some() {
                let id = format!("p{}", self.evidence.prompts.len());
                let text = format!("{id} {}", self.dice.steps("ssa", 4));
                let prompt = self
                    .prompt
                    .get_or_insert(json!({"key": self.key, "replyId": id, "text": text}));
                caller.attempt("send_message", prompt)?.unwrap();
                self.prompt = None;
                self.evidence.prompts.push(id);
            }
        }
    }

    /// Sees all the queued prompts through, and then one more, to show that the session still works.
    fn finish(&mut self, mut caller: Caller) {
        caller.call("resume_queue", &json!({"key": self.key}));
        let last = json!({"key": self.key, "replyId": "last", "text": "last s"});
        caller.call("send_message", &last);
        await_true("the last prompt", || {
            self.serve(&mut caller, &AtomicUsize::new(0)).unwrap();
            caller.call("session_status", &last)["turnDone"] == true
        });
    }

    /// Lifts the pause that follows a cut, answers what is asked, and returns the session's status.
    fn serve(&mut self, caller: &mut Caller, answers: &AtomicUsize) -> Option<Value> {
        let session = json!({"key": self.key});
        for request in items(&caller.attempt("pending_requests", &session)?.unwrap()["requests"]) {
            let answer =
                json!({"key": self.key, "requestId": request["requestId"], "optionId": "1"});
            caller.attempt("answer_request", &answer)?.unwrap();
            self.evidence.answers.push(Entry::new(
                "won",
                &string(&request["toolCall"]["toolCallId"]),
                "1",
            ));
            answers.fetch_add(1, Ordering::SeqCst);
        }
        let status = caller.attempt("session_status", &session)?.unwrap();
        if status["queuePaused"] == true {
            caller.attempt("resume_queue", &session)?.unwrap();
        }
        Some(status)
    }
}
