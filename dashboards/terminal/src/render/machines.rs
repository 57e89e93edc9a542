//! Other machines as a table.

use canopy_wire::verbs::{Machine, PeerRow, Via};

use super::table;
use crate::text::{Line, Tone, ago};

/// A heading and a line for each machine. `now` is in Unix seconds.
pub fn machines(machines: &[Machine], now: u64) -> Vec<Line> {
    let heading = ["MACHINE", "VIA", "STATE"];
    let cells = machines.iter().map(|machine| {
        [
            Line::new(Tone::Accent, &machine.name),
            Line::new(Tone::Plain, if machine.via == Via::Direct { "direct" } else { "relay" }),
            state(machine, now).and(Tone::Dim, offers(machine)),
        ]
    });
    table(heading, cells)
}

pub fn peers(peers: &[PeerRow], now: u64) -> Vec<Line> {
    let heading = ["PEER", "URL", "STATE"];
    let cells = peers.iter().map(|PeerRow { machine, url }| {
        [Line::new(Tone::Accent, &machine.name), Line::new(Tone::Plain, url), state(machine, now)]
    });
    table(heading, cells)
}

/// Lists what a machine on the relay supports besides prompts and answers: streaming, and perhaps
/// pairing.
fn offers(machine: &Machine) -> String {
    match &machine.address {
        _ if machine.via == Via::Direct || !machine.live => String::new(),
        Some(address) => format!(" · streams · can be paired at {address}"),
        None => " · streams".into(),
    }
}

fn state(machine: &Machine, now: u64) -> Line {
    let state = match machine.last_seen_at {
        _ if machine.online => Line::new(Tone::Good, "online"),
        Some(then) => Line::new(Tone::Warning, "offline")
            .and(Tone::Dim, format!(" · last seen {}", ago(then, now))),
        None => Line::new(Tone::Warning, "offline"),
    };
    state.and(Tone::Dim, machine.reason.as_ref().map_or(String::new(), |it| format!(" · {it}")))
}
