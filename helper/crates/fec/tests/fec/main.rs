//! The tests of the codes and the wire format, in one program to keep the build short. All randomness is seeded.

mod asking;
mod blocks;
mod decoding;
mod encoding;
mod formats;
mod memory;
mod properties;
mod rates;
mod sliding;
mod support;
mod tallies;
mod twins;
mod vectors;
mod watching;
