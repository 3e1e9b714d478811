//! One Redis server: its connection, kept up in the background, and the commands bound for it.

use super::command::Command;
use super::connection::{Connection, ConnectionError};
use super::connector::{CREDENTIALS_PENDING, Connector, Stage};
use super::fault::{Fault, FaultKind};
use super::outcomes::Outcomes;
use super::pipeline::Pipeline;
use super::queue::Queue;
use super::resp::error_text;
use super::target::{Address, Login};
use futures_util::future::{BoxFuture, FutureExt};
use redis::parse_redis_value;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::sleep;

/// Pauses before one connection attempt after another; the last one repeats.
const BACKOFF_MS: [u64; 6] = [0, 25, 50, 100, 200, 400];
/// A connection that has lasted this long starts the backoff over, however it ends.
const STABLE_AFTER: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: u8 = 16;

enum Link {
    /// Redis closed an unused connection. That is no outage: the next command reconnects, or `reopen`.
    Idle,
    Connecting(BoxFuture<'static, Result<Connection, Fault>>),
    Open(Box<Pipeline>),
}

/// A MOVED or an ASK, which proves that the command did not run.
pub struct Redirect {
    pub slot: usize,
    pub from: Address,
    pub to: Address,
    pub is_ask: bool,
}

/// What servers have seen, for the router and the driver to act on.
#[derive(Default)]
pub struct Events {
    pub redirected: Vec<(Command, Redirect)>,
    /// Keys may have moved to another server.
    pub is_stale: bool,
    /// A connection has ended, or could not be reopened.
    pub has_disconnected: bool,
    pub has_connected: bool,
}

pub struct Server {
    pub address: Address,
    pub queue: Queue,
    /// A login for the open connection to change to.
    pub renewal: Option<Login>,
    /// It owns no slot, and is kept only until its commands are answered.
    pub is_leaving: bool,
    /// Who named this address, if the user did not, until it has been reached.
    announcer: Option<Address>,
    connector: Arc<Connector>,
    link: Link,
    stage: Stage,
    attempts: usize,
    /// No command asked for this connection attempt, so its failure is no outage.
    is_reopening: bool,
}

impl Server {
    pub fn new(address: Address, announcer: &Address, connector: Arc<Connector>) -> Self {
        let was_given = connector.target.addresses.contains(&address);
        let mut server = Self {
            queue: Queue::new(address.to_string(), connector.timeout),
            address,
            renewal: None,
            is_leaving: false,
            announcer: (!was_given).then(|| announcer.clone()),
            connector,
            link: Link::Idle,
            stage: Stage::default(),
            attempts: 0,
            is_reopening: false,
        };
        server.connect();
        server
    }

