//! One of DPDK's pipelines, built from a spec.
//!
//! DPDK interleaves sixteen packets if it is given them. It gets one at a time here, so a packet's
//! recirculations are atomic, and no table changes under a packet. DPDK checks no bounds as it
//! runs: a spec is trusted like a program.

use crate::ffi::{self, Exchange, Opaque, Strings, checked};
use crate::rows::Rows;
use crate::spec::{Instruction, Spec};
use crate::{adapt, calls, fuse, shorten};
use anyhow::{Context, Result, ensure};
use std::ffi::c_int;
use std::fmt::Write;
use std::ptr::{null, null_mut};

pub const MAX_FRAME: usize = 16 << 10;
/// What a packet may grow by, and how far a parser may run past its end.
const MARGIN: usize = 16 << 10;
const BUFFER: usize = MARGIN + MAX_FRAME + MARGIN;
const ANY_NUMA_NODE: c_int = -1;

/// The highest that DPDK's classifier tells apart.
pub const MAX_PRIORITY: u32 = (1 << 29) - 1;

/// A new action for a key, or none to delete its entry. DPDK keeps one entry for a key and mask.
pub struct Change {
    pub table: String,
    /// A value and a mask for each field.
    pub key: Vec<(u64, u64)>,
    /// The highest wins.
    pub priority: u32,
    pub action: Option<(String, Vec<(String, u64)>)>,
}

pub struct Pipeline {
    pipeline: Opaque,
    control: Opaque,
    /// Its buffer serves every packet, since DPDK keeps pointers to the headers of earlier ones,
    /// and follows them when a key names an invalid header.
    exchange: *mut Exchange,
    rows: Rows,
}

// SAFETY: the value owns all three, and DPDK ties none of them to a thread.
unsafe impl Send for Pipeline {}

impl Pipeline {
    /// The switch must have started.
    pub fn build(mut spec: Spec) -> Result<Self> {
        shorten::shorten(&mut spec);
        let rows = Rows::new(fuse::fuse(&mut spec));
        let mailboxes = adapt::adapt(&mut spec)?;
        let mut this = Self {
            pipeline: null_mut(),
            control: null_mut(),
            exchange: Box::into_raw(Box::new(Exchange {
                buffer: Box::into_raw(Box::new([0u8; BUFFER])).cast(),
                offset: 0,
                length: 0,
                state: 0,
                thread: null_mut(),
            })),
            rows,
        };
        // SAFETY: the exchange lives until `drop` has freed the pipeline.
        unsafe {
            let made = ffi::rte_swx_pipeline_config(&mut this.pipeline, null(), ANY_NUMA_NODE);
            accepted(made, "a new pipeline")?;
            accepted(ffi::glue_ports(this.pipeline, this.exchange), "the ports")?;
            accepted(ffi::glue_table_types(this.pipeline), "a type of table")?;
        }
        this.declare(&spec, &mailboxes)?;
        this.define(&spec)?;
        // SAFETY: the pipeline is configured, and is built before it gets its control.
        unsafe {
            accepted(ffi::rte_swx_pipeline_build(this.pipeline), "to build it")?;
            this.control = ffi::rte_swx_ctl_pipeline_create(this.pipeline);
        }
        ensure!(!this.control.is_null(), "DPDK has no room for the tables");
        Ok(this)
    }

    /// Everything that instructions name.
    fn declare(&mut self, spec: &Spec, mailboxes: &[String]) -> Result<()> {
        let (p, mut s) = (self.pipeline, Strings::default());
        // SAFETY: DPDK copies the strings, which `s` keeps alive, and each count is its array's.
        unsafe {
            for (name, function) in calls::FUNCTIONS {
                let status = ffi::rte_swx_pipeline_hash_func_register(p, s.one(name)?, function);
                accepted(status, name)?;
            }
            for item in &spec.structs {
                let names = s.each(item.fields.iter().map(|field| &field.name))?;
                let bits: Vec<_> = item.fields.iter().map(|field| field.bits).collect();
                let (name, count) = (s.one(&item.name)?, bits.len().try_into()?);
                let status = ffi::glue_struct(p, name, names.as_ptr(), bits.as_ptr(), count);
                accepted(status, &item.name)?;
            }
            for (name, of) in &spec.headers {
                let (header, of) = (s.one(name)?, s.one(of)?);
                let status = ffi::rte_swx_pipeline_packet_header_register(p, header, of);
                accepted(status, name)?;
            }
            let status = ffi::rte_swx_pipeline_packet_metadata_register(p, s.one(&spec.metadata)?);
            accepted(status, &spec.metadata)?;
            for mailbox in mailboxes {
                let name = s.one(mailbox)?;
                let status = ffi::rte_swx_pipeline_extern_func_register(p, name, name, uncalled);
                accepted(status, mailbox)?;
            }
            for item in &spec.registers {
                let name = s.one(&item.name)?;
                let status =
                    ffi::rte_swx_pipeline_regarray_config(p, name, item.size, item.initial);
                accepted(status, &item.name)?;
            }
        }
        Ok(())
    }

