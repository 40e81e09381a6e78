//! Carries out the controller's requests. All slow work happens here, off the packet thread.

use crate::clock;
use crate::config::Config;
use crate::control::beside;
use crate::edge::Plan;
use crate::nic_settings::NicSettings;
use crate::ports::{Layout, Ports};
use crate::status::Status;
use crate::store;
use crate::worker::Worker;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// For the frames that were diverted just before the lease ended.
const FAREWELL: Duration = Duration::from_millis(20);

pub struct Service {
    worker: Worker,
    settings: NicSettings,
    config_file: PathBuf,
    /// The last configuration accepted, by this helper or the one before.
    wanted: Option<Config>,
    /// The ports that the packet thread has open.
    layout: Option<Layout>,
    /// Why `wanted` is not in effect.
    fault: Option<String>,
}

impl Service {
    pub fn resume(socket: &Path) -> Result<Self> {
        let config_file = beside(socket, "config");
        let mut service = Self {
            worker: Worker::spawn()?,
            settings: NicSettings::load(beside(socket, "nics")),
            wanted: store::load(&config_file),
            config_file,
            layout: None,
            fault: None,
        };
        service.apply_wanted();
        Ok(service)
    }

    pub fn lock(service: &Mutex<Self>) -> MutexGuard<'_, Self> {
        service.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self, config: &Config) -> Result<()> {
        Plan::new(config.clone())?;
        Layout::check(config)
    }

    pub fn configure(&mut self, config: Config) -> Result<()> {
        self.apply(&config)?;
        (self.wanted, self.fault) = (Some(config), None);
        Ok(())
    }

    pub fn status(&self) -> Status {
        self.follow_bypass();
        Status {
            fault: self.fault.clone(),
            ..self.worker.status()
        }
    }

    pub fn flush(&self, peers: Vec<String>) {
        self.worker.with_edge(move |edge| edge.flush(&peers));
    }

    /// The helper looks for itself, so that bypass needs no controller.
    pub fn follow_bypass(&self) {
        let bypass = self.wanted.as_ref().is_some_and(Config::is_bypassed);
        self.worker
            .with_edge(move |edge| edge.set_bypass(bypass, clock::now()));
    }

    /// Opens the ports again after an interface was deleted, as when a switch restarts.
    pub fn reattach(&mut self) {
        if self.fault.is_some() || (self.layout.is_some() && !self.worker.is_attached()) {
            self.apply_wanted();
        }
    }

    pub fn stop(&mut self) {
        // This ends the lease, and lets out what the stages hold.
        (self.worker).with_edge(|edge| edge.set_bypass(true, clock::now()));
        std::thread::sleep(FAREWELL);
        // Closed first, since the helper must not encode the packets that GRO merges.
        drop(self.worker.replace_ports(None));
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
        let needs = self.layout.as_ref().map(Layout::needs).unwrap_or_default();
        self.settings.restore_except(&needs);
        result
    }

    fn try_apply(&mut self, config: &Config) -> Result<()> {
        let plan = Plan::new(config.clone())?;
        Layout::check(config)?;
        let layout = Layout::of(config);
        for need in layout.iter().flat_map(Layout::needs) {
            self.settings.meet(&need)?;
        }
        let reopen = layout != self.layout || !self.worker.is_attached();
        let ports = layout
            .as_ref()
            .filter(|_| reopen)
            .map(Ports::open)
            .transpose()?;
        store::save(&self.config_file, config)?;

        // Nothing fails from here on.
        drop(self.worker.configure(plan, reopen.then_some(ports)));
        self.layout = layout;
        Ok(())
    }
}
