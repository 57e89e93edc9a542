//! Counts each address's failed attempts to authenticate.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_mins(1);
pub const ALLOWED: u32 = 10;
/// Once this many addresses have failed in one window, all further addresses share one count.
const ADDRESSES: usize = 1024;

#[derive(Default)]
pub struct Failures {
    since: Option<Instant>,
    counts: HashMap<Option<IpAddr>, u32>,
}

impl Failures {
    /// Records a failure, and returns how many failures `peer` has in the current window, including this one.
    pub fn add(&mut self, peer: IpAddr, now: Instant) -> u32 {
        if self.since.is_none_or(|since| now - since >= WINDOW) {
            *self = Self { since: Some(now), counts: HashMap::new() };
        }
        let address = Some(match peer.to_canonical() {
            // Count by /64 network, because one machine can choose any address in its /64.
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        });
        let has_room = self.counts.len() < ADDRESSES || self.counts.contains_key(&address);
        let count = self.counts.entry(address.filter(|_| has_room)).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_kept_by_network_in_bounded_memory_for_one_window() {
        let (mut failures, now) = (Failures::default(), Instant::now());
        let peers = ["2001:db8::1", "2001:db8::2", "2001:db8:1::1"];
        assert_eq!(peers.map(|peer| failures.add(peer.parse().unwrap(), now)), [1, 2, 1]);

        let crowd = (0..5000u32).map(|it| failures.add(it.to_be_bytes().into(), now));
        assert!(crowd.max() > Some(ALLOWED));
        assert_eq!(failures.counts.len(), ADDRESSES + 1);
        assert_eq!(failures.add(peers[0].parse().unwrap(), now + WINDOW), 1);
    }
}