    /// Actions, tables and the main block.
    fn define(&mut self, spec: &Spec) -> Result<()> {
        let (p, mut s) = (self.pipeline, Strings::default());
        // SAFETY: as in `declare`.
        unsafe {
            for action in &spec.actions {
                let arguments = action.arguments.as_deref().map(|of| s.one(of));
                let body = s.each(action.body.iter().map(Instruction::to_string))?;
                let status = ffi::rte_swx_pipeline_action_config(
                    p,
                    s.one(&action.name)?,
                    arguments.transpose()?.unwrap_or(null()),
                    body.as_ptr(),
                    body.len().try_into()?,
                );
                accepted(status, &action.name)?;
            }
            for table in &spec.tables {
                let keys = s.each(table.keys.iter().map(|key| &key.field))?;
                let exact: Vec<c_int> = table.keys.iter().map(|key| key.exact.into()).collect();
                let actions = s.each(&table.actions)?;
                let status = ffi::glue_table(
                    p,
                    s.one(&table.name)?,
                    keys.as_ptr(),
                    exact.as_ptr(),
                    keys.len().try_into()?,
                    actions.as_ptr(),
                    actions.len().try_into()?,
                    s.one(&table.default_action)?,
                    s.one(&table.default_arguments)?,
                    table.size,
                );
                accepted(status, &table.name)?;
            }
            let body = s.each(spec.apply.iter().map(Instruction::to_string))?;
            let count = body.len().try_into()?;
            let status = ffi::rte_swx_pipeline_instructions_config(p, body.as_ptr(), count);
            accepted(status, "an instruction in `apply`")
        }
    }

    /// Runs the packet that is `header` and `frame`, and returns it unless it was dropped.
    #[inline]
    pub(crate) fn process(&mut self, header: &[u8], frame: &[u8]) -> Option<&[u8]> {
        // SAFETY: the buffer has this length, and DPDK touches it only within `glue_process`,
        // while no slice of it is alive.
        unsafe {
            let buffer = std::slice::from_raw_parts_mut((*self.exchange).buffer, BUFFER);
            buffer[MARGIN - header.len()..MARGIN].copy_from_slice(header);
            buffer[MARGIN..][..frame.len()].copy_from_slice(frame);
            (*self.exchange).offset = (MARGIN - header.len()) as u32;
            (*self.exchange).length = (header.len() + frame.len()) as u32;
            if calls::lending(&mut self.rows, || ffi::glue_process(self.pipeline, self.exchange))
                == 0
            {
                return None;
            }
            let sent = &*self.exchange;
            std::slice::from_raw_parts(sent.buffer, BUFFER)
                .get(sent.offset as usize..)?
                .get(..sent.length as usize)
        }
    }

    /// Makes all of these changes, or none.
    pub fn commit(&mut self, changes: &[Change]) -> Result<()> {
        let mut s = Strings::default();
        let scheduled = changes.iter().try_for_each(|change| {
            let (table, entry) = (s.one(&change.table)?, s.one(&change.text()?)?);
            let remove = change.action.is_none().into();
            // SAFETY: the strings outlive the call.
            let status = unsafe { ffi::glue_entry(self.control, table, entry, remove) };
            accepted(status, &change.table)
        });
        // SAFETY: no packet is in the pipeline while `self` is borrowed.
        unsafe {
            scheduled.inspect_err(|_| ffi::rte_swx_ctl_pipeline_abort(self.control))?;
            let status = ffi::rte_swx_ctl_pipeline_commit(self.control, 1);
            accepted(status, "to rebuild its tables")
        }
    }

    pub fn read(&self, register: &str, index: u32) -> Result<u64> {
        let (mut s, mut value) = (Strings::default(), 0);
        // SAFETY: both pointers outlive the call, and DPDK checks the index.
        let status = unsafe {
            ffi::rte_swx_ctl_pipeline_regarray_read(
                self.pipeline,
                s.one(register)?,
                index,
                &mut value,
            )
        };
        accepted(status, register).map(|()| value)
    }

    pub fn write(&mut self, register: &str, index: u32, value: u64) -> Result<()> {
        let mut s = Strings::default();
        // SAFETY: the name outlives the call, and DPDK checks the index.
        let status = unsafe {
            ffi::rte_swx_ctl_pipeline_regarray_write(self.pipeline, s.one(register)?, index, value)
        };
        accepted(status, register)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: DPDK accepts null here, and the boxes are those of `build`.
        unsafe {
            ffi::rte_swx_ctl_pipeline_free(self.control);
            ffi::rte_swx_pipeline_free(self.pipeline);
            let exchange = Box::from_raw(self.exchange);
            drop(Box::from_raw(exchange.buffer.cast::<[u8; BUFFER]>()));
        }
    }
}

impl Change {
    /// In DPDK's own syntax, which leaves each field's place and byte order to DPDK.
    fn text(&self) -> Result<String> {
        let mut text = String::from("match");
        for (value, mask) in &self.key {
            write!(text, " {value:#x}/{mask:#x}")?;
        }
        let rank = MAX_PRIORITY.saturating_sub(self.priority);
        write!(text, " priority {rank}")?;
        if let Some((action, arguments)) = &self.action {
            write!(text, " action {action}")?;
            for (name, value) in arguments {
                write!(text, " {name} {value:#x}")?;
            }
        }
        Ok(text)
    }
}

fn accepted(status: c_int, what: &str) -> Result<()> {
    checked(status).with_context(|| format!("DPDK refuses {what}"))
}

/// A mailbox has to belong to a function.
extern "C" fn uncalled(_mailbox: Opaque) -> c_int {
    1
}
