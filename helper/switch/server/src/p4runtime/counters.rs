//! Indexed counters, which p4c compiles to a register for packets and one for bytes.

use super::common::proto::{CounterData, CounterEntry, Index, update::Type};
use super::common::{Result, on_pipeline, refuse};
use super::schema::{Counter, Schema};
use maelstrom_swx::Handle;
use std::ops::Range;

/// The counters that an entry names, each with its id and indices.
fn select(schema: &Schema, entry: &CounterEntry) -> Result<Vec<(u32, Counter, Range<u32>)>> {
    let id = entry.counter_id;
    if id == 0 && entry.index.is_none() {
        let all = schema.counters.iter();
        return Ok(all.map(|(id, c)| (*id, c.clone(), 0..c.size)).collect());
    }
    let Some(counter) = schema.counters.get(&id) else {
        refuse!(InvalidArgument, "there is no counter {id}");
    };
    let indices = match entry.index.map(|index| index.index) {
        None => 0..counter.size,
        Some(..0) => refuse!(InvalidArgument, "an index cannot be negative"),
        Some(index) if index < counter.size.into() => index as u32..index as u32 + 1,
        Some(_) => refuse!(OutOfRange, "that counter has {} cells", counter.size),
    };
    Ok(vec![(id, counter.clone(), indices)])
}

pub fn read(switch: &Handle, schema: &Schema, filter: &CounterEntry) -> Result<Vec<CounterEntry>> {
    let selected = select(schema, filter)?;
    on_pipeline(switch, move |pipeline| {
        let mut found = Vec::new();
        for (counter_id, counter, indices) in selected {
            for index in indices {
                let read = |name: &Option<String>| match name {
                    Some(name) => pipeline.read(name, index),
                    None => Ok(0),
                };
                found.push(CounterEntry {
                    counter_id,
                    index: Some(Index { index: index.into() }),
                    data: Some(CounterData {
                        packet_count: read(&counter.packets)? as i64,
                        byte_count: read(&counter.bytes)? as i64,
                    }),
                });
            }
        }
        Ok(found)
    })
}

pub fn write(switch: &Handle, schema: &Schema, kind: Type, entry: &CounterEntry) -> Result<()> {
    if kind != Type::Modify || entry.counter_id == 0 {
        refuse!(InvalidArgument, "a counter can only be modified, by its id");
    }
    let selected = select(schema, entry)?;
    let Some(data) = entry.data else {
        return Ok(());
    };
    on_pipeline(switch, move |pipeline| {
        for (_, counter, indices) in selected {
            for index in indices {
                if let Some(name) = &counter.packets {
                    pipeline.write(name, index, data.packet_count as u64)?;
                }
                if let Some(name) = &counter.bytes {
                    pipeline.write(name, index, data.byte_count as u64)?;
                }
            }
        }
        Ok(())
    })
}
