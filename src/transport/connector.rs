//! Opens connections: the name, the socket, TLS and the login, and what to say when one fails.

use super::connection::{Broken, Connection};
use super::credentials::Credentials;
use super::fault::{Fault, FaultKind};
use super::network::{Dialer, Socket, open_unix};
use super::resp::command;
use super::target::{Access, Address, Login, Target, Topology};
use redis_protocol::resp2::types::{OwnedFrame, Resp2Frame};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A connection attempt gets this long even when commands give up sooner.
const MIN_PATIENCE: Duration = Duration::from_millis(1500);
const DECODED: &str = "the login in the URL was percent-decoded, so write % as %25 and, in a query, \
    + as %2B, or pass it as the username and password fields";

/// The steps of an attempt that a timeout names, since the server may not be at fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Credentials,
    LookUp,
    Tls,
}

/// What an attempt is waiting for.
#[derive(Clone, Default)]
pub struct Stage(Arc<Mutex<Option<Step>>>);

impl Stage {
    pub fn get(&self) -> Option<Step> {
        *self.0.lock().expect("no holder panics")
    }

    async fn during<T>(&self, step: Step, work: impl Future<Output = T>) -> T {
        *self.0.lock().expect("no holder panics") = Some(step);
        let result = work.await;
        *self.0.lock().expect("no holder panics") = None;
        result
    }
}

pub struct Connector {
    pub target: Arc<Target>,
    /// How long a server may stay silent while commands wait for it.
    pub timeout: Duration,
    pub dialer: Dialer,
    pub credentials: Credentials,
}

impl Connector {
    pub fn silence(&self, place: impl std::fmt::Display, stage: &Stage) -> Fault {
        let cause = format!("no answer within {} ms", self.timeout.as_millis());
        let hint = stage.get().map(|step| match step {
            Step::Credentials => "redis.credentials has not answered yet",
            Step::LookUp => "the look-up of its name has not ended yet",
            Step::Tls => "the TLS handshake has not ended, so check that this port speaks TLS",
        });
        Fault::new(FaultKind::Timeout, place, cause).with_hint(hint)
    }

    /// Connects to a data node, and makes sure that it will take commands.
    pub async fn open_primary(&self, at: &Address, stage: &Stage) -> Result<Connection, Fault> {
        // Some short command must go first: a server that wants a password takes a long one for an
        // attack, and hangs up without saying NOAUTH. Proxies know PING, and few know more.
        let question = match self.target.topology {
            Topology::Sentinel { .. } => "ROLE",
            _ => "PING",
        };
        let access = &self.target.access;
        let (connection, replies) = self.ask(at, access, &[&[question]], stage).await?;
        match &replies[0] {
            OwnedFrame::Error(text) if !allows_commands(text) => Err(refusal(at, text)),
            OwnedFrame::Array(role)
                if role.first().and_then(|it| it.as_str()) != Some("master") =>
            {
                let cause = "the Sentinels name it as the primary, but its ROLE says otherwise";
                Err(Fault::rejected(at, cause))
            }
            _ => Ok(connection),
        }
    }

    /// Connects, logs in and gets a reply to each question. The replies stop early at an error.
    pub async fn ask(
        &self,
        at: &Address,
        access: &Access,
        questions: &[&[&str]],
        stage: &Stage,
    ) -> Result<(Connection, Vec<OwnedFrame>), Fault> {
        let login = if access.asks_for_login {
            let answer = stage
                .during(Step::Credentials, self.credentials.get())
                .await;
            Some(answer.map_err(|cause| Fault::rejected(at, cause))?)
        } else {
            access.login.clone()
        };
        let mut setup = Vec::from_iter(login.as_ref().map(|login| login.command()));
        if access.db != 0 {
            setup.push(command(&["SELECT", &access.db.to_string()]));
        }
        let attempt = async {
            let mut connection = Connection::new(self.open_socket(at, access, stage).await?, login);
            connection.write(&setup.concat());
            for question in questions {
                connection.write(&command(question));
            }
            let mut replies = Vec::new();
            for place in 0..setup.len() + questions.len() {
                let reply = connection.reply().await;
                match reply.map_err(|broken| broken_early(at, access, broken))? {
                    OwnedFrame::Error(text)
                        if place < setup.len() && !Login::is_needless(&text) =>
                    {
                        let is_suspect = access.was_decoded
                            && (text.contains("WRONGPASS") || text.contains("invalid password"));
                        return Err(refusal(at, &text).with_hint(is_suspect.then_some(DECODED)));
                    }
                    _ if place < setup.len() => {}
                    error @ OwnedFrame::Error(_) => {
                        replies.push(error);
                        break;
                    }
                    reply => replies.push(reply),
                }
            }
            Ok((connection, replies))
        };
        let ended = tokio::time::timeout(self.timeout.max(MIN_PATIENCE), attempt).await;
        ended.unwrap_or_else(|_| Err(self.silence(at, stage)))
    }

    async fn open_socket(
        &self,
        at: &Address,
        access: &Access,
        stage: &Stage,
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
        let found = stage.during(Step::LookUp, self.dialer.resolve(host)).await;
        let socket = self.dialer.open(found.map_err(unreachable)?, port).await;
        let socket = socket.map_err(unreachable)?;
        let Some(tls) = &access.tls else {
            return Ok(socket);
        };
        let names = self.target.certificate_names(at, host);
        let secured = stage.during(Step::Tls, tls.secure(&names, socket)).await;
        Ok(Box::new(
            secured.map_err(|error| Fault::rejected(at, error))?,
        ))
    }
}

/// Whether an error in reply to the greeting is about that command alone, or about writes alone.
fn allows_commands(error: &str) -> bool {
    ["NOPERM", "ERR unknown command", "MISCONF"]
        .iter()
        .any(|start| error.starts_with(start))
}

/// An error reply to one of the transport's own commands.
pub fn refusal(at: &Address, text: &str) -> Fault {
    let is_full = text.contains("max number of clients");
    Fault::rejected(at, text)
        .with_hint(is_full.then_some("raise maxclients, or close other clients"))
}

fn broken_early(at: &Address, access: &Access, broken: Broken) -> Fault {
    let cause = match broken {
        Broken::Closed(error) => format!("closed the connection ({error})"),
        Broken::Malformed => "its answer is not in Redis's protocol".into(),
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
