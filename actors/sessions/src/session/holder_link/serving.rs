//! The holder link's loop: find out who owns the journal, serve commands until that changes, and repeat.

use std::fs::File;
use std::io;
use std::panic::catch_unwind;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::{failpoint, off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_journal::holder::{Assignment, FIRST_TO_START_NEW_FILE, FromHolder, Task, ToHolder};
use canopy_session::fold::{Decision, DecisionRecord, Session};
use canopy_shim::holder::Pipes;
use canopy_shim::journal::{self, SessionState, Writer};
use canopy_shim::provenance::{self, Provenance};
use canopy_shim::{crash, process};
use canopy_wire::{ErrorCode, Refusal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::link::Link;
use super::{Command, CommitOutcome, Reply};
use crate::journal::{is_too_new, stored_session};
use crate::launch::EnvCache;
use crate::session::{JournalOwner, SessionHandle};

type Commands = UnboundedReceiver<Command>;

enum JournalAccess {
    Holder(Link),
    /// No holder is alive, so the daemon has the journal's lock and writes the journal itself.
    Daemon(Writer),
}

pub async fn serve(
    handle: Rc<SessionHandle>,
    home: Home,
    env_cache: EnvCache,
    mut commands: Commands,
) {
    loop {
        handle.holder_link.has_old_holder.set(false);
        let found = match seek(&handle, &home, &env_cache).await {
            Ok(found) => found,
            Err(error) => {
                refuse(commands.recv().await, storage_refusal(error));
                continue;
            }
        };
        handle.wake_up();
        let link = match found {
            JournalAccess::Holder(link) => Some(link),
            JournalAccess::Daemon(writer) => serve_alone(&handle, writer, &mut commands).await,
        };
        if let Some(link) = link {
            serve_holder(&handle, link, &mut commands).await;
            handle.holder_link.blocked.take();
            handle.wake_up();
        }
    }
}

/// Takes the journal's lock, or connects to the holder that has it. The lock shows whether a holder is alive.
/// A holder that has the lock and does not answer is starting, exiting or slow, so this function waits for it
/// without a time limit.
async fn seek(
    handle: &SessionHandle,
    home: &Home,
    env_cache: &EnvCache,
) -> io::Result<JournalAccess> {
    let began = Instant::now();
    loop {
        let (folder, home, key) = (handle.folder.clone(), home.clone(), handle.key);
        let locked = off_thread(move || {
            let writer = Writer::lock(&folder)
                .and_then(|file| file.map(|file| recover(&folder, file)).transpose());
            (writer, home.holder_socket(key))
        });
        let (locked, socket) = match locked.await {
            (Ok(Some(writer)), _) => return Ok(JournalAccess::Daemon(writer)),
            other => other,
        };
        // Try the holder even if the journal is unreadable, so that its agent can still be stopped.
        if let Ok((link, greeting)) = Link::connect(&socket).await {
            handle.holder_link.has_old_holder.set(greeting.version < FIRST_TO_START_NEW_FILE);
            greeting.env.into_iter().for_each(|env| env_cache.keep_unless_known(handle.key, env));
            let path = handle.folder.join(journal::FILE);
            let _ = off_thread(move || stamp_if_unknown(&path)).await;
            return Ok(JournalAccess::Holder(link));
        }
        locked?;
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_secs(1))).await;
    }
}

fn recover(folder: &Path, file: File) -> io::Result<Writer> {
    let path = folder.join(journal::FILE);
    // This file's own holder would have its lock. If the recorded agent still has a live holder, that holder
    // belongs to another file, and this file is a copy.
    let has_holder = |session: Session| session.agent().is_some_and(process::has_live_holder);
    if provenance::check(&path, &file)? == Provenance::Unknown
        && catch_unwind(|| stored_session(folder).is_ok_and(has_holder)).unwrap_or(false)
    {
        provenance::mark_as_copy(&path)?;
    }
    // Don't repair a journal that a newer build wrote.
    Writer::recover_if(folder, file, || !is_too_new(folder, true))
}

/// Stamps a journal of unknown provenance as the original. A journal that a holder of this data folder has
/// locked cannot be a copy.
fn stamp_if_unknown(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    if provenance::check(path, &file)? == Provenance::Unknown {
        provenance::stamp(path, &file);
    }
    Ok(())
}

