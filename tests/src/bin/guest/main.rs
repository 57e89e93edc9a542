//! Proves the promise on a real system: `guest FOLDER CUTS`. `tests/guest` makes the disks in FOLDER.
#![allow(clippy::unwrap_used)]

mod machine;
mod power_cuts;
mod service;

use std::path::PathBuf;

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [folder, cuts] = &args[..] else { panic!("usage: guest FOLDER CUTS") };
    let folder = PathBuf::from(folder);
    let machine = machine::Machine::boot(&folder);
    service::prove(&machine);
    machine.save();
    power_cuts::prove(&folder, cuts.parse().unwrap());
}
