//! Keeps out whoever cannot see the path: each message must carry a cookie that its receiver gave.
//!
//! A cookie follows from a secret and its number, so all workers and all helpers of a rack know the
//! same ones. It lasts until later ones are in use, not for a set time: a switch whose controller
//! is down cannot take a new one.

use maelstrom_codec::{Cookie, Heartbeat, Key, Message};
use std::net::IpAddr;

const RENEWAL_MS: u64 = 60_000;
/// That of the cookie which follows from a shared key, for a sender that hears nothing.
const KEYED: u32 = 0;

pub struct Cookies {
    secret: Key,
    /// The peer's address and ours.
    ends: [IpAddr; 2],
    /// A shared key's cookies, from the peer and to it.
    keyed: Option<[Cookie; 2]>,
    /// A switch's repairs may be far behind its helper's messages.
    in_repairs: InUse,
    in_others: InUse,
    /// What the peer last gave us.
    given: Option<Cookie>,
}

/// The last two that were accepted, newest first. They outlast a change of secret.
#[derive(Default)]
struct InUse([Option<Cookie>; 2]);

impl InUse {
    fn newest(&self) -> u32 {
        let numbers = self.0.iter().flatten().map(|cookie| cookie.number);
        numbers.max().unwrap_or(0)
    }

    fn has(&self, cookie: Cookie) -> bool {
        self.0.contains(&Some(cookie))
    }

    fn add(&mut self, cookie: Cookie) {
        if !self.has(cookie) && cookie.number >= self.newest() {
            self.0 = [Some(cookie), self.0[0]];
        }
    }
}

impl Cookies {
    pub fn new(secret: Key, key: Option<&Key>, peer: IpAddr, own: IpAddr) -> Self {
        Self {
            secret,
            ends: [peer, own],
            keyed: key.map(|key| [[peer, own], [own, peer]].map(|ends| key.cookie(ends, KEYED))),
            in_repairs: InUse::default(),
            in_others: InUse::default(),
            given: None,
        }
    }

    /// Takes new settings. Between the same two addresses, what is in use stays so.
    pub fn replace(&mut self, new: Self) {
        let old = std::mem::replace(self, new);
        if old.ends == self.ends {
            (self.in_repairs, self.in_others) = (old.in_repairs, old.in_others);
            self.given = old.given;
        }
    }

    /// The one to hand out, at this many milliseconds since 1970. The clock may have been set back.
    pub fn to_give(&self, stamp: u64) -> Cookie {
        let number = (KEYED + 1 + (stamp / RENEWAL_MS) as u32).max(self.in_others.newest());
        self.secret.cookie(self.ends, number)
    }

    /// The one to put into our messages. A `deaf` sender would not hear of a new one.
    pub fn to_send(&self, deaf: bool) -> Option<Cookie> {
        let keyed = self.keyed.filter(|_| deaf).map(|[_, outward]| outward);
        keyed.or(self.given)
    }

    pub fn admits(&mut self, cookie: Cookie, message: &Message) -> bool {
        if self.keyed.is_some_and(|[inward, _]| inward == cookie) {
            return true;
        }
        let in_use = match message {
            Message::Repair(_) => &mut self.in_repairs,
            _ => &mut self.in_others,
        };
        let admitted = in_use.has(cookie)
            || (cookie.number >= in_use.newest().saturating_sub(1)
                && cookie == self.secret.cookie(self.ends, cookie.number));
        if admitted {
            in_use.add(cookie);
        }
        admitted
    }

    pub fn take(&mut self, given: Cookie) {
        self.given = Some(given);
    }

    /// For a heartbeat that was admitted with `cookie`.
    pub fn hear(&mut self, heartbeat: &Heartbeat, cookie: Cookie) {
        self.take(heartbeat.cookie);
        // Unless its controller is down, the peer's repairs keep up, even if it has sent none.
        if !heartbeat.sent_unknown && cookie.number != KEYED {
            self.in_repairs.add(cookie);
        }
    }
}
