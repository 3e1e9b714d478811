//! One Redis server: its connection, kept up in the background, and the commands bound for it.

use super::command::Command;
use super::connection::{Connection, ConnectionError};
use super::connector::{CREDENTIALS_PENDING, Connector, Progress};
use super::fault::{Fault, FaultKind};
use super::pipeline::Pipeline;
use super::queue::Queue;
use super::report::Outcomes;
use super::resp::error_text;
use super::target::{Address, Login};
use futures_util::future::{BoxFuture, FutureExt};
use redis::parse_redis_value;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::sleep;

/// The delay before each attempt to connect. The last one repeats.
const BACKOFF_MS: [u64; 6] = [0, 25, 50, 100, 200, 400];
/// A connection that lasts this long resets the backoff, however it ends.
const STABLE_AFTER: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: u8 = 16;

enum State {
    /// Redis closed an unused connection, which is not an outage. The next command reconnects.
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

/// What servers have seen, for the router to act on.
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
    /// A new login to send on the open connection.
    pub next_login: Option<Login>,
    /// It owns no slot, and is kept only until its commands are answered.
    pub is_leaving: bool,
    /// The server that announced this address, for error messages. Cleared once it connects.
    announcer: Option<Address>,
    connector: Arc<Connector>,
    state: State,
    progress: Progress,
    attempts: usize,
    /// No command asked for this connection attempt, so its failure is not an outage.
    is_reopening: bool,
}

