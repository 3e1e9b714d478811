//! Runs a router and reports its outcomes, on whichever thread holds it.

use super::call::Call;
use super::outbox::{Outbox, Outcomes};
use super::router::Router;
use futures_util::task::AtomicWaker;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

pub enum Report {
    /// `healthy` says that every server is connected and taking writes.
    Progress { outcomes: Outcomes, healthy: bool },
    /// The thread panicked, and the calls that it held are lost.
    Crashed,
}

/// Wakes the Redis thread, unless some thread is running the router already and will see to it.
#[derive(Default)]
pub struct Bell {
    pub thread: AtomicWaker,
    running: AtomicBool,
    rung: AtomicBool,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, SeqCst);
        if !self.running.load(SeqCst) {
            self.thread.wake();
        }
    }
}

pub struct Driver {
    router: Router,
    outbox: Outbox,
    was_healthy: bool,
    pub bell: Arc<Bell>,
    report: Arc<dyn Fn(Report) + Send + Sync>,
}

impl Driver {
    pub fn new(router: Router, report: Arc<dyn Fn(Report) + Send + Sync>) -> Self {
        Self {
            router,
            outbox: Outbox::default(),
            was_healthy: false,
            bell: Arc::default(),
            report,
        }
    }

    pub fn submit(&mut self, calls: Vec<Call>) {
        self.router.submit(calls, &mut self.outbox);
    }

    /// Does all that can be done now.
    pub fn run(&mut self) {
        let waker = Waker::from(self.bell.clone());
        self.bell.running.store(true, SeqCst);
        for _ in 0..2 {
            self.bell.rung.store(false, SeqCst);
            self.router
                .poll(&mut Context::from_waker(&waker), &mut self.outbox);
            self.deliver();
            if !self.bell.rung.load(SeqCst) {
                break;
            }
        }
        self.bell.running.store(false, SeqCst);
        if self.bell.rung.load(SeqCst) {
            self.bell.thread.wake();
        }
    }

    fn deliver(&mut self) {
        let healthy = self.router.is_healthy();
        let failed = self
            .outbox
            .0
            .iter()
            .any(|it| matches!(it, Outcomes::Failures { .. }));
        for outcomes in self.outbox.0.drain(..) {
            let healthy = healthy && matches!(outcomes, Outcomes::Answers(_));
            (self.report)(Report::Progress { outcomes, healthy });
        }
        if healthy && (failed || !self.was_healthy) {
            let outcomes = Outcomes::Answers(Vec::new());
            (self.report)(Report::Progress { outcomes, healthy });
        }
        self.was_healthy = healthy;
    }
}
