//! Gives each command to the server that holds its key, and keeps that map current.

use super::command::{Command, SLOTS};
use super::connector::{Answer, Connector};
use super::discovery::SlotMap;
use super::fault::{Fault, FaultKind};
use super::locator::Locator;
use super::queue::Queue;
use super::report::{Event, Outcomes, Report};
use super::server::{Events, Redirect, Server};
use super::target::{Address, Topology};
use slab::Slab;
use std::mem::take;
use std::sync::Arc;
use std::task::Context;
use tokio::time::Instant;

pub enum Request {
    Send(Vec<Command>),
    Reconnect {
        server: String,
        cause: String,
    },
    /// Try once to replace the connections that Redis closed while they were unused.
    Reopen,
    Login(Answer),
}

pub struct Router {
    connector: Arc<Connector>,
    locator: Locator,
    servers: Slab<Server>,
    /// The server of each slot. Empty until the first discovery.
    owners: Vec<u16>,
    /// Commands that wait for the first discovery.
    unrouted: Queue,
    /// True for a configured cluster, and for a single address once it has redirected.
    is_cluster: bool,
    /// `None` until the first `Up` or `Down`.
    is_up: Option<bool>,
    events: Events,
    outcomes: Outcomes,
}

impl Router {
    pub fn new(connector: Connector) -> Self {
        let (target, connector) = (connector.target.clone(), Arc::new(connector));
        let names: Vec<_> = target.addresses.iter().map(Address::to_string).collect();
        let mut router = Self {
            locator: Locator::new(connector.clone()),
            servers: Slab::new(),
            owners: Vec::new(),
            unrouted: Queue::new(names.join(", "), connector.timeout),
            is_cluster: matches!(target.topology, Topology::Cluster),
            is_up: None,
            events: Events::default(),
            outcomes: Outcomes::default(),
            connector,
        };
        if router.is_standalone() {
            let only = &target.addresses[0];
            router.owners = vec![router.server_at(only, only) as u16; SLOTS];
        }
        router
    }

    fn is_standalone(&self) -> bool {
        matches!(self.connector.target.topology, Topology::Single) && !self.is_cluster
    }

    fn primaries(&self) -> impl Iterator<Item = (usize, &Server)> {
        self.servers.iter().filter(|(_, it)| !it.is_leaving)
    }

    /// Whether some commands would fail at once.
    fn is_down(&self) -> bool {
        self.unrouted.is_down() || self.primaries().any(|(_, it)| it.queue.is_down())
    }

    fn is_connected(&self) -> bool {
        !self.owners.is_empty() && !self.primaries().any(|(_, it)| it.is_connecting())
    }

    pub fn accept(&mut self, request: Request) {
        match request {
            Request::Send(commands) => {
                let now = Instant::now();
                for command in commands {
                    self.route(command, now);
                }
                if self.locator.is_refresh_due(now) {
                    self.rediscover();
                }
            }
            Request::Reconnect { server, cause } => {
                for (_, it) in &mut self.servers {
                    if *it.queue.name == server {
                        it.disconnect(Fault::rejected(&server, &cause), &mut self.outcomes);
                    }
                }
                self.rediscover();
            }
            Request::Reopen => self.servers.iter_mut().for_each(|(_, it)| it.reopen()),
            Request::Login(answer) => {
                self.connector.provide_login(&answer);
                // Open connections switch too, since their old login is about to expire.
                if let Ok(login) = answer {
                    for (_, server) in &mut self.servers {
                        server.next_login = Some(login.clone());
                    }
                }
            }
        }
    }

    /// Polls the discovery and every server, and follows their redirections.
    pub fn poll(&mut self, cx: &mut Context) {
        loop {
            self.poll_locator(cx);
            for (_, server) in &mut self.servers {
                server.poll(cx, &mut self.events, &mut self.outcomes);
            }
            let mut is_stale = take(&mut self.events.is_stale);
            let has_redirected = !self.events.redirected.is_empty();
            for (command, redirect) in take(&mut self.events.redirected) {
                is_stale |= !redirect.is_ask;
                self.follow_redirect(command, redirect);
            }
            self.servers.retain(|_, it| !it.is_leaving || it.is_busy());
            let needs_discovery = is_stale || self.owners.is_empty() || self.is_down();
            let is_discovering = needs_discovery && self.rediscover();
            if !is_discovering && !has_redirected {
                return;
            }
        }
    }