/// Marks the journal as a copy. A journal that was overwritten in place keeps its inode, so its stamp alone
/// would not show that it is a copy.
async fn mark_as_copy(handle: &SessionHandle) {
    let path = handle.folder.join(journal::FILE);
    // Ignore errors. The whole folder may be gone, which the next read of the journal reports.
    let _ = off_thread(move || provenance::mark_as_copy(&path)).await;
}

/// Waits for the next command. Meanwhile `idle_with` is set, so that the session can learn who owns the
/// journal without sending a command.
async fn next_command(
    handle: &SessionHandle,
    commands: &mut Commands,
    owner: JournalOwner,
) -> Option<Command> {
    struct Idle<'a>(&'a SessionHandle);
    impl Drop for Idle<'_> {
        fn drop(&mut self) {
            self.0.holder_link.idle_with.set(None);
        }
    }
    let idle = Idle(handle);
    handle.holder_link.idle_with.set(commands.is_empty().then_some(owner));
    let command = commands.recv().await;
    drop(idle);
    failpoint::pass(format_args!("shim:{}", handle.key));
    command
}

/// Serves commands through a live holder, and returns when the link breaks.
async fn serve_holder(
    handle: &SessionHandle,
    mut link: Link,
    commands: &mut Commands,
) -> Option<()> {
    loop {
        let command = tokio::select! {
            biased;
            message = link.receive() => {
                if let FromHolder::Blocked(cause) = message? {
                    handle.holder_link.blocked.replace(cause);
                }
                handle.wake_up();
                // Check for a command after each message, so that an agent that never pauses cannot starve
                // commands.
                let Ok(command) = commands.try_recv() else { continue };
                command
            }
            command = next_command(handle, commands, JournalOwner::Holder) => command?,
        };
        match command {
            Command::Locate(reply) => drop(reply.send(Ok(JournalOwner::Holder))),
            Command::StartHolder { reply, .. } => drop(reply.send(Ok(()))),
            Command::Import { reply, .. } => drop(reply.send(Ok(CommitOutcome::Unknown))),
            Command::Terminate(reply) => {
                link.send(&ToHolder::Terminate).await;
                let _ = reply.send(Ok(()));
            }
            Command::AbandonJournal(reply) => {
                link.send(&ToHolder::Terminate).await;
                while link.receive().await.is_some() {}
                mark_as_copy(handle).await;
                let _ = reply.send(Ok(()));
                return None;
            }
            // Drop a commit whose sender has given up, because the sender may have decided otherwise since.
            Command::Commit { reply, .. } if reply.is_closed() => {}
            Command::Commit { decision, input, reply } => {
                crash::point("commit.decided");
                link.send(&ToHolder::Commit { decision, input }).await;
                crash::point("commit.sent");
                pass_on_answer(handle, &mut link, reply).await?;
            }
            Command::StartNewFile { reply, .. } if !handle.can_seal() => {
                let refusal = ErrorCode::Unsupported.because("the holder is of an older release");
                let _ = reply.send(Err(refusal));
            }
            Command::StartNewFile { length, reply } => {
                link.send(&ToHolder::StartNewFile { folder: handle.folder.clone(), length }).await;
                pass_on_answer(handle, &mut link, reply).await?;
            }
        }
    }
}

/// Waits for the holder's answer and sends it to `reply`. Returns `None` if the link broke first.
async fn pass_on_answer(
    handle: &SessionHandle,
    link: &mut Link,
    reply: Reply<CommitOutcome>,
) -> Option<()> {
    let outcome = acknowledgement(handle, link).await;
    let is_linked = outcome != Ok(CommitOutcome::Unknown);
    handle.wake_up();
    let _ = reply.send(outcome);
    is_linked.then_some(())
}

async fn acknowledgement(
    handle: &SessionHandle,
    link: &mut Link,
) -> Result<CommitOutcome, Refusal> {
    loop {
        match link.receive().await {
            Some(FromHolder::Committed) => return Ok(CommitOutcome::Recorded),
            Some(FromHolder::Refused(cause)) => return Err(storage_refusal(cause)),
            Some(FromHolder::Blocked(cause)) => drop(handle.holder_link.blocked.replace(cause)),
            Some(FromHolder::Grew | FromHolder::Greeting(_)) => {}
            None => return Ok(CommitOutcome::Unknown),
        }
    }
}

