//! The notifier's progress, which the keep-awake actor reads to decide when the machine may sleep.

use canopy_sessions::activity::Cursor;
use canopy_wire::Millis;
use tokio::sync::watch;

#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    /// Every event before this position has been reviewed. It is `None` while the notifier follows no events.
    pub(super) cursor: Option<Cursor>,
    /// Whether a notification is due at a later time, unless its session moves on first.
    pub(super) is_waiting: bool,
    deliveries: usize,
    /// When the last notification was sent.
    pub told_at: Millis,
}

impl Progress {
    pub fn has_more_to_send(&self) -> bool {
        self.is_waiting || self.deliveries > 0
    }
}

/// A guard that counts one delivery as in progress until it is dropped, so that the count is right
/// even after a panic.
pub struct Delivering(watch::Sender<Progress>);

impl Delivering {
    pub(super) fn begin(progress: &watch::Sender<Progress>) -> Self {
        progress.send_modify(|it| it.deliveries += 1);
        Self(progress.clone())
    }
}

impl Drop for Delivering {
    fn drop(&mut self) {
        self.0.send_modify(|it| it.deliveries -= 1);
    }
}

/// A guard that exists while the notifier follows events. Dropping it resets the progress, so that
/// nobody waits for a notifier that has stopped.
pub(super) struct Following<'a>(pub &'a watch::Sender<Progress>);

impl Following<'_> {
    pub fn report(&self, cursor: Option<Cursor>, is_waiting: bool, told_at: Millis) {
        self.0.send_if_modified(|progress| {
            let now = Progress { cursor, is_waiting, told_at, deliveries: progress.deliveries };
            std::mem::replace(progress, now) != *progress
        });
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|it| (it.cursor, it.is_waiting) = (None, false));
    }
}
