//! Printing the daemon's log or a worker's. It reads the file, and needs no daemon.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::exit::Exit;
use crate::output;

const POLL_TIME: Duration = Duration::from_millis(200);

pub fn print(path: &Path, follow: bool) -> Result<Exit> {
    loop {
        match File::open(path) {
            Ok(file) => copy(file, path, follow)?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                bail!("cannot read {}: {error}", path.display())
            }
            Err(_) if follow => std::thread::sleep(POLL_TIME),
            Err(_) => output::note(format!(
                "there is no log at {} yet; a daemon writes it",
                path.display()
            )),
        }
        if !follow {
            return Ok(Exit::DONE);
        }
    }
}

/// Copies `file` to stdout. With `follow`, it goes on until another file has replaced it at `path`.
fn copy(file: File, path: &Path, follow: bool) -> Result<()> {
    let inode = file.metadata()?.ino();
    let (mut log, mut line) = (BufReader::new(file), Vec::new());
    loop {
        // Check for rotation before reading, so that the last lines of a rotated file are not
        // missed.
        let last_pass = !follow || !path.metadata().is_ok_and(|now| now.ino() == inode);
        while log.read_until(b'\n', &mut line)? > 0 && (last_pass || line.ends_with(b"\n")) {
            output::text(&String::from_utf8_lossy(&std::mem::take(&mut line)))?;
        }
        if last_pass {
            return Ok(());
        }
        std::thread::sleep(POLL_TIME);
    }
}
