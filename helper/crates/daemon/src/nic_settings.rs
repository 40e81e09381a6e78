//! Changes the ports' settings, and puts them back.
//!
//! Each original is on disk before it is changed, so a helper that follows a killed one restores
//! what the operator had, not what it finds. A full disk costs only that.

use crate::store::Store;
use anyhow::Result;
use maelstrom_io::Need;
use maelstrom_sys::nic;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
struct Original {
    interface: String,
    /// Tells this interface from a later one of the same name.
    index: u32,
    turned_off: BTreeSet<String>,
    mtu: Option<usize>,
}

pub struct NicSettings {
    saved: Store,
    originals: Vec<Original>,
}

impl NicSettings {
    pub fn load(file: PathBuf) -> Self {
        let saved = Store::new(file);
        Self { originals: saved.load().unwrap_or_default(), saved }
    }

    pub fn unsaved(&self) -> Option<&str> {
        self.saved.failure()
    }

    pub fn catch_up(&mut self) {
        if self.unsaved().is_some() {
            self.saved.save(&self.originals);
        }
    }

    pub fn meet(&mut self, need: &Need) -> Result<()> {
        let interface = &*need.interface;
        let mut features = nic::features(interface)?;
        features.retain(|name, feature| {
            need.without.contains(&&**name) && feature.active && feature.changeable
        });
        let mtu = nic::mtu(interface)?;
        let raise_to = need.min_mtu.filter(|&least| least > mtu);
        if features.is_empty() && raise_to.is_none() {
            return Ok(());
        }

        let original = self.original(interface)?;
        original.turned_off.extend(features.keys().cloned());
        original.mtu = original.mtu.or(raise_to.map(|_| mtu));
        self.saved.save(&self.originals);

        for name in features.keys() {
            nic::set_feature(interface, name, false)?;
        }
        if let Some(mtu) = raise_to {
            nic::set_mtu(interface, mtu)?;
        }
        Ok(())
    }

    /// Restores every interface that is not among those still needed.
    pub fn restore_except(&mut self, needs: &[Need]) {
        let before = self.originals.len();
        self.originals.retain(|original| {
            needs.iter().any(|need| need.interface == original.interface)
                || original.restore().inspect_err(|error| log!("{error}")).is_err()
        });
        if self.originals.len() != before {
            self.saved.save(&self.originals);
        }
    }

    fn original(&mut self, interface: &str) -> io::Result<&mut Original> {
        let index = nic::index(interface)?;
        self.originals.retain(|known| known.interface != interface || known.index == index);
        let known = self.originals.iter().position(|known| known.interface == interface);
        let position = known.unwrap_or_else(|| {
            let (interface, turned_off) = (interface.to_owned(), BTreeSet::new());
            self.originals.push(Original { interface, index, turned_off, mtu: None });
            self.originals.len() - 1
        });
        Ok(&mut self.originals[position])
    }
}

impl Original {
    fn restore(&self) -> io::Result<()> {
        if nic::index(&self.interface).ok() != Some(self.index) {
            return Ok(());
        }
        for name in &self.turned_off {
            nic::set_feature(&self.interface, name, true)?;
        }
        self.mtu.map_or(Ok(()), |mtu| nic::set_mtu(&self.interface, mtu))
    }
}