/// Serves commands while there is no holder. Returns once the journal's lock has been given up, with the link
/// to the new holder if one was started.
async fn serve_alone(
    handle: &SessionHandle,
    mut writer: Writer,
    commands: &mut Commands,
) -> Option<Link> {
    loop {
        match next_command(handle, commands, JournalOwner::Daemon).await? {
            Command::Locate(reply) => drop(reply.send(Ok(JournalOwner::Daemon))),
            Command::Terminate(reply) => drop(reply.send(Ok(()))),
            Command::AbandonJournal(reply) => {
                mark_as_copy(handle).await;
                let _ = reply.send(Ok(()));
                return None;
            }
            // Don't record a decision whose input was meant for an agent that has since ended, or whose
            // sender has given up.
            Command::Commit { input, reply, .. } if !input.is_empty() || reply.is_closed() => {
                let _ = reply.send(Ok(CommitOutcome::Unknown));
            }
            Command::Commit { decision, reply, .. } => {
                writer = write(writer, reply, move |writer| writer.commit(&decision)).await;
            }
            Command::Import { decisions, reply } => {
                writer = write(writer, reply, move |writer| writer.import(&decisions)).await;
            }
            Command::StartNewFile { length, reply } => {
                let folder = handle.folder.clone();
                writer = write(writer, reply, move |it| start_new_file(it, &folder, length)).await;
            }
            Command::StartHolder { program, assignment, reply } => {
                let launched = start_holder(&program, *assignment, writer).await;
                let _ = reply.send(launched.as_ref().map(drop).map_err(storage_refusal));
                return launched.ok().flatten();
            }
        }
    }
}

/// Starts a new live file in a holder's absence, unless an agent awaits adoption. The holder that adopts it must
/// find its latest output in the live file, or would record that again.
fn start_new_file(writer: &mut Writer, folder: &Path, length: u64) -> io::Result<()> {
    if Pipes::of(folder).exist()? {
        return Err(io::Error::other("an agent awaits adoption"));
    }
    writer.start_new_file(folder, length, SessionState::Open)
}

/// Lends the writer to `work` on another thread, and sends the outcome to `reply`.
async fn write(
    mut writer: Writer,
    reply: Reply<CommitOutcome>,
    work: impl FnOnce(&mut Writer) -> io::Result<()> + Send + 'static,
) -> Writer {
    let (outcome, writer) = off_thread(move || (work(&mut writer), writer)).await;
    let _ = reply.send(outcome.map(|()| CommitOutcome::Recorded).map_err(storage_refusal));
    writer
}

/// Starts a holder. One that was to launch an agent, and fails before it has recorded anything, counts as a
/// crash of the agent. One that was to adopt an agent is simply tried again.
async fn start_holder(
    program: &Path,
    assignment: Assignment,
    writer: Writer,
) -> io::Result<Option<Link>> {
    let length = writer.length()?;
    let is_adoption = matches!(assignment.task, Task::Adopt(_));
    let cause = match Link::spawn(program, assignment, writer.file()).await {
        Ok(link) => return Ok(Some(link)),
        Err(cause) if is_adoption => return Err(cause),
        Err(cause) => cause,
    };
    let lost = DecisionRecord::from(Decision::Lost {
        reason: format!("the canopy process that runs the agent did not start: {cause}"),
    });
    let record_failure = move || {
        let mut writer = writer;
        if writer.length()? == length { writer.commit(&lost.payload()) } else { Ok(()) }
    };
    off_thread(record_failure).await.map(|()| None)
}

fn refuse(command: Option<Command>, refusal: Refusal) {
    match command {
        Some(Command::Locate(reply)) => drop(reply.send(Err(refusal))),
        Some(
            Command::Commit { reply, .. }
            | Command::Import { reply, .. }
            | Command::StartNewFile { reply, .. },
        ) => drop(reply.send(Err(refusal))),
        Some(Command::StartHolder { reply, .. }) => drop(reply.send(Err(refusal))),
        // No holder answers, so there is no holder to stop and these commands succeed.
        Some(Command::Terminate(reply) | Command::AbandonJournal(reply)) => {
            drop(reply.send(Ok(())))
        }
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_live_file_stays_while_an_agent_awaits_adoption() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        Writer::create(folder, b"first").unwrap();
        let mut writer = Writer::recover(folder, Writer::lock(folder).unwrap().unwrap()).unwrap();
        let length = journal::compress(folder, || false).unwrap().unwrap();
        std::fs::create_dir(folder.join("pipes")).unwrap();
        assert!(start_new_file(&mut writer, folder, length).is_err());
        Pipes::of(folder).remove().unwrap();
        start_new_file(&mut writer, folder, length).unwrap();
        assert_eq!(writer.base(), length);
    }
}
