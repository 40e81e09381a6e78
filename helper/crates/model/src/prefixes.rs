//! Longest-prefix match, as a binary search over ranges that do not overlap.

use ipnet::IpNet;
use maelstrom_wire::Packet;
use std::collections::BTreeMap;
use std::net::IpAddr;

pub struct PrefixMap<T> {
    /// For IPv4 and IPv6: where each range starts, and its value. The first starts at 0.
    ranges: [Vec<(u128, Option<T>)>; 2],
}

impl<T: Copy> PrefixMap<T> {
    pub fn new(entries: impl IntoIterator<Item = (IpNet, T)>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        // Shortest first: each prefix then lies within one range, and splits it.
        entries.sort_by_key(|(prefix, _)| prefix.prefix_len());
        let mut families = [(); 2].map(|()| BTreeMap::from([(0, None)]));
        for (prefix, value) in entries {
            let ((family, first), (_, last)) = (key(prefix.network()), key(prefix.broadcast()));
            let ranges = &mut families[family];
            if let Some(after) = last.checked_add(1) {
                let outer = ranges.range(..=after).next_back().and_then(|(_, value)| *value);
                ranges.insert(after, outer);
            }
            ranges.insert(first, Some(value));
        }
        Self { ranges: families.map(|ranges| ranges.into_iter().collect()) }
    }

    #[inline]
    pub fn get(&self, address: IpAddr) -> Option<T> {
        let (family, key) = key(address);
        self.find(family, key)
    }

    /// For a packet's source and its destination.
    #[inline]
    pub fn ends(&self, packet: &Packet) -> [Option<T>; 2] {
        let (family, [source, destination]) = (packet.family() as usize, packet.addresses());
        [self.find(family, source), self.find(family, destination)]
    }

    #[inline]
    fn find(&self, family: usize, key: u128) -> Option<T> {
        let ranges = &self.ranges[family];
        ranges[ranges.partition_point(|(start, _)| *start <= key) - 1].1
    }
}

#[inline]
fn key(address: IpAddr) -> (usize, u128) {
    match address {
        IpAddr::V4(address) => (0, address.to_bits().into()),
        IpAddr::V6(address) => (1, address.to_bits()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_wins_within_its_own_family() {
        let prefixes =
            ["10.2.0.0/24", "10.0.0.0/8", "10.2.0.255/32", "10.2.1.0/24", "::/0", "ff00::/8"];
        let map = PrefixMap::new(prefixes.map(|prefix| (prefix.parse().unwrap(), prefix)));
        for (address, expected) in [
            ("9.255.255.255", None),
            ("10.1.255.255", Some("10.0.0.0/8")),
            ("10.2.0.0", Some("10.2.0.0/24")),
            ("10.2.0.255", Some("10.2.0.255/32")),
            ("10.2.1.0", Some("10.2.1.0/24")),
            ("10.2.2.0", Some("10.0.0.0/8")),
            ("11.0.0.0", None),
            ("::10.2.0.1", Some("::/0")),
            ("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", Some("ff00::/8")),
        ] {
            assert_eq!(map.get(address.parse().unwrap()), expected, "{address}");
        }
    }
}
