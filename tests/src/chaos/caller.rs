//! A control connection that is made again, and sends again, as a careful script's would.

use std::path::PathBuf;
use std::time::Instant;
use std::{io, thread};

use serde_json::{Value, json};

use super::link::{BREATH, Link, PATIENCE};
use crate::harness::{Refusal, World, string};

pub struct Caller {
    socket: PathBuf,
    link: Option<Link>,
    /// A daemon has died on a request since this was last cleared.
    orphaned: bool,
}

impl Caller {
    pub fn new(world: &World) -> Self {
        Self::at(world.socket())
    }

    pub fn at(socket: PathBuf) -> Self {
        Self { socket, link: None, orphaned: false }
    }

    /// `None` if it is not known whether the request was carried out.
    pub fn attempt(&mut self, verb: &str, params: &Value) -> Option<Result<Value, Refusal>> {
        let mut response = self.exchange(&request(verb, params)).ok()?;
        match response["errorCode"].as_str() {
            None => Some(Ok(response["result"].take())),
            Some("unavailable") => None,
            Some(code) => {
                Some(Err(Refusal { code: code.into(), message: string(&response["error"]) }))
            }
        }
    }

    /// Each daemon gets the whole of the patience. On a busy machine, many in a row are killed before
    /// they can answer, and that is no fault of theirs.
    #[track_caller]
    pub fn insist(&mut self, verb: &str, params: &Value) -> Result<Value, Refusal> {
        let mut began = Instant::now();
        loop {
            if let Some(outcome) = self.attempt(verb, params) {
                return outcome;
            }
            if std::mem::take(&mut self.orphaned) {
                began = Instant::now();
            }
            assert!(began.elapsed() < PATIENCE, "{verb} {params} is never answered");
            thread::sleep(BREATH);
        }
    }

    #[track_caller]
    pub fn call(&mut self, verb: &str, params: &Value) -> Value {
        self.insist(verb, params).expect(verb)
    }

    /// Sends the request, or half of it, and hangs up without listening.
    pub(super) fn hang_up_on(&mut self, verb: &str, params: &Value, whole: bool) {
        let line = request(verb, params);
        let length = if whole { line.len() } else { line.len() / 2 };
        self.take_link().and_then(|mut link| link.send(&line[..length])).ok();
    }

    fn exchange(&mut self, line: &str) -> io::Result<Value> {
        let mut link = self.take_link()?;
        link.send(line)?;
        loop {
            let frame = link
                .frame()
                .inspect_err(|it| self.orphaned = it.kind() != io::ErrorKind::WouldBlock)?;
            if frame["type"] == "response" {
                self.link = Some(link);
                return Ok(frame);
            }
        }
    }

    fn take_link(&mut self) -> io::Result<Link> {
        let hello = json!({"type": "hello", "protocolVersion": 1});
        self.link.take().map_or_else(|| Link::open(&self.socket, &hello, PATIENCE), Ok)
    }
}

fn request(verb: &str, params: &Value) -> String {
    format!("{}\n", json!({"type": "request", "id": "1", "verb": verb, "params": params}))
}
