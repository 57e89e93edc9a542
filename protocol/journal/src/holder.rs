//! The messages between the daemon and a holder. Old holders outlive upgrades, so a message never changes. A
//! new message gets a new tag, and [`Greeting::version`] says whether a holder knows it.
//!
//! A frame is a tag byte, the body's length as a big-endian `u32`, and the body.

use std::io;
use std::path::PathBuf;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use canopy_wire::environment::Environment;
use canopy_wire::{Seq, json};
use serde::{Deserialize, Serialize};

use crate::record::Process;
use crate::socket_path::SocketPath;

pub const VERSION: u32 = 3;
/// The first version that knows [`ToHolder::StartNewFile`].
pub const FIRST_TO_START_NEW_FILE: u32 = 3;
/// The first argument that makes the helper program a holder.
pub const SUBCOMMAND: &str = "hold";

/// The first argument that makes the helper program stand in for an agent on an SSH host. The arguments of
/// `ssh` follow, and the variable holds the [`RemoteLaunch`], which may have secrets.
pub const BRIDGE: &str = "ssh-link";
pub const BRIDGE_LAUNCH: &str = "CANOPY_SSH_LAUNCH";

const FRAME_HEADER: usize = 5;

/// What a new holder is to do. A daemon starts only holders of its own build, so this may change freely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub socket: SocketPath,
    pub session_folder: PathBuf,
    /// Whether the agent has a request to exit, which a stop sends. If so, it gets longer before TERM.
    pub exits_when_asked: bool,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Launch(Spawn),
    Adopt(Adoption),
}

/// An agent whose holder has died, as the journal describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adoption {
    pub agent: Process,
    pub children: Vec<Process>,
    /// The input of each decision that may not have reached the agent whole, with the decision's `seq`.
    pub inputs: Vec<(Seq, String)>,
    /// The session's environment, or `None` if every process that had it in memory has died.
    pub env: Option<Environment>,
    /// The environment to run `ssh` in if the session's own was lost.
    pub fallback_env: Environment,
}

/// How to reach an agent that runs detached on an SSH host. This holds no secret, and is kept in a file
/// for later holders, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SshLink {
    pub args: Vec<String>,
    pub overrides: Vec<(String, Option<String>)>,
    /// The script that connects the agent's streams to those of `ssh`.
    pub script: String,
}

/// What a launch on an SSH host needs besides the `ssh` command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteLaunch {
    /// The script that starts the agent. It may hold secrets.
    pub script: String,
    pub link: SshLink,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The session's environment, which the holder gives back to each new daemon.
    pub env: Environment,
    /// Variables to set for the agent on top of `env`. `None` removes a variable.
    pub overrides: Vec<(String, Option<String>)>,
    /// Set if the program is `ssh`, and the agent runs on its host.
    pub remote: Option<RemoteLaunch>,
}

