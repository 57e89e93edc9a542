//! The holder's startup: from a new process to a holder with a running agent.

use std::collections::VecDeque;
use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use canopy_journal::holder::{Adoption, Assignment, Greeting, Spawn, Task, VERSION};
use canopy_journal::record::Fact;
use canopy_wire::environment::Environment;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::agent::{Agent, Streams};
use super::input::Input;
use super::local::LocalAgent;
use super::output::Output;
use super::pipes::{Pipes, SSH_LINK};
use super::remote::RemoteAgent;
use super::watchdog::Watchdog;
use super::{Holder, Link, Syncer};
use crate::holding::{self, FILE_CHECK, Inherited};
use crate::journal::Writer;
use crate::signals::SignalPipe;
use crate::{crash, private, process};

/// How long an agent has to exit after a line that asks it to.
const EXIT_GRACE: Duration = Duration::from_secs(3);
/// How long any other agent has to read the line that cancels its turn, before it is sent TERM.
const CANCEL_GRACE: Duration = Duration::from_millis(200);

/// An agent that has been started or adopted.
struct Held {
    streams: Streams,
    agent: Box<dyn Agent>,
    watchdog: Watchdog,
    env: Option<Environment>,
}

/// The entry point of a holder process.
pub fn main() -> ExitCode {
    match hold() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("canopy: the holder failed: {error} (only the daemon starts holders)");
            ExitCode::FAILURE
        }
    }
}

fn hold() -> io::Result<()> {
    let Inherited { link, locked_file, binary_lock: _binary_lock } = holding::detach()?;
    let (mut link, journal) = (Link::new(link), Writer::inherit(locked_file)?);

    let Assignment { socket, session_folder, exits_when_asked, task } = link.await_assignment()?;
    crash::point("holder.instructed");
    let (exits, stops) =
        (SignalPipe::new(&[SIGCHLD])?, SignalPipe::new(&[SIGTERM, SIGINT, SIGHUP])?);
    let (listener, pipes) = (private::listen(&socket)?, Pipes::of(&session_folder));
    crash::point("holder.listening");
    let held = match task {
        Task::Launch(spawn) => launch(spawn, &pipes, journal),
        Task::Adopt(adoption) => adopt(adoption, &pipes, journal).map(Some),
    };
    let Ok(Some(Held { streams, agent, watchdog, env })) = held else {
        let _ = std::fs::remove_file(&*socket);
        return held.map(drop);
    };
    pipes.set_readable(false)?;
    let mut holder = Holder {
        syncer: Syncer::start(streams.journal.file().clone())?,
        greeting: Greeting { version: VERSION, env },
        link: Some(link),
        unsynced: VecDeque::new(),
        stop_grace: if exits_when_asked { EXIT_GRACE } else { CANCEL_GRACE },
        is_ending: false,
        leave_at: None,
        next_file_check: Instant::now() + FILE_CHECK,
        streams,
        agent,
        pipes,
        watchdog,
        listener,
        socket,
        exits,
        stops,
    };
    holder.run()?.map_or(Ok(()), |exit| holder.finish(exit))
}

/// Returns `None` if the agent's program cannot be run, which the journal then says.
fn launch(mut spawn: Spawn, pipes: &Pipes, mut journal: Writer) -> io::Result<Option<Held>> {
    pipes.create()?;
    let (output, input) =
        (Output::create(pipes, &journal)?, Input::create(pipes, journal.next_seq())?);
    let started: io::Result<(Box<dyn Agent>, _)> = match spawn.remote.take() {
        Some(launch) => RemoteAgent::spawn(&spawn, launch, pipes, &mut journal)
            .map(|it| (Box::new(it) as _, None)),
        None => LocalAgent::spawn(&spawn, pipes, &mut journal).map(|it| {
            let process = it.process.clone();
            (Box::new(it) as _, Some(process))
        }),
    };
    let (agent, process) = match started {
        Ok(started) => started,
        // A full disk is no fault of the program's, and may have left a record torn.
        Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
        Err(error) => {
            let error = format!("cannot run {}: {error}", spawn.program.display());
            journal.record(&Fact::SpawnFailed { error });
            return journal.flush().map(|()| None);
        }
    };
    crash::point("holder.spawned");
    let watchdog = Watchdog::ensure(pipes, process.as_ref(), Some(&spawn.env))?;
    Ok(Some(Held {
        streams: Streams { journal, output, input },
        agent,
        watchdog,
        env: Some(spawn.env),
    }))
}

fn adopt(adoption: Adoption, pipes: &Pipes, mut journal: Writer) -> io::Result<Held> {
    let Adoption { agent: process, children, inputs, env, fallback_env } = adoption;
    pipes.set_readable(true)?;
    let is_remote = pipes.path(SSH_LINK).try_exists()?;
    let agent: Box<dyn Agent> = if is_remote {
        Box::new(RemoteAgent::adopt(&process, env.clone().unwrap_or(fallback_env), pipes)?)
    } else {
        Box::new(LocalAgent::adopt(process.clone(), children, pipes)?)
    };
    journal.record(&Fact::Adopted { holder: process::current()? });
    let (output, input) = (Output::adopt(pipes, &mut journal)?, Input::adopt(pipes, inputs)?);
    crash::point("holder.adopted");
    let guarded = Some(&process).filter(|it| !is_remote && process::is_alive(it));
    let watchdog = Watchdog::ensure(pipes, guarded, env.as_ref())?;
    Ok(Held { streams: Streams { journal, output, input }, agent, watchdog, env })
}
