//! The framing on the link to a switch, as `docs/helper.md` gives it.

use maelstrom_model::port::{Side, Tick, Via};

pub const LEN: usize = 16;
pub const ETHER_TYPE: u16 = 0x88B5;
/// The switch ignores them. They are valid so that nothing on the way discards the frame.
const MACS: [u8; 12] = [2, 0x6D, 0, 0, 0, 1, 2, 0x6D, 0, 0, 0, 2];

const FRAME: u8 = 1;
const DIVERTED: u8 = 2;
const CARRIER: u8 = 3;
const TICK: u8 = 4;
const RELAYED: u8 = 6;

pub enum FromSwitch<'a> {
    Frame(Side, Via, &'a [u8]),
    Carrier { length: usize },
}

#[inline]
pub fn parse(frame: &[u8]) -> Option<FromSwitch<'_>> {
    let (shim, body) = frame.split_first_chunk::<LEN>()?;
    if shim[12..14] != ETHER_TYPE.to_be_bytes() {
        return None;
    }
    let side = [Side::Lan, Side::Wan].get(usize::from(shim[15]));
    match shim[14] {
        FRAME => Some(FromSwitch::Frame(*side?, Via::Tap, body)),
        DIVERTED => Some(FromSwitch::Frame(*side?, Via::Diversion, body)),
        RELAYED => Some(FromSwitch::Frame(*side?, Via::Relay, body)),
        CARRIER => {
            Some(FromSwitch::Carrier { length: u16::from_be_bytes(*body.first_chunk()?).into() })
        }
        _ => None,
    }
}

/// Appends the shim of a frame that the switch is to send out on `side`.
pub fn write_frame(side: Side, out: &mut Vec<u8>) {
    write(FRAME, side, out);
}

/// Appends a frame that came in on `side`, for the helper at the switch's `port`.
pub fn write_relayed(port: u16, side: Side, frame: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    write(RELAYED, side, out);
    out[start + 4..start + 6].copy_from_slice(&port.to_be_bytes());
    out.extend_from_slice(frame);
}

/// With addresses of its own, as a device may have overwritten those of the request.
pub fn write_carrier(request: &[u8], length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&MACS);
    out.extend_from_slice(&request[MACS.len()..]);
    out.resize(out.len() + length.saturating_sub(request.len()), 0);
}

pub fn write_tick(tick: &Tick, tick_bytes: usize, out: &mut Vec<u8>) {
    let end = out.len() + tick_bytes;
    write(TICK, Side::Lan, out);
    out.extend_from_slice(&tick.channel.to_be_bytes());
    out.extend_from_slice(&tick.credit.to_be_bytes());
    out.extend(tick.bins.iter().flat_map(|bin| bin.to_be_bytes()));
    out.resize(end.max(out.len()), 0);
}

fn write(kind: u8, side: Side, out: &mut Vec<u8>) {
    out.extend_from_slice(&MACS);
    out.extend_from_slice(&ETHER_TYPE.to_be_bytes());
    out.extend_from_slice(&[kind, side as u8]);
}
