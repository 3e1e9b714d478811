//! Runs a router on whichever thread holds it.

use super::connector::Connector;
use super::network::{Dialer, Network};
use super::report::Reporter;
use super::router::{Request, Router};
use super::target::Target;
use futures_util::task::AtomicWaker;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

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
    waker: Arc<DriverWaker>,
}

impl Driver {
    pub fn new(
        target: Arc<Target>,
        timeout: Duration,
        network: impl Network + 'static,
        report: Reporter,
    ) -> Self {
        let router = Router::new(Connector {
            target,
            timeout,
            dialer: Dialer::new(network),
            report,
            login_waiters: Mutex::default(),
        });
        let waker = Arc::default();
        Self { router, waker }
    }

    /// Sets the task to wake when `run` has more to do.
    pub fn register(&self, task: &Waker) {
        self.waker.thread.register(task);
    }

    pub fn accept(&mut self, request: Request) {
        self.router.accept(request);
    }

    /// Polls the router and reports the results, without blocking.
    pub fn run(&mut self) {
        let waker = Waker::from(self.waker.clone());
        self.waker.running.store(true, SeqCst);
        for _ in 0..2 {
            self.waker.woken.store(false, SeqCst);
            self.router.poll(&mut Context::from_waker(&waker));
            self.router.report();
            if !self.waker.woken.load(SeqCst) {
                break;
            }
        }
        self.waker.running.store(false, SeqCst);
        if self.waker.woken.load(SeqCst) {
            self.waker.thread.wake();
        }
    }
}
