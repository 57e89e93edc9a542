//! One connection to a peer.

use canopy_client::{DialError, Dialled, Piece, Pipe, Remote};
use canopy_common::{off_thread, task};
use canopy_supervisor::Supervisor;
use canopy_wire::{
    Call, Compression, ErrorCode, FromClient, FromDaemon, PROTOCOL_VERSION, Refusal, Welcome, json,
};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use uuid::Uuid;

/// The line length from which parsing moves off the actors' thread.
const PARSE_IN_PLACE: usize = 1 << 16;

/// A connection to a peer. `up` takes the lines for the peer, and `down` gives the lines that the peer has sent.
pub struct Wire {
    pub up: mpsc::Sender<Piece>,
    pub down: mpsc::Receiver<Piece>,
}

impl Wire {
    /// Dials the peer and sends `opening`.
    pub(super) async fn open(
        sockets: &Supervisor,
        peer: &str,
        remote: &Remote,
        opening: Value,
    ) -> Result<Self, DialError> {
        let Dialled { pipe, pump } = remote.dial_once().await.map_err(|error| match error {
            DialError::Offline(cause) => DialError::Offline(canopy_mac::network::explain(cause)),
            other => other,
        })?;
        Ok(Self::over(sockets, peer, pipe, pump, opening).await)
    }

    /// Sends `opening` on a new connection. The peer is told not to forward requests, so that two
    /// machines cannot pass a request back and forth. `pump` is run by a child of `sockets`,
    /// which ends when the `Wire` has been dropped and its last line has been sent.
    pub(super) async fn over(
        sockets: &Supervisor,
        peer: &str,
        Pipe { inbox, outbox }: Pipe,
        pump: LocalBoxFuture<'static, ()>,
        mut opening: Value,
    ) -> Self {
        opening["forwarded"] = true.into();
        opening["compress"] = json::to_value(&Compression::Brotli);
        task::start(sockets, task_name(peer), "peer_socket", async |stopping| {
            futures_util::future::select(pump, stopping).await;
        });
        // Ignore a failed write, because the next read reports that the connection has ended.
        let _ = outbox.send(Ok(json::to_vec(&opening))).await;
        Self { up: outbox, down: inbox }
    }

    /// Reads the answer to [`hello`].
    pub(super) async fn welcome(&mut self) -> Result<Welcome, Refusal> {
        match receive(&mut self.down).await? {
            FromDaemon::HelloOk(welcome) => Ok(welcome),
            _ => Err(garbled("it accepted the connection and then did not answer")),
        }
    }
}

/// Makes a name for one of the tasks that serve `peer`, of which many may run at once.
pub fn task_name(peer: &str) -> String {
    format!("{peer}-{:08x}", Uuid::new_v4().as_fields().0)
}

pub fn hello() -> Value {
    json!({"type": "hello", "protocolVersion": PROTOCOL_VERSION})
}

pub fn request(id: impl ToString, verb: &str, params: Value) -> Vec<u8> {
    json::to_vec(&FromClient::Request(Call { id: id.to_string(), verb: verb.into(), params }))
}

/// Receives the next frame. An error means that the connection has ended, and says why. This
/// function is not cancel safe.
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

/// Returns the line in `piece`, decompressed if necessary, or `None` if the connection has ended.
pub async fn unpacked(piece: Option<Piece>) -> Option<Vec<u8>> {
    match piece?.ok()? {
        packed if canopy_client::is_z_frame(&packed) => {
            off_thread(|| canopy_client::unpack(packed)).await.ok()
        }
        line => Some(line),
    }
}

/// The refusal for an answer from a peer that this version cannot parse.
pub fn garbled(cause: impl std::fmt::Display) -> Refusal {
    ErrorCode::ProtocolVersion.because(format!(
        "its answer cannot be read ({cause}); run the same version of canopy on both machines"
    ))
}
