//! Runs a router and reports its outcomes, on whichever thread holds it.

use super::connector::Connector;
use super::credentials::Credentials;
use super::fault::FaultKind;
use super::network::{Dialer, Network};
use super::outcomes::Outcomes;
use super::router::{Request, Router};
use super::target::Target;
use futures_util::task::AtomicWaker;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

pub enum Report {
    Outcomes(Outcomes),
    Event(Event),
}

/// `lib/transport/native.ts` knows these by their numbers. 0 stands for outcomes.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A server is down. Reported before the commands that fail because of it.
    Down = 1,
    /// Every server is connected, for the first time or again.
    Up,
    /// The address was given as a single server, but it redirects, so it is a cluster node.
    Cluster,
    /// A connection waits for `Request::Login`.
    LoginWanted,
    /// The thread panicked, and the commands that it held are lost.
    Crashed,
    /// A connection has ended, or `Request::Reopen` has failed. That alone is not an outage.
    Disconnected,
    /// A connection has opened.
    Connected,
}

pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// Wakes the transport's thread. While a thread is inside `run`, it only sets a flag for that one.
#[derive(Default)]
struct DriverWaker {
    thread: AtomicWaker,
    running: AtomicBool,
    woken: AtomicBool,
}

impl Wake for DriverWaker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        if !self.running.load(SeqCst) {
            self.thread.wake();
        }
    }
}

pub struct Driver {
    router: Router,
    outcomes: Outcomes,
    /// `None` until the first `Up` or `Down`.
    is_up: Option<bool>,
    is_cluster: bool,
    waker: Arc<DriverWaker>,
    report: Reporter,
}

impl Driver {
    pub fn new(
        target: Arc<Target>,
        timeout: Duration,
        network: impl Network + 'static,
        report: Reporter,
    ) -> Self {
        let reporter = report.clone();
        let router = Router::new(Connector {
            target,
            timeout,
            dialer: Dialer::new(network),
            credentials: Credentials::new(move || reporter(Report::Event(Event::LoginWanted))),
        });
        Self {
            is_cluster: router.is_cluster,
            router,
            outcomes: Outcomes::default(),
            is_up: None,
            waker: Arc::default(),
            report,
        }
    }

    /// Sets the task to wake when `run` has more to do.
    pub fn register(&self, task: &Waker) {
        self.waker.thread.register(task);
    }

    pub fn accept(&mut self, request: Request) {
        self.router.accept(request, &mut self.outcomes);
    }

    /// Polls the router and reports the results, without blocking.
    pub fn run(&mut self) {
        let waker = Waker::from(self.waker.clone());
        self.waker.running.store(true, SeqCst);
        for _ in 0..2 {
            self.waker.woken.store(false, SeqCst);
            self.router
                .poll(&mut Context::from_waker(&waker), &mut self.outcomes);
            self.deliver();
            if !self.waker.woken.load(SeqCst) {
                break;
            }
        }
        self.waker.running.store(false, SeqCst);
        if self.waker.woken.load(SeqCst) {
            self.waker.thread.wake();
        }
    }

    fn deliver(&mut self) {
        if self.router.is_cluster && !self.is_cluster {
            self.is_cluster = true;
            (self.report)(Report::Event(Event::Cluster));
        }
        let mut failures = self.outcomes.groups.iter().filter_map(|it| it.failure);
        let has_failed = failures.any(|(kind, _)| kind != FaultKind::Overdue);
        let is_down = self.router.is_down();
        if self.is_up != Some(false) && (has_failed || is_down) {
            self.is_up = Some(false);
            (self.report)(Report::Event(Event::Down));
        }
        if !self.outcomes.groups.is_empty() {
            (self.report)(Report::Outcomes(std::mem::take(&mut self.outcomes)));
        }
        if std::mem::take(&mut self.router.events.has_disconnected) {
            (self.report)(Report::Event(Event::Disconnected));
        }
        if std::mem::take(&mut self.router.events.has_connected) {
            (self.report)(Report::Event(Event::Connected));
        }
        if self.is_up != Some(true) && !is_down && self.router.is_connected() {
            self.is_up = Some(true);
            (self.report)(Report::Event(Event::Up));
        }
    }
}
