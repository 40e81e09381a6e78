//! Tells the messages of the wire format apart.

use crate::cookie::Cookie;
use crate::heartbeat::Heartbeat;
use crate::load::Load;
use crate::parcel::Parcel;
use crate::repair::Segment;

pub(crate) const VERSION: u8 = 1;
pub(crate) const REPAIR: u8 = 1;
pub(crate) const HEARTBEAT: u8 = 2;
pub(crate) const SEALED: u8 = 3;
pub(crate) const ROW: u8 = 4;
pub(crate) const RECIPE: u8 = 5;
pub(crate) const LOAD: u8 = 6;
pub(crate) const PARCEL: u8 = 7;
pub(crate) const HELLO: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Repair(Segment<'a>),
    Heartbeat(Heartbeat),
    Load(Load),
    Parcel(Parcel<'a>),
    /// Hands a cookie to a peer whose heartbeat lacked one.
    Hello(Cookie),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageError {
    UnknownVersion,
    UnknownType,
    Malformed,
}

impl<'a> Message<'a> {
    /// Reads a UDP payload.
    pub fn parse(payload: &'a [u8]) -> Result<Self, MessageError> {
        match *payload {
            [VERSION, REPAIR | ROW | RECIPE, ..] => Segment::parse(payload).map(Self::Repair),
            [VERSION, HEARTBEAT, ..] => Heartbeat::parse(payload).map(Self::Heartbeat),
            [VERSION, LOAD, ..] => Load::parse(payload).map(Self::Load),
            [VERSION, PARCEL, ..] => Parcel::parse(payload).map(Self::Parcel),
            [VERSION, HELLO, ref rest @ ..] => {
                (rest.len() >= Cookie::LEN).then(|| Self::Hello(Cookie::read(rest)))
            }
            [VERSION, _, ..] => return Err(MessageError::UnknownType),
            [_, _, ..] => return Err(MessageError::UnknownVersion),
            _ => None,
        }
        .ok_or(MessageError::Malformed)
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
