//! Gives each command to the server that holds its key, and keeps that map current.

use super::command::Command;
use super::connector::Connector;
use super::credentials::Answer;
use super::discovery::Layout;
use super::fault::{Fault, FaultKind};
use super::locator::Locator;
use super::outcomes::Outcomes;
use super::queue::Queue;
use super::server::{LinkNews, Redirect, RoutingNews, Server};
use super::target::{Address, Topology};
use crate::slot::SLOTS;
use slab::Slab;
use std::sync::Arc;
use std::task::Context;
use tokio::time::Instant;

pub struct Router {
    connector: Arc<Connector>,
    locator: Locator,
    servers: Slab<Server>,
    /// The server of each slot. Empty until the first discovery.
    owners: Vec<u16>,
    /// Servers that own no slot, kept until their commands are answered.
    leaving: Vec<usize>,
    /// Commands that wait for the first discovery.
    unrouted: Queue,
    /// Also set when a server that was given as a single one turns out to redirect.
    pub is_cluster: bool,
    pub links: LinkNews,
}

impl Router {
    pub fn new(connector: Connector) -> Self {
        let (target, connector) = (connector.target.clone(), Arc::new(connector));
        let places: Vec<_> = target.addresses.iter().map(Address::to_string).collect();
        let mut router = Self {
            locator: Locator::new(connector.clone()),
            servers: Slab::new(),
            owners: Vec::new(),
            leaving: Vec::new(),
            unrouted: Queue::new(places.join(", "), connector.timeout),
            is_cluster: matches!(target.topology, Topology::Cluster),
            links: LinkNews::default(),
            connector,
        };
        if router.is_fixed() {
            let only = &target.addresses[0];
            router.owners = vec![router.server_at(only, only) as u16; SLOTS];
        }
        router
    }

    fn is_fixed(&self) -> bool {
        matches!(self.connector.target.topology, Topology::Single) && !self.is_cluster
    }

    fn primaries(&self) -> impl Iterator<Item = (usize, &Server)> {
        self.servers
            .iter()
            .filter(|(id, _)| !self.leaving.contains(id))
    }

    /// Whether some commands would fail at once.
    pub fn is_down(&self) -> bool {
        self.unrouted.is_closed() || self.primaries().any(|(_, it)| it.is_down())
    }

    pub fn is_connected(&self) -> bool {
        !self.owners.is_empty() && !self.primaries().any(|(_, it)| it.is_connecting())
    }

    pub fn submit(&mut self, commands: Vec<Command>, out: &mut Outcomes) {
        let now = Instant::now();
        for command in commands {
            self.route(command, now, out);
        }
        if self.locator.is_refresh_due(now) {
            self.rediscover();
        }
    }

    pub fn reconnect(&mut self, place: &str, cause: &str, out: &mut Outcomes) {
        for (_, server) in &mut self.servers {
            if *server.queue.place == *place {
                server.distrust(Fault::rejected(place, cause), out);
            }
        }
        self.rediscover();
    }

    pub fn reopen(&mut self) {
        for (_, server) in &mut self.servers {
            server.reopen();
        }
    }

    /// Open connections change to a new login too, since their own is about to expire.
    pub fn provide_login(&mut self, answer: &Answer) {
        self.connector.credentials.provide(answer);
        if let Ok(login) = answer {
            for (_, server) in &mut self.servers {
                server.renewal = Some(login.clone());
            }
        }
    }

    /// Does all that can be done now.
    pub fn poll(&mut self, cx: &mut Context, out: &mut Outcomes) {
        loop {
            self.poll_locator(cx, out);
            let mut news = RoutingNews::default();
            for (_, server) in &mut self.servers {
                server.poll(cx, &mut news, &mut self.links, out);
            }
            let has_redirected = !news.redirected.is_empty();
            for (command, redirect) in news.redirected {
                news.is_stale |= !redirect.is_ask;
                self.follow(command, redirect, out);
            }
            let servers = &mut self.servers;
            self.leaving
                .retain(|&id| servers[id].is_busy() || servers.try_remove(id).is_none());
            let is_lost = news.is_stale || self.owners.is_empty() || self.is_down();
            let is_discovering = is_lost && self.rediscover();
            if !is_discovering && !has_redirected {
                return;
            }
        }
    }

    fn route(&mut self, command: Command, since: Instant, out: &mut Outcomes) {
        if self.owners.is_empty() {
            return self.unrouted.push(command, since, out);
        }
        let id = match self.is_cluster.then(|| command.slot()) {
            None => self.owners[0].into(),
            Some(Some(slot)) => self.owners[slot].into(),
            Some(None) => {
                let working = self.primaries().find(|(_, it)| !it.is_down());
                working.map_or(self.owners[0].into(), |(id, _)| id)
            }
        };
        self.servers[id].queue.push(command, since, out);
    }

    fn follow(&mut self, mut command: Command, redirect: Redirect, out: &mut Outcomes) {
        let id = self.server_at(&redirect.to, &redirect.from);
        if !redirect.is_ask {
            self.is_cluster = true;
            self.leaving.retain(|&other| other != id);
            self.owners[redirect.slot] = id as u16;
            self.locator.add(redirect.to);
        }
        command.redirects += 1;
        command.asking = redirect.is_ask;
        self.servers[id].queue.push(command, Instant::now(), out);
    }

    fn server_at(&mut self, address: &Address, announcer: &Address) -> usize {
        let known = self.servers.iter().find(|(_, it)| it.address == *address);
        known.map(|(id, _)| id).unwrap_or_else(|| {
            let server = Server::new(address.clone(), announcer, self.connector.clone());
            self.servers.insert(server)
        })
    }

    /// True if that started a discovery.
    fn rediscover(&mut self) -> bool {
        !self.is_fixed() && self.locator.start(self.is_down())
    }

    fn poll_locator(&mut self, cx: &mut Context, out: &mut Outcomes) {
        while let Some(result) = self.locator.poll(cx) {
            match result {
                Ok(layout) => self.adopt(layout, out),
                // The servers that are known may do without.
                Err(_) if !self.owners.is_empty() => {}
                // Commands that came late in the attempt have some of their timeout left.
                Err(fault) if fault.kind == FaultKind::Timeout && !self.unrouted.is_empty() => {}
                Err(fault) => self.unrouted.close(fault, out),
            }
        }
        if self.unrouted.poll_timeout(cx, out) {
            let fault = self
                .connector
                .silence(&self.unrouted.place, &self.locator.stage);
            self.unrouted.close(fault, out);
        }
    }

    fn adopt(&mut self, Layout { source, owners, .. }: Layout, out: &mut Outcomes) {
        let ranges: Vec<_> = owners
            .into_iter()
            .map(|(slots, at)| (slots, self.server_at(&at, &source)))
            .collect();
        // A slot that nobody serves goes to some server, whose refusal says so.
        self.owners = vec![ranges[0].1 as u16; SLOTS];
        self.leaving = self.servers.iter().map(|(id, _)| id).collect();
        for (slots, id) in ranges {
            slots.for_each(|slot| self.owners[slot] = id as u16);
            self.leaving.retain(|&other| other != id);
        }

        let (mut waiting, since) = self.unrouted.take();
        self.unrouted.reopen();
        for &id in &self.leaving {
            waiting.append(&mut self.servers[id].queue.take().0);
        }
        let since = since.unwrap_or_else(Instant::now);
        for mut command in waiting {
            command.asking = false;
            self.route(command, since, out);
        }
    }
}
