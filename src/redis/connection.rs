//! One socket to one server. The redis crate's reconnecting and cluster clients repeat commands
//! whose reply was lost, which would count a hit twice, so only its plain connection is used.

use super::fault::{Fault, reply_text};
use super::script;
use super::target::{Access, Address};
use futures_util::future::{BoxFuture, Either, Fuse, FusedFuture, FutureExt, select, select_ok};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, RedisResult, Value};
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::pin::pin;
use std::task::Context;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};

/// Under the idle limits of common load balancers and NATs.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How many pipelines may await their reply. Calls beyond wait where a timeout can still stop them.
pub const MAX_IN_FLIGHT: usize = 32;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub type Replies = Fuse<BoxFuture<'static, RedisResult<Vec<Value>>>>;

pub struct Connection {
    client: MultiplexedConnection,
    /// Moves bytes, and ends when the socket does.
    driver: Fuse<BoxFuture<'static, ()>>,
}

async fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    // All addresses at once: a host may have an IPv6 one that leads nowhere.
    let tries = lookup_host((host, port)).await?;
    let tries: Vec<_> = tries.map(|to| TcpStream::connect(to).boxed()).collect();
    if tries.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let (stream, _) = select_ok(tries).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(stream)
}

async fn open_socket(address: &Address, access: &Access) -> io::Result<Box<dyn Socket>> {
    match address {
        Address::Tcp { host, port } => {
            let stream = open_tcp(host, *port).await?;
            Ok(match &access.tls {
                Some(tls) => Box::new(tls.secure(host, stream).await?),
                None => Box::new(stream),
            })
        }
        #[cfg(unix)]
        Address::Unix(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
        #[cfg(not(unix))]
        Address::Unix(_) => Err(io::Error::other("this platform has no unix sockets")),
    }
}

impl Connection {
    /// Connects, logs in and sends `first`, whose reply comes back with the connection.
    pub async fn open(
        address: &Address,
        access: &Access,
        first: Cmd,
    ) -> Result<(Self, Value), Fault> {
        let socket = open_socket(address, access).await;
        let socket = socket.map_err(|error| Fault::unavailable(address, error))?;
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_pipeline_buffer_size(MAX_IN_FLIGHT);
        let anonymous = RedisConnectionInfo::default().set_skip_set_lib_name();
        let (client, driver) = MultiplexedConnection::new_with_config(&anonymous, socket, config)
            .await
            .map_err(|error| Fault::from_client(address, &error))?;
        let driver = driver.boxed().fuse();
        let mut connection = Self { client, driver };

        // Logging in here takes no round trip of its own, and keeps Redis's words for a refusal.
        let mut greeting = Pipeline::new();
        if let Some(password) = &access.password {
            greeting.cmd("AUTH").arg(&access.username).arg(password);
        }
        if access.db != 0 {
            greeting.cmd("SELECT").arg(access.db);
        }
        greeting.add_command(first);
        let reply = connection.exchange(greeting, address, access).await?;
        Ok((connection, reply))
    }

    /// Connects, and makes sure that the server has the script and can run it.
    pub async fn open_for_calls(address: &Address, access: &Access) -> Result<Self, Fault> {
        // The source goes second: a server that wants a password takes so long a command for an
        // attack, and hangs up without saying NOAUTH.
        let (mut connection, reply) = Self::open(address, access, script::probe(false)).await?;
        if matches!(reply, Value::ServerError(_)) {
            let mut load = Pipeline::new();
            load.add_command(script::probe(true));
            connection.exchange(load, address, access).await?;
        }
        Ok(connection)
    }

    /// The pipeline's last reply. Any error but NOSCRIPT is a fault.
    async fn exchange(
        &mut self,
        pipeline: Pipeline,
        address: &Address,
        access: &Access,
    ) -> Result<Value, Fault> {
        let replies = match select(pin!(self.send(pipeline)), &mut self.driver).await {
            Either::Left((replies, _)) => replies,
            Either::Right(((), replies)) => replies.await,
        };
        let mut last = Value::Nil;
        for reply in replies.map_err(|error| closed_early(address, access, &error))? {
            match &reply {
                Value::ServerError(error) if error.code() != "NOSCRIPT" => {
                    return Err(Fault::unavailable(address, reply_text(error)));
                }
                _ => last = reply,
            }
        }
        Ok(last)
    }

    /// The pipeline is queued when the future is first polled.
    pub fn send(&self, pipeline: Pipeline) -> Replies {
        let mut client = self.client.clone();
        async move {
            client
                .send_packed_commands(&pipeline, 0, pipeline.len())
                .await
        }
        .boxed()
        .fuse()
    }

    /// Writes what is queued and reads what has come. False once the socket has closed.
    pub fn drive(&mut self, context: &mut Context) -> bool {
        !self.driver.is_terminated() && self.driver.poll_unpin(context).is_pending()
    }
}

fn closed_early(address: &Address, access: &Access, error: &redis::RedisError) -> Fault {
    let hint = match access.tls {
        None => "if it expects TLS, use rediss:// or the tls option",
        Some(_) => "if it expects a client certificate, set tls.cert and tls.key",
    };
    Fault::unavailable(address, format!("closed the connection ({error}); {hint}"))
}
