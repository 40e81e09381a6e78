//! One split connection, from the client's SYN to the last byte's delivery.

use super::listeners::Listeners;
use super::port::{self, INNER, OUTER};
use maelstrom_io::clock;
use maelstrom_model::config::Split;
use maelstrom_model::port::Side;
use maelstrom_roles::split::{Outcome, Request};
use maelstrom_sys::{Sender, netns};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const HANDSHAKE: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(300);
const DRAIN_POLL: Duration = Duration::from_millis(100);
const COPY_BYTES: usize = 64 << 10;
/// Each way. A LAN needs no more, and below the least the kernel cannot work.
const LAN_BUFFER: usize = 512 << 10;
const LEAST_BUFFER: usize = 16 << 10;

pub struct Shared {
    /// For a client's SYN: to the namespace's TCP, and past it to the workers.
    inward: RefCell<Sender>,
    onward: RefCell<Sender>,
    listeners: Listeners,
    buffer: RefCell<Vec<u8>>,
    open: Cell<usize>,
    /// The number of open connections, rounded up to a power of two.
    crowd: watch::Sender<usize>,
}

impl Shared {
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            inward: Sender::open(OUTER)?.into(),
            onward: Sender::open(INNER)?.into(),
            listeners: Listeners::default(),
            buffer: vec![0; COPY_BYTES].into(),
            open: Cell::new(0),
            crowd: watch::Sender::new(1),
        })
    }

    fn count(&self, change: isize) {
        self.open.set(self.open.get().saturating_add_signed(change));
        let crowd = self.open.get().next_power_of_two();
        (self.crowd).send_if_modified(|old| std::mem::replace(old, crowd) != crowd);
    }
}

fn send_syn(sender: &RefCell<Sender>, request: &Request) {
    let sender = &mut *sender.borrow_mut();
    port::push(sender, &request.syn);
    sender.flush();
}

/// A connection has four buffers, and all connections share the memory evenly.
fn size_buffers(socket: BorrowedFd, side: Side, settings: &Split, crowd: usize) -> io::Result<()> {
    let most = if side == Side::Lan { LAN_BUFFER } else { settings.buffer };
    netns::set_buffers(socket, most.min(settings.memory / crowd / 4).max(LEAST_BUFFER))
}

/// A socket with a host's address, that faces `side`.
fn bound(address: SocketAddr, side: Side, request: &Request) -> io::Result<TcpSocket> {
    let Request { dscp, ref settings, mtu, .. } = *request;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    match address {
        SocketAddr::V4(_) => {
            socket.set_ip_transparent_v4(true)?;
            socket.set_tos_v4(u32::from(dscp) << 2)?;
        }
        SocketAddr::V6(_) => {
            socket.set_ip_transparent_v6(true)?;
            socket.set_tclass_v6(u32::from(dscp) << 2)?;
        }
    }
    socket.set_tcp_mss(mtu as u32 - if address.is_ipv4() { 40 } else { 60 })?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    if let (Side::Wan, Some(name)) = (side, &settings.congestion) {
        socket.set_tcp_congestion(name.as_bytes())?;
    }
    // The handshake fixes the window's scale, so at that point the buffers are at their largest.
    size_buffers(socket.as_fd(), side, settings, 1)?;
    socket.bind(&address.into())?;
    Ok(TcpSocket::from_std_stream(socket.into()))
}

pub async fn relay(request: &Request, shared: &Shared) {
    shared.count(1);
    let outcome = run(request, &request.settings, shared).await;
    shared.count(-1);
    request.end(outcome, clock::now());
    if outcome == Outcome::Unreached {
        send_syn(&shared.onward, request);
    }
}

async fn run(request: &Request, settings: &Split, shared: &Shared) -> Outcome {
    let (near, far) = (request.client, request.client.other());
    let (client, server) = (request.ends[near as usize], request.ends[far as usize]);
    let reach = async {
        let onward = bound(client, far, request)?.connect(server).await?;
        size_buffers(onward.as_fd(), far, settings, *shared.crowd.borrow())?;
        io::Result::Ok(onward)
    };
    let Ok(Ok(onward)) = timeout(HANDSHAKE, reach).await else {
        return Outcome::Unreached;
    };
    let answer = async {
        let listener = (shared.listeners).at(server, || bound(server, near, request))?;
        listener.accept(client, || send_syn(&shared.inward, request)).await
    };
    let Ok(Ok(back)) = timeout(HANDSHAKE, answer).await else {
        return reset([&onward]);
    };

    let mut crowd = shared.crowd.subscribe();
    let follow_crowd = async {
        loop {
            let count = *crowd.borrow_and_update();
            size_buffers(back.as_fd(), near, settings, count)?;
            size_buffers(onward.as_fd(), far, settings, count)?;
            crowd.changed().await.map_err(io::Error::other)?;
        }
    };
    let copy = async {
        tokio::try_join!(pump(&back, &onward, shared), pump(&onward, &back, shared)).map(drop)
    };
    let done: io::Result<()> = tokio::select! {
        biased;
        done = copy => done,
        failed = follow_crowd => failed,
        // A reset counts also while its direction is blocked, or has ended.
        _ = back.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        _ = onward.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
    };
    match done {
        Ok(()) => Outcome::Closed,
        Err(_) => reset([&back, &onward]),
    }
}

/// Carries one direction, and its end. A connection that is idle holds no buffer here.
async fn pump(from: &TcpStream, to: &TcpStream, shared: &Shared) -> io::Result<()> {
    loop {
        from.readable().await?;
        to.writable().await?;
        // Only what the other socket has taken is read, so nothing is left over.
        let moved = from.try_io(Interest::READABLE, || {
            netns::pass_on(from.as_fd(), &mut shared.buffer.borrow_mut(), |bytes| {
                match to.try_write(bytes) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
                    written => written,
                }
            })
        });
        match moved {
            Ok(false) => break,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::coop::consume_budget().await,
        }
    }
    SockRef::from(to).shutdown(Shutdown::Write)?;
    // A socket that was closed now would keep its bytes, outside the count.
    while netns::unacknowledged(to.as_fd())? > 0 {
        to.take_error()?.map_or(Ok(()), Err)?;
        sleep(DRAIN_POLL).await;
    }
    Ok(())
}

/// Makes closing these send a reset.
fn reset<const N: usize>(streams: [&TcpStream; N]) -> Outcome {
    for stream in streams {
        let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
    }
    Outcome::Reset
}