    pub fn is_down(&self) -> bool {
        self.queue.is_closed()
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.link, Link::Connecting(_))
    }

    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty() || matches!(&self.link, Link::Open(it) if !it.is_empty())
    }

    /// Does all that can be done now.
    pub fn poll(&mut self, cx: &mut Context, events: &mut Events, out: &mut Outcomes) {
        loop {
            while self.advance(cx, events, out).is_ready() {}
            if !self.queue.poll_timeout(cx, out) {
                return;
            }
            let fault = self.explain(self.connector.silence(&self.address, &self.stage));
            self.abort(&fault, out);
            self.queue.close(fault, out);
        }
    }

    /// Works on the connection. Ready if its state has changed.
    fn advance(&mut self, cx: &mut Context, events: &mut Events, out: &mut Outcomes) -> Poll<()> {
        match &mut self.link {
            Link::Idle if self.queue.is_empty() => return Poll::Pending,
            Link::Idle => self.connect(),
            Link::Connecting(attempt) => match ready!(attempt.poll_unpin(cx)) {
                Ok(connection) => {
                    self.link = Link::Open(Box::new(Pipeline::new(connection)));
                    (self.announcer, events.has_connected) = (None, true);
                    self.queue.reopen();
                }
                Err(_) if self.is_reopening && self.queue.is_empty() && !self.is_down() => {
                    (self.link, self.attempts) = (Link::Idle, 0);
                    (events.is_stale, events.has_disconnected) = (true, true);
                }
                Err(fault) => {
                    self.queue.fail_attempt(self.explain(fault), out);
                    self.connect();
                }
            },
            Link::Open(_) => {
                let Err(error) = self.exchange(cx, events, out) else {
                    return Poll::Pending;
                };
                (events.is_stale, events.has_disconnected) = (true, true);
                self.finish_connection(error, out);
            }
        }
        Poll::Ready(())
    }

    /// Gives up the open connection, and is down until there is another.
    pub fn distrust(&mut self, fault: Fault, out: &mut Outcomes) {
        if matches!(self.link, Link::Open(_)) {
            self.abort(&fault, out);
            self.queue.close(fault, out);
        }
    }

    /// Tries once to replace a connection that Redis closed while it was unused.
    pub fn reopen(&mut self) {
        if matches!(self.link, Link::Idle) {
            self.connect();
            self.is_reopening = true;
        }
    }

    fn connect(&mut self) {
        self.is_reopening = false;
        let pause = BACKOFF_MS[self.attempts.min(BACKOFF_MS.len() - 1)];
        self.attempts += 1;
        self.stage = Stage::default();
        let (address, stage) = (self.address.clone(), self.stage.clone());
        let connector = self.connector.clone();
        self.link = Link::Connecting(Box::pin(async move {
            if pause > 0 {
                sleep(Duration::from_millis(pause)).await;
            }
            connector.open_primary(&address, &stage).await
        }));
    }

    fn explain(&self, fault: Fault) -> Fault {
        let is_silent =
            fault.kind != FaultKind::Rejected && self.stage.get() != Some(CREDENTIALS_PENDING);
        let hint = self
            .announcer
            .as_ref()
            .filter(|_| is_silent)
            .map(|announcer| {
                format!(
                    "{announcer} announced this address. If a NAT or a container hides it, \
                 pass as redis a client with its own address map (natMap, nodeAddressMap)"
                )
            });
        fault.with_hint(hint)
    }

    /// Takes in replies and sends queued commands.
    fn exchange(
        &mut self,
        cx: &mut Context,
        events: &mut Events,
        out: &mut Outcomes,
    ) -> Result<(), ConnectionError> {
        let Link::Open(pipeline) = &mut self.link else {
            return Ok(());
        };
        let replies_before = pipeline.replies;
        let received = pipeline.receive(cx, |command, reply| {
            let error = error_text(reply);
            match error.and_then(|_| read_redirect(reply, &self.address)) {
                Some(redirect) if command.redirects < MAX_REDIRECTS => {
                    events.redirected.push((command, redirect));
                }
                _ => {
                    // A node that has left its cluster says this for good, and never redirects.
                    events.is_stale |= error.is_some_and(|text| text.starts_with("CLUSTERDOWN"));
                    out.reply(&command, &self.queue.place, reply);
                }
            }
        });
        if pipeline.replies > replies_before {
            self.queue.reopen();
        }
        received?;
        if let Some(login) = self.renewal.take() {
            pipeline.renew(login);
        }
        pipeline.send(&mut self.queue, cx, out)?;
        self.queue.expect_replies(!pipeline.is_empty());
        Ok(())
    }

    fn finish_connection(&mut self, error: ConnectionError, out: &mut Outcomes) {
        let at = &self.address;
        let fault = match error {
            ConnectionError::Closed(error) => return self.lose(error, out),
            ConnectionError::Malformed => Fault::rejected(at, "a reply is not in Redis's protocol"),
            ConnectionError::Unsolicited => Fault::rejected(at, "a reply came for no command"),
            ConnectionError::Refused(text) => Fault::refused(at, &text),
        };
        self.distrust(fault, out);
    }

    fn lose(&mut self, error: std::io::Error, out: &mut Outcomes) {
        let Link::Open(pipeline) = &self.link else {
            return;
        };
        if !self.is_busy() {
            (self.link, self.attempts) = (Link::Idle, 0);
            return self.queue.expect_replies(false);
        }
        if pipeline.replies > 0 {
            self.attempts = 0;
        }
        let cause = format!("the connection was lost before the reply ({error})");
        let fault = Fault::unreachable(&self.address, cause);
        self.abort(&fault, out);
        // Unsent commands get a new connection, unless one after another ends like this.
        if self.attempts > 2 {
            self.queue.close(fault, out);
        }
    }

    /// Fails the commands on the open connection, if there is one, and starts on another.
    fn abort(&mut self, fault: &Fault, out: &mut Outcomes) {
        match std::mem::replace(&mut self.link, Link::Idle) {
            Link::Open(pipeline) => {
                if pipeline.opened_at.elapsed() >= STABLE_AFTER {
                    self.attempts = 0;
                }
                pipeline.abort(fault, out);
                self.queue.expect_replies(false);
                self.connect();
            }
            Link::Idle => self.connect(),
            connecting => self.link = connecting,
        }
    }
}

fn read_redirect(reply: &[u8], from: &Address) -> Option<Redirect> {
    let error = parse_redis_value(reply).ok()?.extract_error().err()?;
    let (address, slot) = error.redirect_node()?;
    let (host, port) = address.rsplit_once(':')?;
    Some(Redirect {
        slot: Some(slot.into()).filter(|&it| it < crate::slot::SLOTS)?,
        from: from.clone(),
        to: from.neighbour(host, port.parse().ok()?),
        is_ask: error.code() == Some("ASK"),
    })
}
