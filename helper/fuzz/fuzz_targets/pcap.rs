//! The input is a capture file. Either command may refuse it, but neither may crash.
#![no_main]

use maelstrom_pcap::{Output, Reader, protect, recover};
use std::io::Cursor;
use std::path::Path;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let name = Path::new("input");
    let reader = || Reader::new(name, Cursor::new(input.to_vec())).unwrap();
    let mut output = Output::create(Path::new("/dev/null"), name).unwrap();
    let _ = protect::run(&mut reader(), &mut output, "xor:8:1,19,41".parse().unwrap(), false, 1500);
    let _ = recover::run(&mut reader(), &mut output);
});
