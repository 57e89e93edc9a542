//! The hooks whose connections the host keeps open. Claude waits for each of them to end.
//!
//! Claude usually shows its dialog while the hook of a request waits. For a subagent in the background, it shows the
//! dialog only once the hook has ended. So if someone is attached and no dialog comes, the hook is released, and an
//! answer from another client has to be pressed as a key.

use std::time::{Duration, Instant};

use canopy_journal::terminal::FromHost;

use super::client::Client;
use crate::holding::Watched;

/// How long Claude is given to show a dialog, after a subagent's hook has run or another has been released.
const DIALOG_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct WaitingHooks {
    all: Vec<WaitingHook>,
    /// The earliest time at which to release a subagent's hook.
    next_release: Option<Instant>,
}

struct WaitingHook {
    id: u64,
    client: Client,
    awaits_reply: bool,
    is_from_subagent: bool,
}

impl WaitingHooks {
    pub fn add(&mut self, id: u64, client: Client, awaits_reply: bool, is_from_subagent: bool) {
        self.all.push(WaitingHook { id, client, awaits_reply, is_from_subagent });
        if awaits_reply && is_from_subagent {
            self.postpone_release();
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = Watched<'_>> {
        self.all.iter().map(|hook| hook.client.watched(true))
    }

    /// Lets the hook `id` end, after it has printed `output` if there is any.
    pub fn reply(&mut self, id: u64, output: Option<Vec<u8>>) {
        let Some(hook) = self.all.iter_mut().find(|hook| hook.id == id) else { return };
        hook.awaits_reply = false;
        if let Some(output) = output {
            hook.client.send(&FromHost::Output(output.into()));
        }
    }

    /// Lets go of the hooks that have their reply, if `may_end`. Returns the ids of those that Claude has killed.
    pub fn serve(&mut self, may_end: bool) -> Vec<u64> {
        for hook in &mut self.all {
            hook.client.receive();
            hook.client.flush();
        }
        let killed = self.all.extract_if(.., |hook| !hook.client.is_open()).map(|hook| hook.id);
        let killed = killed.collect();
        self.all.retain(|hook| !may_end || hook.awaits_reply || hook.client.unsent() > 0);
        killed
    }

    /// When [`Self::release_due`] will next release a hook, if there is one to release.
    pub fn release_at(&self) -> Option<Instant> {
        self.next_release.filter(|_| self.all.iter().any(WaitingHook::may_hide_dialog))
    }

    fn postpone_release(&mut self) {
        self.next_release = Some(Instant::now() + DIALOG_WAIT);
    }

    /// Ends the oldest hook that may be hiding a dialog, if it is time. Returns its id.
    pub fn release_due(&mut self) -> Option<u64> {
        self.next_release.filter(|at| *at <= Instant::now())?;
        let place = self.all.iter().position(WaitingHook::may_hide_dialog)?;
        self.postpone_release();
        Some(self.all.remove(place).id)
    }
}

impl WaitingHook {
    fn may_hide_dialog(&self) -> bool {
        self.awaits_reply && self.is_from_subagent
    }
}
