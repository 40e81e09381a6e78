//! The two loops that touch every byte, compiled once per vector width and chosen at run time.
//!
//! Other architectures use their baseline, which on AArch64 includes NEON.
#![allow(unsafe_code)]

macro_rules! vectorised {
    ($(#[$doc:meta])* fn $name:ident($to:ident, $from:ident) $body:block) => {
        $(#[$doc])*
        pub(crate) fn $name(to: &mut [u8], from: &[u8]) {
            #[inline(always)]
            fn portable($to: &mut [u8], $from: &[u8]) $body

            assert_eq!(to.len(), from.len());
            #[cfg(target_arch = "x86_64")]
            {
                #[target_feature(enable = "avx512bw")]
                fn avx512(to: &mut [u8], from: &[u8]) {
                    portable(to, from)
                }
                #[target_feature(enable = "avx2")]
                fn avx2(to: &mut [u8], from: &[u8]) {
                    portable(to, from)
                }
                if is_x86_feature_detected!("avx512bw") {
                    // SAFETY: the processor has the one feature that the function needs.
                    return unsafe { avx512(to, from) };
                }
                if is_x86_feature_detected!("avx2") {
                    // SAFETY: as above.
                    return unsafe { avx2(to, from) };
                }
            }
            portable(to, from)
        }
    };
}

vectorised! {
    /// XORs `from` into `to`.
    fn xor(to, from) {
        for (to, from) in to.iter_mut().zip(from) {
            *to ^= from;
        }
    }
}

vectorised! {
    /// Copies an even number of bytes, swapping the two of every pair.
    fn swap_pairs(to, from) {
        for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
            *to = u16::from_le_bytes(*from).to_be_bytes();
        }
    }
}
