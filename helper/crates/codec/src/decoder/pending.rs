//! Repair segments that cannot be used yet, and the packets that they wait for.

use std::time::Duration;

use super::PeerId;
use super::index::{Index, Key};
use super::ring::{Position, Ring, Store};
use super::window::Content;
use crate::repair::{Generation, Header, SEGMENT_UNIT, Segment};

/// The budget holds one segment per this many bytes.
const BUDGET_PER_SEGMENT: usize = 1024;
const WAITS_PER_SEGMENT: usize = 4;
/// How many finished repairs are remembered, so that their later segments need no room.
const FINISHED: usize = 64;

/// A segment's header and the circumstances of its arrival.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) peer: PeerId,
    pub(super) header: Header,
    pub(super) hops: u8,
    pub(super) at: Duration,
}

impl Arrival {
    /// Names the segment at `offset` of the same repair.
    fn key(&self, offset: u16) -> Key {
        let header = &self.header;
        let context = u64::from(header.channel) << 16 | u64::from(header.epoch);
        let which = match header.generation {
            None => header.layer.into(),
            Some(part) if part.is_recipe => 0x100,
            Some(row) => 0x200 | u64::from(row.number),
        };
        let part = which << 16 | u64::from(offset);
        (
            context << 32 | u64::from(header.sequence),
            part << 32 | u64::from(self.peer.0),
        )
    }

    /// The same generation's row.
    pub(super) fn of_row(mut self, number: u8) -> Self {
        self.header.generation = self.header.generation.map(|generation| Generation {
            is_recipe: false,
            number,
            ..generation
        });
        self
    }

    /// What has the recipe.
    fn head(mut self) -> Self {
        if let Some(generation) = &mut self.header.generation {
            generation.is_recipe = true;
        }
        self
    }
}

struct Held {
    arrival: Arrival,
    /// One bit for each member whose coming wakes this repair.
    waiting: [u64; 4],
    awake: bool,
}

struct Wait {
    content: Content,
    repair: Position,
    member: u8,
}

/// A repair or generation goes by the position of its first segment, which has the recipe.
pub(super) struct Pending {
    segments: Store<Held>,
    by_name: Index,
    waits: Ring<Wait>,
    by_content: Index,
    awake: Vec<Position>,
    finished: [Option<Key>; FINISHED],
}

/// Why a repair cannot rebuild a member.
pub(super) enum Short {
    /// It lacks a segment or other members.
    Waiting,
    Damaged,
}

impl Pending {
    pub(super) fn new(budget: usize) -> Self {
        let segments = budget / BUDGET_PER_SEGMENT;
        let waits = segments * WAITS_PER_SEGMENT;
        let bookkeeping = segments * (Store::<Held>::BYTES_PER_ITEM + size_of::<Position>())
            + waits * size_of::<Wait>()
            + (segments + waits) * Index::BYTES_PER_ITEM;
        Self {
            segments: Store::new(segments, budget - bookkeeping),
            by_name: Index::new(segments),
            waits: Ring::new(waits),
            by_content: Index::new(waits),
            awake: Vec::with_capacity(segments),
            finished: [None; FINISHED],
        }
    }

    pub(super) fn holds(&self, arrival: &Arrival) -> bool {
        self.find(arrival, arrival.header.offset).is_some()
    }

    /// Keeps a segment and wakes its repair. Returns how many unused repairs had to go.
    pub(super) fn insert(&mut self, arrival: Arrival, segment: &Segment) -> u64 {
        let len = segment.payload_len() - segment.header.len();
        let mut evicted = 0;
        while let Some(old) = self.segments.evict_for(len) {
            let unused = self.by_name.remove(old) && self.arrival(old).header.leads();
            evicted += u64::from(unused);
        }
        let held = Held {
            arrival,
            waiting: [0; 4],
            awake: false,
        };
        let (at, bytes) = self.segments.push(held, len);
        segment.write_body(bytes);
        self.by_name.insert(arrival.key(arrival.header.offset), at);
        if let Some(repair) = self.find(&arrival.head(), 0) {
            self.wake(repair);
        }
        evicted
    }

