//! Opens connections: the name, the socket, TLS and the login, and what to say when one fails.

use super::connection::{Connection, ConnectionError};
use super::fault::{Fault, FaultKind};
use super::network::{Dialer, Socket, open_unix};
use super::report::{Event, Report, Reporter};
use super::resp::convert;
use super::target::{Access, Address, Login, Target};
use redis::{Cmd, Value, cmd};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::oneshot;

/// A connection attempt gets this long even when commands give up sooner.
const MIN_CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
const NOT_PRIMARY: &str = "the Sentinels name it as the primary, but its ROLE says otherwise";
const DECODED_HINT: &str = "the login in the URL was percent-decoded, so write % as %25 and, in a query, \
    + as %2B, or pass it as the username and password fields";

pub const CREDENTIALS_PENDING: &str = "redis.credentials has not answered yet";
const LOOK_UP_PENDING: &str = "the look-up of its name has not ended yet";
const TLS_PENDING: &str = "the TLS handshake has not ended, so check that this port speaks TLS";

/// What a connection attempt is waiting for, as a hint for its timeout. The server may not be at
/// fault.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Option<&'static str>>>);

impl Progress {
    pub fn get(&self) -> Option<&'static str> {
        *self.0.lock().expect("no holder panics")
    }

    async fn during<T>(&self, hint: &'static str, work: impl Future<Output = T>) -> T {
        *self.0.lock().expect("no holder panics") = Some(hint);
        let result = work.await;
        *self.0.lock().expect("no holder panics") = None;
        result
    }
}

/// What the app's `credentials` function gave: a login, or why there is none.
pub type Answer = Result<Login, String>;

pub struct Connector {
    pub target: Arc<Target>,
    /// How long a server may stay silent while commands wait for it.
    pub timeout: Duration,
    pub dialer: Dialer,
    pub report: Reporter,
    /// The connections that wait for an answer to `Event::LoginWanted`.
    pub login_waiters: Mutex<Vec<oneshot::Sender<Answer>>>,
}

impl Connector {
    pub fn announce(&self, event: Event) {
        (self.report)(Report::Event(event));
    }

    /// Only JavaScript can call `credentials`. Connections that start together share one answer.
    async fn ask_for_login(&self) -> Answer {
        let (sender, answer) = oneshot::channel();
        {
            let mut waiters = self.login_waiters.lock().expect("no holder panics");
            if waiters.is_empty() {
                self.announce(Event::LoginWanted);
            }
            waiters.push(sender);
        }
        answer.await.expect("every waiter is answered")
    }

    pub fn provide_login(&self, answer: &Answer) {
        let mut waiters = self.login_waiters.lock().expect("no holder panics");
        for waiter in waiters.drain(..) {
            _ = waiter.send(answer.clone());
        }
    }

    pub fn timed_out(&self, server: impl std::fmt::Display, progress: &Progress) -> Fault {
        let cause = format!("no answer within {} ms", self.timeout.as_millis());
        Fault::new(FaultKind::Timeout, server, cause).with_hint(progress.get())
    }

    /// Connects to a data node, and makes sure that it will take commands.
    pub async fn open_primary(
        &self,
        at: &Address,
        progress: &Progress,
    ) -> Result<Connection, Fault> {
        // Send a short command first. A server that wants a password treats a long one as an
        // attack, and hangs up without saying NOAUTH. PING is one of the few that proxies know.
        let has_sentinels = self.target.has_sentinels();
        let check = cmd(if has_sentinels { "ROLE" } else { "PING" });
        let read = async |mut connection: Connection| match connection.reply().await {
            Ok(reply) if is_other_role(&reply) => Err(ConnectionError::Refused(NOT_PRIMARY.into())),
            Err(ConnectionError::Refused(text)) if allows_commands(&text) => Ok(connection),
            reply => reply.map(|_| connection),
        };
        self.query(at, &self.target.access, &[check], progress, read)
            .await
    }

