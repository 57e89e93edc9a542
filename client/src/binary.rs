//! The path and the build id of this process's own binary.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use canopy_wire::Welcome;
use canopy_wire::stamp::Stamp;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Diagnosis;

/// The path that this process was started by, with symlinks left as they are: a package manager
/// upgrades by repointing one.
pub fn invoked_path() -> io::Result<PathBuf> {
    let real = std::env::current_exe()?;
    let invoked = std::env::args_os()
        .next()
        .and_then(|name| std::path::absolute(which::which(name).ok()?).ok());
    // The parent process chose `argv[0]`, so it may name another program. But if the running binary
    // has been deleted, it was just upgraded, and only `argv[0]` leads to the new one.
    let running = real.canonicalize().ok();
    let is_this = |path: &PathBuf| running.is_none() || path.canonicalize().ok() == running;
    let path = invoked.filter(is_this).unwrap_or(real);
    Ok(outside_cellar(&path).filter(is_this).unwrap_or(path))
}

/// Maps a path in Homebrew's cellar to one that survives upgrades: Homebrew deletes
/// `Cellar/FORMULA/VERSION` in an upgrade, and repoints `opt/FORMULA`.
fn outside_cellar(path: &Path) -> Option<PathBuf> {
    let version = path.ancestors().nth(2)?;
    let formula = version.parent()?;
    let prefix = formula.parent().filter(|cellar| cellar.ends_with("Cellar"))?.parent()?;
    Some(prefix.join("opt").join(formula.file_name()?).join(path.strip_prefix(version).ok()?))
}

/// Returns the build id: this crate's version and a hash of `binary`.
pub fn build_of(mut binary: &File) -> io::Result<String> {
    let (mut hash, mut block) = (Xxh3Default::new(), vec![0; 64 * 1024]);
    while let got @ 1.. = binary.read(&mut block)? {
        hash.update(&block[..got]);
    }
    Ok(format!("{}+{:016x}", env!("CARGO_PKG_VERSION"), hash.digest()))
}

/// If the daemon and this process are different builds, says which is older and what to do.
pub fn mismatch(daemon: &Welcome) -> Option<Diagnosis> {
    let binary = File::open(std::env::current_exe().ok()?).ok()?;
    let stamp = Stamp::from(binary.metadata().ok()?);
    if stamp == daemon.stamp {
        return None;
    }
    let (ours, theirs) =
        (build_of(&binary).ok().filter(|build| *build != daemon.build)?, &daemon.build);
    Some(match (version(&ours), stamp.modified).cmp(&(version(theirs), daemon.stamp.modified)) {
        Ordering::Less => Diagnosis::new(
            format!("this client ({ours}) is older than the daemon ({theirs})"),
            "upgrade the client",
        ),
        Ordering::Equal | Ordering::Greater => Diagnosis::new(
            format!("the daemon ({theirs}) is older than this client ({ours})"),
            "`canopy daemon upgrade --now` replaces it without ending any turn",
        ),
    })
}

fn version(build: &str) -> Vec<u64> {
    build
        .split(['+', '-'])
        .next()
        .unwrap_or_default()
        .split('.')
        .map(|part| part.parse().unwrap_or(0))
        .collect()
}