impl Server {
    pub fn new(address: Address, announcer: &Address, connector: Arc<Connector>) -> Self {
        let was_given = connector.target.addresses.contains(&address);
        let mut server = Self {
            queue: Queue::new(address.to_string(), connector.timeout),
            address,
            next_login: None,
            is_leaving: false,
            announcer: (!was_given).then(|| announcer.clone()),
            connector,
            state: State::Idle,
            progress: Progress::default(),
            attempts: 0,
            is_reopening: false,
        };
        server.connect();
        server
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.state, State::Connecting(_))
    }

    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty() || matches!(&self.state, State::Open(it) if !it.is_empty())
    }

    /// Connects, exchanges commands and replies, and applies the timeout.
    pub fn poll(&mut self, cx: &mut Context, events: &mut Events, out: &mut Outcomes) {
        loop {
            while self.advance(cx, events, out).is_ready() {}
            if !self.queue.poll_timeout(cx, out) {
                return;
            }
            let fault = self.with_nat_hint(self.connector.timed_out(&self.address, &self.progress));
            self.abort(&fault, out);
            self.queue.mark_down(fault, out);
        }
    }

    /// Works on the connection. Ready if its state has changed.
    fn advance(&mut self, cx: &mut Context, events: &mut Events, out: &mut Outcomes) -> Poll<()> {
        match &mut self.state {
            State::Idle if self.queue.is_empty() => return Poll::Pending,
            State::Idle => self.connect(),
            State::Connecting(attempt) => match ready!(attempt.poll_unpin(cx)) {
                Ok(connection) => {
                    self.state = State::Open(Box::new(Pipeline::new(connection)));
                    (self.announcer, events.has_connected) = (None, true);
                    self.queue.mark_up();
                }
                Err(_) if self.is_reopening && self.queue.is_empty() && !self.queue.is_down() => {
                    (self.state, self.attempts) = (State::Idle, 0);
                    (events.is_stale, events.has_disconnected) = (true, true);
                }
                Err(fault) => {
                    self.queue.fail_attempt(self.with_nat_hint(fault), out);
                    self.connect();
                }
            },
            State::Open(_) => {
                let Err(error) = self.exchange(cx, events, out) else {
                    return Poll::Pending;
                };
                (events.is_stale, events.has_disconnected) = (true, true);
                self.on_error(error, out);
            }
        }
        Poll::Ready(())
    }

    /// Drops the open connection. The server is down until a new one opens.
    pub fn disconnect(&mut self, fault: Fault, out: &mut Outcomes) {
        if matches!(self.state, State::Open(_)) {
            self.abort(&fault, out);
            self.queue.mark_down(fault, out);
        }
    }

    /// Tries once to replace a connection that Redis closed while it was unused.
    pub fn reopen(&mut self) {
        if matches!(self.state, State::Idle) {
            self.connect();
            self.is_reopening = true;
        }
    }

    fn connect(&mut self) {
        self.is_reopening = false;
        let pause = BACKOFF_MS[self.attempts.min(BACKOFF_MS.len() - 1)];
        self.attempts += 1;
        self.progress = Progress::default();
        let (address, progress) = (self.address.clone(), self.progress.clone());
        let connector = self.connector.clone();
        self.state = State::Connecting(Box::pin(async move {
            if pause > 0 {
                sleep(Duration::from_millis(pause)).await;
            }
            connector.open_primary(&address, &progress).await
        }));
    }

    fn with_nat_hint(&self, fault: Fault) -> Fault {
        let is_unreachable =
            fault.kind != FaultKind::Rejected && self.progress.get() != Some(CREDENTIALS_PENDING);
        let hint = self
            .announcer
            .as_ref()
            .filter(|_| is_unreachable)
            .map(|announcer| {
                format!(
                    "{announcer} announced this address. If a NAT or a container hides it, \
                 pass as redis a client with its own address map (natMap, nodeAddressMap)"
                )
            });
        fault.with_hint(hint)
    }

    /// Reads replies and sends queued commands.
    fn exchange(
        &mut self,
        cx: &mut Context,
        events: &mut Events,
        out: &mut Outcomes,
    ) -> Result<(), ConnectionError> {
        let State::Open(pipeline) = &mut self.state else {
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
                    // A node that has left its cluster never redirects. It only says CLUSTERDOWN.
                    events.is_stale |= error.is_some_and(|text| text.starts_with("CLUSTERDOWN"));
                    out.reply(&command, &self.queue.name, reply);
                }
            }
        });
        if pipeline.replies > replies_before {
            self.queue.mark_up();
        }
        received?;
        if let Some(login) = self.next_login.take() {
            pipeline.reauthenticate(login);
        }
        pipeline.send(&mut self.queue, cx, out)?;
        self.queue.expect_replies(!pipeline.is_empty());
        Ok(())
    }

    fn on_error(&mut self, error: ConnectionError, out: &mut Outcomes) {
        let at = &self.address;
        let fault = match error {
            ConnectionError::Closed(error) => return self.on_close(error, out),
            ConnectionError::Malformed => Fault::rejected(at, "a reply is not in Redis's protocol"),
            ConnectionError::Refused(text) => Fault::refused(at, &text),
        };
        self.disconnect(fault, out);
    }

    fn on_close(&mut self, error: std::io::Error, out: &mut Outcomes) {
        let State::Open(pipeline) = &self.state else {
            return;
        };
        if !self.is_busy() {
            (self.state, self.attempts) = (State::Idle, 0);
            return self.queue.expect_replies(false);
        }
        if pipeline.replies > 0 {
            self.attempts = 0;
        }
        let cause = format!("the connection was lost before the reply ({error})");
        let fault = Fault::unreachable(&self.address, cause);
        self.abort(&fault, out);
        // Unsent commands wait for the next connection, unless connections keep dropping.
        if self.attempts > 2 {
            self.queue.mark_down(fault, out);
        }
    }

    /// Fails the commands on the open connection, if there is one, and reconnects.
    fn abort(&mut self, fault: &Fault, out: &mut Outcomes) {
        match std::mem::replace(&mut self.state, State::Idle) {
            State::Open(pipeline) => {
                if pipeline.opened_at.elapsed() >= STABLE_AFTER {
                    self.attempts = 0;
                }
                pipeline.abort(fault, out);
                self.queue.expect_replies(false);
                self.connect();
            }
            State::Idle => self.connect(),
            connecting => self.state = connecting,
        }
    }
}

fn read_redirect(reply: &[u8], from: &Address) -> Option<Redirect> {
    let error = parse_redis_value(reply).ok()?.extract_error().err()?;
    let (address, slot) = error.redirect_node()?;
    let (host, port) = address.rsplit_once(':')?;
    Some(Redirect {
        slot: Some(slot.into()).filter(|&it| it < super::command::SLOTS)?,
        from: from.clone(),
        to: from.announced(host, port.parse().ok()?),
        is_ask: error.code() == Some("ASK"),
    })
}
