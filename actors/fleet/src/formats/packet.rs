//! The packets of a tunnel, which is one client connection that the relay carries.

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

/// What a packet means. Its code is the packet's first byte, and is never `{`, so a packet cannot be mistaken for
/// an [envelope](super::Envelope) on the same subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// Asks a machine to accept a new tunnel. It answers with an `Ack` or a `Close`.
    Open = 1,
    /// A part of a line, of which more follows.
    Part,
    /// The last part of a line, or the whole of a short one.
    LastPart,
    /// Lets the other end send as many more bytes as the body says. An `Ack` of zero bytes is a sign of life.
    Ack,
    Close,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub kind: PacketKind,
    pub tunnel: Uuid,
    /// How many packets this end has sent before, not counting `Open`. A gap shows that the server lost one.
    pub number: u64,
    pub body: Bytes,
}

impl Packet {
    /// A packet that has no body, and no place in the tunnel's sequence.
    pub fn bare(kind: PacketKind, tunnel: Uuid) -> Self {
        Self { kind, tunnel, number: 0, body: Bytes::new() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(size_of::<Self>() + self.body.len());
        bytes.put_u8(self.kind as u8);
        bytes.put_u128(self.tunnel.as_u128());
        bytes.put_u64(self.number);
        bytes.put_slice(&self.body);
        bytes
    }

    /// Returns `None` if the message is not a packet.
    pub fn decode(mut message: Bytes) -> Option<Self> {
        use PacketKind::{Ack, Close, LastPart, Open, Part};
        let code = message.try_get_u8().ok()?;
        let kind = [Open, Part, LastPart, Ack, Close].into_iter().find(|it| *it as u8 == code)?;
        let tunnel = Uuid::from_u128(message.try_get_u128().ok()?);
        Some(Self { kind, tunnel, number: message.try_get_u64().ok()?, body: message })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_is_read_back_and_nothing_else_passes_for_one() {
        let body = Bytes::from_static(b"{}");
        let packet = Packet { kind: PacketKind::Part, tunnel: Uuid::new_v4(), number: 7, body };
        let bytes = Bytes::from(packet.encode());
        assert_eq!(Packet::decode(bytes.clone()), Some(packet));
        assert_eq!(Packet::decode(bytes.slice(..24)), None);
        assert_eq!(Packet::decode(r#"{"id":"an envelope, and long enough"}"#.into()), None);
    }
}
