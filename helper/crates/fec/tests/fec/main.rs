//! The tests of the codes and the wire format, in one program to keep the build short. All randomness is seeded.

mod blocks;
mod decoding;
mod encoding;
mod formats;
mod memory;
mod properties;
mod rates;
mod support;
mod twins;
mod vectors;
mod watching;
