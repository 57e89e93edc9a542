//! The sizes past which input is refused or output is cut.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A line between a client and the daemon, in either direction.
pub const WIRE_LINE: usize = 16 * MIB;
/// What one event, result or state may take of a line, leaving room for its frame.
pub const WIRE_PAYLOAD: usize = WIRE_LINE - 64 * KIB;
/// A client's first line.
pub const OPENING_LINE: usize = 64 * KIB;
/// How long a client may take to send its first line.
pub const OPENING_TIME: Duration = Duration::from_secs(10);
/// A line from an agent.
pub const AGENT_LINE: usize = 64 * MIB;
/// Text that is sent in one piece. JSON escapes can make it six times as long.
pub const TEXT_PIECE: usize = 2 * MIB;
/// Arrays and objects inside one another.
pub const JSON_DEPTH: usize = 128;
/// Prompts that wait in one session.
pub const QUEUE: usize = 100;
/// What they may hold together, since they wait in memory.
pub const QUEUE_BYTES: usize = 64 * MIB;
/// An agent's requests that have had no answer. Past this it has run wild, and is parked.
pub const OPEN_REQUESTS: usize = 1000;
/// Tool calls that are remembered as not ended. Past this the oldest are forgotten.
pub const OPEN_TOOLS: usize = 1000;
/// Sessions with a running agent.
pub const RUNNING_SESSIONS: usize = 1000;
/// Open client connections.
pub const CONNECTIONS: usize = 4096;
/// Open listens on one connection.
pub const LISTENS: usize = 16;
/// Bytes in an id or a name that a client chooses.
pub const NAME: usize = KIB;

pub fn remember_tool<T>(open: &mut Vec<T>, tool: T) {
    open.drain(..open.len().saturating_sub(OPEN_TOOLS - 1));
    open.push(tool);
}
