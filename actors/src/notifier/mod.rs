//! Tells people when a session needs them.
//!
//! The actor follows the chronicle. What might be told waits on the [`agenda`], which judges it against
//! the session and its audience; a [`notice`] puts it in words; and [`delivery`] gets it through each
//! of the [`channels`]. With no channel set up, none of that runs.

mod agenda;
pub mod channels;
pub mod delivery;
mod notice;
mod other_machines;

use std::rc::Rc;
use std::time::Duration;

use agenda::{Agenda, Verdict};
use canopy_config::home::Home;
use canopy_shim::now;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::{Millis, Refusal};
use channels::Identity;
use delivery::Delivery;
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;
use tracing::warn;

use crate::daemon::Daemon;
use crate::json_file::JsonFile;

pub use notice::Notice;

const AGENDA: &str = "notified.json";
/// A large fleet changes all the time, and each review reads all of it.
const FLEET_GAP: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(10);
/// Timers stand still while the machine sleeps.
const LONGEST_NAP: Millis = 10_000;

/// What outlives the actor.
pub struct Notifications {
    pub identity: Identity,
    /// Raised when a device subscribes, which may be the first channel.
    pub subscribed: Notify,
    agenda: JsonFile<Agenda>,
}

impl Notifications {
    pub fn new(home: &Home) -> Self {
        let agenda = JsonFile::at(home.data().join(AGENDA));
        Self { identity: Identity::new(home), subscribed: Notify::new(), agenda }
    }
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Routine> {
    let daemon = daemon.clone();
    ChildSpec::routine("notifier", "notifier", move || {
        let (daemon, (outgoing, due)) = (daemon.clone(), mpsc::unbounded_channel());
        async move {
            tokio::join!(serve(&daemon, &outgoing), delivery::run(&daemon, due));
        }
    })
}

async fn serve(daemon: &Daemon, outgoing: &mpsc::UnboundedSender<Delivery>) {
    let mut last_trouble = None;
    loop {
        if let Err(trouble) = follow(daemon, outgoing).await {
            if last_trouble.replace(trouble.clone()).as_ref() != Some(&trouble) {
                warn!("notifications wait: {trouble}");
            }
            sleep(RETRY).await;
        }
    }
}

/// Returns when the last channel has gone.
async fn follow(
    daemon: &Daemon,
    outgoing: &mpsc::UnboundedSender<Delivery>,
) -> Result<(), Refusal> {
    let (notifications, registry) = (&daemon.notifications, &daemon.registry);
    let save = async |agenda: &Agenda| {
        notifications.agenda.edit(|saved| Ok(std::mem::replace(saved, agenda.clone()))).await
    };
    if let Err(trouble) = notifications.agenda.watch().await {
        warn!("notifications start afresh from now: {trouble}");
        let _ = tokio::fs::remove_file(daemon.home.data().join(AGENDA)).await;
    }
    let mut settings = daemon.settings.subscribe();
    while channels::all(daemon).await.is_empty() {
        // So that a channel which is added later is not told of the time between.
        save(&Agenda::default()).await?;
        tokio::select! {
            _ = settings.changed() => {}
            () = notifications.subscribed.notified() => {}
        }
    }
    registry.loaded().await;
    let mut agenda = notifications.agenda.watch().await?.borrow().clone();
    let mut reader = registry.chronicle.after(match agenda.cursor.clone() {
        Some(cursor) => cursor,
        None => registry.chronicle.present().await?,
    });
    agenda.cursor = Some(reader.cursor().clone());
    save(&agenda).await?;
    let (mut rows, mut fleet) = (registry.changes(), daemon.fleet.changes());
    loop {
        rows.mark_unchanged();
        let Verdict { settled, notices, next } = agenda.review(daemon, now());
        if settled {
            // Saved first: a crash may then cost a notification, and never repeats one.
            save(&agenda).await?;
            let channels = channels::all(daemon).await;
            if channels.is_empty() {
                return Ok(());
            }
            for notice in notices.into_iter().map(Rc::new) {
                channels
                    .iter()
                    .filter(|it| !notice.is_from_elsewhere || it.takes_other_machines())
                    .for_each(|it| drop(outgoing.send((it.clone(), notice.clone()))));
            }
        }
        let nap = next.map(|time| time.saturating_sub(now()).min(LONGEST_NAP));
        tokio::select! {
            happening = reader.next() => {
                agenda.take_in(happening?, now());
                agenda.cursor = Some(reader.cursor().clone());
            }
            () = sleep(Duration::from_millis(nap.unwrap_or(0))), if nap.is_some() => {}
            _ = fleet.changed() => sleep(FLEET_GAP).await,
            _ = rows.changed(), if !agenda.is_empty() => {}
        }
    }
}
