//! The one thing that the link reads in a frame.

const ICMPV6: u8 = 58;

/// ARP, or a neighbour solicitation or advertisement. Losing one would stall every flow for a
/// second, which a point-to-point circuit, having no neighbours to resolve, never does.
pub fn resolves_neighbour(frame: &[u8]) -> bool {
    match frame.get(12..) {
        Some([0x08, 0x06, ..]) => true,
        Some([0x86, 0xdd, ip @ ..]) => {
            ip.get(6) == Some(&ICMPV6) && matches!(ip.get(40), Some(135 | 136))
        }
        _ => false,
    }
}
