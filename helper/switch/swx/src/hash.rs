//! The switch's `CRC16_CUSTOM` and `CRC32_CUSTOM`: polynomials 0x8005 and 0x04C11DB7, reflected,
//! from zero and without a final XOR, over 16-bit words whose low byte comes first.

use crc_fast::CrcAlgorithm;

/// More than the longest header.
const LONGEST: usize = 256;

fn swapped<'a>(header: &[u8], buffer: &'a mut [u8; LONGEST]) -> &'a mut [u8] {
    let bytes = &mut buffer[..header.len()];
    bytes.copy_from_slice(header);
    for pair in bytes.as_chunks_mut::<2>().0 {
        *pair = u16::from_be_bytes(*pair).to_le_bytes();
    }
    bytes
}

pub fn crc16(header: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc16Arc, swapped(header, &mut [0; LONGEST])) as u32
}

pub fn crc32(header: &[u8]) -> u32 {
    // Ethernet's CRC starts from all ones, which is the same as inverting the first four bytes.
    // Its one-shot form is several times faster on short inputs than a digest that starts from 0.
    let mut buffer = [0; LONGEST];
    let length = swapped(header, &mut buffer).len();
    let padding = 4usize.saturating_sub(length);
    buffer[..length + padding].rotate_right(padding);
    for byte in &mut buffer[..4] {
        *byte = !*byte;
    }
    !crc_fast::crc32_iso_hdlc(&buffer[..length + padding])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_give_the_check_values() {
        // `123456789` behind a zero, with its pairs swapped.
        let input = b"1\x0032547698";
        assert_eq!((crc16(input), crc32(input)), (0xBB3D, 0x2DFD_2D88));
    }

    #[test]
    fn zeros_in_front_change_nothing() {
        assert_eq!(crc32(b"ab"), crc32(b"\0\0\0\0ab"));
    }
}
