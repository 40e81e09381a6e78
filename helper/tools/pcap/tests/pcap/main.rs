//! Runs the program on files that the tests write and read by themselves.

mod errors;
mod files;
mod round_trips;
mod streams;
