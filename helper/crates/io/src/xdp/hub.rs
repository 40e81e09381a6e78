//! What all ports on one interface share, former and new: its program and its sockets.
//!
//! A frame goes to one XDP socket only, but while ports are being replaced the former and the new
//! must both get it. For that time all frames take a detour through the ports' packet rings.

use maelstrom_sys::xdp::{Interface, Program, Sockets};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// An interface takes only one program, and a queue only one memory.
static HUBS: Mutex<Vec<Weak<Hub>>> = Mutex::new(Vec::new());

pub struct Hub {
    pub interface: Interface,
    /// By worker. They stay open, as one that closed would take chunks of the memory with it.
    sockets: Mutex<Vec<Arc<Mutex<Sockets>>>>,
    steering: Mutex<Steering>,
}

#[derive(Default)]
struct Steering {
    program: Option<Program>,
    detours: usize,
}

/// While there is one, an interface's frames all go to the kernel.
pub struct Detour(Weak<Hub>);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn log(message: impl Display) {
    let _ = writeln!(io::stderr(), "maelstrom-helper: {message}");
}

impl Hub {
    fn find(name: &str) -> Option<Arc<Self>> {
        lock(&HUBS).iter().filter_map(Weak::upgrade).find(|hub| hub.interface.is(name))
    }

    /// For frames of up to `longest` bytes.
    pub fn of(name: &str, longest: usize) -> io::Result<Arc<Self>> {
        if let Some(hub) = Self::find(name) {
            return hub.interface.check_length(longest).map(|()| hub);
        }
        let (interface, first) = Interface::open(name, longest)?;
        log(&interface);
        let sockets = Mutex::new(vec![Arc::new(Mutex::new(first))]);
        let hub = Arc::new(Self { interface, sockets, steering: Mutex::default() });
        let mut hubs = lock(&HUBS);
        hubs.retain(|hub| hub.strong_count() > 0);
        hubs.push(Arc::downgrade(&hub));
        Ok(hub)
    }

    pub fn sockets(&self, worker: usize) -> io::Result<Arc<Mutex<Sockets>>> {
        let mut all = lock(&self.sockets);
        for number in all.len()..=worker {
            all.push(Arc::new(Mutex::new(self.interface.sockets(number)?)));
        }
        Ok(Arc::clone(&all[worker]))
    }

    /// It runs from the end of the last detour on.
    pub fn choose(&self, program: Program) {
        lock(&self.steering).program = Some(program);
    }
}

impl Detour {
    /// `None` if this process has no XDP sockets on that interface.
    pub fn begin(name: &str) -> io::Result<Option<Self>> {
        let Some(hub) = Hub::find(name) else {
            return Ok(None);
        };
        let mut steering = lock(&hub.steering);
        if steering.detours == 0 {
            hub.interface.run(None)?;
        }
        steering.detours += 1;
        Ok(Some(Self(Arc::downgrade(&hub))))
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        if let Some(hub) = self.0.upgrade() {
            let mut steering = lock(&hub.steering);
            steering.detours -= 1;
            if steering.detours == 0 {
                // After a failure the rings go on carrying the frames.
                hub.interface.run(steering.program.as_ref()).unwrap_or_else(log);
            }
        }
    }
}
