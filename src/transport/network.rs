//! Name look-ups and sockets. Tests replace them with a simulation.

use super::handover::{HandoverSocket, Host};
use futures_util::future::{BoxFuture, FutureExt, Shared, select_ok};
use socket2::{SockRef, TcpKeepalive};
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::task::Context;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::Instant;

/// Shorter than the idle timeouts of common load balancers and NATs.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Longer than the pause between two attempts, and short enough to follow a failover by DNS.
const LOOK_UP_TTL: Duration = Duration::from_secs(1);

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {
    /// Hears after each exchange of commands whether only a few await replies.
    fn note_load(&mut self, _is_quiet: bool, _cx: &mut Context) {}
}

impl Socket for TcpStream {}
#[cfg(unix)]
impl Socket for tokio::net::UnixStream {}

pub type Pending<T> = BoxFuture<'static, io::Result<T>>;

pub trait Network: Send + Sync {
    fn look_up(&self, host: String) -> Pending<Vec<SocketAddr>>;
    fn open_tcp(&self, to: SocketAddr) -> Pending<Box<dyn Socket>>;
}

pub struct SystemNetwork {
    pub host: Option<Host>,
}

impl Network for SystemNetwork {
    fn look_up(&self, host: String) -> Pending<Vec<SocketAddr>> {
        async move { Ok(lookup_host((host, 0)).await?.collect()) }.boxed()
    }

    fn open_tcp(&self, to: SocketAddr) -> Pending<Box<dyn Socket>> {
        let host = self.host.clone();
        Box::pin(async move {
            let stream = connect(to).await?;
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
            Ok(match host {
                Some(host) => Box::new(HandoverSocket::new(stream, host)) as _,
                None => Box::new(stream) as _,
            })
        })
    }
}

#[cfg(not(windows))]
async fn connect(to: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect(to).await
}

/// Windows tries a refused connection again for 2 s, which would pass for a silent server. As in Node,
/// loopback is spared that. Elsewhere the same setting would also stop a lost packet from being sent again.
#[cfg(windows)]
async fn connect(to: SocketAddr) -> io::Result<TcpStream> {
    use std::os::windows::io::AsRawSocket;
    use std::ptr::null_mut;
    use tokio::net::TcpSocket;
    use windows_sys::Win32::Networking::WinSock as ws;

    let socket = match to {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    if to.ip().is_loopback() {
        let once = ws::TCP_INITIAL_RTO_PARAMETERS {
            Rtt: u16::MAX,
            MaxSynRetransmissions: ws::TCP_INITIAL_RTO_NO_SYN_RETRANSMISSIONS as u8,
        };
        // SAFETY: the socket is open, and the call only reads `once`. If it fails, a refusal is merely slow.
        unsafe {
            ws::WSAIoctl(
                socket.as_raw_socket() as ws::SOCKET,
                ws::SIO_TCP_INITIAL_RTO,
                (&raw const once).cast(),
                size_of_val(&once) as u32,
                null_mut(),
                0,
                &mut 0,
                null_mut(),
                None,
            );
        }
    }
    socket.connect(to).await
}

#[cfg(unix)]
pub async fn open_unix(path: &str) -> io::Result<Box<dyn Socket>> {
    Ok(Box::new(tokio::net::UnixStream::connect(path).await?))
}

#[cfg(not(unix))]
pub async fn open_unix(_: &str) -> io::Result<Box<dyn Socket>> {
    Err(io::Error::other("this platform has no unix sockets"))
}

/// A look-up's result, and when it came.
type LookUp = Shared<BoxFuture<'static, (Result<Vec<SocketAddr>, String>, Instant)>>;

/// Opens TCP sockets. A slow look-up outlives the attempt that began it, so the next can use it.
pub struct Dialer {
    network: Box<dyn Network>,
    look_ups: Mutex<HashMap<String, LookUp>>,
}

impl Dialer {
    pub fn new(network: impl Network + 'static) -> Self {
        Self {
            network: Box::new(network),
            look_ups: Mutex::default(),
        }
    }

    pub async fn resolve(&self, host: &str) -> io::Result<Vec<SocketAddr>> {
        match host.parse::<IpAddr>() {
            Ok(ip) => Ok(vec![(ip, 0).into()]),
            Err(_) => self.look_up(host).await.0.map_err(io::Error::other),
        }
    }

    fn look_up(&self, host: &str) -> LookUp {
        let mut look_ups = self.look_ups.lock().expect("no holder panics");
        look_ups.retain(|_, it| it.peek().is_none_or(|(_, at)| at.elapsed() < LOOK_UP_TTL));
        let start = || {
            let found = self.network.look_up(host.into());
            let timed = found.map(|it| (it.map_err(|error| error.to_string()), Instant::now()));
            let look_up = timed.boxed().shared();
            tokio::spawn(look_up.clone());
            look_up
        };
        look_ups.entry(host.into()).or_insert_with(start).clone()
    }

    /// Tries all addresses at once: a host may have an IPv6 one that leads nowhere.
    pub async fn open(&self, found: Vec<SocketAddr>, port: u16) -> io::Result<Box<dyn Socket>> {
        if found.is_empty() {
            return Err(io::Error::other("the host has no address"));
        }
        let tries = found.into_iter().map(|mut to| {
            to.set_port(port);
            self.network.open_tcp(to)
        });
        Ok(select_ok(tries).await?.0)
    }
}
