//! Tells people when a session needs them.
//!
//! The actor follows the activity log. An event that may deserve a notification waits among the
//! [`pending`] ones, until it is clear that it still applies and that nobody is watching. A
//! [`notice`] then puts it in words, and [`delivery`] sends that through each of the [`channels`].
//! If no channel is set up, none of this runs.

pub mod channels;
pub mod delivery;
mod notice;
mod other_machines;
mod pending;
mod policy;
mod progress;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::json_file::JsonFile;
use canopy_common::mailbox::Mailbox;
use canopy_common::port::Port;
use canopy_fleet::Fleet;
use canopy_fleet::peers::Peers;
use canopy_fleet::table::MachineTable;
use canopy_sessions::Sessions;
use canopy_sessions::activity::Cursor;
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::ActivityEvent;
use canopy_wire::{Millis, Refusal};
use channels::PushIdentity;
use delivery::Delivery;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use pending::{PendingNotifications, Review};
use progress::{Delivering, Following, Progress};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::sleep;
use tracing::warn;

use crate::access::Devices;
use crate::presence::Presence;
use crate::schedules::ScheduleAlert;

pub use notice::Notice;

const PENDING_FILE: &str = "notified.json";
/// The pause after another machine's sessions change. Many machines report changes all the time,
/// and each review reads all of their sessions.
const FLEET_PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(10);
/// Timers stand still while the machine sleeps, so a long wait is made in steps of this length.
const LONGEST_WAIT: Millis = 10_000;

/// Each event of the activity log, with the cursor after it.
type Events<'a> = LocalBoxStream<'a, Result<(ActivityEvent, Cursor), Refusal>>;

/// Where the notifier's events come from. Its tests put their own in place of the activity log.
trait ActivitySource {
    /// Returns the events after `cursor`, and the cursor that they start from. If `cursor` is
    /// `None`, the events start now.
    fn follow(
        &self,
        cursor: Option<Cursor>,
    ) -> LocalBoxFuture<'_, Result<(Cursor, Events<'_>), Refusal>>;
}

impl ActivitySource for Sessions {
    fn follow(
        &self,
        cursor: Option<Cursor>,
    ) -> LocalBoxFuture<'_, Result<(Cursor, Events<'_>), Refusal>> {
        Box::pin(async move {
            self.registry.loaded().await;
            let start = match cursor {
                Some(cursor) => cursor,
                None => self.activity.present().await?,
            };
            let events = stream::unfold(self.activity.after(start.clone()), async |mut reader| {
                let event = reader.next().await;
                Some((event.map(|event| (event, reader.cursor().clone())), reader))
            });
            Ok((start, events.boxed_local()))
        })
    }
}

/// The handle of the notifier, with all that its actor reads.
pub struct Notifier {
    config: Config,
    clock: Rc<Clock>,
    registry: Registry,
    activity: Box<dyn ActivitySource>,
    pub(crate) machines: Rc<MachineTable>,
    peers: Rc<Peers>,
    presence: Rc<Presence>,
    devices: Rc<Devices>,
    /// A notification's link leads to this port, unless the settings name a public address.
    http: watch::Receiver<Port>,
    identity: PushIdentity,
    subscribed: Notify,
    /// Schedules report their failures here, because the activity log is only about sessions.
    pub schedule_alerts: Rc<Mailbox<ScheduleAlert>>,
    pending: JsonFile<PendingNotifications>,
    progress: watch::Sender<Progress>,
}

impl Notifier {
    pub fn new(
        sessions: &Sessions,
        fleet: &Fleet,
        clock: Rc<Clock>,
        presence: Rc<Presence>,
        devices: Rc<Devices>,
        http: watch::Receiver<Port>,
    ) -> Self {
        let config = sessions.planner.config.clone();
        Self {
            identity: PushIdentity::new(&config.home),
            pending: JsonFile::at(config.home.data().join(PENDING_FILE)),
            subscribed: Notify::new(),
            schedule_alerts: Rc::default(),
            progress: watch::Sender::default(),
            registry: sessions.registry.clone(),
            activity: Box::new(sessions.clone()),
            machines: fleet.machines.clone(),
            peers: fleet.peers.clone(),
            config,
            clock,
            presence,
            devices,
            http,
        }
    }

