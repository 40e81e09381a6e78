//! Clone sessions.
#![expect(deprecated, reason = "clients may still give a port as a number")]

use super::bytestring;
use super::common::proto::{CloneSessionEntry, replica::PortKind, update::Type};
use super::common::{Result, refuse};
use maelstrom_swx::{Handle, Session};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Sessions(BTreeMap<u16, CloneSessionEntry>);

impl Sessions {
    pub fn write(&mut self, switch: &Handle, kind: Type, entry: &CloneSessionEntry) -> Result<()> {
        let Ok(id @ 1..) = u16::try_from(entry.session_id) else {
            refuse!(InvalidArgument, "sessions are numbered from 1 to 65535");
        };
        match (kind, self.0.contains_key(&id)) {
            (Type::Insert, true) => refuse!(AlreadyExists, "session {id} exists"),
            (Type::Modify | Type::Delete, false) => refuse!(NotFound, "there is no session {id}"),
            (Type::Delete, true) => {
                switch.call(move |switch| switch.fabric.sessions.remove(&id));
                self.0.remove(&id);
            }
            _ => {
                let mut entry = entry.clone();
                let session = check(&mut entry)?;
                switch.call(move |switch| switch.fabric.sessions.insert(id, session));
                self.0.insert(id, entry);
            }
        }
        Ok(())
    }

    pub fn read(&self, filter: &CloneSessionEntry) -> Result<Vec<CloneSessionEntry>> {
        let id = filter.session_id;
        let matching = self.0.values().filter(|e| id == 0 || id == e.session_id);
        match matching.cloned().collect::<Vec<_>>() {
            found if found.is_empty() && id != 0 => refuse!(NotFound, "there is no session {id}"),
            found => Ok(found),
        }
    }
}

/// Also brings the entry into canonical form.
fn check(entry: &mut CloneSessionEntry) -> Result<Session> {
    let mut replicas = BTreeSet::new();
    for replica in &mut entry.replicas {
        let port = match &mut replica.port_kind {
            Some(PortKind::EgressPort(port)) => u64::from(*port),
            Some(PortKind::Port(bytes)) => {
                let port = bytestring::decode(bytes, 16, "port")?;
                *bytes = bytestring::encode(port);
                port
            }
            None => refuse!(InvalidArgument, "a replica has no port"),
        };
        let Ok(port) = u16::try_from(port) else {
            refuse!(OutOfRange, "`port` takes a number of 16 bits");
        };
        if !replica.backup_replicas.is_empty() {
            refuse!(Unimplemented, "replicas have no backups");
        }
        if !replicas.insert((port, replica.instance)) {
            refuse!(InvalidArgument, "a replica is repeated");
        }
    }
    Ok(Session {
        ports: replicas.into_iter().map(|(port, _)| port).collect(),
        urgent: match entry.class_of_service {
            class @ (0 | 1) => class == 1,
            _ => refuse!(InvalidArgument, "the classes of service are 0 and 1"),
        },
        max_length: match usize::try_from(entry.packet_length_bytes) {
            Ok(0) => usize::MAX,
            Ok(length) => length,
            Err(_) => refuse!(InvalidArgument, "a length cannot be negative"),
        },
    })
}
