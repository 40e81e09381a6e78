//! Keeps out whoever cannot see the path: each message must carry a cookie that its receiver gave.
//!
//! A cookie follows from a secret and its number, so all workers and all helpers of a rack know the
//! same ones. It lasts until later ones are in use, not for a set time: a switch whose controller
//! is down cannot take a new one.

use maelstrom_model::plan::Contact;
use maelstrom_wire::{Cookie, Heartbeat, Key, Message};

const RENEWAL_MS: u64 = 60_000;

/// Those that one peer uses. A switch's repairs may be far behind its helper's messages.
#[derive(Default)]
pub struct Cookies {
    in_repairs: InUse,
    in_others: InUse,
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
    /// The one to hand out, at this many milliseconds since 1970. The clock may have been set back.
    pub fn to_give(&self, secret: &Key, contact: &Contact, stamp: u64) -> Cookie {
        let number = Cookie::KEYED + 1 + (stamp / RENEWAL_MS) as u32;
        secret.cookie(contact.ends, number.max(self.in_others.newest()))
    }

    pub fn admits(
        &mut self,
        secret: &Key,
        contact: &Contact,
        cookie: Cookie,
        message: &Message,
    ) -> bool {
        if contact.keyed.is_some_and(|[inward, _]| inward == cookie) {
            return true;
        }
        let in_use = match message {
            Message::Repair(_) => &mut self.in_repairs,
            _ => &mut self.in_others,
        };
        let admitted = in_use.has(cookie)
            || (cookie.number >= in_use.newest().saturating_sub(1)
                && cookie == secret.cookie(contact.ends, cookie.number));
        if admitted {
            in_use.add(cookie);
        }
        admitted
    }

    /// For a heartbeat that was admitted with `cookie`.
    pub fn hear(&mut self, heartbeat: &Heartbeat, cookie: Cookie) {
        // Unless its controller is down, the peer's repairs keep up, even if it has sent none.
        if !heartbeat.sent_unknown && cookie.number != Cookie::KEYED {
            self.in_repairs.add(cookie);
        }
    }
}
