//! Lets gRPC's C library, and so Python, connect over a Unix socket.
//!
//! It sends the socket's path as `:authority`, with `%2F` for each slash, and `h2` resets any
//! request with a `%` there. Nothing here reads the authority, so those bytes are replaced.

use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::UnixStream;

const PREFACE_BYTES: usize = 24;
const HEADERS_FRAME: u8 = 1;
/// The name as that library spells it: a literal, with its length in front.
const NAME: &[u8] = b"\x0a:authority";

pub fn mended(client: UnixStream) -> DuplexStream {
    let (server, relay) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let (from_client, mut to_client) = client.into_split();
        let (mut from_server, to_server) = tokio::io::split(relay);
        // Whichever end closes first, and for whatever cause, closes the other.
        tokio::select! {
            _ = relay_frames(from_client, to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    });
    server
}

async fn relay_frames(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut preface = [0; PREFACE_BYTES];
    from.read_exact(&mut preface).await?;
    to.write_all(&preface).await?;
    loop {
        let mut header = [0; 9];
        from.read_exact(&mut header).await?;
        let mut body = vec![0; u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize];
        from.read_exact(&mut body).await?;
        if header[3] == HEADERS_FRAME {
            let percents = authority(&mut body).unwrap_or_default().iter_mut();
            percents.filter(|b| **b == b'%').for_each(|b| *b = b'-');
        }
        to.write_all(&header).await?;
        to.write_all(&body).await?;
    }
}

/// `None` also if the value is compressed, as other libraries send it.
fn authority(fields: &mut [u8]) -> Option<&mut [u8]> {
    let at = fields.windows(NAME.len()).position(|name| name == NAME)?;
    match &mut fields[at + NAME.len()..] {
        [length @ ..127, value @ ..] => value.get_mut(..usize::from(*length)),
        [127, more @ ..128, value @ ..] => value.get_mut(..127 + usize::from(*more)),
        _ => None,
    }
}
