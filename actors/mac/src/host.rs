//! The name of this machine.

use std::process::Command;
use std::sync::OnceLock;

use crate::{find_program, is_mac};

/// The kernel's current host name, in lower case. A Mac takes a new one from each network that it joins.
pub fn present_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

/// The machine's name without a domain, in lower case. On a Mac it is the Bonjour name, which no network changes.
/// The first call blocks.
pub fn lasting_name() -> String {
    static BONJOUR_NAME: OnceLock<Option<String>> = OnceLock::new();
    let name = BONJOUR_NAME.get_or_init(bonjour_name).clone().unwrap_or_else(present_name);
    name.split('.').next().unwrap_or_default().into()
}

fn bonjour_name() -> Option<String> {
    if !is_mac() {
        return None;
    }
    let output = Command::new(find_program("scutil")?).args(["--get", "LocalHostName"]).output();
    let name = String::from_utf8(output.ok()?.stdout).ok()?.trim().to_lowercase();
    (!name.is_empty()).then_some(name)
}
