//! One round of chaos in a world of its own, from the first daemon to the verdict.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{fmt, thread};

use serde_json::json;
use uuid::Uuid;

use super::clients::{Person, Subject};
use super::link::{BREATH, PATIENCE};
use super::saboteur::Saboteur;
use super::{Caller, Dice, Evidence, check, finish_work, history_from_journal, notes, stage};
use crate::harness::World;

/// For each session, whether it gets cancels and whether its agent gets ended.
const SESSIONS: [(bool, bool); 4] = [(false, false), (true, false), (false, true), (true, true)];
const SENDERS: usize = 2;
const WATCHERS: usize = 3;

/// How much of each thing happened.
#[derive(Debug, Default)]
pub struct Counts(pub BTreeMap<String, usize>);

impl Counts {
    pub fn add(&mut self, what: &str, count: usize) {
        *self.0.entry(what.into()).or_default() += count;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(out, "{count:>9} {what}"))
    }
}

/// Kills at least `kills` of canopy's processes. Panics with the findings if any promise was broken.
pub fn round(seed: u64, kills: usize) -> Counts {
    let (world, mut dice) = (stage(), Dice::new(seed));
    let _keeper = KeepOnFailure(&world);
    let subjects = SESSIONS.map(|(gets_cancels, gets_endings)| Subject {
        key: Uuid::new_v4().to_string(),
        gets_cancels,
        gets_endings,
        evidence: Default::default(),
    });
    let mut saboteur = Saboteur::new(&world, &subjects, dice.split());
    for Subject { key, .. } in &subjects {
        Caller::new(&world).call("open_session", &json!({"newKey": key, "cwd": world.project}));
    }

    // Evidence is worth checking even if the run got stuck: it may say why.
    let play = AssertUnwindSafe(|| play(&world, &subjects, &mut saboteur, dice, kills));
    let mut findings = catch_unwind(play).unwrap_or_else(|_| vec!["stuck: see above".into()]);
    findings.append(&mut saboteur.findings);
    let mut counts = std::mem::take(&mut saboteur.counts);
    counts.add("actor panics", world.log().matches("\nfailpoint ").count());
    let histories = history_from_journal(&world, &subjects.each_ref().map(|it| it.key.clone()));
    for (Subject { key, evidence, .. }, history) in subjects.iter().zip(histories) {
        let gathered = std::mem::take(&mut *evidence.lock().unwrap());
        let evidence = Evidence { history, notes: notes(&world, key), ..gathered };
        findings.extend(check(&evidence).iter().map(|finding| format!("{finding} (in {key})")));
        tally(&evidence, &mut counts);
    }
    findings.iter().for_each(|finding| eprintln!("finding: {finding:.400}"));
    assert!(findings.is_empty(), "seed {seed} broke {} promises", findings.len());
    counts
}

/// Leaves every session stopped, and returns the leaks.
fn play(
    world: &World,
    subjects: &[Subject],
    saboteur: &mut Saboteur,
    mut dice: Dice,
    kills: usize,
) -> Vec<String> {
    let (sending_over, watching_over) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut person = |subject, number, is_over| {
        let (dice, caller) = (dice.split(), Caller::new(world));
        Person { world, subject, number, dice, caller, is_over }
    };
    let everyone = |each| subjects.iter().flat_map(move |it| (0..each).map(move |n| (it, n)));
    thread::scope(|watchers| {
        let _end = RaiseOnDrop(&watching_over);
        for (subject, number) in everyone(WATCHERS) {
            let watcher = person(subject, number, &watching_over);
            watchers.spawn(|| watcher.watch_and_answer());
        }
        thread::scope(|senders| {
            let _end = RaiseOnDrop(&sending_over);
            for (subject, number) in everyone(SENDERS) {
                let sender = person(subject, number, &sending_over);
                senders.spawn(|| sender.send_prompts());
            }
            while saboteur.kills() < kills {
                saboteur.strike(senders);
            }
            saboteur.await_service();
        });
        subjects.iter().for_each(|subject| finish_work(Caller::new(world), &subject.key));
        // There are the daemon and its launcher, and for each session a holder, a watchdog and an agent.
        let at_work = leak(world, 2 + 3 * subjects.len());
        subjects.iter().for_each(|subject| drop(world.session(&subject.key).tell("stop_session")));
        at_work.or_else(|| leak(world, 2)).into_iter().collect()
    })
}

fn leak(world: &World, expected: usize) -> Option<String> {
    let began = Instant::now();
    while world.processes().len() != expected {
        if began.elapsed() > PATIENCE / 4 {
            return Some(format!("process leaked: {expected} should run: {:?}", world.processes()));
        }
        thread::sleep(BREATH);
    }
    None
}

fn tally(evidence: &Evidence, counts: &mut Counts) {
    counts.add("prompts acknowledged", evidence.prompts.len());
    counts.add("events and pieces of text, each seen by 3 clients", evidence.history.len());
    evidence.answers.iter().for_each(|it| counts.add(&format!("answers that {}", it.did), 1));
    for end in evidence.history.iter().filter(|entry| entry.did == "end") {
        counts.add(&format!("turns ended by {}", end.detail), 1);
    }
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// A failure may not come again, even from the same seed.
struct KeepOnFailure<'a>(&'a World);

impl Drop for KeepOnFailure<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let (root, kept) = (&self.0.root, self.0.root.with_extension("tar"));
            let mut tar = Command::new("tar");
            tar.arg("cf").arg(&kept).args(["canopy/logs", "canopy/sessions", "notebooks"]);
            tar.current_dir(root).status().ok();
            eprintln!("the log, the journals and the agents' notes are in {}", kept.display());
        }
    }
}
