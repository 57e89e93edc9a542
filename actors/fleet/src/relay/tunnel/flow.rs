//! The flow of lines through one tunnel, in order and no faster than they are read.
//!
//! A sender has at most [`WINDOW`] bytes on their way, and the receiver acknowledges bytes only as its reader takes
//! them. So a reader that stalls stops its own sender, and nothing piles up in the server or in either daemon.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes};
use canopy_client::{Piece, Pipe};
use canopy_wire::WireError;
use canopy_wire::limits::WIRE_LINE;
use tokio::sync::{Mutex, Notify, Semaphore, mpsc};
use tokio::time::sleep;
use uuid::Uuid;

use crate::formats::{Packet, PacketKind};

const WINDOW: usize = 128 << 10;
/// The largest part of a line in one packet. A receiver may leave up to [`ACK_EVERY`] bytes unacknowledged, so a part
/// must fit in the rest of the window, or the sender would wait for ever.
const LARGEST_PART: usize = WINDOW / 2;
const ACK_EVERY: usize = WINDOW / 4;
/// Each packet counts as this many bytes more than its body, so that the window also limits tiny packets.
const PACKET_COST: usize = 256;

const PING_EVERY: Duration = Duration::from_secs(5);
/// A tunnel is closed once it has sent this many pings without hearing anything.
const UNANSWERED_PINGS: u32 = 4;

pub struct Flow {
    id: Uuid,
    /// How many packets have been sent. The lock is held while one is published, so that they leave in order.
    sent: Mutex<u64>,
    /// How many more bytes may be sent.
    credit: Semaphore,
    received: Cell<u64>,
    /// The parts that the reader has yet to take.
    unread: RefCell<VecDeque<Packet>>,
    /// How much of the window those parts take up.
    unread_bytes: Cell<usize>,
    unanswered_pings: Cell<u32>,
    is_closed: Cell<bool>,
    arrival: Notify,
}

fn cost(part: &Bytes) -> usize {
    part.len() + PACKET_COST
}

impl Flow {
    pub fn new(id: Uuid) -> Self {
        Self {
            id,
            sent: Mutex::new(0),
            credit: Semaphore::new(WINDOW),
            received: Cell::new(0),
            unread: RefCell::default(),
            unread_bytes: Cell::new(0),
            unanswered_pings: Cell::new(0),
            is_closed: Cell::new(false),
            arrival: Notify::new(),
        }
    }

    /// Takes a packet from the other end. One that is out of sequence or beyond the window closes the tunnel.
    pub fn receive(&self, mut packet: Packet) {
        if self.is_closed.get() || packet.number != self.received.get() {
            return self.close();
        }
        self.received.update(|count| count + 1);
        self.unanswered_pings.set(0);
        let unread_bytes = self.unread_bytes.get() + cost(&packet.body);
        match packet.kind {
            PacketKind::Part | PacketKind::LastPart if unread_bytes <= WINDOW => {
                self.unread_bytes.set(unread_bytes);
                self.unread.borrow_mut().push_back(packet);
            }
            PacketKind::Ack => {
                let granted = packet.body.try_get_u32().unwrap_or(0) as usize;
                self.credit.add_permits(granted.min(WINDOW - self.credit.available_permits()));
            }
            _ => self.close(),
        }
        self.arrival.notify_one();
    }