    /// Tells JavaScript what has happened since the last call.
    pub fn report(&mut self) {
        let mut failures = self.outcomes.groups.iter().filter_map(|it| it.failure);
        let has_failed = failures.any(|(kind, _)| kind != FaultKind::Overdue);
        let is_down = self.is_down();
        if self.is_up != Some(false) && (has_failed || is_down) {
            self.is_up = Some(false);
            self.connector.announce(Event::Down);
        }
        if !self.outcomes.groups.is_empty() {
            (self.connector.report)(Report::Outcomes(take(&mut self.outcomes)));
        }
        if take(&mut self.events.has_disconnected) {
            self.connector.announce(Event::Disconnected);
        }
        if take(&mut self.events.has_connected) {
            self.connector.announce(Event::Connected);
        }
        if self.is_up != Some(true) && !is_down && self.is_connected() {
            self.is_up = Some(true);
            self.connector.announce(Event::Up);
        }
    }

    fn route(&mut self, command: Command, since: Instant) {
        if self.owners.is_empty() {
            return self.unrouted.push(command, since, &mut self.outcomes);
        }
        let id = match self.is_cluster.then(|| command.slot()) {
            None => self.owners[0].into(),
            Some(Some(slot)) => self.owners[slot].into(),
            Some(None) => {
                let working = self.primaries().find(|(_, it)| !it.queue.is_down());
                working.map_or(self.owners[0].into(), |(id, _)| id)
            }
        };
        self.servers[id]
            .queue
            .push(command, since, &mut self.outcomes);
    }

    fn follow_redirect(&mut self, mut command: Command, redirect: Redirect) {
        let id = self.server_at(&redirect.to, &redirect.from);
        if !redirect.is_ask {
            if !self.is_cluster {
                self.is_cluster = true;
                self.connector.announce(Event::Cluster);
            }
            self.servers[id].is_leaving = false;
            self.owners[redirect.slot] = id as u16;
            self.locator.add(redirect.to);
        }
        command.redirects += 1;
        command.asking = redirect.is_ask;
        self.servers[id]
            .queue
            .push(command, Instant::now(), &mut self.outcomes);
    }

    fn server_at(&mut self, address: &Address, announcer: &Address) -> usize {
        let known = self.servers.iter().find(|(_, it)| it.address == *address);
        known.map(|(id, _)| id).unwrap_or_else(|| {
            let server = Server::new(address.clone(), announcer, self.connector.clone());
            self.servers.insert(server)
        })
    }

    /// Returns true if it started a discovery.
    fn rediscover(&mut self) -> bool {
        !self.is_standalone() && self.locator.start(self.is_down())
    }

    fn poll_locator(&mut self, cx: &mut Context) {
        while let Some(result) = self.locator.poll(cx) {
            match result {
                Ok(map) => self.apply_map(map),
                // Keep the old map, which may still work.
                Err(_) if !self.owners.is_empty() => {}
                Err(fault) => self.unrouted.fail_attempt(fault, &mut self.outcomes),
            }
        }
        if self.unrouted.poll_timeout(cx, &mut self.outcomes) {
            let fault = self
                .connector
                .timed_out(&self.unrouted.name, &self.locator.progress);
            self.unrouted.mark_down(fault, &mut self.outcomes);
        }
    }

    fn apply_map(&mut self, SlotMap { source, owners, .. }: SlotMap) {
        let ranges: Vec<_> = owners
            .into_iter()
            .map(|(slots, at)| (slots, self.server_at(&at, &source)))
            .collect();
        // Send unassigned slots to any server. Its error reply will explain the problem.
        self.owners = vec![ranges[0].1 as u16; SLOTS];
        for (_, server) in &mut self.servers {
            server.is_leaving = true;
        }
        for (slots, id) in ranges {
            slots.for_each(|slot| self.owners[slot] = id as u16);
            self.servers[id].is_leaving = false;
        }

        let (mut waiting, since) = self.unrouted.take();
        self.unrouted.mark_up();
        for (_, server) in self.servers.iter_mut().filter(|(_, it)| it.is_leaving) {
            waiting.append(&mut server.queue.take().0);
        }
        let since = since.unwrap_or_else(Instant::now);
        for mut command in waiting {
            command.asking = false;
            self.route(command, since);
        }
    }
}
