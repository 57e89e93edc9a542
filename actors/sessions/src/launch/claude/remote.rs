//! Inspects Claude Code's files on an SSH host, as [`super::files`] does on this machine.

use canopy_workspace::ssh::Script;

use super::files::{PROJECT_FILES, SettingsFile, parse};
use crate::launch::inspect::{Inspection, Transcript};

pub fn ask(script: Script, conversation: &str) -> Script {
    let words = [&[conversation, ".mcp.json"], PROJECT_FILES].concat();
    script.code(include_str!("inspect.sh")).call("inspect", &words)
}

pub fn answer<'a>(mut fields: impl Iterator<Item = &'a [u8]>) -> Option<Inspection> {
    let transcript = match fields.next()? {
        b"absent" => Transcript::Absent,
        b"empty" => Transcript::Empty,
        b"resumable" => Transcript::Resumable,
        _ => return None,
    };
    let mut settings = || fields.next().map(parse::<SettingsFile>);
    let users = settings()?;
    let rules = settings()?.rules_with([settings()?, settings()?]);
    Some(Inspection {
        transcript,
        rules,
        guarded: fields.map(|path| String::from_utf8_lossy(path).into_owned().into()).collect(),
        // The host's settings cannot opt in to bypassing permissions. Only this machine's `allow_bypass` can.
        bypasses_by_default: users.bypasses_by_default(),
        ..Inspection::default()
    })
}
