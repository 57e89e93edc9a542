//! Telling the daemon that a person is at the keyboard, so that they get no notification of what
//! they are looking at.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use canopy_wire::verbs::ReportPresence;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use uuid::Uuid;

use crate::Endpoint;
use crate::link::LinkError;

/// The shortest time between two reports, however fast keys are pressed.
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// Reports presence on a best-effort basis: it connects on the first key, starts no daemon, and
/// ignores failures.
pub struct Presence {
    visible: watch::Sender<Vec<Uuid>>,
    reported: Option<Instant>,
    task: AbortHandle,
}

impl Presence {
    pub fn new(endpoint: Endpoint) -> Self {
        let (visible, mut latest) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            while latest.changed().await.is_ok() {
                let _ = report(&endpoint, &mut latest).await;
            }
        });
        Self { visible, reported: None, task: task.abort_handle() }
    }

    /// Records that the person has pressed a key while these sessions were visible.
    pub fn touch(&mut self, visible: &[Uuid]) {
        let is_fresh = self.reported.is_some_and(|at| at.elapsed() < REPORT_EVERY);
        if !is_fresh || *self.visible.borrow() != visible {
            self.reported = Some(Instant::now());
            self.visible.send_replace(visible.into());
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Reports now and on each change, for as long as one connection lasts.
async fn report(
    endpoint: &Endpoint,
    latest: &mut watch::Receiver<Vec<Uuid>>,
) -> Result<Infallible, LinkError> {
    let mut link = endpoint.dial(None).await.map_err(LinkError::Failed)?;
    link.hello().await?;
    latest.mark_changed();
    loop {
        tokio::select! {
            frame = link.receive() => drop(frame?),
            Ok(()) = latest.changed() => {
                let report = ReportPresence { visible: latest.borrow().clone(), awaiting: None };
                link.request(&report).await?;
            }
        }
    }
}
