//! The sliding window as one of the codes.

use maelstrom_wire::Repair;

use super::decode::Solver;
use super::encode::Encoder;
use super::message::{Datagram, SLIDE};
use super::parameters::Slide;
use crate::scheme::{CodeError, Encode, EncoderConfig, Outline, Scheme, Solve};

impl Scheme for Slide {
    const SPELLING: &str = "slide:WINDOW:SHARE:EXTRA (such as slide:100ms:2%:6)";
    const TYPES: &[u8] = &[SLIDE];

    fn parse(words: &[&str]) -> Option<Result<Self, CodeError>> {
        let ["slide", window, share, extra] = words else {
            return None;
        };
        Some(Self::read(window, share, extra))
    }

    fn reach(&self) -> u32 {
        Self::SPAN as u32
    }

    fn encoder(self, config: EncoderConfig) -> Box<dyn Encode> {
        Box::new(Encoder::new(self, config))
    }

    fn solver() -> Box<dyn Solve> {
        Box::<Solver>::default()
    }

    fn outline(repair: &Repair) -> Option<Outline> {
        let Datagram { header, count, .. } = Datagram::parse(repair)?;
        let row = (header.span > 0 && header.column == 0).then_some(header.row);
        Some(Outline { named: header.fresh.into(), span: count as u32, row, is_layered: false })
    }
}
