//! The sizes past which input is refused or output is cut.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The most bytes in a line between a client and the daemon, in either direction.
pub const WIRE_LINE: usize = 16 * MIB;
/// The most bytes in one event, result or state. The rest of the line is left for its frame.
pub const WIRE_PAYLOAD: usize = WIRE_LINE - 64 * KIB;
/// The most bytes in a client's first line.
pub const OPENING_LINE: usize = 64 * KIB;
/// How long a client may take to send its first line.
pub const OPENING_TIME: Duration = Duration::from_secs(10);
/// The most bytes in a line from an agent.
pub const AGENT_LINE: usize = 64 * MIB;
/// The most bytes of text that are sent in one piece. JSON escapes can make it six times as long.
pub const TEXT_PIECE: usize = 2 * MIB;
/// How deeply arrays and objects may nest.
pub const JSON_DEPTH: usize = 128;
/// The most prompts that may be queued in one session.
pub const QUEUE: usize = 100;
/// The most bytes that a session's queued prompts may hold together, since they are kept in memory.
pub const QUEUE_BYTES: usize = 64 * MIB;
/// The most unanswered requests that an agent may have. Past this it counts as out of control, and is parked.
pub const OPEN_REQUESTS: usize = 1000;
/// The most unfinished tool calls that are remembered. Past this the oldest are forgotten.
pub const OPEN_TOOLS: usize = 1000;
/// The most sessions that may have a running agent.
pub const RUNNING_SESSIONS: usize = 1000;
/// The most client connections that may be open.
pub const CONNECTIONS: usize = 4096;
/// The most `listen` requests that may be open on one connection.
pub const LISTENS: usize = 16;
/// The most bytes in an id or a name that a client chooses.
pub const NAME: usize = KIB;

/// Adds `tool` to a list of unfinished tool calls, and drops the oldest if that would exceed [`OPEN_TOOLS`].
pub fn remember_tool<T>(open: &mut Vec<T>, tool: T) {
    open.drain(..open.len().saturating_sub(OPEN_TOOLS - 1));
    open.push(tool);
}
/// How many reaped sessions, and how many removed ones, a machine tells its subscribers about.
pub const RECENT_KEYS: usize = 20;
