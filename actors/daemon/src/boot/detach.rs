//! Parting from the command that started the daemon.

use std::fs::File;
use std::io;

use canopy_wire::environment::Environment;

/// Leaves the session of whoever started this process, and lets go of the descriptors it leaked:
/// a pipe held open here would keep a script waiting for months.
#[allow(unsafe_code)]
pub fn leave_starter() -> io::Result<()> {
    // SAFETY: this process has one thread so far, and has opened nothing.
    unsafe { close_fds::close_open_fds(3, &[]) };
    match rustix::process::setsid() {
        // It leads a group already.
        Ok(_) | Err(rustix::io::Errno::PERM) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Until now, the starter read stderr for a reason why the daemon might fail.
pub fn silence_stdio() -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

/// An agent's command may have started this daemon. What the daemon runs is not that agent's.
#[allow(unsafe_code)]
pub fn forget_starting_session() {
    // SAFETY: this process has one thread so far.
    unsafe { std::env::remove_var(Environment::SESSION) };
}
