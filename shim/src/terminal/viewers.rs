//! The terminals that are attached to a host.
//!
//! The program runs at the pace of the fastest viewer, as it would in a plain terminal. A viewer that stalls or
//! falls far behind is sent nothing more until it has caught up, and is then painted afresh.

use std::time::{Duration, Instant};

use bytes::Bytes;
use canopy_journal::keys::{InputKind, InputSplitter};
use canopy_journal::terminal::{FromHost, ToHost};
use canopy_wire::TerminalSize;

use super::client::Client;
use super::screen::Screen;
use crate::holding::{self, Watched};

/// The program is paused while every viewer that is still reading has this many bytes to come.
const PAUSE_AT: usize = 128 * 1024;
/// A viewer with this many bytes to come skips ahead.
const SKIP_AT: usize = 2 << 20;
/// A viewer that has read nothing for this long no longer pauses the program.
const STALL: Duration = Duration::from_millis(250);
/// This control character makes a terminal abandon an escape sequence that was cut short.
const CANCEL: &str = "\x18";

/// The viewers, with the one that was used last at the end.
#[derive(Default)]
pub struct Viewers {
    all: Vec<Viewer>,
    has_had_any: bool,
}

struct Viewer {
    client: Client,
    size: TerminalSize,
    splitter: InputSplitter,
    /// Whether the viewer must be sent the whole screen, because it has just attached or has skipped output.
    needs_paint: bool,
    /// The last [`FromHost::Reset`] that the viewer was sent.
    reset: String,
    /// When the viewer last read something, or had nothing to read.
    kept_up_at: Instant,
}

impl Viewers {
    pub fn add(&mut self, client: Client, size: TerminalSize) {
        self.has_had_any = true;
        self.all.push(Viewer {
            client,
            size,
            splitter: InputSplitter::default(),
            needs_paint: true,
            reset: String::new(),
            kept_up_at: Instant::now(),
        });
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn has_had_any(&self) -> bool {
        self.has_had_any
    }

    /// The size of the viewer that was used last.
    pub fn size(&self) -> Option<TerminalSize> {
        self.all.last().map(|viewer| viewer.size)
    }

    pub fn watched(&self, reads: bool) -> impl Iterator<Item = Watched<'_>> {
        self.all.iter().map(move |viewer| viewer.client.watched(reads))
    }

    /// If the program must wait for the viewers, returns the time at which to check again.
    pub fn pause_until(&self) -> Option<Instant> {
        let now = Instant::now();
        let reading = self.all.iter().filter(|it| !it.needs_paint && now < it.kept_up_at + STALL);
        let fastest = reading.min_by_key(|viewer| viewer.client.unsent())?;
        (fastest.client.unsent() >= PAUSE_AT).then_some(fastest.kept_up_at + STALL)
    }

    /// Returns the input for the program. `ready` says which of [`Self::watched`] to read.
    pub fn receive(&mut self, ready: &[bool]) -> Vec<(InputKind, Bytes)> {
        let (mut input, mut used) = (Vec::new(), None);
        let last = self.all.len().saturating_sub(1);
        for (place, viewer) in self.all.iter_mut().enumerate() {
            if ready[place] {
                viewer.client.receive();
            }
            while let Some(message) = viewer.client.next_message() {
                match message {
                    ToHost::Size(size) => {
                        viewer.size = size.clamped();
                        used = Some(place);
                    }
                    ToHost::Input(bytes) => {
                        for (kind, piece) in viewer.splitter.split(&bytes) {
                            match kind {
                                InputKind::Control(_) | InputKind::Typed => used = Some(place),
                                // Every viewer answers a query, but the program expects only one answer.
                                InputKind::Answer if place != last => continue,
                                InputKind::Answer | InputKind::Event => {}
                            }
                            input.push((kind, bytes.slice_ref(piece)));
                        }
                    }
                    ToHost::Hook { .. } | ToHost::HangUp => {}
                }
            }
        }
        if let Some(place) = used {
            self.all[place..].rotate_left(1);
        }
        self.all.retain(|viewer| viewer.client.is_open());
        input
    }

    /// Queues `output`, which `screen` has just processed, for each viewer that is keeping up.
    pub fn show(&mut self, output: &[u8], screen: &Screen) {
        let output = FromHost::Output(Bytes::copy_from_slice(output));
        let reset = screen.reset();
        for viewer in &mut self.all {
            viewer.needs_paint |= viewer.client.unsent() >= SKIP_AT;
            if !viewer.needs_paint {
                viewer.send(&output, &reset);
            }
        }
    }

    pub fn flush(&mut self, screen: &mut Screen) {
        for viewer in &mut self.all {
            viewer.flush();
            if viewer.needs_paint && viewer.client.unsent() == 0 {
                viewer.paint(screen);
                viewer.flush();
            }
        }
        self.all.retain(|viewer| viewer.client.is_open());
    }

    /// Tells the viewers that the program has exited, and gives them until `deadline` to read that.
    pub fn announce_exit(mut self, status: u8, screen: &mut Screen, deadline: Instant) {
        for viewer in &mut self.all {
            if viewer.needs_paint {
                viewer.paint(screen);
            }
            viewer.client.send(&FromHost::Exited(status));
        }
        while !self.all.is_empty() && Instant::now() < deadline {
            let _ = holding::wait_for_any(&Vec::from_iter(self.watched(false)), deadline);
            self.flush(screen);
            self.all.retain(|viewer| viewer.client.unsent() > 0);
        }
    }
}

impl Viewer {
    fn send(&mut self, output: &FromHost, reset: &str) {
        if self.client.unsent() == 0 {
            self.kept_up_at = Instant::now();
        }
        self.client.send(output);
        if self.reset != reset {
            self.reset = reset.into();
            self.client.send(&FromHost::Reset(self.reset.clone().into()));
        }
    }

    fn paint(&mut self, screen: &mut Screen) {
        let mut bytes = Vec::new();
        if !self.reset.is_empty() {
            bytes.extend([CANCEL, &self.reset].concat().bytes());
        }
        bytes.extend(screen.repaint());
        self.needs_paint = false;
        self.send(&FromHost::Output(bytes.into()), &screen.reset());
    }

    fn flush(&mut self) {
        if self.client.flush() {
            self.kept_up_at = Instant::now();
        }
    }
}
