//! An Ethernet device that one of DPDK's drivers runs.

use crate::ffi::{self, Opaque, Strings, checked};
use anyhow::{Context, Result};
use std::io;

/// It stays open until the process ends.
pub struct Device(ffi::Device);

impl Device {
    pub fn open(name: &str) -> Result<Self> {
        let mut device = ffi::Device { pool: std::ptr::null_mut(), id: 0 };
        let mut strings = Strings::default();
        // SAFETY: both pointers outlive the call.
        checked(unsafe { ffi::glue_device_open(strings.one(name)?, &mut device) }).with_context(
            || format!("cannot open DPDK device {name} (name it with -a or --vdev behind `--`)"),
        )?;
        Ok(Self(device))
    }

    /// Hands one burst of frames to `handle`, and returns how many.
    pub fn receive<F: FnMut(&[u8])>(&mut self, mut handle: F) -> usize {
        unsafe extern "C" fn each<F: FnMut(&[u8])>(handle: Opaque, bytes: *const u8, length: u32) {
            // SAFETY: `handle` is the closure below, and the frame is freed only after this call.
            unsafe { (*handle.cast::<F>())(std::slice::from_raw_parts(bytes, length as usize)) }
        }
        // SAFETY: the device is open, and `each` is instantiated for this very closure.
        unsafe { ffi::glue_device_receive(&self.0, each::<F>, (&raw mut handle).cast()) as usize }
    }

    /// Fails with `WouldBlock` while the device has no room.
    pub fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        // SAFETY: the device is open, and the glue copies the frame.
        checked(unsafe { ffi::glue_device_send(&self.0, frame.as_ptr(), frame.len() as u32) })
    }

    /// Frames that arrived while the receive ring was full.
    pub fn missed(&self) -> u64 {
        // SAFETY: the device is open.
        unsafe { ffi::glue_device_missed(&self.0) }
    }
}
