//! Points between the steps of a write or a hand-over, at which a test can end the process. In a
//! release build they are nothing.
//!
//! `CANOPY_CRASH_POINTS` names a folder. A file in it, named after a point, says how many passes to let
//! through. At the next, the process writes its id to `reached` and freezes, for the test to kill.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, process, thread};

use rustix::process::{Signal, getpid, kill_process};

const VARIABLE: &str = "CANOPY_CRASH_POINTS";

/// The variable, for a holder to inherit.
#[inline(always)]
pub fn variable() -> Option<(&'static str, OsString)> {
    if cfg!(debug_assertions) { Some((VARIABLE, env::var_os(VARIABLE)?)) } else { None }
}

#[inline(always)]
pub fn point(name: &str) {
    if let Some((_, folder)) = variable() {
        pass(Path::new(&folder), name);
    }
}

/// The milliseconds in the file `clock`, by which a test moves the wall clock.
#[inline(always)]
pub fn clock_offset() -> i64 {
    let read = |folder| fs::read_to_string(Path::new(&folder).join("clock")).ok()?.parse().ok();
    variable().and_then(|(_, folder)| read(folder)).unwrap_or(0)
}

fn pass(folder: &Path, name: &str) -> Option<()> {
    let armed = folder.join(name);
    if let Some(left) = fs::read_to_string(&armed).ok()?.parse::<u32>().ok()?.checked_sub(1) {
        return fs::write(armed, left.to_string()).ok();
    }
    fs::remove_file(armed).ok()?;
    fs::write(folder.join("reached"), format!("{}\n", process::id())).ok()?;
    kill_process(getpid(), Signal::STOP).ok()?;
    // The signal may reach another thread first.
    loop {
        thread::park();
    }
}
