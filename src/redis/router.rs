//! Sends each call to the server that holds its key, and keeps that map current.

use super::call::Call;
use super::discovery::{Owners, SLOTS, discover, slot_of};
use super::fault::Fault;
use super::flight::Bounce;
use super::lane::Lane;
use super::outbox::Outbox;
use super::server::Server;
use super::target::{Address, Target, Topology};
use futures_util::future::{BoxFuture, FutureExt};
use slab::Slab;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(250);
/// After a failover on request the old primary takes writes for some seconds and shows no fault,
/// so a busy client asks the Sentinels this often anyway.
const SENTINEL_REFRESH: Duration = Duration::from_secs(2);

pub struct Router {
    target: Arc<Target>,
    servers: Slab<Server>,
    /// The server of each slot. Empty until the first discovery.
    owners: Vec<u16>,
    /// Servers that own no slot, kept until their calls are answered.
    leaving: Vec<usize>,
    /// Calls that wait for the first discovery.
    unrouted: Lane,
    /// Also set when a server that was given as a single one turns out to redirect.
    clustered: bool,
    single_key: bool,
    discovery: Option<BoxFuture<'static, Option<Result<Owners, Fault>>>>,
    last_discovery: Option<Instant>,
    discoveries: usize,
}

impl Router {
    pub fn new(target: Arc<Target>) -> Self {
        let places: Vec<_> = target.addresses.iter().map(Address::to_string).collect();
        let clustered = matches!(target.topology, Topology::Cluster);
        Self {
            target,
            servers: Slab::new(),
            owners: Vec::new(),
            leaving: Vec::new(),
            unrouted: Lane::new(places.join(", ")),
            clustered,
            single_key: clustered,
            discovery: None,
            last_discovery: None,
            discoveries: 0,
        }
    }

    pub fn is_healthy(&self) -> bool {
        let is_fine =
            |(id, server): (usize, &Server)| server.is_healthy() || self.leaving.contains(&id);
        !self.owners.is_empty() && self.servers.iter().all(is_fine)
    }

    pub fn submit(&mut self, calls: Vec<Call>, out: &mut Outbox) {
        let now = Instant::now();
        calls
            .into_iter()
            .for_each(|call| self.route(call, now, out));
        let is_old = self
            .last_discovery
            .is_some_and(|at| at + SENTINEL_REFRESH < now);
        if is_old && matches!(self.target.topology, Topology::Sentinel { .. }) {
            self.rediscover();
        }
    }

    pub fn poll(&mut self, cx: &mut Context, out: &mut Outbox) {
        loop {
            self.poll_discovery(cx, out);
            let mut bounced = Vec::new();
            for (_, server) in &mut self.servers {
                bounced.append(&mut server.poll(cx, self.single_key, out));
            }
            let settled = bounced.is_empty();
            for (call, bounce) in bounced {
                self.repeat(call, bounce, out);
            }
            let servers = &mut self.servers;
            self.leaving
                .retain(|&id| servers[id].is_busy() || servers.try_remove(id).is_none());
            let is_down = |(_, server): (usize, &Server)| !server.lane.is_healthy();
            let is_lost = self.owners.is_empty() || self.servers.iter().any(is_down);
            if !(is_lost && self.rediscover()) && settled {
                return;
            }
        }
    }

    fn route(&mut self, call: Call, since: Instant, out: &mut Outbox) {
        let slot = if self.clustered {
            slot_of(&call.key)
        } else {
            0
        };
        match self.owners.get(slot) {
            Some(&id) => self.servers[id.into()].lane.admit(call, since, out),
            None => self.unrouted.admit(call, since, out),
        }
    }

    fn repeat(&mut self, call: Call, bounce: Bounce, out: &mut Outbox) {
        self.single_key |= !matches!(bounce, Bounce::Again);
        match bounce {
            Bounce::Again | Bounce::CrossSlot => {}
            Bounce::Moved(address) => {
                self.clustered = true;
                let id = self.server_at(address);
                self.leaving.retain(|&other| other != id);
                self.owners[slot_of(&call.key)] = id as u16;
                self.rediscover();
            }
            Bounce::Ask(address) => {
                let id = self.server_at(address);
                return self.servers[id].lane.admit(call, Instant::now(), out);
            }
        }
        self.route(call, Instant::now(), out);
    }

    fn server_at(&mut self, address: Address) -> usize {
        let known = self.servers.iter().find(|(_, it)| it.address == address);
        known.map(|(id, _)| id).unwrap_or_else(|| {
            let server = Server::new(address, self.target.clone(), self.unrouted.patience);
            self.servers.insert(server)
        })
    }

    /// Starts a discovery, unless one is running or there is nothing to discover.
    fn rediscover(&mut self) -> bool {
        let is_fixed = matches!(self.target.topology, Topology::Single) && !self.clustered;
        if self.discovery.is_some() || is_fixed && !self.owners.is_empty() {
            return false;
        }
        let mut candidates = self.target.addresses.clone();
        if is_fixed {
            let owners = vec![(0..=SLOTS - 1, candidates.swap_remove(0))];
            self.discovery = Some(Box::pin(async { Some(Ok(owners)) }));
            return true;
        }
        if self.clustered {
            let found = self.servers.iter().map(|(_, server)| &server.address);
            candidates.extend(
                found
                    .filter(|it| !self.target.addresses.contains(it))
                    .cloned(),
            );
        }
        // In turns, so that a server with a stale view cannot be the only one heard.
        let turn = self.discoveries % candidates.len();
        candidates.rotate_left(turn);
        let not_before = self.last_discovery.map(|at| at + DISCOVERY_PAUSE);
        let (target, patience) = (self.target.clone(), self.unrouted.patience);
        self.discovery = Some(Box::pin(async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            timeout(patience, discover(target, candidates)).await.ok()
        }));
        true
    }

    fn poll_discovery(&mut self, cx: &mut Context, out: &mut Outbox) {
        if let Some(Poll::Ready(result)) = self.discovery.as_mut().map(|it| it.poll_unpin(cx)) {
            (self.discovery, self.last_discovery) = (None, Some(Instant::now()));
            self.discoveries += usize::from(!self.is_healthy());
            match result {
                Some(Ok(owners)) => self.adopt(owners, out),
                Some(Err(fault)) => self.unrouted.close(fault, out),
                None => {}
            }
        }
        while let Some(silence) = self.unrouted.poll_silence(cx) {
            self.unrouted.time_out(silence, std::iter::empty(), out);
        }
    }

    fn adopt(&mut self, owners: Owners, out: &mut Outbox) {
        let ranges: Vec<_> = owners
            .into_iter()
            .map(|(slots, at)| (slots, self.server_at(at)))
            .collect();
        // A slot that nobody serves goes to some server, whose refusal says so.
        self.owners = vec![ranges[0].1 as u16; SLOTS];
        self.leaving = self.servers.iter().map(|(id, _)| id).collect();
        for (slots, id) in ranges {
            slots.for_each(|slot| self.owners[slot] = id as u16);
            self.leaving.retain(|&other| other != id);
        }

        let now = Instant::now();
        let since = self.unrouted.silent_since.take().unwrap_or(now);
        let mut waiting = std::mem::take(&mut self.unrouted.queue);
        for &id in &self.leaving {
            waiting.append(&mut self.servers[id].lane.queue);
        }
        waiting
            .into_iter()
            .for_each(|call| self.route(call, since, out));
    }
}
