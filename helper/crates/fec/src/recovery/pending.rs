//! Repair segments that cannot be used yet, and the packets that they wait for.

use maelstrom_wire::Repair;

use super::index::{Index, Key};
use super::member::{Content, Origin};
use super::ring::{Position, Ring, Store};

/// A code numbers the parts of a repair as it likes, below 2^24. The recipe begins in this one.
pub(crate) const HEAD: u32 = 0;

/// The budget holds one segment per this many bytes.
const BUDGET_PER_SEGMENT: usize = 1024;
const WAITS_PER_SEGMENT: usize = 4;
/// How many finished repairs are remembered, so that their later segments need no room.
const FINISHED: usize = 64;

/// Names one part of a repair.
fn key(origin: &Origin, part: u32) -> Key {
    let context = u64::from(origin.channel) << 16 | u64::from(origin.epoch);
    let which = u32::from(origin.code) << 28 | u32::from(origin.layer) << 24 | part;
    (context << 32 | u64::from(origin.sequence), u64::from(which) << 32 | u64::from(origin.peer.0))
}

struct Held {
    origin: Origin,
    part: u32,
    /// One bit for each member whose coming wakes this repair.
    waiting: [u64; 4],
    awake: bool,
}

struct Wait {
    content: Content,
    repair: Position,
    member: u8,
}

/// A repair goes by the position of its head.
pub(crate) struct Pending {
    segments: Store<Held>,
    by_name: Index,
    waits: Ring<Wait>,
    by_content: Index,
    awake: Vec<Position>,
    finished: [Option<Key>; FINISHED],
}

/// Why a repair cannot rebuild a member.
pub(crate) enum Short {
    /// It lacks a segment or other members.
    Waiting,
    Damaged,
}

impl Pending {
    pub(crate) fn new(budget: usize) -> Self {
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

    /// Keeps a datagram and wakes its repair. Returns how many unused repairs had to go.
    pub(crate) fn insert(&mut self, origin: Origin, part: u32, repair: &Repair) -> u64 {
        let (len, mut evicted) = (repair.payload_len(), 0);
        while let Some(old) = self.segments.evict_for(len) {
            evicted += u64::from(self.by_name.remove(old) && self.segments[old].part == HEAD);
        }
        let held = Held { origin, part, waiting: [0; 4], awake: false };
        repair.write(self.segments.reserved());
        let at = self.segments.push(held);
        self.by_name.insert(key(&origin, part), at);
        if let Some(head) = self.find(&origin, HEAD) {
            self.wake(head);
        }
        evicted
    }

    pub(crate) fn remove(&mut self, repair: Position) {
        self.by_name.remove(repair);
    }

    pub(crate) fn set_finished(&mut self, origin: &Origin, finished: bool) {
        self.finished[Self::finished_slot(origin)] = finished.then(|| key(origin, HEAD));
    }

    pub(crate) fn is_finished(&self, origin: &Origin) -> bool {
        self.finished[Self::finished_slot(origin)] == Some(key(origin, HEAD))
    }

    fn finished_slot(origin: &Origin) -> usize {
        (origin.sequence as usize ^ usize::from(origin.layer) << 4) % FINISHED
    }

    pub(crate) fn origin(&self, at: Position) -> Origin {
        self.segments[at].origin
    }

    pub(crate) fn bytes(&self, at: Position) -> &[u8] {
        self.segments.bytes(at)
    }

    /// Has the repair woken when a packet with `content` comes. `member` is below 256.
    pub(crate) fn wait(&mut self, repair: Position, member: usize, content: Content) {
        if self.segments[repair].waiting[member / 64] & 1 << (member % 64) != 0 {
            return;
        }
        if self.waits.is_full() {
            let oldest = self.waits.pop();
            self.end_wait(oldest);
        }
        self.segments[repair].waiting[member / 64] |= 1 << (member % 64);
        let at = self.waits.push(Wait { content, repair, member: member as u8 });
        self.by_content.insert(content.key(), at);
    }

    #[inline]
    pub(crate) fn wake_for(&mut self, content: Content) {
        loop {
            let found = (self.by_content.oldest_first(content.key()))
                .find(|&at| self.waits[at].content == content);
            let Some(at) = found else { return };
            self.end_wait(at);
            self.wake(self.waits[at].repair);
        }
    }

    pub(crate) fn next_awake(&mut self) -> Option<Position> {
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
        if self.by_name.contains(at) && held.part == HEAD && !held.awake {
            held.awake = true;
            self.awake.push(at);
        }
    }

    pub(crate) fn find(&self, origin: &Origin, part: u32) -> Option<Position> {
        let wanted = key(origin, part);
        (self.by_name.newest_first(wanted))
            .find(|&at| key(&self.segments[at].origin, self.segments[at].part) == wanted)
    }
}
