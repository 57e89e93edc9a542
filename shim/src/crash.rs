//! Crash points: places between the steps of a write or a hand-over at which a test can kill the
//! process. They do nothing in a release build.
//!
//! `CANOPY_CRASH_POINTS` names a folder. A file in that folder, named after a crash point, says how
//! many times the point may be passed. The next time, the process writes its pid to the file
//! `reached` and freezes, so that the test can kill it.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, process, thread};

use rustix::process::{Signal, getpid, kill_process};

const VARIABLE: &str = "CANOPY_CRASH_POINTS";

/// Returns the name and value of `CANOPY_CRASH_POINTS`, so that it can be passed on to a holder.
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

/// Returns how many milliseconds a test has moved the wall clock by, from the file `clock` in the
/// crash points' folder.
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
    // The STOP signal may reach another thread first, so keep this thread from going any further.
    loop {
        thread::park();
    }
}
