//! Updates the gauges about other machines and jobs when the metrics are scraped.

use std::time::Duration;

use canopy_common::metrics::series;

use crate::Fleet;
use crate::relay::Queue;

/// How long a scrape waits for the relay. A slow relay must not make the daemon look down.
const TIMEOUT: Duration = Duration::from_secs(1);

pub async fn gauge(fleet: &Fleet) {
    let (machines, relay) = (fleet.machines.machines(), fleet.relay.state());
    let online = machines.iter().filter(|machine| machine.online).count();
    series::MACHINES.of("online").gauge().set(online as f64);
    series::MACHINES.of("offline").gauge().set((machines.len() - online) as f64);
    for &state in series::PEER_STATES {
        let peers = fleet.peers.all().iter().filter(|peer| peer.state() == state).count();
        series::PEERS.of(state).gauge().set(peers as f64);
    }
    series::RELAY_CONFIGURED.only().gauge().set(u8::from(relay.is_some()));
    series::RELAY_CONNECTED.only().gauge().set(u8::from(relay.is_some_and(|it| it.connected)));
    series::JOBS_RUNNING.only().gauge().set(fleet.jobs.runs().len() as f64);
    series::JOBS_CAPACITY.only().gauge().set(fleet.jobs.capacity() as f64);
    if let Some(bus) = fleet.relay.current()
        && let Ok(Ok(queue)) = tokio::time::timeout(TIMEOUT, Queue::jobs(&bus)).await
    {
        series::JOBS_UNFINISHED.only().gauge().set(queue.backlog() as f64);
    }
}
