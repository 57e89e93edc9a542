//! Finds out which conversations are open in a running Claude. Everything in this module blocks.
//!
//! Claude takes no lock on a conversation, and two Claude processes on one conversation would each lose the
//! other's turns. However, each process keeps a file that names its pid, its conversation and its status.

use std::fs;

use canopy_journal::record::Process;
use canopy_shim::process;
use canopy_wire::{ErrorCode, Refusal, json};
use serde_json::Value;

use crate::launch::transcripts::Folders;

struct LiveClaude {
    process: Process,
    conversation: String,
}

/// Fails if `conversation` is open in a Claude that is neither one of `ours` nor a descendant of one.
pub fn check(folders: &Folders, conversation: &str, ours: &[Process]) -> Result<(), Refusal> {
    let mut others = all(folders).filter(|it| it.conversation == conversation);
    match others.find(|it| !process::families(ours).contains(&it.process)) {
        None => Ok(()),
        Some(LiveClaude { process: Process { pid, .. }, .. }) => {
            Err(ErrorCode::LiveElsewhere.because(format!(
                "this conversation is open in another Claude (pid {pid}); exit that one, or branch it with `canopy fork {conversation}`"
            )))
        }
    }
}

/// Finds the conversation of the Claude that is the process `root`, or that `root` wraps. Returns `None` until
/// that Claude has written its status file.
pub fn conversation_of(folders: &Folders, root: &Process) -> Option<String> {
    let family = process::families(std::slice::from_ref(root));
    // Pick the eldest Claude in the process tree, because a tool may run another Claude.
    let rank = |it: &LiveClaude| family.iter().position(|member| *member == it.process);
    all(folders).filter(|it| rank(it).is_some()).min_by_key(rank).map(|it| it.conversation)
}

fn all(folders: &Folders) -> impl Iterator<Item = LiveClaude> {
    let listings = folders.all().into_iter().filter_map(|it| it.join("sessions").read_dir().ok());
    let files = listings.flatten().flatten().map(|file| file.path());
    files
        .filter(|file| file.extension().is_some_and(|it| it == "json") && file.is_file())
        .filter_map(|file| parse_status(&json::parse(&fs::read(file).ok()?).ok()?))
}

/// Parses a status file, and checks that its process still runs. The file outlives a Claude that was killed,
/// and another process may have reused the pid.
fn parse_status(file: &Value) -> Option<LiveClaude> {
    let process = process::identify(file["pid"].as_u64()?.try_into().ok()?)?;
    let is_same = match file["procStart"].as_str().map(str::parse::<u64>) {
        Some(Ok(ticks)) => ticks == process.started,
        // On macOS `procStart` is a date, and the kernel gives start times in microseconds since the epoch.
        _ => process.started / 1000 <= file["startedAt"].as_u64()?,
    };
    is_same.then_some(LiveClaude { process, conversation: file["sessionId"].as_str()?.into() })
}
