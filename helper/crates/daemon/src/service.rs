//! Carries out the controller's requests. All slow work happens here, off the packet thread.

use crate::nic_settings::NicSettings;
use crate::pool::Pool;
use crate::relay::Relay;
use crate::setup::Setup;
use crate::store::{Store, beside};
use anyhow::{Context, Result, bail};
use maelstrom_io::{Need, clock};
use maelstrom_model::config::Share;
use maelstrom_model::status::Status;
use maelstrom_sys::nic;
use socket2::{Domain, Socket, Type};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// For the frames that were diverted just before the lease ended.
const FAREWELL: Duration = Duration::from_millis(20);
/// A switch diverts until the controller has heard that order is no longer kept, or has moved the shards.
const FAREWELL_TO_A_SWITCH: Duration = Duration::from_secs(1);

pub struct Service {
    pub pool: Pool,
    /// Why split mode cannot be had.
    no_relay: Option<String>,
    settings: NicSettings,
    /// Of the ports that are open.
    needs: Vec<Need>,
    saved: Store,
    /// The last configuration accepted, by this helper or the one before.
    wanted: Option<Setup>,
    /// Why `wanted` is not in effect.
    fault: Option<String>,
}

impl Service {
    pub fn resume(socket: &Path, relay: Result<Relay>) -> Result<Self> {
        let saved = Store::new(beside(socket, "config"));
        let mut service = Self {
            no_relay: relay.as_ref().err().map(|error| format!("{error:#}")),
            pool: Pool::spawn(relay.ok())?,
            settings: NicSettings::load(beside(socket, "nics")),
            needs: Vec::new(),
            wanted: saved.load(),
            saved,
            fault: None,
        };
        service.apply_wanted();
        Ok(service)
    }

    /// Undoes what a killed helper left, so that the next one starts unconfigured.
    pub fn clear(socket: &Path) {
        NicSettings::load(beside(socket, "nics")).restore_except(&[]);
        Store::new(beside(socket, "config")).remove();
    }

    pub fn lock(service: &Mutex<Self>) -> MutexGuard<'_, Self> {
        service.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self, setup: &Setup) -> Result<()> {
        let config = &setup.plan(0)?.config;
        if let (Some(_), Some(cause)) = (&config.split, &self.no_relay) {
            bail!("{cause}");
        }
        if let Some(name) = config.split.as_ref().and_then(|split| split.congestion.as_ref()) {
            let probe = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            (probe.set_tcp_congestion(name.as_bytes()))
                .with_context(|| format!("this kernel has no congestion control {name}"))?;
        }
        (setup.attach.needs(config).iter())
            .try_for_each(|it| nic::check_privilege(&it.interface))?;
        setup.attach.check(config)
    }

    /// Checks a configuration that the switch is about to get, and that will come next.
    pub fn announce(&self, setup: &Setup) -> Result<()> {
        self.check(setup)?;
        let coming = Arc::new(setup.plan(0)?);
        self.pool.with_edges(move |edge| edge.announce(&coming.config, clock::now()));
        Ok(())
    }

    pub fn configure(&mut self, mut setup: Setup) -> Result<()> {
        if let Some(wanted) = &self.wanted {
            setup.share = wanted.share.clone();
        }
        self.adopt(setup)
    }

    pub fn serve(&mut self, share: Share) -> Result<()> {
        let setup = self.wanted.clone().filter(|setup| setup.config.in_rack);
        let setup = setup.context("this helper is not configured for a rack")?;
        self.adopt(Setup { share, ..setup })
    }

    fn adopt(&mut self, setup: Setup) -> Result<()> {
        self.apply(&setup)?;
        (self.wanted, self.fault) = (Some(setup), None);
        Ok(())
    }

    pub fn status(&self) -> Status {
        self.follow_bypass();
        let unsaved = self.saved.failure().or(self.settings.unsaved()).map(String::from);
        Status { fault: self.fault.clone(), unsaved, ..self.pool.status() }
    }

    /// The helper looks for itself, so that bypass needs no controller.
    pub fn follow_bypass(&self) {
        self.set_bypass(self.wanted.as_ref().is_some_and(Setup::is_bypassed));
    }

    fn set_bypass(&self, bypass: bool) {
        self.pool.with_edges(move |edge| edge.set_bypass(bypass, clock::now()));
    }

    /// Saves what could not be saved before.
    pub fn catch_up(&mut self) {
        self.settings.catch_up();
        if let (Some(_), Some(setup)) = (self.saved.failure(), &self.wanted) {
            self.saved.save(setup);
        }
    }

    /// Opens the ports again after an interface was deleted, as when a switch restarts.
    pub fn reattach(&mut self) {
        if self.fault.is_some() || self.pool.is_detached() {
            self.apply_wanted();
        } else if self.wanted.as_ref().is_some_and(|setup| setup.config.in_rack) {
            // A helper on the same ports restores their settings when it leaves.
            for need in &self.needs {
                let _ = self.settings.meet(need);
            }
        }
    }

    pub fn stop(&mut self) {
        // This ends the lease, and lets out what the stages hold.
        if let Some(setup) = self.wanted.as_ref().filter(|setup| setup.config.holds_frames()) {
            let keeps_order = self.pool.status().peers.values().any(|peer| peer.ordering.0);
            let lingers = setup.attach.is_beside_switch() && (keeps_order || setup.config.in_rack);
            self.set_bypass(true);
            std::thread::sleep(if lingers { FAREWELL_TO_A_SWITCH } else { FAREWELL });
        }
        self.pool.close_ports();
        self.settings.restore_except(&[]);
    }

    fn apply_wanted(&mut self) {
        let Some(setup) = self.wanted.clone() else {
            return;
        };
        let fault = self.apply(&setup).err().map(|error| format!("{error:#}"));
        if fault != self.fault {
            match &fault {
                Some(cause) => log!("waiting, since {cause}"),
                None => log!("attached again"),
            }
        }
        self.fault = fault;
    }

    fn apply(&mut self, setup: &Setup) -> Result<()> {
        let result = self.try_apply(setup);
        // Releases the former ports after a success, and the new ones after a failure.
        self.settings.restore_except(&self.needs);
        result
    }

    fn try_apply(&mut self, setup: &Setup) -> Result<()> {
        self.check(setup)?;
        let is_open = setup.attach.layout(&setup.plan(0)?).is_some();
        let needs = if is_open { setup.attach.needs(&setup.config) } else { Vec::new() };
        needs.iter().try_for_each(|need| self.settings.meet(need))?;
        let change = self.pool.prepare(setup)?;
        self.saved.save(setup);
        if self.saved.failure().is_some() && !self.saved.holds(setup) {
            // A successor had better wait for the controller than resume what was replaced.
            self.saved.remove();
        }
        self.pool.commit(setup, change);
        self.needs = needs;
        Ok(())
    }
}
