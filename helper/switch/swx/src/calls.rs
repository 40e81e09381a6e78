//! The functions that a pipeline's `hash` instructions call.
//!
//! DPDK gives each the address and the length of some fields, which nothing else touches meanwhile.

use crate::ffi::Hash;
use crate::rows::Rows;
use crate::{adapt, fuse, hash};
use std::cell::Cell;
use std::slice;

pub const FUNCTIONS: [(&str, Hash); 7] = [
    (adapt::CRC16, crc16),
    (adapt::CRC32, crc32),
    (fuse::SELECT, select),
    (fuse::SKIP, skip),
    (fuse::LOAD, load),
    (fuse::STORE, store),
    (fuse::XOR, xor),
];

thread_local! {
    /// DPDK hands a function no context.
    static ROWS: Cell<*mut Rows> = const { Cell::new(std::ptr::null_mut()) };
}

/// A pipeline must run within this.
pub fn lending<T>(rows: &mut Rows, run: impl FnOnce() -> T) -> T {
    ROWS.set(rows);
    let result = run();
    ROWS.set(std::ptr::null_mut());
    result
}

fn on_rows(work: impl FnOnce(&mut Rows)) -> u32 {
    // SAFETY: the pointer is null unless `lending` holds the only borrow, and no call nests.
    work(unsafe { ROWS.get().as_mut() }.expect("the rows are lent"));
    0
}

unsafe extern "C" fn crc16(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: see the top of the file.
    hash::crc16(unsafe { slice::from_raw_parts(bytes, length as usize) })
}

unsafe extern "C" fn crc32(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: as above.
    hash::crc32(unsafe { slice::from_raw_parts(bytes, length as usize) })
}

/// # Safety
/// It must be a field of the metadata, where `adapt` leaves a whole word to read.
unsafe fn number(bytes: *mut u8, length: u32) -> usize {
    // SAFETY: the caller's promise.
    let word = u64::from_le(unsafe { bytes.cast::<u64>().read_unaligned() });
    (word & (u64::MAX >> (64 - 8 * length))) as usize
}

unsafe extern "C" fn select(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: `fuse` gives it a field of the metadata.
    on_rows(|rows| rows.select(unsafe { number(bytes, length) }))
}

unsafe extern "C" fn skip(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: as above.
    on_rows(|rows| rows.skip(unsafe { number(bytes, length) }))
}

unsafe extern "C" fn load(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: see the top of the file. DPDK's pointer is `const` in name only.
    on_rows(|rows| rows.load(unsafe { slice::from_raw_parts_mut(bytes, length as usize) }))
}

unsafe extern "C" fn store(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: see the top of the file.
    on_rows(|rows| rows.store(unsafe { slice::from_raw_parts(bytes, length as usize) }))
}

unsafe extern "C" fn xor(bytes: *mut u8, length: u32, _seed: u32) -> u32 {
    // SAFETY: as above.
    on_rows(|rows| rows.xor(unsafe { slice::from_raw_parts(bytes, length as usize) }))
}
