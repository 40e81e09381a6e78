//! Follows a router between the edges that lowers the MSS of SYNs.
//!
//! To the decoder such a SYN is a lost packet, and rebuilt it would undo the clamping. That shows what
//! the router does. From then on the decoder gets each SYN as it left the peer, and one that is really
//! lost is clamped here.

use maelstrom_wire::{Family, Packet, be16};
use std::hash::BuildHasher;

const SLOTS: usize = 1024;

/// Of one peer. The tables are made with the first SYN.
#[derive(Default)]
pub struct Syns {
    hasher: foldhash::fast::RandomState,
    /// By their hashes. A connection's `left` is what the decoder was given.
    connections: Vec<(u64, Mss)>,
    hosts: Vec<(u64, Mss)>,
    /// By family, the last that was found clamped.
    clamps: [Option<Mss>; 2],
    copy: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Mss {
    left: u16,
    came: u16,
}

struct Syn {
    connection: u64,
    host: u64,
    family: usize,
    /// Where in the packet its MSS is.
    at: usize,
    mss: u16,
}

fn find(table: &[(u64, Mss)], hash: u64) -> Option<Mss> {
    table.get(hash as usize % SLOTS).filter(|slot| slot.0 == hash).map(|slot| slot.1)
}

fn note(table: &mut Vec<(u64, Mss)>, hash: u64, mss: Mss) {
    table.resize(SLOTS, Default::default());
    table[hash as usize % SLOTS] = (hash, mss);
}

impl Syns {
    /// Returns the packet as it is likely to have left the peer.
    #[inline]
    pub fn arrived<'a>(&'a mut self, packet: Packet<'a>) -> Packet<'a> {
        let Some(syn) = self.read(&packet) else { return packet };
        let clamp = &mut self.clamps[syn.family];
        clamp.take_if(|clamp| syn.mss > clamp.came);
        let own = find(&self.hosts, syn.host).filter(|own| own.came == syn.mss);
        let known = clamp.filter(|clamp| clamp.came == syn.mss).map(|clamp| own.unwrap_or(clamp));
        let mss = known.unwrap_or(Mss { left: syn.mss, came: syn.mss });
        note(&mut self.connections, syn.connection, mss);
        note(&mut self.hosts, syn.host, mss);
        with_mss(packet, &syn, mss.left, &mut self.copy)
    }

    /// Returns a rebuilt packet as it would have come, unless it has come, or that cannot be told.
    pub fn rebuilt<'a>(&'a mut self, packet: Packet<'a>) -> Option<Packet<'a>> {
        let Some(syn) = self.read(&packet) else { return Some(packet) };
        if let Some(seen) = find(&self.connections, syn.connection).filter(|it| it.left != syn.mss)
        {
            let mss = Mss { left: syn.mss, ..seen };
            note(&mut self.hosts, syn.host, mss);
            if mss.left > mss.came {
                self.clamps[syn.family] = Some(mss);
            }
            return None;
        }
        match self.clamps[syn.family] {
            Some(clamp) => Some(with_mss(packet, &syn, syn.mss.min(clamp.came), &mut self.copy)),
            None => {
                find(&self.hosts, syn.host).is_none_or(|it| it.came >= syn.mss).then_some(packet)
            }
        }
    }

    #[inline]
    fn read(&self, packet: &Packet) -> Option<Syn> {
        let tcp = Some(packet.payload()).filter(|_| packet.is_syn())?;
        let end = usize::from(tcp[12] >> 4) * 4;
        let mut options = tcp.get(20..end)?;
        while !matches!(options, [2, 4, _, _, ..]) {
            options = match *options {
                [1, ..] => &options[1..],
                [2..=255, length @ 2..=255, ..] => options.get(length.into()..)?,
                _ => return None,
            };
        }
        Some(Syn {
            connection: self.hasher.hash_one((packet.source(), packet.destination(), &tcp[..8])),
            host: self.hasher.hash_one(packet.source()),
            family: usize::from(packet.family() == Family::V6),
            at: packet.bytes().len() - tcp.len() + end - options.len() + 2,
            mss: be16(options, 2),
        })
    }
}

/// The checksum is updated as a router does it (RFC 1624).
fn with_mss<'a>(packet: Packet<'a>, syn: &Syn, mss: u16, copy: &'a mut Vec<u8>) -> Packet<'a> {
    if mss == syn.mss {
        return packet;
    }
    packet.bytes().clone_into(copy);
    copy[syn.at..syn.at + 2].copy_from_slice(&mss.to_be_bytes());
    let sum_at = copy.len() - packet.payload().len() + 16;
    let aligned = |word: u16| if syn.at.is_multiple_of(2) { word } else { word.swap_bytes() };
    let words = [!be16(copy, sum_at), !aligned(syn.mss), aligned(mss)];
    let sum = words.into_iter().fold(0u16, |sum, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    });
    copy[sum_at..sum_at + 2].copy_from_slice(&(!sum).to_be_bytes());
    Packet::parse(copy).expect("its IP header is as it was")
}
