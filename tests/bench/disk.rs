//! How many bytes a session stores for each byte that the model says, beside Claude's own transcript.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use canopy_tests::harness::{World, files_under, read, repository};
use canopy_tests::model::Script;

use crate::report::row;

const REPLY: usize = 4000;
/// This is longer than the daemon waits before it compresses a session, whether open or stopped.
const SETTLING: Duration = Duration::from_secs(6);

pub fn disk(scale: usize) {
    // The manual is the replies' text, because real prose compresses less than made-up text does.
    let pages = files_under(&repository().join("docs"));
    let pages = pages.iter().filter(|page| page.extension().is_some_and(|it| it == "md"));
    let mut prose: String = pages.map(read).collect();
    prose.retain(|it| it.is_ascii());
    let replies = prose.as_bytes().chunks_exact(REPLY).map(String::from_utf8_lossy);

    let turns = 100 * scale;
    for piece in [5, 10, 40] {
        let world = World::start();
        let session = world.open();
        for reply in replies.clone().cycle().take(turns) {
            world.model.otherwise(Script::new().chunks(&reply, REPLY / piece));
            session.ask("go on");
        }
        let ratio = |folder: &Path| settled_size(folder) as f64 / (turns * REPLY) as f64;
        let open = ratio(&session.file(""));
        session.tell("stop_session");
        let stopped = ratio(&session.file(""));
        let transcript = ratio(&world.home.join(".claude/projects"));
        row(
            &format!("{turns} replies, {piece} bytes at a time"),
            format!("open {open:.1}, stopped {stopped:.1}, Claude's transcript {transcript:.1}"),
        );
    }
}

/// Waits until any compression in `folder` is over, and returns its size.
fn settled_size(folder: &Path) -> u64 {
    loop {
        let before = bytes_in(folder);
        sleep(SETTLING);
        if bytes_in(folder) == before {
            return before;
        }
    }
}

pub fn bytes_in(folder: &Path) -> u64 {
    files_under(folder).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}
