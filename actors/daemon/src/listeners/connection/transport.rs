//! The reading and writing halves of a connection. Nothing is queued: a sender waits for the client to read.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use canopy_client::{Piece, Pipe, is_z_frame};
use canopy_common::off_thread;
use canopy_services::access::Identity;
use canopy_wire::json::Unreadable;
use canopy_wire::limits::{OPENING_LINE, WIRE_LINE};
use canopy_wire::{Compression, ErrorCode, FromDaemon, Lines, Refusal, WireError};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Mutex, mpsc};
use tokio_util::codec::FramedRead;

use super::End;

/// Lines of at least this many bytes are parsed off the actors' thread.
const PARSE_IN_PLACE: usize = 1 << 16;
/// Lines of at least this many bytes are compressed, off the actors' thread, if the client accepts that.
const SHORTEST_COMPRESSED: usize = 4096;

pub struct Transport {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub identity: Identity,
}

pub enum Inbox {
    Socket(FramedRead<OwnedReadHalf, Lines>),
    Pipe { pieces: mpsc::Receiver<Piece>, limit: usize },
}

enum Writer {
    Socket(OwnedWriteHalf),
    Pipe(mpsc::Sender<Piece>),
    Finished,
}

pub struct Outbox {
    writer: Mutex<Writer>,
    compress: Cell<bool>,
}

/// The error for a client that has stopped reading.
pub struct Gone;

impl Transport {
    pub fn local(stream: UnixStream) -> Self {
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok());
        let (reader, writer) = stream.into_split();
        Self {
            inbox: Inbox::Socket(FramedRead::with_capacity(
                reader,
                Lines::plain(OPENING_LINE),
                512,
            )),
            outbox: Outbox { writer: Writer::Socket(writer).into(), compress: false.into() },
            identity: Identity::Local { pid },
        }
    }

    pub fn network(Pipe { inbox, outbox }: Pipe, identity: Identity) -> Self {
        Self {
            inbox: Inbox::Pipe { pieces: inbox, limit: OPENING_LINE },
            outbox: Outbox { writer: Writer::Pipe(outbox).into(), compress: false.into() },
            identity,
        }
    }
}

impl Inbox {
    /// Returns the client's next line, or `None` once the client has stopped sending.
    pub(super) async fn next(&mut self) -> Option<Result<Bytes, End>> {
        let line = match self {
            Self::Socket(lines) => lines.next().await?.map(Into::into),
            Self::Pipe { pieces, limit } => pieces.recv().await?.and_then(|line| match line {
                _ if line.len() > *limit => Err(WireError::TooLong(*limit)),
                _ if is_z_frame(&line) => Err(WireError::BadZFrame),
                _ => Ok(line.into()),
            }),
        };
        Some(line.map_err(|error| match error {
            WireError::TooLong(_) => End::error(ErrorCode::LineTooLong.because(error.to_string())),
            WireError::BadZFrame => {
                End::error(ErrorCode::BadRequest.because("a client must not send Z frames"))
            }
            WireError::Io(_) => End::Gone,
        }))
    }

    /// Allows lines of the full length. Until a client's first line has been read, only short ones are allowed.
    pub fn lift_opening_limit(&mut self) {
        match self {
            Self::Socket(lines) => lines.decoder_mut().limit = WIRE_LINE,
            Self::Pipe { limit, .. } => *limit = WIRE_LINE,
        }
    }

    /// Briefly reads and discards what a refused client is still sending, so that the client can
    /// finish writing and read why it was refused.
    pub async fn discard_rest(self) {
        let Self::Socket(lines) = self else { return };
        let (mut reader, mut nowhere) = (lines.into_inner(), tokio::io::sink());
        let _ = tokio::time::timeout(
            Duration::from_secs(2),
            tokio::io::copy(&mut reader, &mut nowhere),
        )
        .await;
    }
}

impl Outbox {
    /// Accepts the client's offer of compression if it is Brotli. Returns the compression for later frames.
    pub fn agree_on(&self, offer: Option<Compression>) -> Option<Compression> {
        self.compress.set(offer == Some(Compression::Brotli));
        offer.filter(|_| self.compress.get())
    }

    /// Sends `frame` as one line. [`FromDaemon::fit`] says what happens if the line would be too long.
    pub async fn send(&self, frame: &FromDaemon) -> Result<(), Gone> {
        self.send_line(frame.fit(WIRE_LINE - 1)).await
    }

    pub async fn send_line(&self, line: Vec<u8>) -> Result<(), Gone> {
        let mut writer = self.writer.lock().await;
        let mut bytes = if self.compress.get() && line.len() >= SHORTEST_COMPRESSED {
            off_thread(|| canopy_wire::pack(line, true)).await
        } else {
            canopy_wire::pack(line, false)
        };
        match &mut *writer {
            Writer::Socket(socket) => socket.write_all(&bytes).await.map_err(|_| Gone),
            Writer::Pipe(pieces) => {
                // A pipe carries lines without their newlines.
                if !is_z_frame(&bytes) {
                    bytes.pop();
                }
                pieces.send(Ok(bytes)).await.map_err(|_| Gone)
            }
            Writer::Finished => Err(Gone),
        }
    }

    /// Closes the sending direction of the connection.
    pub async fn finish(&self) {
        // Dropping the old writer closes it, whether it is a socket or a pipe.
        *self.writer.lock().await = Writer::Finished;
    }

    /// Waits until a client that has stopped sending has also stopped reading. `nc` stops sending
    /// long before it stops reading, and only a write can tell the two states apart.
    pub async fn closed(&self) {
        while self.is_read().await {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn is_read(&self) -> bool {
        match &mut *self.writer.lock().await {
            Writer::Socket(socket) => socket.write(&[]).await.is_ok(),
            Writer::Pipe(pieces) => !pieces.is_closed(),
            Writer::Finished => false,
        }
    }
}

/// Parses `line` with `read`, on another thread if the line is long.
pub async fn parse<T: Send + 'static>(line: Bytes, read: fn(&[u8]) -> T) -> T {
    match line.len() {
        ..PARSE_IN_PLACE => read(&line),
        _ => off_thread(move || read(&line)).await,
    }
}

pub fn too_deep() -> Refusal {
    ErrorCode::TooDeep.because(format!("the line was refused: {}", Unreadable::TooDeep))
}
