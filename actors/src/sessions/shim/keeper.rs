//! The shim's loop: find out who has the journal, serve orders until that changes, and find out again.

use std::fs::File;
use std::io;
use std::panic::catch_unwind;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use canopy_journal::holder::{FromHolder, Spawn, ToHolder};
use canopy_session::fold::{Decision, DecisionRecord, Session};
use canopy_shim::journal::{self, Writer};
use canopy_shim::provenance::{self, Provenance};
use canopy_shim::{crash, process};
use canopy_wire::Refusal;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::link::Link;
use super::{Custody, Order, Outcome};
use crate::sessions::Slot;
use crate::sessions::session::{is_too_new, stored_session};
use crate::{off_thread, storage_refusal};

type Orders = UnboundedReceiver<Order>;

enum Found {
    Holder(Link),
    Nobody(Writer),
}

pub async fn keep(slot: Rc<Slot>, mut orders: Orders) {
    loop {
        let found = match seek(&slot).await {
            Ok(found) => found,
            Err(error) => {
                refuse(orders.recv().await, storage_refusal(error));
                continue;
            }
        };
        slot.nudge.notify_one();
        let link = match found {
            Found::Holder(link) => Some(link),
            Found::Nobody(writer) => serve_alone(&slot, writer, &mut orders).await,
        };
        if let Some(link) = link {
            serve_holder(&slot, link, &mut orders).await;
            slot.blocked.take();
            slot.nudge.notify_one();
        }
    }
}

/// The lock says whether a holder lives. One that has it and does not answer is starting, leaving or
/// slow, and is waited for however long that takes.
async fn seek(slot: &Slot) -> io::Result<Found> {
    let began = Instant::now();
    loop {
        let (folder, home, key) = (slot.folder.clone(), slot.home.clone(), slot.key);
        let locked = off_thread(move || {
            let writer = Writer::lock(&folder)
                .and_then(|file| file.map(|file| recover(&folder, file)).transpose());
            (writer, home.holder_socket(key))
        });
        let (locked, socket) = match locked.await {
            (Ok(Some(writer)), _) => return Ok(Found::Nobody(writer)),
            other => other,
        };
        // Also when the journal is unreadable, so that its agent can still be stopped.
        if let Ok((link, greeting)) = Link::connect(&socket).await {
            slot.vault.keep_unless_known(slot.key, greeting.env);
            let path = slot.folder.join(journal::FILE);
            let _ = off_thread(move || stamp_if_unknown(&path)).await;
            return Ok(Found::Holder(link));
        }
        locked?;
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_secs(1))).await;
    }
}

fn recover(folder: &Path, file: File) -> io::Result<Writer> {
    let path = folder.join(journal::FILE);
    // The holder of this very file would have its lock, so a holder that lives is another file's.
    let has_holder = |session: Session| session.agent().is_some_and(process::is_looked_after);
    if provenance::check(&path, &file)? == Provenance::Unknown
        && catch_unwind(|| stored_session(folder).is_ok_and(has_holder)).unwrap_or(false)
    {
        provenance::mark_as_copy(&path)?;
    }
    // What a newer build wrote is not this one's to mend.
    Writer::recover_if(folder, file, || !is_too_new(folder, true))
}

/// A journal that a holder of this data folder has locked is the original.
fn stamp_if_unknown(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    if provenance::check(path, &file)? == Provenance::Unknown {
        provenance::stamp(path, &file);
    }
    Ok(())
}

/// A journal that was overwritten in place keeps its inode, so its stamp would not show it to be a copy.
async fn mark_as_copy(slot: &Slot) {
    let path = slot.folder.join(journal::FILE);
    // The folder may be gone altogether, which the next look at the journal reports.
    let _ = off_thread(move || provenance::mark_as_copy(&path)).await;
}

