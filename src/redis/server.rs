//! One Redis server: its connection, kept up in the background, and the calls bound for it.

use super::call::Call;
use super::connection::{Connection, MAX_IN_FLIGHT};
use super::fault::Fault;
use super::flight::{Bounce, Findings, Flight};
use super::lane::Lane;
use super::outbox::Outbox;
use super::target::{Address, Target};
use futures_util::future::{BoxFuture, FutureExt};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Pauses before one connection attempt after another; the last one repeats.
const BACKOFF_MS: [u64; 6] = [0, 25, 50, 100, 200, 400];

enum Link {
    /// Redis closed an unused connection. That is no outage: the next call reconnects.
    Idle,
    /// Ends with `None` if the server stayed silent.
    Connecting(BoxFuture<'static, Option<Result<Connection, Fault>>>),
    Open(Connection),
}

pub struct Server {
    pub address: Address,
    pub lane: Lane,
    target: Arc<Target>,
    link: Link,
    flights: VecDeque<Flight>,
    attempts: usize,
    /// Redis refused a call and has taken no write since. Reads pass at maxmemory and on a
    /// replica, so they prove nothing.
    refusing: bool,
}

impl Server {
    pub fn new(address: Address, target: Arc<Target>, patience: Duration) -> Self {
        let mut server = Self {
            lane: Lane::new(address.to_string()),
            address,
            target,
            link: Link::Idle,
            flights: VecDeque::new(),
            attempts: 0,
            refusing: false,
        };
        server.lane.patience = server.lane.patience.max(patience);
        server.reconnect();
        server
    }

    pub fn is_healthy(&self) -> bool {
        self.lane.is_healthy() && !self.refusing && !matches!(self.link, Link::Connecting(_))
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty() || !self.lane.queue.is_empty()
    }

    /// Does all that can be done now, and returns the calls to repeat.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        single_key: bool,
        out: &mut Outbox,
    ) -> Vec<(Call, Bounce)> {
        let mut bounced = Vec::new();
        loop {
            let progressed = match &mut self.link {
                Link::Idle if self.lane.queue.is_empty() => false,
                Link::Idle => {
                    self.reconnect();
                    true
                }
                Link::Connecting(attempt) => {
                    let ended = attempt
                        .poll_unpin(cx)
                        .map(|result| self.finish_attempt(result, out));
                    ended.is_ready()
                }
                Link::Open(_) => self.exchange(cx, single_key, &mut bounced, out),
            };
            if !progressed && !self.enforce_timeouts(cx, out) {
                return bounced;
            }
        }
    }

    fn reconnect(&mut self) {
        let pause = BACKOFF_MS[self.attempts.min(BACKOFF_MS.len() - 1)];
        let (address, target) = (self.address.clone(), self.target.clone());
        let patience = self.lane.patience;
        self.attempts += 1;
        self.link = Link::Connecting(Box::pin(async move {
            if pause > 0 {
                sleep(Duration::from_millis(pause)).await;
            }
            let opening = Connection::open_for_calls(&address, &target.access);
            timeout(patience, opening).await.ok()
        }));
    }

    fn finish_attempt(&mut self, result: Option<Result<Connection, Fault>>, out: &mut Outbox) {
        match result {
            Some(Ok(connection)) => {
                self.link = Link::Open(connection);
                return self.lane.heard(false);
            }
            Some(Err(fault)) => self.lane.close(fault, out),
            None => {}
        }
        self.reconnect();
    }

    /// Sends queued calls and takes in replies. True if that may have made more to do.
    fn exchange(
        &mut self,
        cx: &mut Context,
        single_key: bool,
        bounced: &mut Vec<(Call, Bounce)>,
        out: &mut Outbox,
    ) -> bool {
        let Link::Open(connection) = &mut self.link else {
            return false;
        };
        let mut open = connection.drive(cx);
        while open && self.flights.len() < MAX_IN_FLIGHT && !self.lane.queue.is_empty() {
            let mut flight = Flight::launch(&mut self.lane.queue, single_key, connection);
            // This first poll queues it behind the earlier flights; no reply can be in yet.
            open = flight.replies.poll_unpin(cx).is_pending() && connection.drive(cx);
            self.flights.push_back(flight);
        }

        let (mut found, mut landed, mut loss) = (Findings::default(), false, None);
        while let Some(Poll::Ready(result)) =
            self.flights.front_mut().map(|it| it.replies.poll_unpin(cx))
        {
            match result {
                Ok(replies) => {
                    let flight = self.flights.pop_front().expect("it was just polled");
                    flight.land(replies, &self.address, &mut found, out);
                    landed = true;
                }
                Err(error) => {
                    (open, loss) = (false, Some(error));
                    break;
                }
            }
        }
        if landed {
            self.lane.heard(!self.flights.is_empty());
            self.refusing = found.refusal.is_some() || self.refusing && !found.wrote;
            bounced.append(&mut found.bounced);
        }

        if let Some(fault) = found.refusal.filter(Fault::is_demotion) {
            // The address may lead to the new primary by now.
            self.abandon(&fault, out);
            self.lane.close(fault, out);
        } else if !open && !self.is_busy() {
            (self.link, self.attempts) = (Link::Idle, 0);
        } else if !open {
            let cause = loss.map_or(String::new(), |error| format!(" ({error})"));
            let cause = format!("the connection was lost before the reply{cause}");
            let fault = Fault::unavailable(&self.address, cause);
            self.abandon(&fault, out);
            // Unsent calls get a new connection, unless one after another ends like this.
            if self.attempts > 2 {
                self.lane.close(fault, out);
            }
        } else if landed && !self.refusing {
            self.attempts = 0;
        }
        !open || landed && !self.lane.queue.is_empty() || !matches!(self.link, Link::Open(_))
    }

    /// Starts over on a new connection. Sent calls fail: repeating one might count it twice.
    fn abandon(&mut self, fault: &Fault, out: &mut Outbox) {
        for mut flight in std::mem::take(&mut self.flights) {
            flight.calls().for_each(|call| out.fail(call, fault, true));
        }
        self.reconnect();
    }

    fn enforce_timeouts(&mut self, cx: &mut Context, out: &mut Outbox) -> bool {
        let Some(silence) = self.lane.poll_silence(cx) else {
            return false;
        };
        let sent = self.flights.iter_mut().flat_map(Flight::calls);
        if !self.lane.time_out(silence, sent, out) && matches!(self.link, Link::Open(_)) {
            // Nobody waits on this socket any more, and it may never speak again.
            self.flights.clear();
            self.reconnect();
        }
        true
    }
}
