//! How frames reach the hosts on the LAN, as learned from traffic.

use super::header::Addresses;
use foldhash::HashMap;
use std::net::IpAddr;
use std::time::Duration;

const GENERATION_SIZE: usize = 14_000;
const GENERATION_AGE: Duration = Duration::from_secs(150);

/// Two generations: when the young one is full or old, the older is forgotten. So the table is
/// bounded, and active hosts stay in it, with no bookkeeping per packet.
#[derive(Default)]
pub struct Hosts {
    young: HashMap<IpAddr, Addresses>,
    old: HashMap<IpAddr, Addresses>,
    born: Duration,
}

impl Hosts {
    pub fn get(&self, host: IpAddr) -> Option<Addresses> {
        self.young.get(&host).or_else(|| self.old.get(&host)).copied()
    }

    pub fn learn(&mut self, host: IpAddr, link: Addresses, now: Duration) {
        if self.young.len() >= GENERATION_SIZE {
            self.turn_over(now);
        }
        self.young.insert(host, link);
    }

    pub fn age(&mut self, now: Duration) {
        if now >= self.born + GENERATION_AGE {
            self.turn_over(now);
        }
    }

    fn turn_over(&mut self, now: Duration) {
        std::mem::swap(&mut self.young, &mut self.old);
        self.young.clear();
        self.born = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use maelstrom_model::mac::Mac;

    #[test]
    fn a_scan_neither_grows_the_table_nor_evicts_an_active_host() {
        let (mut hosts, active) = (Hosts::default(), IpAddr::from([10, 1, 0, 1]));
        let link = Addresses::new(Mac([2; 6]), Mac([4; 6]), None);
        for n in 0..100_000u128 {
            if n % 1000 == 0 {
                hosts.learn(active, link, Duration::ZERO);
            }
            hosts.learn(IpAddr::from(n.to_be_bytes()), link, Duration::ZERO);
            assert_eq!(hosts.get(active), Some(link));
        }
        assert!(hosts.young.len() + hosts.old.len() <= 2 * GENERATION_SIZE);
        hosts.age(GENERATION_AGE);
        hosts.age(GENERATION_AGE * 2);
        assert_eq!(hosts.get(active), None);
    }
}
