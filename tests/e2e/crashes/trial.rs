//! One death at one point, while a client that resends carries on. The chaos checker judges the result.

use std::fs::{self, File};
use std::thread;

use canopy_tests::chaos::{
    Caller, Entry, Evidence, View, check, finish_work, history_from_journal, notes, stage,
};
use canopy_tests::harness::{
    Process, Session, Watcher, World, append, await_dead_daemon, await_some, await_true, items,
    read, string, write,
};
use serde_json::json;
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq)]
pub enum Scene {
    Opening,
    Waking,
    Turn,
    LongTurn,
    Adoption,
    Orphan,
    Lost,
    Stopping,
    Sealing,
    SealingAgain,
    SealingOpen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Death {
    Alone,
    /// Every process ends, and a record that was not synced yet is left in part.
    PowerCut,
}

pub struct Trial<'a> {
    world: &'a World,
    session: Session<'a>,
    caller: Caller,
    evidence: Evidence,
}

impl<'a> Trial<'a> {
    pub fn run(scene: Scene, point: &str, passes: u32, death: Death) {
        let (world, key) = (stage(), Uuid::new_v4().to_string());
        start_daemon(&world);
        let (session, caller) = (world.session(&key), Caller::new(&world));
        let mut trial = Trial { world: &world, session, caller, evidence: Evidence::default() };
        let mut watcher = trial.set(scene);
        let is_in_holder = point.starts_with("holder.")
            || (scene == Scene::SealingOpen && ["seal.drafted", "seal.replaced"].contains(&point));
        write(world.root.join("points").join(point), passes);
        thread::scope(|scope| {
            scope.spawn(|| execute(&world, &key, point, death, is_in_holder));
            trial.act(scene);
        });
        let daemon_alone_died = death == Death::Alone && !is_in_holder;
        trial.evidence.endings += usize::from(death == Death::PowerCut);
        if let Some(watcher) = &mut watcher
            && (daemon_alone_died || death == Death::PowerCut)
        {
            // So that its cursor is the last that the dead daemon gave.
            while watcher.advance() {}
        }
        trial.judge(watcher);
    }

    /// Returns a client that has seen all so far.
    fn set(&mut self, scene: Scene) -> Option<Watcher> {
        if scene == Scene::Opening {
            return None;
        }
        self.open();
        let watcher = self.session.watch();
        self.converse("first sSs");
        match scene {
            Scene::Opening | Scene::Turn | Scene::LongTurn | Scene::SealingOpen => {}
            Scene::Adoption | Scene::Orphan | Scene::Lost | Scene::Stopping => {
                self.send("open sas");
                self.session.await_request();
            }
            Scene::Waking | Scene::Sealing => self.stop(),
            Scene::SealingAgain => {
                self.stop();
                await_true("the first sealing", || read(self.session.file("journal")).len() < 1000);
                self.converse("second sSs");
                self.stop();
            }
        }
        Some(watcher)
    }

    fn act(&mut self, scene: Scene) {
        match scene {
            Scene::Opening => self.open(),
            Scene::Waking | Scene::Turn => self.converse("main sas"),
            Scene::LongTurn => {
                self.converse(&format!("main {} {}", "S".repeat(14), "x".repeat(20_000)))
            }
            Scene::Adoption => {
                self.world.kill_daemon();
                start_daemon(self.world);
            }
            Scene::Orphan => {
                let holder = self.session.holder();
                append(self.session.file("journal"), "half a rec");
                holder.kill();
            }
            Scene::Lost => {
                fs::remove_file(self.session.file("pipes/progress")).unwrap();
                self.evidence.endings += 1;
                self.session.holder().kill();
            }
            Scene::Stopping => self.stop(),
            // The turn says enough to be sealed, and then waits for an answer.
            Scene::SealingOpen => drop(self.send(&format!("open {}as", "S".repeat(14)))),
            Scene::Sealing | Scene::SealingAgain => {}
        }
    }

    fn judge(mut self, mut watcher: Option<Watcher>) {
        let key = self.session.key.clone();
        if self.evidence.prompts.contains(&"open".into()) {
            self.see_through("open");
        }
        finish_work(Caller::new(self.world), &key);
        await_true("one launcher, daemon, holder, watchdog and agent", || {
            self.world.processes().len() == 5
        });
        if let Some(watcher) = &mut watcher {
            watcher.resume(self.world.dial());
        }
        let cached = self.session.history();
        for events in watcher.iter().map(|it| &it.events).chain([&cached]) {
            self.evidence.views.push(View { entries: Entry::all_of(events), ..View::default() });
        }
        self.evidence.notes = notes(self.world, &key);
        self.evidence.history = history_from_journal(self.world, &[key]).remove(0);
        assert_eq!(check(&self.evidence), [""; 0]);
        assert_eq!(self.world.canopy_home.join("sessions").read_dir().unwrap().count(), 1);
    }

    fn open(&mut self) {
        let open = json!({"newKey": self.session.key, "cwd": self.world.project});
        self.caller.call("open_session", &open);
    }

    fn stop(&mut self) {
        self.evidence.endings += 1;
        self.caller.call("stop_session", &self.session.params(json!({})));
    }

    /// Returns the prompt's id.
    fn send<'t>(&mut self, text: &'t str) -> &'t str {
        let id = text.split_once(' ').unwrap().0;
        self.caller
            .call("send_message", &self.session.params(json!({"replyId": id, "text": text})));
        self.evidence.prompts.push(id.into());
        id
    }

    fn converse(&mut self, text: &str) {
        let id = self.send(text);
        self.see_through(id);
    }

    /// Answers what is asked, and lifts the pause that follows a power cut, until the turn is done.
    fn see_through(&mut self, id: &str) {
        let prompt = self.session.params(json!({"replyId": id}));
        await_true("the turn to end", || {
            for request in items(&self.caller.call("pending_requests", &prompt)["requests"]) {
                let answer =
                    json!({"requestId": request["requestId"], "optionId": "1", "answerId": "mine"});
                let outcome = self.caller.insist("answer_request", &self.session.params(answer));
                let (did, call) = (outcome.map_or("lost", |_| "won"), &request["toolCall"]);
                self.evidence.answers.push(Entry::new(did, &string(&call["toolCallId"]), "1"));
            }
            let status = self.caller.call("session_status", &prompt);
            if status["queuePaused"] == true {
                self.caller.call("resume_queue", &prompt);
            }
            status["turnDone"] == true
        });
    }
}

/// Waits for a process to freeze at the point, ends it, and sees that a daemon runs.
fn execute(world: &World, key: &str, point: &str, death: Death, is_in_holder: bool) {
    let reached = || read(world.root.join("points/reached")).strip_suffix('\n')?.parse().ok();
    let victim = Process::find(await_some("the point to be reached", reached)).unwrap();
    match death {
        Death::Alone => victim.kill(),
        Death::PowerCut => world.power_off(),
    }
    if death == Death::PowerCut || !is_in_holder {
        await_dead_daemon(&world.socket());
    }
    let journal = world.session(key).file("journal");
    if death == Death::PowerCut && point.ends_with(".appended") && journal.exists() {
        let length = fs::metadata(&journal).unwrap().len();
        File::options().write(true).open(journal).unwrap().set_len(length - 10).unwrap();
    }
    start_daemon(world);
}

/// The command may be killed along with its daemon, so how it ends means nothing.
fn start_daemon(world: &World) {
    let start = world.canopy(&["daemon", "start"]);
    start.env("CANOPY_CRASH_POINTS", world.root.join("points")).finish();
}
