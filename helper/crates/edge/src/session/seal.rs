//! Lets a peer's messages in: with a shared key, only those that are sealed and fresh.

use maelstrom_model::plan::Contact;
use maelstrom_wire::{Key, Message};

/// In milliseconds. Nothing older could be of use, since no packet is revived that late.
const FRESH: u64 = 3000;

#[derive(Default)]
pub struct Seal {
    newest: u64,
    /// A sealed heartbeat has said that a switch makes the peer's repairs.
    repairs_unsealed: bool,
}

impl Seal {
    /// `stamp` is our own clock. The error is the reason for the drop.
    #[inline(always)]
    pub fn open<'a>(
        &mut self,
        contact: &Contact,
        payload: &'a [u8],
        stamp: impl FnOnce() -> u64,
    ) -> Result<Message<'a>, &'static str> {
        let parse = |bytes| Message::parse(bytes).map_err(|error| error.reason());
        let key = match (&contact.key, Key::is_sealed(payload)) {
            (Some(key), true) => key,
            (None, true) => return Err("bad_seal"),
            (None, false) => return parse(payload),
            (Some(_), false) => {
                return match parse(payload)? {
                    repair @ Message::Repair(_) if self.repairs_unsealed => Ok(repair),
                    _ => Err("unsealed"),
                };
            }
        };
        let opened = key.open(contact.ends, payload).ok_or("bad_seal")?;
        if opened.stamp + FRESH >= self.newest {
            self.newest = self.newest.max(opened.stamp);
        } else if opened.stamp.abs_diff(stamp()) < FRESH {
            // The peer's clock was ahead, and has been set right.
            self.newest = opened.stamp;
        } else {
            return Err("replayed");
        }
        let message = parse(opened.message)?;
        if let Message::Heartbeat(heartbeat) = &message {
            self.repairs_unsealed = heartbeat.unsealed;
        }
        Ok(message)
    }
}
