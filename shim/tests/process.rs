//! These have a process to themselves: until it runs its program, a new child shares every lock of
//! its parent, so a journal's test beside them would find a dropped writer's lock still held.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use canopy_journal::record::Process;
use canopy_shim::process::{end_families, families, group_of, identify, is_alive};

#[test]
fn a_family_is_ended_and_a_namesake_is_not() {
    let script = "trap '' TERM; sleep 600 & echo $!; wait";
    let mut shell = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (parent, child) = (identify(shell.id()).unwrap(), identify(line.parse().unwrap()).unwrap());

    let namesake = Process { started: parent.started + 1, ..parent.clone() };
    assert!(end_families(&[namesake], Duration::ZERO));
    assert!(is_alive(&parent) && is_alive(&child));

    assert!(end_families(std::slice::from_ref(&parent), Duration::from_millis(20)));
    assert!(!is_alive(&parent) && !is_alive(&child));
    shell.wait().unwrap();
}

/// The kernel's own processes have session and group 0, as has all that a bare init starts.
#[test]
fn any_process_can_be_asked_about() {
    let own = identify(std::process::id()).unwrap();
    for process in (1..=2).filter_map(identify).chain([own]) {
        assert_eq!(families(std::slice::from_ref(&process))[0], process);
        assert!(group_of(&process).is_none_or(|group| group.as_raw_pid() > 0));
    }
}
