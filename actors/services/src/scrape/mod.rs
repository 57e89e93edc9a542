//! Answers a metrics scrape, first setting the gauges from the daemon's current state.

mod limits;
mod unattended;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::metrics::series;
use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_fleet::Fleet;
use canopy_session::clock::Reading;
use canopy_sessions::accounts::Limits;
use canopy_sessions::registry::Registry;
use canopy_shim::journal;
use canopy_supervisor::Handle;
use canopy_wire::Millis;
use canopy_wire::event::Activity;
use tracing::debug;

use crate::sampler::{Measure, Sampler};
use crate::schedules::Schedules;

/// What a scrape reads its gauges from.
pub struct Scraper {
    pub home: Home,
    pub clock: Rc<Clock>,
    pub registry: Registry,
    pub limits: Rc<Limits>,
    pub fleet: Fleet,
    pub sampler: Handle<Sampler>,
    pub schedules: Rc<Schedules>,
}

/// The body of `/metrics`.
pub async fn scrape(scraper: &Scraper) -> String {
    scraper.registry.loaded().await;
    let home = scraper.home.clone();
    let (stored, sampled) =
        tokio::join!(off_thread(move || gauge_storage(&home)), scraper.sampler.send(Measure));
    if let Err(error) = sampled {
        debug!(%error, "memory and CPU are as they were last sampled");
    }
    canopy_fleet::gauges::gauge(&scraper.fleet).await;
    gauge_sessions(scraper, stored);
    unattended::gauge(scraper).await;
    canopy_common::metrics::render()
        + &limits::render(&canopy_sessions::accounts::usage(&scraper.limits).await)
}

fn gauge_sessions(scraper: &Scraper, stored: usize) {
    let rows = scraper.registry.open_rows();
    for state in Activity::ALL {
        let count = match state {
            Activity::Closed => stored.saturating_sub(rows.len()),
            open => rows.iter().filter(|row| row.state == open).count(),
        };
        series::SESSIONS.of(state.name()).gauge().set(count as f64);
    }
    series::STALLED.only().gauge().set(rows.iter().filter(|row| row.stalled).count() as f64);
    series::PARKED.of("agent").gauge().set(rows.iter().filter(|row| row.parked).count() as f64);

    let open = scraper.registry.resident().into_iter().filter(|handle| !handle.is_closed());
    let sessions: Vec<_> = open.filter_map(|handle| handle.session()).collect();
    let queued: usize = sessions.iter().map(|session| session.queue_depth()).sum();
    let requests: usize = sessions.iter().map(|session| session.requests().count()).sum();
    let oldest_request = sessions.iter().filter_map(|it| it.asking_since()).min();
    series::QUEUED.only().gauge().set(queued as f64);
    series::REQUESTS.only().gauge().set(requests as f64);
    series::OLDEST_REQUEST
        .only()
        .gauge()
        .set(awake_time_since(scraper.clock.read(), oldest_request));
}

/// Returns how long the machine has been awake since the time `since`, or zero if there is none.
fn awake_time_since(time: Reading, since: Option<Millis>) -> Duration {
    Duration::from_millis(since.map_or(0, |it| time.now.saturating_sub(time.awake_since(it))))
}

/// Updates the storage gauges, and returns how many sessions are stored. This function blocks.
fn gauge_storage(home: &Home) -> usize {
    if let Ok(disk) = rustix::fs::statvfs(home.data()) {
        let bytes = |blocks: u64| blocks as f64 * disk.f_frsize as f64;
        series::DISK_FREE.only().gauge().set(bytes(disk.f_bavail));
        series::DISK_SIZE.only().gauge().set(bytes(disk.f_blocks));
    }
    let folders = home.sessions().read_dir().into_iter().flatten().flatten();
    let sizes: Vec<u64> = folders.filter_map(|folder| journal_size(&folder.path())).collect();
    series::JOURNAL_BYTES.only().gauge().set(sizes.iter().sum::<u64>() as f64);
    sizes.len()
}

fn journal_size(folder: &Path) -> Option<u64> {
    let size = |name| folder.join(name).metadata().map(|file| file.len());
    Some(size(journal::FILE).ok()? + size(journal::SEALED_FILE).unwrap_or(0))
}
