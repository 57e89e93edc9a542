//! Ending processes: TERM first, and KILL for whatever is still there after a grace period.

use std::process::Child;
use std::time::{Duration, Instant};

use canopy_journal::record::Process;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::{as_pid, families, group_of, is_alive, signal};

/// How long a holder's child, an agent or a worker's command, has to exit after TERM.
pub const TERM_GRACE: Duration = Duration::from_secs(3);
/// How long the processes that a dead holder left behind have to exit after TERM.
pub const ORPHAN_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for processes to exit after KILL.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
/// How often to check for exits. Polling is needed because only a process's parent is told when it exits.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The signals that ask a process to exit. CONT follows TERM, because a stopped process cannot handle TERM.
pub const TERMINATE: &[Signal] = &[Signal::TERM, Signal::CONT];

/// How far the ending of a process has got. The caller supplies the time and sends the signals.
#[derive(Clone, Copy)]
pub enum Escalation {
    NotBegun,
    Waiting { term_at: Instant, grace: Duration },
    Termed { kill_at: Instant },
    Killed { at: Instant },
}

impl Escalation {
    /// When the next signal is due, if there is one to come.
    pub fn deadline(&self) -> Option<Instant> {
        match *self {
            Self::Waiting { term_at: at, .. } | Self::Termed { kill_at: at } => Some(at),
            Self::NotBegun | Self::Killed { .. } => None,
        }
    }

    pub fn has_signalled(&self) -> bool {
        matches!(self, Self::Termed { .. } | Self::Killed { .. })
    }

    /// Moves to the next stage if that is due. Returns the signals to send now, which may be none.
    pub fn advance(&mut self, now: Instant) -> &'static [Signal] {
        match *self {
            Self::Waiting { term_at, grace } if term_at <= now => {
                *self = Self::Termed { kill_at: now + grace };
                TERMINATE
            }
            Self::Termed { kill_at } if kill_at <= now => {
                *self = Self::Killed { at: now };
                &[Signal::KILL]
            }
            Self::NotBegun | Self::Waiting { .. } | Self::Termed { .. } | Self::Killed { .. } => {
                &[]
            }
        }
    }
}

/// A child's process group. Signalling the whole group keeps a wrapper script from shielding the program
/// that it runs. A group's id is not reused while it has members, so the signals reach no stranger.
#[derive(Clone, Copy)]
pub struct Group(Option<Pid>);

impl Group {
    pub const NONE: Self = Self(None);

    pub fn of_child(leader: &Child) -> Self {
        Self(Some(Pid::from_child(leader)))
    }

    /// The group that `leader` leads. There is none if `leader` has exited, since the id may now be another's.
    pub fn led_by(leader: &Process) -> Self {
        Self(as_pid(leader.pid).filter(|_| is_alive(leader)))
    }

    pub fn signal(&self, signals: &[Signal]) {
        let Some(group) = self.0 else { return };
        for signal in signals {
            let _ = kill_process_group(group, *signal);
        }
    }

    fn contains(&self, process: &Process) -> bool {
        self.0.is_some_and(|group| group_of(process) == Some(group))
    }
}

/// Ends `roots` and their descendants with TERM, and then with KILL after `grace`. Returns whether
/// all of them have exited. This function blocks.
pub fn end_families(roots: &[Process], grace: Duration) -> bool {
    end_with_group(roots, Group::NONE, grace, || std::thread::sleep(POLL_INTERVAL)).is_empty()
}

/// Ends `roots`, their descendants and the members of `group`, and calls `pause` between checks on them.
/// Returns those of `roots` and their descendants that outlived KILL.
pub fn end_with_group(
    roots: &[Process],
    mut group: Group,
    grace: Duration,
    mut pause: impl FnMut(),
) -> Vec<Process> {
    let mut left = families(roots);
    let mut escalation = Escalation::Waiting { term_at: Instant::now(), grace };
    while group.0.is_some() || !left.is_empty() {
        for due in escalation.advance(Instant::now()) {
            // Signal each process only once, because a second TERM often means "skip the cleanup".
            left.iter().filter(|it| !group.contains(it)).for_each(|it| signal(it, *due));
            group.signal(&[*due]);
        }
        pause();
        left = families(&left);
        group.0.take_if(|group| test_kill_process_group(*group).is_err());
        if let Escalation::Killed { at } = escalation {
            // After KILL the group holds only zombies that this process cannot reap, so stop waiting for it.
            group = Group::NONE;
            if at.elapsed() >= KILL_TIMEOUT {
                break;
            }
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn term_and_kill_are_each_sent_once_and_the_grace_counts_from_term() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut escalation = Escalation::Waiting { term_at: at(1), grace: Duration::from_secs(3) };
        assert_eq!(escalation.advance(at(0)), []);
        assert_eq!(escalation.advance(at(2)), TERMINATE);
        assert_eq!(escalation.deadline(), Some(at(5)));
        assert_eq!(escalation.advance(at(4)), []);
        assert_eq!(escalation.advance(at(5)), [Signal::KILL]);
        assert_eq!(escalation.advance(at(9)), []);
        assert_eq!(escalation.deadline(), None);
    }
}
