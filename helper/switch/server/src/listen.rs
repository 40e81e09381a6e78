//! The sockets that the switch serves on.

use crate::authority;
use crate::p4runtime::Service;
use anyhow::{Context, Result, ensure};
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{fs, io};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::{StreamExt, wrappers::UnixListenerStream};
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig, server::TcpIncoming};

/// A controller that hangs, or whose machine loses power, closes nothing. Unless the switch
/// notices, that one stays the primary and its successor is refused.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_prefix("unix:"), text.parse()) {
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            (_, Ok(address)) => Ok(Self::Tcp(address)),
            _ => Err("expected IP:PORT or unix:PATH"),
        }
    }
}

/// Removes the socket's name when the switch ends.
pub struct SocketFile(PathBuf);

impl SocketFile {
    /// Replaces the socket of a switch that was killed, but not that of one that runs.
    pub fn bind(path: PathBuf) -> Result<(UnixListener, Self)> {
        let is_socket = fs::symlink_metadata(&path).is_ok_and(|file| file.file_type().is_socket());
        let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(&path).is_err_and(refused) {
            fs::remove_file(&path)?;
        }
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok((listener, Self(path)))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// With these files, a client must show a certificate that the authority has signed.
#[derive(clap::Args)]
#[group(requires_all = ["tls_cert", "tls_key", "tls_ca"])]
pub struct Tls {
    /// Serve P4Runtime over mutual TLS, with this certificate
    #[arg(long, value_name = "PEM")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM")]
    tls_key: Option<PathBuf>,
    /// The authority of the controllers' certificates
    #[arg(long, value_name = "PEM")]
    tls_ca: Option<PathBuf>,
}

impl Tls {
    pub fn server(&self, address: &Address) -> Result<Server> {
        let (Some(cert), Some(key), Some(ca)) = (&self.tls_cert, &self.tls_key, &self.tls_ca)
        else {
            return Ok(Server::builder());
        };
        ensure!(matches!(address, Address::Tcp(_)), "TLS needs --listen IP:PORT");
        let read = |file: &PathBuf| {
            fs::read(file).with_context(|| format!("cannot read {}", file.display()))
        };
        let config = ServerTlsConfig::new()
            .identity(Identity::from_pem(read(cert)?, read(key)?))
            .client_ca_root(Certificate::from_pem(read(ca)?))
            .timeout(PING_INTERVAL + PING_TIMEOUT);
        (Server::builder().tls_config(config)).context("cannot use the files for TLS")
    }
}

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, SocketFile),
}

impl Listener {
    pub async fn bind(address: Address) -> Result<Self> {
        match address {
            Address::Tcp(address) => TcpListener::bind(address)
                .await
                .map(Self::Tcp)
                .with_context(|| format!("cannot listen on {address}")),
            Address::Unix(path) => SocketFile::bind(path).map(|(to, file)| Self::Unix(to, file)),
        }
    }

    pub async fn serve(self, server: Server, service: Service) -> Result<()> {
        let server = server
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        match self {
            Self::Tcp(listener) => {
                let incoming = TcpIncoming::from(listener)
                    .with_nodelay(Some(true))
                    // Pings start only once a client has begun HTTP/2.
                    .with_keepalive(Some(PING_TIMEOUT))
                    .with_keepalive_interval(Some(PING_INTERVAL));
                server.serve_with_incoming(service, incoming).await
            }
            Self::Unix(listener, _file) => {
                let incoming = UnixListenerStream::new(listener).map(|c| c.map(authority::mended));
                server.serve_with_incoming(service, incoming).await
            }
        }
        .context("the P4Runtime server failed")
    }
}