    pub(super) fn remove(&mut self, repair: Position) {
        self.by_name.remove(repair);
    }

    pub(super) fn set_finished(&mut self, arrival: &Arrival, finished: bool) {
        self.finished[Self::finished_slot(arrival)] = finished.then(|| arrival.head().key(0));
    }

    pub(super) fn is_finished(&self, arrival: &Arrival) -> bool {
        self.finished[Self::finished_slot(arrival)] == Some(arrival.head().key(0))
    }

    fn finished_slot(arrival: &Arrival) -> usize {
        (arrival.header.sequence as usize ^ usize::from(arrival.header.layer) << 4) % FINISHED
    }

    pub(super) fn arrival(&self, at: Position) -> Arrival {
        self.segments[at].arrival
    }

    pub(super) fn segment(&self, at: Position) -> Segment<'_> {
        Segment::with_body(self.arrival(at).header, self.segments.bytes(at)).expect("it was parsed")
    }

    /// Whether [`Self::gather`] would have nothing to wait for.
    pub(super) fn covers(&self, arrival: &Arrival, len: usize) -> bool {
        let mut covered = 0;
        while covered < len {
            match self.find(arrival, covered as u16) {
                Some(at) => covered += self.segment(at).xor.len(),
                None => return false,
            }
        }
        true
    }

    /// Joins the segments that cover the XOR's last `len` bytes at the end of `buffer`.
    pub(super) fn gather<'a>(
        &self,
        arrival: &Arrival,
        len: usize,
        buffer: &'a mut [u8],
    ) -> Result<&'a mut [u8], Short> {
        let mut covered = 0;
        while covered < len {
            if covered % SEGMENT_UNIT != 0 {
                return Err(Short::Damaged);
            }
            let at = self.find(arrival, covered as u16);
            let xor = self.segment(at.ok_or(Short::Waiting)?).xor;
            let end = buffer.len() - covered;
            buffer[end - xor.len()..end].copy_from_slice(xor);
            covered += xor.len();
        }
        let start = buffer.len() - covered;
        Ok(&mut buffer[start..])
    }

    /// Has the repair woken when a packet with `content` comes. `member` is below 256.
    pub(super) fn wait(&mut self, repair: Position, member: usize, content: Content) {
        if self.segments[repair].waiting[member / 64] & 1 << (member % 64) != 0 {
            return;
        }
        if self.waits.is_full() {
            let oldest = self.waits.pop();
            self.end_wait(oldest);
        }
        self.segments[repair].waiting[member / 64] |= 1 << (member % 64);
        let at = self.waits.push(Wait {
            content,
            repair,
            member: member as u8,
        });
        self.by_content.insert(content.key(), at);
    }

    pub(super) fn wake_for(&mut self, content: Content) {
        loop {
            let found = (self.by_content.oldest_first(content.key()))
                .find(|&at| self.waits[at].content == content);
            let Some(at) = found else { return };
            self.end_wait(at);
            self.wake(self.waits[at].repair);
        }
    }

    pub(super) fn next_awake(&mut self) -> Option<Position> {
        let repair = self.awake.pop()?;
        self.segments[repair].awake = false;
        Some(repair)
    }

    fn end_wait(&mut self, at: Position) {
        if self.by_content.remove(at) {
            let Wait { repair, member, .. } = self.waits[at];
            self.segments[repair].waiting[usize::from(member / 64)] &= !(1 << (member % 64));
        }
    }

    /// A wait can outlive its repair. Waking the position's next holder does no harm.
    fn wake(&mut self, at: Position) {
        let held = &mut self.segments[at];
        if self.by_name.contains(at) && held.arrival.header.leads() && !held.awake {
            held.awake = true;
            self.awake.push(at);
        }
    }

    pub(super) fn find(&self, arrival: &Arrival, offset: u16) -> Option<Position> {
        let key = arrival.key(offset);
        self.by_name.newest_first(key).find(|&at| {
            let held = &self.segments[at].arrival;
            held.key(held.header.offset) == key
        })
    }
}
