//! The kernel diverts frames only while a lease holds, which frames to their interface renew or end.

use maelstrom_model::port::Diverted;
use maelstrom_sys::Sender;
use std::time::Duration;

/// A dead helper's traffic is lost until its leases lapse. Order is kept by default, so the shards'
/// are short.
const OF_ROLES: Terms =
    Terms { renewal: Duration::from_millis(100), renew: [0x88, 0xB5], end: [0x88, 0xB6] };
const OF_SHARDS: Terms =
    Terms { renewal: Duration::from_millis(30), renew: [0x88, 0xB7], end: [0x88, 0xB8] };
/// Well after the shards' leases have lapsed, and before a rack gives the shards to others.
const FORFEIT: Duration = Duration::from_millis(400);

struct Terms {
    renewal: Duration,
    /// EtherTypes.
    renew: [u8; 2],
    end: [u8; 2],
}

/// Leases of one kind. Each is named by the last two bytes of its frames' source address.
#[derive(Default)]
struct Held {
    names: Vec<[u8; 2]>,
    due: Duration,
}

impl Held {
    fn keep(
        &mut self,
        wanted: &[[u8; 2]],
        terms: &Terms,
        sender: &mut Sender,
        now: Duration,
    ) -> Duration {
        if self.names != wanted || now >= self.due {
            let ended = self.names.iter().filter(|name| !wanted.contains(name));
            let ended = ended.map(|name| (name, terms.end));
            for (name, kind) in ended.chain(wanted.iter().map(|name| (name, terms.renew))) {
                let mut frame = [2; 60];
                frame[10..14].copy_from_slice([*name, kind].as_flattened());
                sender.push(&frame);
            }
            sender.flush();
            wanted.clone_into(&mut self.names);
            self.due = if wanted.is_empty() { Duration::MAX } else { now + terms.renewal };
        }
        self.due
    }
}

pub struct Leases {
    sender: Sender,
    /// Only the first worker holds the roles' lease.
    roles: Option<Held>,
    shards: Held,
    /// When a shard was last wanted.
    wanted_at: Duration,
}

impl Leases {
    pub fn new(sender: Sender, for_roles: bool) -> Self {
        // The last helper's may still hold.
        let roles = for_roles.then(|| Held { names: vec![[0; 2]], due: Duration::ZERO });
        Self { sender, roles, shards: Held::default(), wanted_at: Duration::ZERO }
    }

    /// From then on, only another helper's lease can have diverted a frame.
    pub fn forfeited_at(&self) -> Duration {
        self.wanted_at + FORFEIT
    }

    /// Whether shards are still taken for leased that the helper has been too long away to renew.
    pub fn have_lapsed(&self, now: Duration) -> bool {
        !self.shards.names.is_empty() && now > self.forfeited_at()
    }

    /// Returns when to call again.
    pub fn keep(&mut self, wanted: Diverted, now: Duration) -> Duration {
        if !wanted.shards.is_empty() {
            self.wanted_at = now;
        }
        let roles = &[[0; 2]][..wanted.for_roles.into()];
        let due =
            self.roles.as_mut().map(|held| held.keep(roles, &OF_ROLES, &mut self.sender, now));
        (self.shards.keep(wanted.shards, &OF_SHARDS, &mut self.sender, now))
            .min(due.unwrap_or(Duration::MAX))
    }
}

impl Drop for Leases {
    /// A rule that comes back soon must not find one still holding.
    fn drop(&mut self) {
        self.keep(Diverted::default(), Duration::ZERO);
    }
}
