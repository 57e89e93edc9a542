//! The daemon's log: at most four files of 5 MiB. `CANOPY_LOG` sets the level.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use canopy_shim::private;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_subscriber::fmt::writer::{BoxMakeWriter, MakeWriterExt};

const FILE_BYTES: usize = 5 << 20;
const OLD_FILES: usize = 3;

pub fn start(path: &Path, to_stderr: bool) -> io::Result<()> {
    private::create_folder(path.parent().unwrap_or(path))?;
    let mut options = private::file();
    options.append(true).open(path)?;
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let file = Mutex::new(FileRotate::new(
        path,
        AppendCount::new(OLD_FILES),
        limit,
        Compression::None,
        Some(options),
    ));
    let writer =
        if to_stderr { BoxMakeWriter::new(file.and(io::stderr)) } else { BoxMakeWriter::new(file) };
    // Drop the NATS library's log lines, which quote whole messages. canopy's relay code logs what matters.
    let writer = writer.with_filter(|line| !line.target().starts_with("async_nats"));
    let level = std::env::var("CANOPY_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
    Ok(())
}
