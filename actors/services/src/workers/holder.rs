//! The daemon's side of a worker holder: finding one, starting one, and cleaning up after one.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use canopy_common::executable::spawn_holder;
use canopy_common::off_thread;
use canopy_config::settings::Worker;
use canopy_journal::worker::{Run, SUBCOMMAND, Spawn, WorkerFiles};
use canopy_sessions::launch::{Planner, own_environment, program};
use canopy_shim::provenance::{self, Provenance};
use canopy_shim::{private, process};
use canopy_wire::environment::Environment;
use canopy_wire::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

pub enum Found {
    WorkerHolder(Link),
    /// No worker holder is running. The file is the worker's lock, which the caller has acquired.
    Nobody(File),
}

pub struct Link(UnixStream);

impl Link {
    pub async fn stop(&mut self) {
        let _ = self.0.write_all(b"\n").await;
    }

    /// Returns when the worker holder closes the connection. This function is cancel safe.
    pub async fn closed(&mut self) {
        while let Ok(1..) = self.0.read(&mut [0]).await {}
    }
}

/// Connects to the worker holder, or takes the worker's lock if no holder is alive. A holder that has the
/// lock but is not listening is starting or exiting, so this function waits and tries again.
pub async fn find(files: &WorkerFiles) -> io::Result<Found> {
    let began = Instant::now();
    loop {
        let locking = files.clone();
        if let Some(lock) = off_thread(move || try_lock(&locking)).await? {
            return Ok(Found::Nobody(lock));
        }
        if let Ok(stream) = UnixStream::connect(&*files.socket).await {
            let path = files.lock();
            let _ =
                off_thread(move || File::open(&path).map(|it| provenance::stamp(&path, &it))).await;
            return Ok(Found::WorkerHolder(Link(stream)));
        }
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_secs(1))).await;
    }
}

fn try_lock(files: &WorkerFiles) -> io::Result<Option<File>> {
    private::create_folder(&files.folder)?;
    private::try_lock(private::file().open(files.lock())?)
}

/// Reads the record of the last run, and ends any processes that a killed worker holder left
/// behind. The caller must hold the worker's lock. This function blocks.
pub fn clean_up(files: &WorkerFiles) -> io::Result<Run> {
    let mut run: Run =
        json::parse_own(&fs::read(files.run()).unwrap_or_default()).unwrap_or_default();
    let lock = File::open(files.lock())?;
    let is_copy = match provenance::check(&files.lock(), &lock)? {
        Provenance::Original => false,
        Provenance::Copy => true,
        Provenance::Unknown => run.processes.first().is_some_and(process::has_live_holder),
    };
    // In a copy of the data folder, the recorded processes belong to the original, so leave them alone.
    if is_copy {
        run = Run::default();
        let _ = fs::remove_file(files.run());
    }
    provenance::stamp(&files.lock(), &lock);
    if !process::end_families(&run.processes, process::ORPHAN_GRACE) {
        return Err(io::Error::other("its last run was killed and has not ended yet"));
    }
    let _ = fs::remove_file(&*files.socket);
    Ok(run)
}

/// Starts a worker holder, and returns once the command is running. The holder inherits `lock`, so
/// the lock is never free in between.
pub async fn start(
    planner: &Planner,
    worker: Worker,
    files: &WorkerFiles,
    lock: &File,
) -> io::Result<()> {
    let spawn = spawn(planner, worker, files.clone()).await?;
    let executable = planner.executable.clone();
    let program = off_thread(move || executable.holder_path()).await?;
    let (holder, mut ours) = spawn_holder(&program, SUBCOMMAND, lock)?;
    let _ = ours.write_all(&[json::to_vec(&spawn), b"\n".into()].concat()).await;
    if ours.read_u8().await.is_ok() {
        return Ok(());
    }
    let output = holder.wait_with_output().await?;
    Err(io::Error::other(match String::from_utf8_lossy(&output.stderr).trim() {
        "" => format!("the canopy process that runs it did not start ({})", output.status),
        said => said.into(),
    }))
}

async fn spawn(planner: &Planner, worker: Worker, files: WorkerFiles) -> io::Result<Spawn> {
    let config = planner.config.home.config_file();
    let base = config.parent().unwrap_or(&config).to_owned();
    let cwd = match (&worker.cwd, std::env::home_dir()) {
        (Some(cwd), _) => base.join(Environment::current().expand_home(cwd)),
        (None, home) => home.unwrap_or_else(|| "/".into()),
    };
    let mut env = own_environment(planner, &cwd).await.with(&worker.env);
    env.0.remove(Environment::SESSION);
    env.0.insert("PWD".into(), cwd.display().to_string());
    off_thread(move || {
        let written = &worker.command.program;
        let wrong = |what: String| io::Error::other(format!("{what}; see {}", config.display()));
        if !cwd.is_dir() {
            return Err(wrong(format!("its cwd, {}, is not a folder", cwd.display())));
        }
        let found = program::find(written, &env, &base)
            .ok_or_else(|| wrong(format!("`{written}` {}", program::absence(written, &env))))?;
        let program = found.path;
        let env = env.with(&found.needs);
        Ok(Spawn { program, args: worker.command.args, cwd, env, files })
    })
    .await
}
