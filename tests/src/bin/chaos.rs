//! The long form of the chaos test: `chaos SEED KILLS`, or `chaos --jobs COUNT` for the fleet.
//!
//! It runs in rounds, each with the next seed, so that a failure is found soon and is small to read.

use std::env;
use std::process::ExitCode;
use std::time::Instant;

use canopy_tests::chaos::{Counts, fleet, round};

const KILLS_IN_A_ROUND: u64 = 1000;

fn main() -> ExitCode {
    if let [flag, count] = &env::args().skip(1).collect::<Vec<_>>()[..]
        && let ("--jobs", Ok(jobs)) = (flag.as_str(), count.parse())
    {
        println!("{jobs} jobs ran once each under {} faults", fleet::storm(jobs));
        return ExitCode::SUCCESS;
    }
    let numbers: Result<Vec<u64>, _> = env::args().skip(1).map(|number| number.parse()).collect();
    let Ok(&[seed, kills]) = numbers.as_deref() else {
        eprintln!("usage: chaos SEED KILLS, or chaos --jobs COUNT");
        return ExitCode::from(2);
    };
    let (began, mut total) = (Instant::now(), Counts::default());
    for (seed, done) in (seed..).zip((0..kills).step_by(KILLS_IN_A_ROUND as usize)) {
        let kills = KILLS_IN_A_ROUND.min(kills - done);
        round(seed, kills as usize).0.iter().for_each(|(what, count)| total.add(what, *count));
        println!("seed {seed} passed: {} kills in {:.0?}", done + kills, began.elapsed());
    }
    print!("{total}");
    ExitCode::SUCCESS
}
