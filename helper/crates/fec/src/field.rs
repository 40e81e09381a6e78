//! Single elements of GF(2^8), modulo x^8 + x^4 + x^3 + x^2 + 1.

/// The powers of x, twice over, and the logarithms.
const TABLES: ([u8; 510], [u8; 256]) = {
    let (mut powers, mut logarithms) = ([0; 510], [0; 256]);
    let (mut power, mut at) = (1u16, 0);
    while at < 255 {
        (powers[at], powers[at + 255]) = (power as u8, power as u8);
        logarithms[power as usize] = at as u8;
        power = (power << 1) ^ ((power >> 7) * 0x11d);
        at += 1;
    }
    (powers, logarithms)
};
static POWERS: [u8; 510] = TABLES.0;
static LOGARITHMS: [u8; 256] = TABLES.1;

pub(crate) const fn multiply(a: u8, b: u8) -> u8 {
    match (a, b) {
        (0, _) | (_, 0) => 0,
        _ => POWERS[LOGARITHMS[a as usize] as usize + LOGARITHMS[b as usize] as usize],
    }
}

/// `a` must not be zero.
pub(crate) fn inverse(a: u8) -> u8 {
    POWERS[255 - usize::from(LOGARITHMS[usize::from(a)])]
}

/// An element that is never zero, and seems to have nothing to do with those for other `bits`.
pub(crate) fn scatter(mut bits: u32) -> u8 {
    for _ in 0..2 {
        bits = (bits ^ bits >> 16).wrapping_mul(0x045d_9f3b);
    }
    1 + ((bits ^ bits >> 16) % 255) as u8
}
