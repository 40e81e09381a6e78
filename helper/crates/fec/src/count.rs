//! The code that repairs nothing, and measures the loss for a fifth of a percent.
//!
//! A tally names one member and its number. The receiver knows how many packets had come when that
//! one did, so the difference grows by one for each loss, however late the tally itself is.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use maelstrom_wire::{Packet, Repair};

use crate::recovery::member::{Content, Entry, Origin, PeerId};
use crate::recovery::state::Recovery;
use crate::scheme::{CodeError, Emit, Encode, EncoderConfig, Outline, Scheme, Solve};
use crate::vector::dispatch::identify;

const TALLY: u8 = 10;
const HEADER: usize = 20;
/// A tally follows so many bytes, or else this long after a member.
const BYTES: usize = 48_000;
const PATIENCE: Duration = Duration::from_millis(500);
/// Two tallies that are more members apart than this are not compared.
const LONGEST_GAP: u32 = u16::MAX as u32;
/// A path on which the difference has fallen so often within that time cannot be counted on.
const FALLS: u32 = 4;
const FALLS_WITHIN: Duration = Duration::from_secs(10);
const MISTRUST: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count;

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("count")
    }
}

impl Scheme for Count {
    const SPELLING: &str = "count";
    const TYPES: &[u8] = &[TALLY];

    fn parse(words: &[&str]) -> Option<Result<Self, CodeError>> {
        (words == ["count"]).then_some(Ok(Self))
    }

    fn reach(&self) -> u32 {
        0
    }

    fn encoder(self, config: EncoderConfig) -> Box<dyn Encode> {
        Box::new(Tallies { config, members: 0, newest: None, bytes: 0, due: None })
    }

    fn solver() -> Box<dyn Solve> {
        Box::<Accounts>::default()
    }

    fn outline(repair: &Repair) -> Option<Outline> {
        read(repair).map(|_| Outline { named: 0, span: 0, row: None, is_layered: false })
    }
}

fn read(repair: &Repair) -> Option<Entry> {
    let entry = Entry::parse(repair.body(HEADER, 0)?.0.try_into().ok()?);
    (entry.sequence == repair.sequence() as u16).then_some(entry)
}

struct Tallies {
    config: EncoderConfig,
    members: u32,
    newest: Option<(Entry, Duration)>,
    /// Since the last tally.
    bytes: usize,
    due: Option<Duration>,
}

impl Encode for Tallies {
    fn push(&mut self, packet: &Packet, _: bool, now: Duration, emit: Emit) -> u64 {
        let (marks, sequence) = (packet.marks(), self.members as u16);
        // The first is the mark to count from.
        let is_first = self.newest.is_none();
        self.newest = Some((Entry { identifier: identify(packet), marks, sequence }, now));
        self.members = self.members.wrapping_add(1);
        self.bytes += packet.bytes().len();
        self.due.get_or_insert(now + PATIENCE);
        self.flush(is_first || self.bytes >= BYTES, now, emit)
    }

    fn flush(&mut self, all: bool, now: Duration, emit: Emit) -> u64 {
        let (Some((entry, at)), Some(due)) = (self.newest, self.due) else {
            return 0;
        };
        if !all && now < due {
            return 0;
        }
        let head = self.config.head(TALLY, self.members.wrapping_sub(1), now.saturating_sub(at));
        emit(Repair::new(&head, &entry.to_bytes(), &[]).expect("it has a whole header"));
        // A loss counts once two tallies agree on it, so the last is sent again.
        self.due = (std::mem::take(&mut self.bytes) > 0).then_some(now + PATIENCE);
        1
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.due
    }

    fn reconfigure(&mut self, config: EncoderConfig) {
        self.config = config;
    }
}

#[derive(Default)]
struct Accounts(BTreeMap<PeerId, Account>);

#[derive(Clone, Copy)]
struct Account {
    context: (u16, u16),
    /// Of the last member that was named and has come.
    sequence: u32,
    came_at: Duration,
    told_at: Duration,
    /// Its number less the packets that had come, and the same as far as it has been counted.
    difference: u32,
    counted: u32,
    falls: (u32, Duration),
}

impl Solve for Accounts {
    fn take(&mut self, state: &mut Recovery, origin: Origin, repair: &Repair) -> Option<()> {
        let content = Content { peer: origin.peer, identifier: read(repair)?.identifier };
        let (Some(peer), Some(seen)) =
            (state.peers.get_mut(origin.peer), state.window.only(content))
        else {
            return Some(());
        };
        let context = (origin.channel, origin.epoch);
        let old = self.0.get(&origin.peer);
        let old = old.filter(|old| old.context == context && old.came_at > peer.blind_until);
        // By the time of a repeat, all that the member overtook has come too.
        let is_repeat = old.is_some_and(|old| old.sequence == origin.sequence);
        let ordinal = if is_repeat { peer.ordinal } else { seen.ordinal };
        let difference = origin.sequence.wrapping_sub(ordinal);
        let mut new = Account {
            context,
            sequence: origin.sequence,
            came_at: seen.at,
            told_at: origin.at,
            difference,
            counted: difference,
            falls: (0, origin.at),
        };
        if let Some(old) = old {
            let members = new.sequence.wrapping_sub(old.sequence);
            // A copy, a tally that another has overtaken, or one whose member has an older twin.
            if seen.at < old.came_at || (is_repeat && origin.at < old.told_at + PATIENCE / 2) {
                return Some(());
            }
            // One of the two numbers is wrong, so it counts afresh.
            if members > LONGEST_GAP {
                self.0.insert(origin.peer, new);
                return Some(());
            }
            // Packets that swap places move the difference only for one tally.
            let [was, is] = [old.difference, difference].map(|each| each.wrapping_sub(old.counted));
            let (least, most) = ((was as i32).min(is as i32), (was as i32).max(is as i32));
            new.counted = old.counted.wrapping_add_signed(least.max(0) + most.min(0));
            peer.counters.count_unnamed(members.into(), least.max(0) as u64, origin.at);

            if origin.at < old.falls.1 + FALLS_WITHIN {
                new.falls = old.falls;
            }
            new.falls.0 += u32::from(!is_repeat && (is as i32) < was as i32);
            if new.falls.0 >= FALLS {
                peer.uncountable_until = origin.at + MISTRUST;
            }
        }
        self.0.insert(origin.peer, new);
        Some(())
    }

    fn remove_peer(&mut self, peer: PeerId) {
        self.0.remove(&peer);
    }
}
