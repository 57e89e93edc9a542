//! canopy beside sandbox-agent and a bare pipe. `tests/benchmark` runs it; `docs/performance.md` has the
//! method. Arguments name the parts to run, and `--tenfold` runs them at ten times their size.
#![allow(clippy::unwrap_used)]

mod agent;
mod answers;
mod disk;
mod everyday;
mod first_token;
mod fleet;
mod footprint;
mod reader;
mod recents;
mod relay;
mod report;
mod routes;
mod store;
mod streaming;
mod terminal;

type Part = fn(usize);

const PARTS: &[(&str, Part)] = &[
    ("burst", streaming::burst),
    ("delay", streaming::delay),
    ("fan-out", streaming::fan_out),
    ("answers", answers::answers),
    ("idle", footprint::idle),
    ("sessions", footprint::sessions),
    ("store", store::store),
    ("disk", disk::disk),
    ("digest", store::digest),
    ("mentions", everyday::mentions),
    ("turns", everyday::turns),
    ("roster", everyday::roster),
    ("recents", recents::listing),
    ("transcript", recents::large_transcript),
    ("first-token", first_token::first_token),
    ("snapshots", first_token::snapshots),
    ("terminal", terminal::terminal),
    ("relay", relay::relay),
    ("fleet", fleet::fleet),
];

fn main() {
    let args: Vec<String> = std::env::args().collect();
    if args[0].ends_with("pi") || args[0].ends_with("pi-acp") {
        return agent::serve();
    }
    let scale = if args.iter().any(|arg| arg == "--tenfold") { 10 } else { 1 };
    let named: Vec<_> = args[1..].iter().filter(|arg| *arg != "--tenfold").collect();
    if let Some(unknown) = named.iter().find(|name| !PARTS.iter().any(|(known, _)| known == *name))
    {
        let known: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
        eprintln!("there is no part `{unknown}`; choose from {}", known.join(", "));
        std::process::exit(2);
    }
    for (name, part) in
        PARTS.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|it| it == name))
    {
        println!("\n{name}");
        part(scale);
    }
}
