//! Fake servers, each a function from a command to its reply, and a driver that talks to them.

use crate::transport::driver::Driver;
use crate::transport::network::{Network, Pending, Socket};
use crate::transport::report::Event;
use crate::transport::report::Outcomes;
use crate::transport::resp::{convert, frame_length};
use crate::transport::*;
use redis::{Cmd, parse_redis_value};
use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep, timeout};

pub const TIMEOUT_MS: u64 = 500;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn pack(words: &[&str]) -> Vec<u8> {
    Cmd::new().arg(words).get_packed_command()
}

pub enum Act {
    Reply(String),
    ReplyAfter(u64, String),
    ReplyAndHangUp(String),
    HangUp,
    /// Keeps reading, but never answers on this connection again.
    Freeze,
}

pub fn reply(line: &str) -> Act {
    Act::Reply(format!("{line}\r\n"))
}

/// Gets a command's words, joined by spaces. With `None` the server says `+OK`.
type Behaviour = Arc<dyn Fn(&str) -> Option<Act> + Send + Sync>;

#[derive(Default)]
pub struct State {
    servers: HashMap<u16, Behaviour>,
    pub look_up_ms: u64,
    pub look_ups: usize,
    /// When each connection was tried, and to which port.
    pub dials: Vec<(Instant, u16)>,
    received: Vec<(u16, String)>,
    reports: Vec<(Instant, Report)>,
}

#[derive(Clone, Default)]
pub struct FakeNetwork(Arc<Mutex<State>>);

impl FakeNetwork {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Starts a server, or changes how it behaves.
    pub fn serve(
        &self,
        port: u16,
        behaviour: impl Fn(&str) -> Option<Act> + Send + Sync + 'static,
    ) {
        self.state().servers.insert(port, Arc::new(behaviour));
    }

    /// Refuses new connections, until `serve`.
    pub fn stop(&self, port: u16) {
        self.state().servers.remove(&port);
    }

    /// The commands that start with `start` and have reached this port.
    pub fn received(&self, port: u16, start: &str) -> Vec<String> {
        let state = self.state();
        let received = state.received.iter();
        let wanted = received.filter(|(at, line)| *at == port && line.starts_with(start));
        wanted.map(|(_, line)| line.clone()).collect()
    }

    async fn handle(self, port: u16, mut socket: DuplexStream) -> io::Result<()> {
        let (mut input, mut is_frozen) = (Vec::new(), false);
        while socket.read_buf(&mut input).await? > 0 {
            while let Ok(length) = frame_length(&input) {
                let command = parse_redis_value(input.drain(..length).as_slice()).unwrap();
                let line = convert::<Vec<String>>(&command).unwrap().join(" ");
                self.state().received.push((port, line.clone()));
                let behaviour = self.state().servers[&port].clone();
                match behaviour(&line).unwrap_or(reply("+OK")) {
                    _ if is_frozen => {}
                    Act::Reply(text) => socket.write_all(text.as_bytes()).await?,
                    Act::ReplyAfter(delay, text) => {
                        sleep(ms(delay)).await;
                        socket.write_all(text.as_bytes()).await?;
                    }
                    Act::ReplyAndHangUp(text) => return socket.write_all(text.as_bytes()).await,
                    Act::HangUp => return Ok(()),
                    Act::Freeze => is_frozen = true,
                }
            }
        }
        Ok(())
    }
}

impl Network for FakeNetwork {
    fn look_up(&self, _: String) -> Pending<Vec<SocketAddr>> {
        let mut state = self.state();
        state.look_ups += 1;
        let delay = ms(state.look_up_ms);
        Box::pin(async move {
            sleep(delay).await;
            Ok(vec![([127, 0, 0, 1], 0).into()])
        })
    }

    fn open_tcp(&self, to: SocketAddr) -> Pending<Box<dyn Socket>> {
        let (net, port) = (self.clone(), to.port());
        Box::pin(async move {
            net.state().dials.push((Instant::now(), port));
            if !net.state().servers.contains_key(&port) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let (ours, theirs) = duplex(1 << 20);
            tokio::spawn(net.handle(port, theirs));
            Ok(Box::new(ours) as _)
        })
    }
}

