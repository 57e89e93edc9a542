//! The one files where the holder sleeps: until a descriptor is ready, or a timer is due.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::link::Link;
use super::{DISK_RETRY, Holder};
use crate::holding;

/// Which of the holder's descriptors `poll` found ready.
#[derive(Default)]
pub(super) struct Ready {
    pub stdout: bool,
    pub stderr: bool,
    pub link: bool,
    pub listener: bool,
    pub syncer: bool,
    pub exits: bool,
    pub stops: bool,
}

impl Holder {
    pub(super) fn wait(&self) -> io::Result<Ready> {
        let mut ready = Ready::default();
        let mut writable = false;
        let blocked = self.journal.has_pending();
        let (read, write) = (PollFlags::IN, PollFlags::OUT);
        let link = self.link.as_ref();
        let watched = [
            (self.agent.stdout.fd().filter(|_| !blocked), read, &mut ready.stdout),
            (self.agent.stderr.fd().filter(|_| !blocked), read, &mut ready.stderr),
            (self.agent.stdin_if_pending(), write, &mut writable),
            (
                link.map(Link::fd),
                if link.is_some_and(Link::has_unsent) { read | write } else { read },
                &mut ready.link,
            ),
            (Some(self.listener.as_fd()), read, &mut ready.listener),
            (Some(self.syncer.fd()), read, &mut ready.syncer),
            (Some(self.exits.as_fd()), read, &mut ready.exits),
            (Some(self.stops.as_fd()), read, &mut ready.stops),
        ];
        let (mut fds, flags): (Vec<_>, Vec<_>) = watched
            .into_iter()
            .filter_map(|(fd, interest, flag)| {
                Some((PollFd::from_borrowed_fd(fd?, interest), flag))
            })
            .unzip();

        let deadlines = [
            Some(self.family.next_scan()),
            self.agent.next_signal(),
            blocked.then(|| Instant::now() + DISK_RETRY),
        ];
        holding::poll_until(&mut fds, deadlines.into_iter().flatten().min())?;
        fds.iter().zip(flags).for_each(|(fd, flag)| *flag = !fd.revents().is_empty());
        Ok(ready)
    }
}