    /// The key that a browser subscribes to Web Push with.
    pub async fn push_key(&self) -> Result<String, Refusal> {
        self.identity.public_key().await
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Waits until the notifier has reviewed every event so far, so that [`Self::progress`] is up
    /// to date. This gives up after [`RETRY`].
    pub async fn catch_up(&self) {
        let catching_up = async {
            self.progress.borrow().cursor.as_ref()?;
            let (present, _) = self.activity.follow(None).await.ok()?;
            let is_there =
                |it: &Progress| it.cursor.as_ref().is_none_or(|it| it.has_reached(&present));
            self.progress().wait_for(is_there).await.map(drop).ok()
        };
        let _ = tokio::time::timeout(RETRY, catching_up).await;
    }

    /// Call this when a device has subscribed, since that may be the first channel.
    pub fn device_subscribed(&self) {
        self.subscribed.notify_one();
    }
}

pub fn spec(notifier: &Rc<Notifier>) -> WorkerSpec<Routine> {
    let notifier = notifier.clone();
    ChildSpec::routine("notifier", "notifier", move || {
        let (notifier, (outgoing, due)) = (notifier.clone(), mpsc::unbounded_channel());
        async move {
            tokio::join!(serve(&notifier, &outgoing), delivery::run(&notifier, due));
        }
    })
}

async fn serve(notifier: &Notifier, outgoing: &mpsc::UnboundedSender<Delivery>) {
    let mut last_failure = None;
    loop {
        if let Err(failure) = follow(notifier, outgoing).await {
            if last_failure.replace(failure.clone()).as_ref() != Some(&failure) {
                warn!("notifications wait: {failure}");
            }
            sleep(RETRY).await;
        }
    }
}

/// Follows the activity log, and returns when the last channel has gone.
async fn follow(
    notifier: &Notifier,
    outgoing: &mpsc::UnboundedSender<Delivery>,
) -> Result<(), Refusal> {
    let registry = &notifier.registry;
    let now = || notifier.clock.read().now;
    let save = async |pending: &PendingNotifications| {
        notifier.pending.edit(|saved| Ok(std::mem::replace(saved, pending.clone()))).await
    };
    if let Err(failure) = notifier.pending.watch().await {
        warn!("notifications start afresh from now: {failure}");
        let _ = tokio::fs::remove_file(notifier.config.home.data().join(PENDING_FILE)).await;
    }
    let mut settings = notifier.config.subscribe();
    let mut schedule_alerts = notifier.schedule_alerts.open().await;
    while channels::all(notifier).await.is_empty() {
        // Forget the cursor, so that a channel which is added later gets no notifications about the
        // time before it existed.
        save(&PendingNotifications::default()).await?;
        tokio::select! {
            _ = settings.changed() => {}
            () = notifier.subscribed.notified() => {}
            _ = schedule_alerts.recv() => {}
        }
    }
    let mut pending = notifier.pending.watch().await?.borrow().clone();
    let (start, mut events) = notifier.activity.follow(pending.cursor.clone()).await?;
    pending.cursor = Some(start);
    save(&pending).await?;
    let mut rows = registry.changes();
    let mut fleet = notifier.machines.changes();
    let following = Following(&notifier.progress);
    loop {
        rows.mark_unchanged();
        let Review { settled, notices, next } = pending.review(notifier, now());
        if !notices.is_empty() {
            pending.told_at = now();
        }
        if settled {
            // The file is saved before sending, so a crash may cost a notification but never repeats one.
            save(&pending).await?;
            let channels = channels::all(notifier).await;
            if channels.is_empty() {
                return Ok(());
            }
            for notice in notices.into_iter().map(Rc::new) {
                for channel in &channels {
                    if !notice.is_from_elsewhere || channel.takes_other_machines() {
                        let delivering = Delivering::begin(&notifier.progress);
                        let _ = outgoing.send((channel.clone(), notice.clone(), delivering));
                    }
                }
            }
        }
        following.report(pending.cursor.clone(), next.is_some(), pending.told_at);
        let wait = next.map(|time| time.saturating_sub(now()).min(LONGEST_WAIT));
        tokio::select! {
            Some(next) = events.next() => {
                let (event, cursor) = next?;
                pending.add_event(event, now());
                pending.cursor = Some(cursor);
            }
            Some(alert) = schedule_alerts.recv() => pending.add_schedule_alert(alert),
            () = sleep(Duration::from_millis(wait.unwrap_or(0))), if wait.is_some() => {}
            _ = fleet.changed() => sleep(FLEET_PAUSE).await,
            _ = rows.changed(), if !pending.is_empty() => {}
        }
    }
}