/// Returns when the link breaks.
async fn serve_holder(slot: &Slot, mut link: Link, orders: &mut Orders) -> Option<()> {
    loop {
        let order = tokio::select! {
            biased;
            message = link.receive() => {
                if let FromHolder::Blocked(cause) = message? {
                    slot.blocked.replace(cause);
                }
                slot.nudge.notify_one();
                // An agent that never pauses must not keep orders waiting.
                let Ok(order) = orders.try_recv() else { continue };
                order
            }
            order = orders.recv() => order?,
        };
        match order {
            Order::Locate(reply) => drop(reply.send(Ok(Custody::Holder))),
            Order::Launch { reply, .. } => drop(reply.send(Ok(()))),
            Order::Import { reply, .. } => drop(reply.send(Ok(Outcome::Unknown))),
            Order::Terminate(reply) => {
                link.send(&ToHolder::Terminate).await;
                let _ = reply.send(Ok(()));
            }
            Order::AbandonJournal(reply) => {
                link.send(&ToHolder::Terminate).await;
                while link.receive().await.is_some() {}
                mark_as_copy(slot).await;
                let _ = reply.send(Ok(()));
                return None;
            }
            // Whoever decided it has given up, and may have decided otherwise since.
            Order::Commit { reply, .. } if reply.is_closed() => {}
            Order::Commit { decision, input, reply } => {
                crash::point("commit.decided");
                link.send(&ToHolder::Commit { decision, input }).await;
                crash::point("commit.sent");
                let outcome = acknowledgement(slot, &mut link).await;
                let broken = outcome == Ok(Outcome::Unknown);
                slot.nudge.notify_one();
                let _ = reply.send(outcome);
                if broken {
                    return None;
                }
            }
        }
    }
}

async fn acknowledgement(slot: &Slot, link: &mut Link) -> Result<Outcome, Refusal> {
    loop {
        match link.receive().await {
            Some(FromHolder::Committed) => return Ok(Outcome::Recorded),
            Some(FromHolder::Refused(cause)) => return Err(storage_refusal(cause)),
            Some(FromHolder::Blocked(cause)) => drop(slot.blocked.replace(cause)),
            Some(FromHolder::Grew | FromHolder::Greeting(_)) => {}
            None => return Ok(Outcome::Unknown),
        }
    }
}

/// Returns once the lock has been handed on, with the link to whoever took it.
async fn serve_alone(slot: &Slot, mut writer: Writer, orders: &mut Orders) -> Option<Link> {
    loop {
        match orders.recv().await? {
            Order::Locate(reply) => drop(reply.send(Ok(Custody::Daemon))),
            Order::Terminate(reply) => drop(reply.send(Ok(()))),
            Order::AbandonJournal(reply) => {
                mark_as_copy(slot).await;
                let _ = reply.send(Ok(()));
                return None;
            }
            // It was meant for an agent that has ended since.
            Order::Commit { input, reply, .. } if !input.is_empty() || reply.is_closed() => {
                let _ = reply.send(Ok(Outcome::Unknown));
            }
            Order::Commit { decision, reply, .. } => {
                let committed;
                (committed, writer) = off_thread(move || (writer.commit(&decision), writer)).await;
                let _ = reply.send(committed.map(|()| Outcome::Recorded).map_err(storage_refusal));
            }
            Order::Import { decisions, reply } => {
                let written;
                (written, writer) = off_thread(move || (writer.import(&decisions), writer)).await;
                let _ = reply.send(written.map(|()| Outcome::Recorded).map_err(storage_refusal));
            }
            Order::Launch { holder, spawn, reply } => {
                let launched = launch(&holder, *spawn, writer).await;
                let _ = reply.send(launched.as_ref().map(drop).map_err(storage_refusal));
                return launched.ok().flatten();
            }
        }
    }
}

/// A holder that fails before it has recorded anything counts as a crash of the agent.
async fn launch(holder: &Path, spawn: Spawn, writer: Writer) -> io::Result<Option<Link>> {
    let length = writer.file().metadata()?.len();
    let cause = match Link::spawn(holder, spawn, writer.file()).await {
        Ok(link) => return Ok(Some(link)),
        Err(cause) => cause,
    };
    let lost = DecisionRecord::from(Decision::Lost {
        reason: format!("the agent's holder process did not start: {cause}"),
    });
    let record_failure = move || {
        let mut writer = writer;
        if writer.file().metadata()?.len() == length {
            writer.commit(&lost.payload())
        } else {
            Ok(())
        }
    };
    off_thread(record_failure).await.map(|()| None)
}

fn refuse(order: Option<Order>, refusal: Refusal) {
    match order {
        Some(Order::Locate(reply)) => drop(reply.send(Err(refusal))),
        Some(Order::Commit { reply, .. } | Order::Import { reply, .. }) => {
            drop(reply.send(Err(refusal)))
        }
        Some(Order::Launch { reply, .. }) => drop(reply.send(Err(refusal))),
        // No holder answers, so there is none to tell.
        Some(Order::Terminate(reply) | Order::AbandonJournal(reply)) => drop(reply.send(Ok(()))),
        None => {}
    }
}