pub fn target(topology: Topology, host: &str, ports: &[u16]) -> Target {
    let address = |&port| Address::Tcp {
        host: host.into(),
        port,
    };
    Target {
        topology,
        addresses: ports.iter().map(address).collect(),
        access: Access::default(),
    }
}

/// What became of one command.
#[derive(Debug)]
pub struct Ended {
    /// The reply, or the fault's message.
    pub text: String,
    pub fault: Option<Failure>,
    pub at: Instant,
}

pub struct Rig {
    pub net: FakeNetwork,
    pub driver: Driver,
    batches: u32,
    /// The outcomes so far, by batch and index.
    pub ended: HashMap<(u32, u32), Ended>,
    /// The `Connected` and `Disconnected` reports so far.
    pub sockets: Vec<Event>,
    /// Every other report so far.
    pub events: Vec<Event>,
}

impl Rig {
    pub fn new(target: Target) -> Self {
        let net = FakeNetwork::default();
        let log = net.clone();
        let report = Arc::new(move |it| log.state().reports.push((Instant::now(), it)));
        Self {
            driver: Driver::new(target.into(), ms(TIMEOUT_MS), net.clone(), report),
            net,
            batches: 0,
            ended: HashMap::new(),
            sockets: Vec::new(),
            events: Vec::new(),
        }
    }

    /// For one server, on port 1.
    pub fn single() -> Self {
        Self::new(target(Topology::Single, "127.0.0.1", &[1]))
    }

    /// Sends a script call for each key, and returns the batch's number.
    pub fn send_within(&mut self, keys: &[&str], max_wait_ms: Option<u64>) -> u32 {
        self.batches += 1;
        let commands = keys.iter().map(|key| pack(&["EVALSHA", "f", "1", key]));
        let batch = Batch {
            id: self.batches,
            bytes: commands.flatten().collect(),
            deadline: max_wait_ms.map(|wait| Instant::now() + ms(wait)),
            slot: None,
            is_urgent: false,
            context: None,
        };
        self.driver
            .accept(Request::Send(batch.into_commands().unwrap()));
        self.batches
    }

    pub fn send(&mut self, keys: &[&str]) -> u32 {
        self.send_within(keys, None)
    }

    /// Sends one command, and waits for its outcome.
    pub async fn call(&mut self, key: &str) -> Ended {
        let batch = self.send(&[key]);
        for _ in 0..10 * TIMEOUT_MS {
            self.pass(1).await;
            if let Some(ended) = self.ended.remove(&(batch, 0)) {
                return ended;
            }
        }
        panic!("the command for {key} hangs");
    }

    /// Lets time pass. The driver runs only when it is woken, so a lost wake-up shows.
    pub async fn pass(&mut self, duration_ms: u64) {
        let work = poll_fn(|cx| {
            self.driver.register(cx.waker());
            self.driver.run();
            Poll::<()>::Pending
        });
        _ = timeout(ms(duration_ms), tokio::task::unconstrained(work)).await;
        let reports = std::mem::take(&mut self.net.state().reports);
        for (at, report) in reports {
            match report {
                Report::Outcomes(outcomes) => self.record(outcomes, at),
                Report::Event(it @ (Event::Connected | Event::Disconnected)) => {
                    self.sockets.push(it)
                }
                Report::Event(event) => self.events.push(event),
            }
        }
    }

    fn record(&mut self, outcomes: Outcomes, at: Instant) {
        let mut indexes = outcomes.indexes.into_iter();
        let mut replies = str::from_utf8(&outcomes.replies).unwrap().lines();
        for group in outcomes.groups {
            for index in indexes.by_ref().take(group.count as usize) {
                let (text, fault) = match group.failure {
                    None => (replies.next().unwrap().into(), None),
                    fault => (group.text.to_string(), fault),
                };
                let ended = Ended { text, fault, at };
                let earlier = self.ended.insert((group.batch.id, index), ended);
                assert!(earlier.is_none(), "a command ended twice");
            }
        }
    }

    pub fn count(&self, fault: Option<Failure>) -> usize {
        self.ended.values().filter(|it| it.fault == fault).count()
    }
}

impl Socket for tokio::io::DuplexStream {}