    /// Connects, and sends the login and `commands` in one round trip. `read` takes the replies to
    /// `commands`, within the same timeout.
    ///
    /// The `redis` crate's own login is not used. It fails on a password that the server does not
    /// need, and it falls back to the default user on a server that takes no username.
    pub async fn query<T>(
        &self,
        at: &Address,
        access: &Access,
        commands: &[Cmd],
        progress: &Progress,
        read: impl AsyncFnOnce(Connection) -> Result<T, ConnectionError>,
    ) -> Result<T, Fault> {
        let login = if access.asks_for_login {
            let answer = progress.during(CREDENTIALS_PENDING, self.ask_for_login());
            Some(answer.await.map_err(|cause| Fault::rejected(at, cause))?)
        } else {
            access.login.clone()
        };
        let mut setup = Vec::from_iter(login.as_ref().map(Login::command));
        if access.db != 0 {
            setup.push(cmd("SELECT").arg(access.db).take());
        }
        let failed = |error| setup_fault(at, access, error);
        let attempt = async {
            let mut connection =
                Connection::new(self.open_socket(at, access, progress).await?, login);
            for command in setup.iter().chain(commands) {
                connection.write(&command.get_packed_command());
            }
            for _ in &setup {
                match connection.reply().await {
                    Err(ConnectionError::Refused(text)) if Login::is_needless(&text) => {}
                    reply => _ = reply.map_err(failed)?,
                }
            }
            read(connection).await.map_err(failed)
        };
        let ended = tokio::time::timeout(self.timeout.max(MIN_CONNECT_TIMEOUT), attempt).await;
        ended.unwrap_or_else(|_| Err(self.timed_out(at, progress)))
    }

    async fn open_socket(
        &self,
        at: &Address,
        access: &Access,
        progress: &Progress,
    ) -> Result<Box<dyn Socket>, Fault> {
        let unreachable = |error| Fault::unreachable(at, error);
        let (host, port) = match at {
            Address::Unix(path) => return open_unix(path).await.map_err(unreachable),
            Address::Tcp { host, .. } if host == "?" => {
                let cause = "the cluster knows no endpoint for this node; set its cluster-announce-hostname";
                return Err(Fault::rejected(at, cause));
            }
            Address::Tcp { host, port } => (host, *port),
        };
        let found = progress
            .during(LOOK_UP_PENDING, self.dialer.resolve(host))
            .await;
        let socket = self.dialer.open(found.map_err(unreachable)?, port).await;
        let socket = socket.map_err(unreachable)?;
        let Some(tls) = &access.tls else {
            return Ok(socket);
        };
        let names = self.target.certificate_names(at, host);
        let secured = progress
            .during(TLS_PENDING, tls.secure(&names, socket))
            .await;
        secured.map_err(|error| Fault::rejected(at, error))
    }
}

/// Whether the server is usable despite this error from PING or ROLE. These errors refuse only
/// that command, or only writes.
fn allows_commands(error: &str) -> bool {
    ["NOPERM", "ERR unknown command", "MISCONF"]
        .iter()
        .any(|start| error.starts_with(start))
}

/// Reads only the first word of ROLE's reply. `redis::Role` rejects the shorter one of Dragonfly.
fn is_other_role(reply: &Value) -> bool {
    let is_primary = |word| convert::<String>(word).is_some_and(|it| it == "master");
    matches!(reply, Value::Array(role) if !role.first().is_some_and(is_primary))
}

fn setup_fault(at: &Address, access: &Access, error: ConnectionError) -> Fault {
    let cause = match error {
        ConnectionError::Refused(text) => {
            let is_wrong = text.contains("WRONGPASS") || text.contains("invalid password");
            let hint = (is_wrong && access.was_decoded).then_some(DECODED_HINT);
            return Fault::refused(at, &text).with_hint(hint);
        }
        ConnectionError::Closed(error) => format!("closed the connection ({error})"),
        ConnectionError::Malformed => "its answer is not in Redis's protocol".into(),
    };
    let hint = match access.tls {
        None => "if it expects TLS, use rediss:// or the tls option",
        Some(_) => "if it expects a client certificate, set tls.cert and tls.key",
    };
    let has_username = access
        .login
        .as_ref()
        .is_some_and(|it| it.username.is_some());
    let may_be_proxy =
        (has_username || access.db != 0).then_some("a proxy may take no username or db");
    Fault::rejected(at, cause)
        .with_hint(Some(hint))
        .with_hint(may_be_proxy)
}
