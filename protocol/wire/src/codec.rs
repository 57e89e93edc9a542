//! Framing: a line of JSON, or `Z <n> <m>\n` and then n bytes of Brotli that hold m bytes of JSON.

use std::io::{self, Read};

use bytes::{Buf, BytesMut};
use tokio_util::codec::Decoder;

/// The shortest line that is compressed. Shorter lines gain too little.
const PACK_FROM: usize = 4096;
/// The highest Brotli quality that still compresses faster than a network link carries data.
const QUALITY: i32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("a line is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("a Z frame is malformed, or came where none is allowed")]
    BadZFrame,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Frames one line of JSON. Compression takes time, so do not pack a long line on an actor's thread.
pub fn pack(mut line: Vec<u8>, compress: bool) -> Vec<u8> {
    if compress && line.len() >= PACK_FROM {
        let params = brotli::enc::BrotliEncoderParams {
            quality: QUALITY,
            // Use a window the size of one frame of history. The default would take megabytes per frame.
            lgwin: 18,
            size_hint: line.len(),
            ..Default::default()
        };
        let mut packed = Vec::new();
        if brotli::BrotliCompress(&mut line.as_slice(), &mut packed, &params).is_ok()
            && packed.len() < line.len()
        {
            return [format!("Z {} {}\n", packed.len(), line.len()).into_bytes(), packed].concat();
        }
    }
    line.push(b'\n');
    line
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ZFrames {
    Refused,
    Unpacked,
    Passed,
}

/// Splits a byte stream into lines of JSON.
#[derive(Debug)]
pub struct Lines {
    pub limit: usize,
    z_frames: ZFrames,
    /// Bytes already known to hold no newline.
    searched: usize,
}

impl Lines {
    /// A decoder for the daemon's side, where a Z frame is an error.
    pub fn plain(limit: usize) -> Self {
        Self { limit, z_frames: ZFrames::Refused, searched: 0 }
    }

    pub fn unpacking(limit: usize) -> Self {
        Self { limit, z_frames: ZFrames::Unpacked, searched: 0 }
    }

    /// A decoder that yields Z frames still compressed, for a reader that must not unpack them on its thread.
    pub fn passing(limit: usize) -> Self {
        Self { limit, z_frames: ZFrames::Passed, searched: 0 }
    }

    fn z_sizes(&self, header: &[u8]) -> Option<(usize, usize)> {
        let (packed, plain) = str::from_utf8(header).ok()?.split_once(' ')?;
        let sizes = (packed.parse().ok()?, plain.parse().ok()?);
        (self.z_frames != ZFrames::Refused && sizes.0 <= self.limit && sizes.1 <= self.limit)
            .then_some(sizes)
    }
}

impl Decoder for Lines {
    type Item = BytesMut;
    type Error = WireError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, WireError> {
        let newline = memchr::memchr(b'\n', &buffer[self.searched..]).map(|at| at + self.searched);
        self.searched = newline.unwrap_or(buffer.len());
        if self.searched > self.limit {
            return Err(WireError::TooLong(self.limit));
        }
        let Some(end) = newline else { return Ok(None) };
        let (line, used) = match buffer[..end].strip_prefix(b"Z ") {
            None => (buffer.split_to(end), 1),
            Some(header) => {
                let (packed, plain) = self.z_sizes(header).ok_or(WireError::BadZFrame)?;
                let Some(body) = buffer.get(end + 1..end + 1 + packed) else { return Ok(None) };
                match self.z_frames {
                    ZFrames::Passed => (buffer.split_to(end + 1 + packed), 0),
                    _ => (unpack(body, plain).ok_or(WireError::BadZFrame)?, end + 1 + packed),
                }
            }
        };
        buffer.advance(used);
        self.searched = 0;
        // Reallocate, so that a connection which once sent a huge line does not keep a huge buffer.
        if line.len() > 1 << 20 {
            *buffer = BytesMut::from(&buffer[..]);
        }
        Ok(Some(line))
    }

    /// Yields a last line that has no newline, such as `printf … | nc -U` sends.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, WireError> {
        let line = self.decode(buffer)?;
        self.searched = 0;
        Ok(line.or_else(|| {
            (!buffer.is_empty() && self.z_frames == ZFrames::Refused).then(|| buffer.split())
        }))
    }
}

fn unpack(packed: &[u8], size: usize) -> Option<BytesMut> {
    let mut line = Vec::with_capacity(size);
    brotli::Decompressor::new(packed, 4096).take(size as u64 + 1).read_to_end(&mut line).ok()?;
    (line.len() == size).then(|| bytes::Bytes::from(line).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_in_steps(
        mut lines: Lines,
        stream: &[u8],
        step: usize,
    ) -> Result<Vec<Vec<u8>>, WireError> {
        let (mut buffer, mut decoded) = (BytesMut::new(), Vec::new());
        for piece in stream.chunks(step) {
            buffer.extend(piece);
            while let Some(line) = lines.decode(&mut buffer)? {
                decoded.push(line.to_vec());
            }
        }
        Ok(decoded)
    }

    #[test]
    fn plain_and_packed_lines_come_back_however_they_arrive() {
        let sent = vec![b"{}".to_vec(), vec![b'a'; 4096], vec![b'b'; 4095]];
        let stream: Vec<u8> = sent.iter().flat_map(|line| pack(line.clone(), true)).collect();
        assert!(stream.starts_with(b"{}\nZ ") && stream.ends_with(b"bbb\n"));
        for step in [1, 7, 10_000] {
            assert_eq!(decode_in_steps(Lines::unpacking(5000), &stream, step).unwrap(), sent);
            let passed = decode_in_steps(Lines::passing(5000), &stream, step).unwrap();
            assert_eq!(passed[1..], [pack(sent[1].clone(), true), sent[2].clone()]);
        }
    }

    #[test]
    fn a_long_line_is_refused_before_its_end() {
        assert_eq!(decode_in_steps(Lines::plain(4), b"1234\n", 1).unwrap(), [b"1234"]);
        assert!(matches!(
            decode_in_steps(Lines::plain(4), b"12345", 1),
            Err(WireError::TooLong(4))
        ));
    }

    #[test]
    fn a_z_frame_must_be_expected_and_honest() {
        let frame = pack(vec![b'a'; 9000], true);
        let mut lying = frame.clone();
        lying[memchr::memmem::find(&frame, b"9000").unwrap()] = b'1';
        for (lines, frame) in [
            (Lines::plain(10_000), &frame),
            (Lines::unpacking(5000), &frame),
            (Lines::unpacking(10_000), &lying),
        ] {
            assert!(matches!(decode_in_steps(lines, frame, 100), Err(WireError::BadZFrame)));
        }
    }
}
