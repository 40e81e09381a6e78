//! Authenticates a message with a key that two edges share.

use std::fmt;
use std::net::IpAddr;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::cookie::Cookie;
use crate::kind::Kind;

const HEAD: usize = 8;
const TAG: usize = 16;

#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

/// A message whose seal holds.
pub struct Opened<'a> {
    /// Milliseconds since 1970, on the sender's clock.
    pub stamp: u64,
    pub message: &'a [u8],
}

impl Key {
    /// What a seal puts in front of a message.
    pub const HEAD_LEN: usize = HEAD;
    /// What a seal adds to a message.
    pub const OVERHEAD: usize = HEAD + TAG;

    pub fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// The cookie with this number for messages between these ends: source, then destination.
    pub fn cookie(&self, ends: [IpAddr; 2], number: u32) -> Cookie {
        // No seal covers so few bytes.
        let digest = self.mac(ends, &number.to_be_bytes()).finalize().into_bytes();
        let value = u64::from_be_bytes(*digest.first_chunk().expect("it has 32 bytes"));
        Cookie { number, value }
    }

    #[inline]
    pub fn is_sealed(payload: &[u8]) -> bool {
        payload.starts_with(&Kind::Sealed.head())
    }

    /// Fills a UDP payload with the message that `write` makes, and a seal around it.
    pub(crate) fn seal(
        &self,
        ends: [IpAddr; 2],
        stamp: u64,
        payload: &mut [u8],
        write: impl FnOnce(&mut [u8]),
    ) {
        let (covered, tag) = payload.split_at_mut(payload.len() - TAG);
        covered[..HEAD].copy_from_slice(&stamp.to_be_bytes());
        covered[..2].copy_from_slice(&Kind::Sealed.head());
        write(&mut covered[HEAD..]);
        tag.copy_from_slice(&self.mac(ends, covered).finalize().into_bytes()[..TAG]);
    }

    pub fn open<'a>(&self, ends: [IpAddr; 2], payload: &'a [u8]) -> Option<Opened<'a>> {
        let (covered, tag) = payload.split_last_chunk::<TAG>()?;
        let (head, message) = covered.split_first_chunk::<HEAD>()?;
        let mac = self.mac(ends, covered);
        mac.verify_truncated_left(tag).ok()?;
        Some(Opened { stamp: u64::from_be_bytes(*head) & (u64::MAX >> 16), message })
    }

    /// With the addresses covered, a message cannot be turned back on its sender.
    fn mac(&self, ends: [IpAddr; 2], covered: &[u8]) -> Hmac<Sha256> {
        let mut mac = self.0.clone();
        for end in ends {
            match end {
                IpAddr::V4(address) => mac.update(&address.octets()),
                IpAddr::V6(address) => mac.update(&address.octets()),
            }
        }
        mac.chain_update(covered)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
}
