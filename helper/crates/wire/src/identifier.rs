//! The 64 bits that name a packet in a recipe.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identifier {
    /// The IP length, header included.
    pub length: u16,
    pub crc16: u16,
    pub crc32: u32,
}

impl Identifier {
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.length) << 48 | u64::from(self.crc16) << 32 | u64::from(self.crc32)
    }
}
