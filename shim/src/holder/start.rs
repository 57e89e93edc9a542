//! The holder's startup: from a new process to a holder with a running agent.

use std::collections::VecDeque;
use std::io;
use std::process::ExitCode;

use canopy_journal::holder::{Greeting, Spawn, VERSION};
use canopy_journal::record::Fact;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::{Agent, Family, Holder, Link, Syncer};
use crate::holding::{self, Inherited};
use crate::journal::Writer;
use crate::signals::SignalPipe;
use crate::{crash, private};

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
    let (mut link, mut journal) = (Link::new(link), Writer::inherit(locked_file)?);

    let spawn = link.await_spawn()?;
    crash::point("holder.instructed");
    let (exits, stops) =
        (SignalPipe::new(&[SIGCHLD])?, SignalPipe::new(&[SIGTERM, SIGINT, SIGHUP])?);
    let syncer = Syncer::start(journal.file().try_clone()?)?;
    let listener = private::listen(&spawn.socket)?;
    crash::point("holder.listening");
    let agent = match Agent::spawn(&spawn) {
        Ok(agent) => agent,
        Err(error) => {
            let _ = std::fs::remove_file(&*spawn.socket);
            journal.record(&Fact::SpawnFailed {
                error: format!("cannot run {}: {error}", spawn.program.display()),
            });
            return journal.flush();
        }
    };
    crash::point("holder.spawned");
    journal.record(&Fact::Spawned {
        agent: agent.process.clone(),
        holder_pid: std::process::id(),
        holder_started: crate::process::identify(std::process::id()).map_or(0, |own| own.started),
    });
    let Spawn { env, socket, .. } = spawn;
    let mut holder = Holder {
        family: Family::new(agent.process.clone()),
        greeting: Greeting { version: VERSION, env },
        link: Some(link),
        unsynced: VecDeque::new(),
        journal,
        agent,
        syncer,
        listener,
        socket,
        exits,
        stops,
    };
    let status = holder.run()?;
    holder.finish(status)
}
