//! A two-way channel of whole lines inside one process. A WebSocket, an editor's stdio and an
//! in-memory connection are all used through it.

use canopy_wire::limits::WIRE_LINE;
use canopy_wire::{Lines, WireError};
use tokio::sync::mpsc;
use tokio_util::codec::Decoder;

/// A line without its newline, a Z frame (a compressed line), or the error from reading one.
pub type Piece = Result<Vec<u8>, WireError>;

/// One end of the channel. Each direction holds one line, so whoever sends waits for the other end to read.
pub struct Pipe {
    pub inbox: mpsc::Receiver<Piece>,
    pub outbox: mpsc::Sender<Piece>,
}

impl Pipe {
    pub fn pair() -> (Self, Self) {
        let (to_far, from_near) = mpsc::channel(1);
        let (to_near, from_far) = mpsc::channel(1);
        (Self { inbox: from_far, outbox: to_far }, Self { inbox: from_near, outbox: to_near })
    }
}

/// Whether `piece` is a compressed line. No line of JSON begins in this way.
pub fn is_z_frame(piece: &[u8]) -> bool {
    piece.starts_with(b"Z ")
}

/// Returns the line in `piece`, decompressing it if it is a Z frame.
pub fn unpack(piece: Vec<u8>) -> Piece {
    if !is_z_frame(&piece) {
        return Ok(piece);
    }
    let line = Lines::unpacking(WIRE_LINE).decode(&mut piece.as_slice().into())?;
    line.map(Into::into).ok_or(WireError::BadZFrame)
}
