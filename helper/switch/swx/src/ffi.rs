//! DPDK's public functions, and those of `glue.c`.

use anyhow::{Context, Result};
use std::ffi::{CString, c_char, c_int, c_void};
use std::io;

pub type Opaque = *mut c_void;
pub type Text = *const c_char;
pub type Hash = unsafe extern "C" fn(*mut u8, u32, u32) -> u32;
pub type EachFrame = unsafe extern "C" fn(Opaque, *const u8, u32);

#[repr(C)]
pub struct Exchange {
    pub buffer: *mut u8,
    pub offset: u32,
    pub length: u32,
    pub state: u32,
    pub thread: Opaque,
}

#[repr(C)]
pub struct Device {
    pub pool: Opaque,
    pub id: u16,
}

unsafe extern "C" {
    pub fn rte_eal_init(count: c_int, arguments: *mut *mut c_char) -> c_int;

    pub fn rte_swx_pipeline_config(p: *mut Opaque, name: Text, numa_node: c_int) -> c_int;
    pub fn rte_swx_pipeline_hash_func_register(p: Opaque, name: Text, function: Hash) -> c_int;
    pub fn rte_swx_pipeline_extern_func_register(
        p: Opaque,
        name: Text,
        mailbox: Text,
        function: extern "C" fn(Opaque) -> c_int,
    ) -> c_int;
    pub fn rte_swx_pipeline_packet_header_register(p: Opaque, name: Text, of: Text) -> c_int;
    pub fn rte_swx_pipeline_packet_metadata_register(p: Opaque, of: Text) -> c_int;
    pub fn rte_swx_pipeline_regarray_config(p: Opaque, name: Text, size: u32, value: u64) -> c_int;
    pub fn rte_swx_pipeline_action_config(
        p: Opaque,
        name: Text,
        arguments: Text,
        body: *const Text,
        count: u32,
    ) -> c_int;
    pub fn rte_swx_pipeline_instructions_config(p: Opaque, body: *const Text, count: u32) -> c_int;
    pub fn rte_swx_pipeline_build(p: Opaque) -> c_int;
    pub fn rte_swx_pipeline_free(p: Opaque);

    pub fn rte_swx_ctl_pipeline_create(p: Opaque) -> Opaque;
    pub fn rte_swx_ctl_pipeline_commit(ctl: Opaque, abort_on_fail: c_int) -> c_int;
    pub fn rte_swx_ctl_pipeline_abort(ctl: Opaque);
    pub fn rte_swx_ctl_pipeline_free(ctl: Opaque);
    pub fn rte_swx_ctl_pipeline_regarray_read(
        p: Opaque,
        name: Text,
        at: u32,
        to: *mut u64,
    ) -> c_int;
    pub fn rte_swx_ctl_pipeline_regarray_write(p: Opaque, name: Text, at: u32, value: u64)
    -> c_int;

    pub safe fn glue_errno() -> c_int;
    pub fn glue_ports(p: Opaque, exchange: *mut Exchange) -> c_int;
    pub fn glue_process(p: Opaque, exchange: *mut Exchange) -> c_int;
    pub fn glue_struct(
        p: Opaque,
        name: Text,
        names: *const Text,
        bits: *const u32,
        count: u32,
    ) -> c_int;
    pub fn glue_table_types(p: Opaque) -> c_int;
    pub fn glue_table(
        p: Opaque,
        name: Text,
        keys: *const Text,
        exact: *const c_int,
        key_count: u32,
        actions: *const Text,
        action_count: u32,
        default_action: Text,
        default_arguments: Text,
        size: u32,
    ) -> c_int;
    pub fn glue_entry(ctl: Opaque, table: Text, entry: Text, remove: c_int) -> c_int;
    pub fn glue_device_open(name: Text, device: *mut Device) -> c_int;
    pub fn glue_device_receive(device: *const Device, each: EachFrame, context: Opaque) -> u32;
    pub fn glue_device_send(device: *const Device, bytes: *const u8, length: u32) -> c_int;
    pub fn glue_device_missed(device: *const Device) -> u64;
}

/// DPDK returns 0, or an error number negated.
pub fn checked(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(status.abs())),
    }
}

/// Keeps C strings alive while DPDK looks at them.
#[derive(Default)]
pub struct Strings(Vec<CString>);

impl Strings {
    pub fn one(&mut self, text: &str) -> Result<Text> {
        let text = CString::new(text).with_context(|| format!("{text:?} holds a zero byte"))?;
        self.0.push(text);
        Ok(self.0[self.0.len() - 1].as_ptr())
    }

    pub fn each(&mut self, texts: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<Text>> {
        texts.into_iter().map(|t| self.one(t.as_ref())).collect()
    }
}
