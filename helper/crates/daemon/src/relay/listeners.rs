//! Listens at a server's address, for as long as any of its clients is in the handshake.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

const BACKLOG: u32 = 4096;

#[derive(Default)]
pub struct Listeners(RefCell<HashMap<SocketAddr, Weak<Listener>>>);

pub struct Listener {
    socket: TcpListener,
    expected: RefCell<HashMap<SocketAddr, oneshot::Sender<TcpStream>>>,
}

impl Listeners {
    /// `bound` makes the socket, if there is none yet.
    pub fn at(
        &self,
        server: SocketAddr,
        bound: impl FnOnce() -> io::Result<TcpSocket>,
    ) -> io::Result<Rc<Listener>> {
        let mut all = self.0.borrow_mut();
        all.retain(|_, listener| listener.strong_count() > 0);
        if let Some(listener) = all.get(&server).and_then(Weak::upgrade) {
            return Ok(listener);
        }
        let listener =
            Rc::new(Listener { socket: bound()?.listen(BACKLOG)?, expected: RefCell::default() });
        all.insert(server, Rc::downgrade(&listener));
        Ok(listener)
    }
}

impl Listener {
    /// Accepts for whoever waits here, until it is this client's turn. `start` sends its SYN.
    pub async fn accept(&self, client: SocketAddr, start: impl FnOnce()) -> io::Result<TcpStream> {
        let (hand, mut take) = oneshot::channel();
        self.expected.borrow_mut().retain(|_, hand| !hand.is_closed());
        self.expected.borrow_mut().insert(client, hand);
        start();
        loop {
            tokio::select! {
                stream = &mut take => return stream.map_err(io::Error::other),
                accepted = self.socket.accept() => {
                    let (stream, from) = accepted?;
                    if let Some(hand) = self.expected.borrow_mut().remove(&from) {
                        let _ = hand.send(stream);
                    }
                }
            }
        }
    }
}
