//! A [`Pipe`] over a WebSocket, for either end: a line is a text message, and a Z frame a binary one.

mod liveness;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use canopy_wire::WireError;
use canopy_wire::limits::WIRE_LINE;
use futures_util::{SinkExt, StreamExt};
use liveness::Liveness;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::handshake::client::Request;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::{Pipe, is_z_frame};

/// How long a peer has to read the final messages before the connection closes.
const LINGER: Duration = Duration::from_secs(2);

pub struct WebSocket<S>(WebSocketStream<Liveness<S>>);

/// Why a server closes a client's connection.
pub enum CloseReason {
    Revoked,
    Leaving,
}

fn config() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(8 * 1024).write_buffer_size(0);
    Some(config.max_message_size(Some(WIRE_LINE)).max_frame_size(Some(WIRE_LINE)))
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    /// Wraps a stream on which the server has already answered the handshake.
    pub async fn accepted(stream: S) -> Self {
        Self(WebSocketStream::from_raw_socket(Liveness::new(stream), Role::Server, config()).await)
    }

    pub(crate) async fn open(request: Request, stream: S) -> Result<Self, Error> {
        Ok(Self(client_async_with_config(request, Liveness::new(stream), config()).await?.0))
    }

    /// Moves lines between the socket and the pipe. Runs until either side closes, the peer is silent for two pings,
    /// or `close_reason` completes.
    pub async fn carry(
        self,
        Pipe { mut inbox, outbox }: Pipe,
        ping_every: Duration,
        close_reason: impl Future<Output = CloseReason>,
    ) {
        let is_alive = self.0.get_ref().is_alive.clone();
        // While this end waits for room in the pipe it reads no pongs, so the peer's silence must not count.
        let is_reader_blocked = &AtomicBool::new(false);
        let got_oversized_message = &AtomicBool::new(false);
        let (mut sink, mut stream) = self.0.split();
        let (sending, receiving) = (&mut sink, &mut stream);
        let read = async move {
            loop {
                let piece = match receiving.next().await {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                        message.into_data().into()
                    }
                    Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => continue,
                    Some(Err(Error::Capacity(_))) => break,
                    Some(Ok(Message::Close(_)) | Err(_)) | None => return,
                };
                is_reader_blocked.store(true, Relaxed);
                let _ = outbox.send(Ok(piece)).await;
                is_reader_blocked.store(false, Relaxed);
            }
            // The message was too long, so nothing more can be read. Stay pending until the refusal
            // has been written.
            got_oversized_message.store(true, Relaxed);
            let _ = outbox.send(Err(WireError::TooLong(WIRE_LINE))).await;
            drop(outbox);
            std::future::pending().await
        };
        let write = async move {
            let mut next_ping = Instant::now() + ping_every;
            loop {
                let message = tokio::select! {
                    biased;
                    () = sleep_until(next_ping) => {
                        next_ping = Instant::now() + ping_every;
                        Message::Ping(Default::default())
                    }
                    piece = inbox.recv() => match piece {
                        Some(Ok(line)) => message(line),
                        Some(Err(_)) | None => return,
                    },
                };
                if sending.send(message).await.is_err() {
                    return;
                }
            }
        };
        let silence = async {
            sleep(ping_every * 2).await;
            while is_alive.swap(false, Relaxed) || is_reader_blocked.load(Relaxed) {
                sleep(ping_every * 2).await;
            }
        };
        let (code, reason) = tokio::select! {
            biased;
            close_reason = close_reason => match close_reason {
                CloseReason::Revoked => (CloseCode::Policy, "the token was revoked"),
                CloseReason::Leaving => (CloseCode::Restart, "the daemon is leaving; sessions go on"),
            },
            () = read => (CloseCode::Normal, ""),
            () = write => (if got_oversized_message.load(Relaxed) { CloseCode::Size } else { CloseCode::Normal }, ""),
            () = silence => (CloseCode::Away, "no ping was answered"),
        };
        if let Ok(socket) = sink.reunite(stream) {
            let frame = CloseFrame { code, reason: reason.into() };
            let _ = timeout(LINGER, Self(socket).close(frame)).await;
        }
    }

    async fn close(mut self, frame: CloseFrame) {
        let _ = self.0.close(Some(frame)).await;
        let _ = self.0.flush().await;
        // Read to the end, because closing a socket that has unread bytes resets the connection, which can destroy
        // what was just sent.
        let stream = self.0.get_mut();
        let _ = stream.shutdown().await;
        let _ = tokio::io::copy(stream, &mut tokio::io::sink()).await;
    }
}

fn message(line: Vec<u8>) -> Message {
    if is_z_frame(&line) {
        return Message::binary(line);
    }
    String::from_utf8(line).map_or_else(|error| Message::binary(error.into_bytes()), Message::text)
}
