//! Carries out the controller's requests. All slow work happens here, off the packet thread.

use crate::clock;
use crate::config::Config;
use crate::control::beside;
use crate::crew::Crew;
use crate::edge::Plan;
use crate::nic_settings::NicSettings;
use crate::ports::Layout;
use crate::relay::Relay;
use crate::share::{Seat, Share};
use crate::status::Counts;
use crate::store::Store;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// For the frames that were diverted just before the lease ended.
const FAREWELL: Duration = Duration::from_millis(20);

pub struct Service {
    crew: Crew,
    /// Why split mode cannot be had.
    no_relay: Option<String>,
    settings: NicSettings,
    saved: Store,
    /// The last configuration accepted, by this helper or the one before.
    wanted: Option<Config>,
    /// Why `wanted` is not in effect.
    fault: Option<String>,
}

impl Service {
    pub fn resume(socket: &Path, relay: Result<Relay>) -> Result<Self> {
        let saved = Store::new(beside(socket, "config"));
        let mut service = Self {
            no_relay: relay.as_ref().err().map(|error| format!("{error:#}")),
            crew: Crew::spawn(relay.ok())?,
            settings: NicSettings::load(beside(socket, "nics")),
            wanted: saved.load(),
            saved,
            fault: None,
        };
        service.apply_wanted();
        Ok(service)
    }

    pub fn lock(service: &Mutex<Self>) -> MutexGuard<'_, Self> {
        service.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self, config: &Config) -> Result<()> {
        Plan::new(config.clone(), Seat::ALONE)?;
        if let (Some(_), Some(cause)) = (&config.split, &self.no_relay) {
            bail!("{cause}");
        }
        if let Some(name) = config
            .split
            .as_ref()
            .and_then(|split| split.congestion.as_ref())
        {
            let probe = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            (probe.set_tcp_congestion(name.as_bytes()))
                .with_context(|| format!("this kernel has no congestion control {name}"))?;
        }
        Layout::check(config)
    }

    pub fn configure(&mut self, mut config: Config) -> Result<()> {
        if let Some(wanted) = &self.wanted {
            config.share = wanted.share.clone();
        }
        self.adopt(config)
    }

    pub fn serve(&mut self, share: Share) -> Result<()> {
        let config = self.wanted.clone().filter(|config| config.in_rack);
        let config = config.context("this helper is not configured for a rack")?;
        self.adopt(Config { share, ..config })
    }

    pub fn add_counts(&self, counts: HashMap<String, Counts>) {
        self.crew
            .with_leader(move |edge| edge.add_counts(&counts, clock::now()));
    }

    fn adopt(&mut self, config: Config) -> Result<()> {
        self.apply(&config)?;
        (self.wanted, self.fault) = (Some(config), None);
        Ok(())
    }

    pub fn status(&self) -> Value {
        self.follow_bypass();
        let mut status = self.crew.status();
        status["fault"] = json!(self.fault);
        status["unsaved"] = json!(self.saved.failure().or(self.settings.unsaved()));
        status
    }

    pub fn flush(&self, peers: Vec<String>) {
        self.crew.with_edges(move |edge| edge.flush(&peers));
    }

    /// The helper looks for itself, so that bypass needs no controller.
    pub fn follow_bypass(&self) {
        self.set_bypass(self.wanted.as_ref().is_some_and(Config::is_bypassed));
    }

    fn set_bypass(&self, bypass: bool) {
        self.crew
            .with_edges(move |edge| edge.set_bypass(bypass, clock::now()));
    }

    /// Saves what could not be saved before.
    pub fn catch_up(&mut self) {
        self.settings.catch_up();
        if let (Some(_), Some(config)) = (self.saved.failure(), &self.wanted) {
            self.saved.save(config);
        }
    }

    pub fn gather_reports(&self) {
        self.crew.gather_reports();
    }

    /// Opens the ports again after an interface was deleted, as when a switch restarts.
    pub fn reattach(&mut self) {
        if self.fault.is_some() || self.crew.is_detached() {
            self.apply_wanted();
        } else if self.wanted.as_ref().is_some_and(|config| config.in_rack) {
            // A helper on the same ports restores their settings when it leaves.
            for need in self.crew.layout().iter().flat_map(|layout| layout.needs()) {
                let _ = self.settings.meet(&need);
            }
        }
    }

    pub fn stop(&mut self) {
        // This ends the lease, and lets out what the stages hold.
        if self.wanted.as_ref().is_some_and(Config::holds_frames) {
            self.set_bypass(true);
            std::thread::sleep(FAREWELL);
        }
        // Closed first, since the helper must not encode the packets that GRO merges.
        self.crew.close_ports();
        self.settings.restore_except(&[]);
    }

    fn apply_wanted(&mut self) {
        let Some(config) = self.wanted.clone() else {
            return;
        };
        let fault = self.apply(&config).err().map(|error| format!("{error:#}"));
        if fault != self.fault {
            match &fault {
                Some(cause) => log!("waiting, since {cause}"),
                None => log!("attached again"),
            }
        }
        self.fault = fault;
    }

    fn apply(&mut self, config: &Config) -> Result<()> {
        let result = self.try_apply(config);
        // Releases the former ports after a success, and the new ones after a failure.
        let needs = self.crew.layout().map(Layout::needs).unwrap_or_default();
        self.settings.restore_except(&needs);
        result
    }

    fn try_apply(&mut self, config: &Config) -> Result<()> {
        self.check(config)?;
        for need in Layout::of(config, Seat::ALONE)
            .iter()
            .flat_map(Layout::needs)
        {
            self.settings.meet(&need)?;
        }
        let change = self.crew.prepare(config)?;
        self.saved.save(config);
        if self.saved.failure().is_some() && !self.saved.holds(config) {
            // A successor had better wait for the controller than resume what was replaced.
            self.saved.remove();
        }
        self.crew.commit(change);
        Ok(())
    }
}
