//! The NATS subjects that canopy uses, and the names of the streams that store some of them. A `from` parameter is
//! always the sender's own name.

use canopy_wire::relay::Name;
use uuid::Uuid;

use super::job::JobId;

pub const HEARTBEATS: &str = "CANOPY_HEARTBEATS";
pub const ROSTERS: &str = "CANOPY_ROSTERS";
pub const MAIL: &str = "CANOPY_MAIL";
pub const JOBS: &str = "CANOPY_JOBS";
pub const RESULTS: &str = "CANOPY_RESULTS";

/// The one consumer of [`JOBS`], from which every machine that takes jobs pulls.
pub const TAKERS: &str = "takers";
pub const SUBMISSIONS: &str = "canopy.job.*.*.submit";

pub const HEARTBEAT: &str = "canopy.heartbeat.";
pub const ROSTER: &str = "canopy.roster.";
const TUNNEL: &str = ".tunnel";

pub fn heartbeat(from: &Name) -> String {
    HEARTBEAT.to_owned() + &from.token()
}

pub fn roster(from: &Name) -> String {
    ROSTER.to_owned() + &from.token()
}

/// The prefix of the subjects of calls to `to`. The sender's name follows it.
pub fn calls_to(to: &Name) -> String {
    format!("canopy.call.{}.", to.token())
}

pub fn call(to: &Name, from: &Name) -> String {
    calls_to(to) + &from.token()
}

/// The prefix of the subjects of mail to `to`. The sender's name follows it.
pub fn mail_to(to: &Name) -> String {
    format!("canopy.mail.{}.", to.token())
}

pub fn replies_to(to: &Name) -> String {
    format!("canopy.reply.{}.", to.token())
}

pub fn reply(to: &Name, from: &Name, envelope: Uuid, parts_left: usize) -> String {
    format!("{}{}.{envelope}.{parts_left}", replies_to(to), from.token())
}

/// The subject of a tunnel's packets to the machine that opened it. Those in the other direction travel as calls.
pub fn packet_back(to: &Name, from: &Name) -> String {
    format!("{}{}{TUNNEL}", replies_to(to), from.token())
}

/// Returns the sender, if `subject` is one of [`packet_back`].
pub fn parse_packet_back(subject: &str, to: &Name) -> Option<Name> {
    sender(subject.strip_suffix(TUNNEL)?, &replies_to(to))
}

/// Parses a reply's subject into the sender, the envelope's id, and whether this is the last part.
pub fn parse_reply(subject: &str, to: &Name) -> Option<(Name, Uuid, bool)> {
    let [from, envelope, parts_left] = tokens(subject.strip_prefix(&replies_to(to))?)?;
    Some((Name::from_token(from)?, envelope.parse().ok()?, parts_left == "0"))
}

/// The prefix of the subjects on which the NATS server itself answers this machine.
pub fn inbox(of: &Name) -> String {
    format!("_INBOX.{}", of.token())
}

/// Returns the machine whose name follows `prefix` in `subject`.
pub fn sender(subject: &str, prefix: &str) -> Option<Name> {
    Name::from_token(subject.strip_prefix(prefix)?)
}

pub fn job_entry(id: &JobId, from: &Name, permission: &str) -> String {
    format!("canopy.job.{id}.{}.{permission}", from.token())
}

pub fn job_log(id: &JobId) -> String {
    format!("canopy.job.{id}.>")
}

/// Parses an entry's subject into the job, the sender, and the permission that the sender used.
pub fn parse_job_entry(subject: &str) -> Option<(JobId, Name, &str)> {
    let [id, from, permission] = tokens(subject.strip_prefix("canopy.job.")?)?;
    Some((id.parse().ok()?, Name::from_token(from)?, permission))
}

pub fn result(from: &Name, run: Uuid, part: usize) -> String {
    format!("canopy.result.{}.{run}.{part}", from.token())
}

fn tokens<const N: usize>(rest: &str) -> Option<[&str; N]> {
    rest.split('.').collect::<Vec<_>>().try_into().ok()
}
