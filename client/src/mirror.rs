//! A [`Pipe`] over Canopy's plain TCP protocol, for either end. The protocol has no pings, so TCP
//! keepalive detects a dead peer.

use std::io;
use std::time::Duration;

use canopy_wire::limits::{OPENING_LINE, WIRE_LINE};
use canopy_wire::{Lines, json};
use futures_util::StreamExt;
use serde_json::{Map, Value};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use crate::{Pipe, Token, is_z_frame};

const PROBE_AFTER: Duration = Duration::from_secs(30);
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// How long the other end has to read the final lines before the connection closes.
const LINGER: Duration = Duration::from_secs(2);

pub struct Mirror {
    lines: FramedRead<OwnedReadHalf, Lines>,
    writer: OwnedWriteHalf,
}

impl Mirror {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        let keepalive = TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_EVERY);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        Ok(Self {
            lines: FramedRead::with_capacity(reader, Lines::plain(OPENING_LINE), 512),
            writer,
        })
    }

    /// Reads a client's first line that is JSON. Returns `None` if the client leaves or exceeds the
    /// length limit.
    pub async fn opening(&mut self) -> Option<Value> {
        loop {
            if let Ok(opening) = json::parse(&self.lines.next().await?.ok()?) {
                return Some(opening);
            }
        }
    }

    /// Serves a client that has been authenticated. With `outlives_input`, a client that has
    /// stopped sending still gets its answers, as `nc` expects.
    pub async fn serve(mut self, pipe: Pipe, outlives_input: bool) {
        self.lines.decoder_mut().limit = WIRE_LINE;
        self.carry(pipe, outlives_input).await;
    }

    pub async fn refuse(mut self, line: Vec<u8>) {
        let _ = timeout(LINGER, write_line(&mut self.writer, line)).await;
        self.close().await;
    }

    /// Runs the client's end, adding the token to the first line that comes out of the pipe.
    pub(crate) async fn call(mut self, mut pipe: Pipe, token: Token) {
        let Some(Ok(line)) = pipe.inbox.recv().await else { return };
        let Ok(mut opening) = json::parse::<Map<String, Value>>(&line) else { return };
        opening.insert("token".into(), token.reveal().into());
        *self.lines.decoder_mut() = Lines::passing(WIRE_LINE);
        if write_line(&mut self.writer, json::to_vec(&opening)).await.is_ok() {
            self.carry(pipe, false).await;
        }
    }

    async fn carry(mut self, Pipe { mut inbox, outbox }: Pipe, outlives_input: bool) {
        let Self { lines, writer } = &mut self;
        let read = async move {
            let mut owes_reply = outlives_input;
            while let Some(piece) = lines.next().await {
                owes_reply |= piece.is_err();
                let _ = outbox.send(piece.map(Into::into)).await;
            }
            drop(outbox);
            if owes_reply {
                let _ = lines.get_ref().ready(Interest::ERROR).await;
            }
        };
        let write = async move {
            while let Some(Ok(line)) = inbox.recv().await
                && write_line(writer, line).await.is_ok()
            {}
        };
        tokio::select! {
            () = read => {}
            () = write => {}
        }
        self.close().await;
    }

    /// Ends the connection, and briefly reads what the other end still sends. Closing a socket that has unread bytes
    /// resets the connection, which can destroy what was just sent.
    async fn close(mut self) {
        let _ = self.writer.shutdown().await;
        let _ =
            timeout(LINGER, tokio::io::copy(self.lines.get_mut(), &mut tokio::io::sink())).await;
    }
}

async fn write_line(writer: &mut OwnedWriteHalf, mut piece: Vec<u8>) -> io::Result<()> {
    if !is_z_frame(&piece) {
        piece.push(b'\n');
    }
    writer.write_all(&piece).await
}
