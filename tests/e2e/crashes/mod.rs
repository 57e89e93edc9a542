//! A process is ended between each two steps of every write and hand-over: alone, and in a power cut.

mod lost_tail;
mod trial;

use std::collections::BTreeSet;
use std::thread;

use canopy_tests::harness::{files_under, read, repository};
use trial::{Death, Scene, Trial};

/// A point's name, and how many passes through it come before the fatal one.
type Points = &'static [(&'static str, u32)];

const OPENING: Points = &[
    ("create.drafted", 0),
    ("journal.appended", 0),
    ("create.marked", 0),
    ("create.renamed", 0),
    ("holder.greeting", 0),
];
const WAKING: Points = &[
    ("journal.appended", 0),
    ("journal.appended", 1),
    ("decision.recorded", 0),
    ("launch.decided", 0),
    ("launch.forked", 0),
    ("launch.instructed", 0),
    ("holder.instructed", 0),
    ("holder.listening", 0),
    ("holder.spawned", 0),
    ("holder.greeting", 0),
];
/// A turn has three decisions: to queue the prompt, to hand it over, and the answer.
const TURN: Points = &[
    ("commit.decided", 0),
    ("commit.decided", 1),
    ("commit.decided", 2),
    ("commit.sent", 0),
    ("commit.sent", 1),
    ("commit.sent", 2),
    ("holder.appended", 0),
    ("holder.appended", 1),
    ("holder.appended", 2),
    ("holder.synced", 0),
    ("holder.synced", 1),
    ("holder.synced", 2),
    ("decision.recorded", 0),
    ("decision.recorded", 1),
    ("holder.writing", 0),
    ("holder.written", 0),
    ("holder.written", 1),
    ("holder.read", 0),
    ("holder.read", 1),
    ("turn.ended", 0),
];
/// A long line to the agent is written in pieces, and a long line from it moves between regions of a file.
const LONG_LINES: Points = &[
    ("holder.writing", 2),
    ("holder.written", 2),
    ("holder.region", 0),
    ("holder.region", 1),
    ("holder.read", 3),
];
const CHECKPOINT: Points = &[
    ("events.written", 0),
    ("checkpoint.synced", 0),
    ("replace.opened", 0),
    ("replace.written", 0),
];
const ADOPTION: Points = &[("adopt.connected", 0), ("holder.accepted", 0), ("holder.greeting", 0)];
const ORPHAN: Points = &[
    ("recover.closed", 0),
    ("recover.mended", 0),
    ("orphan.found", 0),
    ("holder.adopted", 0),
    ("holder.greeting", 0),
];
const LOST: Points = &[("orphan.ended", 0)];
const STOPPING: Points =
    &[("commit.sent", 0), ("holder.terminating", 0), ("holder.reaped", 0), ("holder.finished", 0)];
/// Tried in `recents`, which has a transcript for it.
const IMPORT: Points = &[("import.recorded", 0)];
/// Sealing a stopped session replaces three files: the journal, the event cache, and the checkpoint.
const SEALING: Points = &[
    ("seal.block", 0),
    ("seal.synced", 0),
    ("seal.drafted", 0),
    ("seal.replaced", 0),
    ("seal.trimmed", 0),
    ("replace.written", 0),
];
/// In an open session it is the holder that replaces the journal.
const SEALING_OPEN: Points = &[
    ("seal.block", 1),
    ("seal.synced", 0),
    ("seal.drafted", 0),
    ("seal.replaced", 0),
    ("seal.emptied", 0),
];

/// Side by side, since a trial mostly waits.
fn try_each(scene: Scene, points: Points, at_once: usize) {
    for points in points.chunks(at_once) {
        thread::scope(|scope| {
            for &(point, passes) in points {
                for death in [Death::Alone, Death::PowerCut] {
                    let named = thread::Builder::new().name(format!("{point} {passes} {death:?}"));
                    named
                        .spawn_scoped(scope, move || Trial::run(scene, point, passes, death))
                        .unwrap();
                }
            }
        });
    }
}

#[test]
fn while_a_session_is_created() {
    try_each(Scene::Opening, OPENING, 1);
}

#[test]
fn while_the_journal_is_handed_to_a_holder() {
    try_each(Scene::Waking, WAKING, 1);
}

#[test]
fn while_a_prompt_or_an_answer_is_appended_and_synced() {
    try_each(Scene::Turn, TURN, 1);
}

#[test]
fn while_a_checkpoint_is_written() {
    try_each(Scene::LongTurn, CHECKPOINT, 1);
}

#[test]
fn while_a_new_daemon_adopts_a_holder() {
    try_each(Scene::Adoption, ADOPTION, 1);
}

#[test]
fn while_a_killed_holders_agent_and_torn_journal_are_dealt_with() {
    try_each(Scene::Orphan, ORPHAN, 1);
}

#[test]
fn while_an_agent_that_cannot_be_adopted_is_ended() {
    try_each(Scene::Lost, LOST, 1);
}

#[test]
fn while_a_long_line_passes_to_or_from_the_agent() {
    try_each(Scene::LongTurn, LONG_LINES, 1);
}

#[test]
fn while_a_session_stops() {
    try_each(Scene::Stopping, STOPPING, 1);
}

#[test]
fn while_a_journal_is_sealed() {
    try_each(Scene::Sealing, SEALING, SEALING.len());
}

#[test]
fn while_a_sealed_journal_is_added_to() {
    try_each(Scene::SealingAgain, &SEALING[..4], 4);
}

#[test]
fn while_a_session_is_sealed_in_mid_turn() {
    try_each(Scene::SealingOpen, SEALING_OPEN, SEALING_OPEN.len());
}

#[test]
fn every_point_in_the_source_is_tried() {
    let tables = [
        OPENING,
        WAKING,
        TURN,
        CHECKPOINT,
        LONG_LINES,
        ADOPTION,
        ORPHAN,
        LOST,
        STOPPING,
        SEALING,
        SEALING_OPEN,
        IMPORT,
    ];
    let mut tried: BTreeSet<_> = tables.concat().into_iter().map(|(name, _)| name).collect();
    tried.extend(crate::changes::crash_points());
    tried.extend(crate::fleet::POINTS);
    tried.extend(crate::unattended::crash_points());
    tried.extend(crate::removing::crash_points());
    let files = ["shim/src", "actors"].map(|folder| files_under(&repository().join(folder)));
    let source: String = files.concat().into_iter().map(read).collect();
    let calls = source.split("crash::point(\"").skip(1);
    assert_eq!(tried, calls.map(|rest| rest.split_once('"').unwrap().0).collect());
}
