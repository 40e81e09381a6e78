//! The entries of every table as the client wrote them, and what DPDK must be told of a change.
#![expect(deprecated, reason = "clients may still set `controller_metadata`")]

use super::common::proto::{TableEntry, table_action, update::Type};
use super::common::{Result, refuse};
use super::entry::{self, Call, Key};
use super::schema::{Schema, Table};
use maelstrom_swx::Change;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
struct Stored {
    call: Call,
    metadata: Vec<u8>,
    controller_metadata: u64,
}

#[derive(Clone, Default)]
pub struct Tables {
    /// By table, then by key and priority.
    entries: BTreeMap<u32, BTreeMap<(Key, u32), Stored>>,
    changed: BTreeSet<(u32, Key)>,
}

fn find(schema: &Schema, id: u32) -> Result<&Table> {
    match schema.tables.get(&id) {
        Some(table) => Ok(table),
        None => refuse!(InvalidArgument, "there is no table {id}"),
    }
}

fn refuse_extras(entry: &TableEntry) -> Result<()> {
    let direct = entry.counter_data.is_some()
        || entry.meter_config.is_some()
        || entry.meter_counter_data.is_some();
    if direct || entry.idle_timeout_ns != 0 || entry.time_since_last_hit.is_some() {
        refuse!(Unimplemented, "entries have no counters, meters or ages");
    }
    if entry.is_default_action && (!entry.r#match.is_empty() || entry.priority != 0) {
        refuse!(InvalidArgument, "a default entry has no key or priority");
    }
    Ok(())
}

impl Tables {
    pub fn write(&mut self, schema: &Schema, kind: Type, entry: &TableEntry) -> Result<()> {
        let table = find(schema, entry.table_id)?;
        let name = &table.name;
        refuse_extras(entry)?;
        match (entry.is_default_action, kind, table.default_is_const) {
            (false, ..) if entry.is_const => refuse!(InvalidArgument, "`is_const` is read-only"),
            (false, ..) => {}
            (_, Type::Modify, true) => refuse!(PermissionDenied, "the default of {name} is const"),
            (_, Type::Modify, _) => refuse!(Unimplemented, "defaults cannot be changed"),
            _ => refuse!(InvalidArgument, "a default entry can only be modified"),
        }
        let place = (entry::key(table, &entry.r#match)?, entry::priority(table, entry.priority)?);
        let entries = self.entries.entry(table.id).or_default();
        let call = match (kind, entries.get(&place), &entry.action) {
            (Type::Insert, Some(_), _) => refuse!(AlreadyExists, "{name} already has that entry"),
            (Type::Insert, _, None) => refuse!(InvalidArgument, "the entry has no action"),
            (Type::Insert, ..) if entries.len() >= table.size => {
                refuse!(ResourceExhausted, "{name} is full, at {}", table.size)
            }
            (Type::Modify | Type::Delete, None, _) => refuse!(NotFound, "{name} has no such entry"),
            (Type::Insert | Type::Modify, _, Some(action)) => Some(entry::call(table, action)?),
            (Type::Modify, Some(old), None) => Some(old.call.clone()),
            (Type::Delete | Type::Unspecified, ..) => None,
        };
        self.changed.insert((table.id, place.0.clone()));
        match call {
            Some(call) => entries.insert(
                place,
                Stored {
                    call,
                    metadata: entry.metadata.clone(),
                    controller_metadata: entry.controller_metadata,
                },
            ),
            None => entries.remove(&place),
        };
        Ok(())
    }

    /// Of the entries that share a key and mask, DPDK gets the one that wins.
    pub fn take_changes(&mut self, schema: &Schema) -> Vec<Change> {
        let changes = std::mem::take(&mut self.changed).into_iter().map(|(id, key)| {
            let table = &schema.tables[&id];
            let mut sharing = self.entries[&id].range((key.clone(), 0)..(key.clone(), u32::MAX));
            let winner = sharing.next_back();
            Change {
                table: table.spec_name.clone(),
                key,
                priority: winner.map_or(0, |((_, priority), _)| *priority),
                action: winner.map(|(_, Stored { call, .. })| {
                    let action = &table.actions[&call.action_id];
                    let names = action.params.iter().map(|param| param.name.clone());
                    let arguments = names.zip(call.arguments.iter().copied());
                    (action.spec_name.clone(), arguments.collect())
                }),
            }
        });
        changes.collect()
    }

    /// Whatever `filter` leaves unset matches anything.
    pub fn read(&self, schema: &Schema, filter: &TableEntry) -> Result<Vec<TableEntry>> {
        refuse_extras(filter)?;
        let tables = match filter.table_id {
            0 if filter.r#match.is_empty() => schema.tables.values().collect(),
            id => vec![find(schema, id)?],
        };
        let action_id = match filter.action.as_ref().and_then(|a| a.r#type.as_ref()) {
            Some(table_action::Type::Action(action)) => action.action_id,
            Some(_) => refuse!(Unimplemented, "there are no action profiles"),
            None => 0,
        };
        let mut found = Vec::new();
        for table in tables {
            if filter.is_default_action {
                found.push(TableEntry {
                    table_id: table.id,
                    action: table.default_action.clone().map(entry::direct),
                    is_default_action: true,
                    is_const: table.default_is_const,
                    ..TableEntry::default()
                });
                continue;
            }
            let wanted = (!filter.r#match.is_empty()).then(|| entry::key(table, &filter.r#match));
            let wanted = wanted.transpose()?;
            for ((key, priority), stored) in self.entries.get(&table.id).into_iter().flatten() {
                if wanted.as_ref().is_none_or(|wanted| wanted == key)
                    && [0, *priority as i32].contains(&filter.priority)
                    && [0, stored.call.action_id].contains(&action_id)
                    && [0, stored.controller_metadata].contains(&filter.controller_metadata)
                    && (filter.metadata.is_empty() || filter.metadata == stored.metadata)
                {
                    found.push(TableEntry {
                        table_id: table.id,
                        r#match: entry::encode_key(table, key),
                        action: Some(entry::encode_call(table, &stored.call)),
                        priority: *priority as i32,
                        metadata: stored.metadata.clone(),
                        controller_metadata: stored.controller_metadata,
                        ..TableEntry::default()
                    });
                }
            }
        }
        Ok(found)
    }
}
