//! The link tester's two ends, on UDP.
//!
//! A probe is `MLT1`, the run's number, its own number, and padding. Its echo is `MLT2`, the same
//! two numbers, when it arrived, and how long the responder took: never longer than the probe.

use std::error::Error;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use maelstrom_link::Nanos;
use maelstrom_link::tester::{self, Claim, Echo, Planned, Probe};
use maelstrom_sys::stamped::{StampedSocket, wall_clock};
use serde_json::{Value, json};

const PROBE: &[u8; 4] = b"MLT1";
const ECHO: &[u8; 4] = b"MLT2";
const ECHO_LEN: usize = 28;
const GREETINGS: usize = 3;
const GREETING_WAIT: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(50);
const MAX_PROBES: u64 = 20_000_000;
/// A sender that averages less than this share of its schedule has not tested the rate.
const KEPT_UP: f64 = 0.97;

pub fn respond(address: SocketAddr, lifetime: Duration) -> io::Result<()> {
    let socket = UdpSocket::bind(address)
        .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
    println!("Answering probes at {} for {lifetime:?}.", socket.local_addr()?);
    let (socket, start) = (StampedSocket::new(socket, POLL)?, Instant::now());
    let mut echo = [0; ECHO_LEN];
    while start.elapsed() < lifetime {
        if let Some((ECHO_LEN, from, arrived)) = socket.receive(&mut echo)?
            && echo.starts_with(PROBE)
        {
            echo[..4].copy_from_slice(ECHO);
            echo[12..20].copy_from_slice(&arrived.to_be_bytes());
            echo[20..].copy_from_slice(&wall_clock().saturating_sub(arrived).to_be_bytes());
            // An echo that cannot be sent is one more that is lost.
            let _ = socket.udp.send_to(&echo, from);
        }
    }
    Ok(())
}

struct Prober {
    socket: StampedSocket,
    payload: usize,
}

impl Prober {
    /// Sends the probes, and waits for `linger` behind the last.
    fn run(&self, plan: &[Planned], linger: Duration) -> io::Result<Vec<Probe>> {
        let (run, done) = (fastrand::u32(..).to_be_bytes(), AtomicBool::new(false));
        let (sent, echoes) = thread::scope(|scope| {
            let listener = scope.spawn(|| self.listen(run, plan.len(), &done));
            let sent = self.send(run, plan);
            thread::sleep(linger);
            done.store(true, Ordering::Relaxed);
            (sent, listener.join().expect("a panic ends the process"))
        });
        let (sent, echoes) = (sent?, echoes?);
        let probe = |((&planned, &at), echo): ((_, &Nanos), Option<Echo>)| Probe {
            planned,
            sent: at.saturating_sub(sent[0]),
            echo: echo.map(|echo| Echo { round_trip: echo.round_trip.saturating_sub(at), ..echo }),
        };
        Ok(plan.iter().zip(&sent).zip(echoes).map(probe).collect())
    }

    fn send(&self, run: [u8; 4], plan: &[Planned]) -> io::Result<Vec<Nanos>> {
        // Random, so that a link which compresses gains nothing.
        let mut probe = vec![0; self.payload];
        fastrand::fill(&mut probe);
        probe[..8].copy_from_slice([*PROBE, run].as_flattened());
        let (start, mut sent) = (Instant::now(), Vec::with_capacity(plan.len()));
        for (planned, number) in plan.iter().zip(0u32..) {
            thread::sleep(Duration::from_nanos(planned.due).saturating_sub(start.elapsed()));
            probe[8..12].copy_from_slice(&number.to_be_bytes());
            sent.push(wall_clock());
            self.socket.udp.send(&probe)?;
        }
        Ok(sent)
    }

    /// Each echo's `round_trip` still lacks the subtraction of its probe's time.
    fn listen(
        &self,
        run: [u8; 4],
        count: usize,
        done: &AtomicBool,
    ) -> io::Result<Vec<Option<Echo>>> {
        let (mut echoes, mut echo) = (vec![None; count], [0; ECHO_LEN]);
        loop {
            match self.socket.receive(&mut echo)? {
                Some((ECHO_LEN, _, back)) if echo.starts_with([*ECHO, run].as_flattened()) => {
                    let field = |at: usize| u64::from_be_bytes(echo[at..].as_chunks().0[0]);
                    if let Some(slot) = echoes.get_mut(field(4) as u32 as usize) {
                        slot.get_or_insert(Echo {
                            arrived: field(12),
                            round_trip: back.saturating_sub(field(20)),
                        });
                    }
                }
                None if done.load(Ordering::Relaxed) => return Ok(echoes),
                _ => {}
            }
        }
    }

    /// Also has every hop resolve its neighbour, and returns the round trip.
    fn greet(&self) -> io::Result<Duration> {
        let plan = [0, 1, 2].map(|n| Planned { due: n * 20_000_000, stage: tester::Stage::Rate });
        for attempt in 0..=GREETINGS {
            let probes = self.run(&plan, if attempt == 0 { 4 * POLL } else { GREETING_WAIT })?;
            if let Some(least) = probes.iter().filter_map(|p| Some(p.echo?.round_trip)).min() {
                return Ok(Duration::from_nanos(least));
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

pub fn test(
    address: SocketAddr,
    mut claim: Claim,
    payload: usize,
) -> Result<Value, Box<dyn Error>> {
    let per_stage =
        claim.rate_bps.saturating_mul(claim.stage_us) / 8_000_000 / claim.frame_bytes.max(1);
    if payload < ECHO_LEN || claim.frame_bytes == 0 {
        return Err(format!("a probe must have at least {ECHO_LEN} bytes of UDP payload").into());
    } else if per_stage < 50 {
        return Err(
            "a stage would have under 50 probes: make it longer, or the probes shorter".into()
        );
    } else if per_stage + claim.queue_bytes / claim.frame_bytes > MAX_PROBES / 4 {
        return Err("that would take over 20 million probes: make the stages shorter".into());
    }
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::TimedOut | io::ErrorKind::ConnectionRefused => format!(
            "nothing answers at {address}: run `maelstrom link respond` there, and let UDP pass, \
             in packets of this size"
        ),
        _ => format!("cannot probe {address}: {error}"),
    };
    let udp = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    udp.connect(address).map_err(explain)?;
    let socket = StampedSocket::new(udp, POLL)?;
    let prober = Prober { socket, payload };
    let round_trip = prober.greet().map_err(explain)?;

    let stage = Duration::from_micros(claim.stage_us);
    if claim.queue_bytes == 0 {
        let probes = prober.run(&tester::flood(&claim), round_trip + 2 * stage);
        claim.queue_bytes = tester::buffer_seen(&claim, &probes.map_err(explain)?).ok_or(
            "twice the rate filled no buffer: the link is faster, or its buffer needs longer stages",
        )?;
    }
    // A buffer that is larger than claimed takes this long to show it.
    let drain = 3.0 * claim.queue_bytes as f64 * 8.0 / claim.rate_bps as f64;
    let linger = round_trip + Duration::from_secs_f64(drain) + stage / 2;
    let probes = (prober.run(&tester::schedule(&claim), linger)).map_err(explain)?;
    let last = probes.last().expect("there are over 50");
    if (last.planned.due as f64) < KEPT_UP * last.sent as f64 {
        return Err("this host could not send at the rate, so the link was not tested".into());
    }
    let report = tester::judge(&claim, &probes).ok_or("nothing came back in the first stage")?;
    Ok(json!(report))
}
