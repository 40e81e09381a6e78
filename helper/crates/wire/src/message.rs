//! Tells the messages of the wire format apart.

use crate::ask::Ask;
use crate::cookie::Cookie;
use crate::heartbeat::Heartbeat;
use crate::kind::{Kind, VERSION};
use crate::load::Load;
use crate::parcel::Parcel;
use crate::repair::Repair;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Repair(Repair<'a>),
    Heartbeat(Heartbeat),
    Load(Load),
    Parcel(Parcel<'a>),
    /// Hands a cookie to a peer whose heartbeat lacked one.
    Hello(Cookie),
    Ask(Ask),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageError {
    UnknownVersion,
    UnknownType,
    Malformed,
}

impl<'a> Message<'a> {
    /// Reads what follows the cookie. Only a code can tell whether a repair is well formed.
    #[inline(always)]
    pub fn parse(payload: &'a [u8]) -> Result<Self, MessageError> {
        let (&[version, kind], rest) =
            payload.split_first_chunk().ok_or(MessageError::Malformed)?;
        match Kind::of(kind) {
            _ if version != VERSION => return Err(MessageError::UnknownVersion),
            None => Repair::new(payload, &[], &[]).map(Self::Repair),
            Some(Kind::Heartbeat) => Heartbeat::parse(payload).map(Self::Heartbeat),
            Some(Kind::Ask) => Ask::parse(payload).map(Self::Ask),
            Some(Kind::Load) => Load::parse(payload).map(Self::Load),
            Some(Kind::Parcel) => Parcel::parse(payload).map(Self::Parcel),
            Some(Kind::Hello) => {
                (rest.len() >= Cookie::LEN).then(|| Self::Hello(Cookie::read(rest)))
            }
            Some(Kind::Sealed) => return Err(MessageError::UnknownType),
        }
        .ok_or(MessageError::Malformed)
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Repair(repair) => repair.payload_len(),
            Self::Heartbeat(_) => Heartbeat::LEN,
            Self::Ask(_) => Ask::LEN,
            Self::Load(_) => Load::LEN,
            Self::Parcel(parcel) => Parcel::HEADER_LEN + parcel.bytes.len(),
            Self::Hello(_) => 2 + Cookie::LEN,
        }
    }

    pub(crate) fn write(&self, out: &mut [u8]) {
        let out = &mut out[..self.len()];
        match self {
            Self::Repair(repair) => repair.write(out),
            Self::Heartbeat(heartbeat) => out.copy_from_slice(&heartbeat.to_bytes()),
            Self::Ask(ask) => ask.write(out),
            Self::Load(load) => load.write(out),
            Self::Parcel(parcel) => parcel.write(out),
            Self::Hello(cookie) => {
                out[..2].copy_from_slice(&Kind::Hello.head());
                cookie.write(&mut out[2..]);
            }
        }
    }
}

impl MessageError {
    /// The name under which a drop for this cause is counted.
    pub fn reason(self) -> &'static str {
        match self {
            Self::UnknownVersion => "unknown_version",
            Self::UnknownType => "unknown_type",
            Self::Malformed => "malformed_message",
        }
    }
}