impl Spawn {
    /// The agent's complete environment: `env` with the `overrides` applied.
    pub fn environment(&self) -> Environment {
        self.env.clone().overridden(&self.overrides)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToHolder {
    /// The first message to a new holder, which is never sent again.
    Assign(Box<Assignment>),
    /// Append a decision, sync it, and then write `input`, which is whole lines, to the agent.
    Commit { decision: Bytes, input: Bytes },
    /// End the agent: send TERM after a grace period, and KILL after another.
    Terminate,
    /// The sealed file now has the journal's first `length` bytes. If the journal has no more than that, replace
    /// its live file in `folder`, which may have moved since the holder started. This is answered like a
    /// commit, and is never sent while a commit is unanswered.
    StartNewFile { folder: PathBuf, length: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum FromHolder {
    /// The first message on a connection. By then, whatever an earlier daemon sent is in the journal.
    Greeting(Greeting),
    /// The journal has grown.
    Grew,
    /// The oldest unanswered commit is on disk.
    Committed,
    /// The oldest unanswered commit was refused, for this reason.
    Refused(String),
    /// The agent is paused because the journal cannot be written, for this reason. `None` means that the
    /// journal can be written again.
    Blocked(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    /// The session's environment, unless it was lost before this holder adopted the agent.
    pub env: Option<Environment>,
}

pub trait Message: Sized {
    fn encode(&self, out: &mut BytesMut);

    /// Encodes the message into a buffer of its own.
    fn to_frame(&self) -> BytesMut {
        let mut frame = BytesMut::new();
        self.encode(&mut frame);
        frame
    }

    /// Decodes one frame. Returns `None` for an unknown tag, which a newer build must have sent.
    fn from_frame(tag: u8, body: Bytes) -> io::Result<Option<Self>>;

    /// Takes the next whole message off the front of `buffer`.
    fn decode(buffer: &mut BytesMut) -> io::Result<Option<Self>> {
        while let Some(mut header) = buffer.get(..FRAME_HEADER) {
            let (tag, length) = (header.get_u8(), header.get_u32() as usize);
            if buffer.len() < FRAME_HEADER + length {
                break;
            }
            let body = buffer.split_to(FRAME_HEADER + length).freeze().slice(FRAME_HEADER..);
            if let Some(message) = Self::from_frame(tag, body)? {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}

pub(crate) fn frame(out: &mut BytesMut, tag: u8, parts: &[&[u8]]) {
    out.put_u8(tag);
    out.put_u32(parts.iter().map(|part| part.len() as u32).sum());
    parts.iter().for_each(|part| out.put_slice(part));
}

impl Message for ToHolder {
    fn encode(&self, out: &mut BytesMut) {
        match self {
            Self::Assign(assignment) => frame(out, b'A', &[&json::to_vec(assignment)]),
            Self::Commit { decision, input } => frame(out, b'C', &[decision, b"\n", input]),
            Self::Terminate => frame(out, b'T', &[]),
            Self::StartNewFile { folder, length } => {
                frame(out, b'S', &[&json::to_vec(&(folder, length))])
            }
        }
    }

    fn from_frame(tag: u8, body: Bytes) -> io::Result<Option<Self>> {
        Ok(match tag {
            b'A' => Some(Self::Assign(json::parse_own(&body)?)),
            b'C' => {
                let end = memchr::memchr(b'\n', &body).ok_or(io::ErrorKind::InvalidData)?;
                Some(Self::Commit { decision: body.slice(..end), input: body.slice(end + 1..) })
            }
            b'T' => Some(Self::Terminate),
            b'S' => {
                let (folder, length) = json::parse_own(&body)?;
                Some(Self::StartNewFile { folder, length })
            }
            _ => None,
        })
    }
}

impl Message for FromHolder {
    fn encode(&self, out: &mut BytesMut) {
        match self {
            Self::Greeting(greeting) => frame(out, b'H', &[&json::to_vec(greeting)]),
            Self::Grew => frame(out, b'G', &[]),
            Self::Blocked(cause) => frame(out, b'B', &[&json::to_vec(cause)]),
            Self::Committed => frame(out, b'K', &[]),
            Self::Refused(reason) => frame(out, b'R', &[reason.as_bytes()]),
        }
    }

    fn from_frame(tag: u8, body: Bytes) -> io::Result<Option<Self>> {
        Ok(match tag {
            b'H' => Some(Self::Greeting(json::parse_own(&body)?)),
            b'G' => Some(Self::Grew),
            b'B' => Some(Self::Blocked(json::parse_own(&body)?)),
            b'K' => Some(Self::Committed),
            b'R' => Some(Self::Refused(String::from_utf8_lossy(&body).into_owned())),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_that_old_holders_know_stay_the_same() {
        let commit = ToHolder::Commit { decision: "{}".into(), input: "hi\n".into() };
        let mut bytes = BytesMut::new();
        commit.encode(&mut bytes);
        assert_eq!(bytes, b"C\0\0\0\x06{}\nhi\n"[..]);

        let mut arriving = BytesMut::from(&b"?\0\0\0\x01x"[..]);
        for byte in bytes {
            assert_eq!(ToHolder::decode(&mut arriving).unwrap(), None);
            arriving.put_u8(byte);
        }
        assert_eq!(ToHolder::decode(&mut arriving).unwrap(), Some(commit));
    }
}