    /// Ends the tunnel, once the reader has taken the lines that have arrived whole.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.arrival.notify_one();
    }

    /// Waits for the other end's first packet, and returns whether that left the tunnel open.
    pub async fn accepted(&self) -> bool {
        self.arrival.notified().await;
        !self.is_closed.get()
    }

    /// Moves lines between `pipe` and the other end, in parts of at most `room` bytes, until either closes.
    pub async fn pump<E>(
        &self,
        Pipe { inbox, outbox }: Pipe,
        room: usize,
        publish: impl AsyncFn(Packet) -> Result<(), E>,
    ) -> Result<(), E> {
        let send = async |kind, body| {
            let mut sent = self.sent.lock().await;
            publish(Packet { kind, tunnel: self.id, number: *sent, body }).await?;
            *sent += 1;
            Ok(())
        };
        tokio::select! {
            biased;
            outcome = self.ping(&send) => outcome,
            outcome = self.read(outbox, &send) => outcome,
            outcome = self.write(inbox, room.min(LARGEST_PART), &send) => outcome,
        }?;
        send(PacketKind::Close, Bytes::new()).await
    }

    /// Sends pings, which are empty `Ack`s, until the other end falls silent. The first ping also tells the machine
    /// that dialled that its tunnel was accepted.
    async fn ping<E>(
        &self,
        send: &impl AsyncFn(PacketKind, Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.unanswered_pings.get() < UNANSWERED_PINGS {
            self.unanswered_pings.update(|pings| pings + 1);
            send(PacketKind::Ack, Bytes::new()).await?;
            sleep(PING_EVERY).await;
        }
        Ok(())
    }

    async fn write<E>(
        &self,
        mut lines: mpsc::Receiver<Piece>,
        largest_part: usize,
        send: &impl AsyncFn(PacketKind, Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(Ok(line)) = lines.recv().await {
            let mut rest = Bytes::from(line);
            while !rest.is_empty() {
                let part = rest.split_to(rest.len().min(largest_part));
                // This cannot fail, because the semaphore is never closed.
                let _ = self.credit.acquire_many(cost(&part) as u32).await.map(|it| it.forget());
                send(if rest.is_empty() { PacketKind::LastPart } else { PacketKind::Part }, part)
                    .await?;
            }
        }
        Ok(())
    }

    async fn read<E>(
        &self,
        reader: mpsc::Sender<Piece>,
        send: &impl AsyncFn(PacketKind, Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut line, mut unacknowledged) = (Vec::new(), 0);
        while let Some(part) = self.next_part().await {
            line.extend_from_slice(&part.body);
            if line.len() > WIRE_LINE {
                let _ = reader.send(Err(WireError::TooLong(WIRE_LINE))).await;
                break;
            }
            if part.kind == PacketKind::LastPart {
                // Keep the tunnel open if the reader has left, because the lines that it wrote may be unsent.
                let _ = reader.send(Ok(std::mem::take(&mut line))).await;
            }
            unacknowledged += cost(&part.body);
            if unacknowledged >= ACK_EVERY {
                let granted = std::mem::take(&mut unacknowledged) as u32;
                send(PacketKind::Ack, Bytes::copy_from_slice(&granted.to_be_bytes())).await?;
            }
        }
        Ok(())
    }

    async fn next_part(&self) -> Option<Packet> {
        loop {
            let next = self.unread.borrow_mut().pop_front();
            match next {
                Some(part) => {
                    self.unread_bytes.update(|bytes| bytes - cost(&part.body));
                    return Some(part);
                }
                None if self.is_closed.get() => return None,
                None => self.arrival.notified().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// Runs `test` on the two ends of a tunnel. `passes` sees each packet of the first end, and may lose it.
    async fn with_tunnel(passes: impl Fn(&Packet) -> bool, test: impl AsyncFnOnce(Pipe, Pipe)) {
        let (one, other) = (Flow::new(Uuid::nil()), Flow::new(Uuid::nil()));
        let ((near, near_pumped), (far, far_pumped)) = (Pipe::pair(), Pipe::pair());
        let forth = async |packet: Packet| {
            if passes(&packet) {
                other.receive(packet);
            }
            Ok::<_, Infallible>(())
        };
        let back = async |packet| {
            one.receive(packet);
            Ok::<_, Infallible>(())
        };
        let _ = tokio::join!(
            one.pump(near_pumped, 50_000, forth),
            other.pump(far_pumped, 50_000, back),
            test(near, far)
        );
    }

    async fn all_lines(pipe: &mut Pipe) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(line) = pipe.inbox.recv().await {
            lines.push(line.unwrap());
        }
        lines
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_reader_stops_the_sender_for_as_long_as_it_likes_and_loses_nothing() {
        let sent_bytes = Cell::new(0);
        let count = |packet: &Packet| {
            sent_bytes.update(|bytes| bytes + packet.body.len());
            true
        };
        let sizes = [1, 10, 10, 1_000_000, 50_000, 50_001, 7];
        let lines = Vec::from_iter(sizes.iter().zip(0..).map(|(size, byte)| vec![byte; *size]));
        with_tunnel(count, async |near, mut far| {
            let write = async {
                for line in &lines {
                    near.outbox.send(Ok(line.clone())).await.unwrap();
                }
                drop(near);
            };
            let read = async {
                sleep(Duration::from_hours(1)).await;
                assert!((1..=WINDOW).contains(&sent_bytes.get()));
                assert!(all_lines(&mut far).await == lines);
            };
            tokio::join!(write, read);
        })
        .await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_lost_packet_closes_the_tunnel_and_no_later_line_arrives() {
        for lost in ["two", "three"] {
            let passes = |packet: &Packet| packet.body != lost;
            with_tunnel(passes, async |near, mut far| {
                for line in ["one", "two", "three"] {
                    near.outbox.send(Ok(line.into())).await.unwrap();
                }
                let before = ["one", "two"].into_iter().take_while(|line| *line != lost);
                assert_eq!(all_lines(&mut far).await, Vec::from_iter(before.map(Vec::from)));
            })
            .await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_tunnel_whose_other_end_is_silent_closes() {
        let began = tokio::time::Instant::now();
        with_tunnel(
            |_| false,
            async |_near, mut far| assert!(all_lines(&mut far).await.is_empty()),
        )
        .await;
        assert_eq!(began.elapsed(), PING_EVERY * UNANSWERED_PINGS);
    }
}
