//! One connection to a peer.

use canopy_client::{DialError, Piece, Pipe, Remote};
use canopy_wire::{
    Call, Compression, ErrorCode, FromClient, FromDaemon, PROTOCOL_VERSION, Refusal, json,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::off_thread;

/// Longer lines are parsed off the actors' thread.
const PARSE_IN_PLACE: usize = 1 << 16;

pub struct Wire {
    pub up: mpsc::Sender<Piece>,
    pub down: mpsc::Receiver<Piece>,
}

impl Wire {
    /// The peer is told to pass nothing on, so that no two machines can hand a request back and forth.
    pub(super) async fn open(remote: &Remote, mut opening: Value) -> Result<Self, DialError> {
        opening["forwarded"] = true.into();
        opening["compress"] = json::to_value(&Compression::Brotli);
        let Pipe { inbox, outbox } = remote.dial_once().await?;
        // A failed write shows on the next read.
        let _ = outbox.send(Ok(json::to_vec(&opening))).await;
        Ok(Self { up: outbox, down: inbox })
    }

    /// Reads the answer to [`hello`], and returns the machine's id.
    pub(super) async fn welcome(&mut self) -> Result<String, Refusal> {
        match receive(&mut self.down).await? {
            FromDaemon::HelloOk(welcome) => Ok(welcome.machine_id),
            _ => Err(garbled("it did not answer hello")),
        }
    }
}

pub fn hello() -> Value {
    json!({"type": "hello", "protocolVersion": PROTOCOL_VERSION})
}

pub fn request(id: impl ToString, verb: &str, params: Value) -> Vec<u8> {
    json::to_vec(&FromClient::Request(Call { id: id.to_string(), verb: verb.into(), params }))
}

/// The next frame. An error is the end of the connection, and says why. Not cancel safe.
pub async fn receive(down: &mut mpsc::Receiver<Piece>) -> Result<FromDaemon, Refusal> {
    let gone = |why: &str| ErrorCode::MachineOffline.because(why);
    let line = unpacked(down.recv().await).await.ok_or_else(|| gone("the connection was lost"))?;
    let frame = match line.len() {
        ..PARSE_IN_PLACE => json::parse(&line),
        _ => off_thread(move || json::parse(&line)).await,
    };
    match frame.map_err(garbled)? {
        FromDaemon::DaemonRestarting => Err(gone("its daemon is restarting")),
        FromDaemon::DaemonStopping => Err(gone("its daemon was stopped")),
        FromDaemon::HelloError { message, error_code }
        | FromDaemon::Error { message, error_code } => Err(error_code.because(message)),
        frame => Ok(frame),
    }
}

/// `None` if the connection is over.
pub async fn unpacked(piece: Option<Piece>) -> Option<Vec<u8>> {
    match piece?.ok()? {
        packed if packed.starts_with(b"Z ") => {
            off_thread(|| canopy_client::unpack(packed)).await.ok()
        }
        line => Some(line),
    }
}

pub fn garbled(cause: impl std::fmt::Display) -> Refusal {
    ErrorCode::ProtocolVersion
        .because(format!("its answer makes no sense ({cause}); run the same canopy on both"))
}
