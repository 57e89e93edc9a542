//! The load. Sessions are opened, used, stopped, woken and removed, while their number stays the same.

use std::collections::VecDeque;

use canopy_tests::chaos::Dice;
use canopy_tests::harness::{Client, Session, Watcher, World};
use serde_json::{Value, json};

const RUNNING: usize = 6;
const STOPPED: usize = 20;

pub struct Churn<'a> {
    world: &'a World,
    dice: Dice,
    /// Lasts for the whole run, and is never without a client.
    elder: (Session<'a>, Watcher),
    subscriber: Client,
    running: VecDeque<Session<'a>>,
    stopped: VecDeque<Session<'a>>,
    rounds: usize,
}

impl<'a> Churn<'a> {
    pub fn new(world: &'a World) -> Self {
        let (elder, mut subscriber) = (world.open(), world.connect());
        subscriber.call("subscribe", json!({}));
        let watcher = elder.watch();
        let stopped = |_| {
            let session = world.open();
            session.tell("stop_session");
            session
        };
        Self {
            world,
            dice: Dice::new(1),
            elder: (elder, watcher),
            subscriber,
            running: (0..RUNNING).map(|_| world.open()).collect(),
            stopped: (0..STOPPED).map(stopped).collect(),
            rounds: 0,
        }
    }

    pub fn round(&mut self) {
        self.rounds += 1;
        let (elder, watcher) = &mut self.elder;
        elder.send(&format!("p {}", self.dice.steps("s", 40)));
        watcher.until_turn_ends();
        watcher.events.clear();
        *watcher = elder.watch_with(json!({"after": watcher.seq}));

        let newcomer = self.world.open();
        self.converse(&newcomer);
        self.running.push_back(newcomer);
        let oldest = self.running.pop_front().unwrap();
        self.mistreat(&oldest);
        oldest.tell("stop_session");
        self.stopped.push_back(oldest);

        let sleeper = self.stopped.remove(self.dice.below(STOPPED)).unwrap();
        self.converse(&sleeper);
        sleeper.tell("remove_session");

        self.world.rows(json!({"scope": "recent"}));
        // Reading up to an answer takes the pushes before it off the socket.
        self.subscriber.begin("tree", json!({}));
        while self.subscriber.frame()["type"] != "response" {}
    }

    pub fn summary(&self) -> String {
        format!("{} rounds, each of which opens a session and removes one", self.rounds)
    }

    /// A turn with a request in it, seen by one client that stays and one that leaves.
    fn converse(&mut self, session: &Session) {
        let mut watcher = session.watch();
        let quitter = session.watch_with(json!({"turns": 1, "compress": "br"}));
        let reply = session.send(&format!("p {}as", self.dice.steps("sssssssssS", 40)));
        let request = request_of(&mut watcher, &reply);
        drop(quitter);
        session.call("answer_request", json!({"requestId": request, "optionId": "0"}));
        session.reply(&reply);
    }

    /// Leaves a turn open, and ends it in one of the ways that are not its end.
    fn mistreat(&mut self, session: &Session) {
        let reply = session.send("p sa");
        request_of(&mut session.watch(), &reply);
        self.world.connect().begin("wait_turn", session.params(json!({"replyId": reply})));
        self.world.dial().send_raw(format!("junk {}\n{{\"type\":", self.rounds));
        self.world.refused(&format!("verb_{}", self.rounds), json!({}));
        match self.rounds % 8 {
            0 => {
                session.holder().kill();
                session.tell("cancel");
            }
            1 => session.agent().kill(),
            2 => drop(session.tell("restart_session")),
            _ => drop(session.tell("cancel")),
        }
        session.wait(&reply);
    }
}

fn request_of(watcher: &mut Watcher, reply: &str) -> Value {
    watcher.until(json!({"event": "turn_started", "replyId": reply}));
    watcher.until(json!({"event": "request"}))["requestId"].take()
}
