//! An ACP agent that writes down all it hears and says: `witness-agent FOLDER`.
//!
//! A prompt is an id, a space, and a letter for each step of the turn. Padding may follow another space.
//!
//! | Step | Does |
//! |---|---|
//! | `s` | says `ID.N;`, where N is the step's number |
//! | `S` | says the same with 20 kB of padding |
//! | `a` | asks permission for the call `ID.N`, and waits. The options are `0`, `1` and `2` |
//! | `.` | pauses for 10 ms |
//!
//! Each conversation has a file of JSON lines in FOLDER, locked by the agent that runs it. What is
//! said is written down first, so no client can have seen more than the file holds.
#![allow(clippy::unwrap_used)]

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, process, thread};

use serde_json::{Value, json};

struct Notebook(File);

impl Notebook {
    fn note(&self, did: &str, what: &str, detail: &str) {
        let entry = json!({"pid": process::id(), "did": did, "what": what, "detail": detail});
        // The newline in front closes a line that a kill cut short.
        (&self.0).write_all(format!("\n{entry}\n").as_bytes()).unwrap();
    }

    fn note_receipt(&self, message: &Value) {
        match (message["method"].as_str(), message["id"].as_str()) {
            (Some("session/prompt"), _) => self.note("prompt", order(message).0, ""),
            (Some("session/cancel"), _) => self.note("cancel", "", ""),
            (None, Some(call)) => {
                let option = message["result"]["outcome"]["optionId"].as_str();
                self.note("answer", call, option.unwrap_or_default());
            }
            _ => {}
        }
    }
}

struct Agent {
    conversation: String,
    notebook: Arc<Notebook>,
    inbox: Receiver<Value>,
    cancelled: bool,
}

impl Agent {
    fn serve(&mut self) {
        while let Ok(message) = self.inbox.recv() {
            let result = match message["method"].as_str() {
                Some("initialize") => json!({
                    "protocolVersion": 1,
                    "agentCapabilities": {"sessionCapabilities": {"resume": {}}},
                }),
                Some(method @ ("session/new" | "session/resume")) => {
                    let is_alone = self.notebook.0.try_lock().is_ok();
                    self.notebook.note(if is_alone { "open" } else { "twin" }, method, "");
                    json!({"sessionId": self.conversation})
                }
                Some("session/prompt") => json!({"stopReason": self.turn(order(&message))}),
                _ => continue,
            };
            send(&json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
        }
    }

    fn turn(&mut self, (id, steps): (&str, &str)) -> &'static str {
        self.cancelled = false;
        for (number, step) in steps.chars().enumerate() {
            let name = format!("{id}.{number}");
            match step {
                's' => self.say(&name, 0),
                'S' => self.say(&name, 20_000),
                'a' => self.ask(&name),
                _ => thread::sleep(Duration::from_millis(10)),
            }
            while !self.cancelled && self.listen(Duration::ZERO).is_some() {}
            if self.cancelled {
                break;
            }
        }
        let reason = if self.cancelled { "cancelled" } else { "end_turn" };
        self.notebook.note("end", id, reason);
        reason
    }

    fn say(&self, name: &str, padding: usize) {
        self.notebook.note("say", name, &padding.to_string());
        let content = json!({"type": "text", "text": format!("{name}{};", " ".repeat(padding))});
        let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
        let params = json!({"sessionId": self.conversation, "update": update});
        send(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
    }

    /// A cancel does not end the wait: in ACP, the client answers every request even then.
    fn ask(&mut self, call: &str) {
        self.notebook.note("ask", call, "");
        let options =
            ["0", "1", "2"].map(|id| json!({"optionId": id, "name": id, "kind": "allow_once"}));
        let tool = json!({"toolCallId": call, "title": call});
        let params = json!({"sessionId": self.conversation, "toolCall": tool, "options": options});
        let method = "session/request_permission";
        send(&json!({"jsonrpc": "2.0", "id": call, "method": method, "params": params}));
        while self.listen(Duration::from_secs(1)).is_none_or(|message| message["id"] != call) {}
    }

    fn listen(&mut self, patience: Duration) -> Option<Value> {
        let heard = self.inbox.recv_timeout(patience);
        if heard == Err(RecvTimeoutError::Disconnected) {
            // As `claude` does, it works on in mid-turn with its pipes closed. Someone must end it.
            if !self.cancelled {
                thread::sleep(Duration::from_secs(600));
            }
            process::exit(0);
        }
        heard.ok().inspect(|message| self.cancelled |= message["method"] == "session/cancel")
    }
}

/// A prompt's id and steps.
fn order(message: &Value) -> (&str, &str) {
    let text = message["params"]["prompt"][0]["text"].as_str().unwrap();
    let mut words = text.split(' ');
    (words.next().unwrap(), words.next().unwrap_or_default())
}

fn send(message: &Value) {
    io::stdout().write_all(format!("{message}\n").as_bytes()).ok();
}

fn main() {
    // Named after the session, so that an agent which starts afresh meets the same lock.
    let conversation = env::var("CANOPY_SESSION").unwrap();
    let path = Path::new(&env::args().nth(1).unwrap()).join(&conversation);
    let notebook =
        Arc::new(Notebook(File::options().append(true).create(true).open(path).unwrap()));
    let (messages, inbox) = channel();
    let ears = notebook.clone();
    thread::spawn(move || {
        // A line that is torn or repeated in part ends the input, and so shows as a turn that died.
        let lines = io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        for message in lines {
            ears.note_receipt(&message);
            messages.send(message).ok();
        }
    });
    Agent { conversation, notebook, inbox, cancelled: false }.serve();
}
