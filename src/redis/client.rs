//! The thread that runs a router, so that Redis is served and timed even while Node is busy.

use super::call::Call;
use super::driver::{Driver, Report};
use super::router::Router;
use super::target::Target;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Dropping it ends the thread and closes its connections.
pub struct Client {
    /// JavaScript caps the calls that are pending.
    batches: UnboundedSender<Vec<Call>>,
    driver: Weak<Mutex<Driver>>,
    runtime: Handle,
}

impl Client {
    pub fn start(
        target: Arc<Target>,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (batches, inbox) = unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let report = Arc::new(report);
        let driver = Arc::new(Mutex::new(Driver::new(Router::new(target), report.clone())));
        let client = Self {
            batches,
            driver: Arc::downgrade(&driver),
            runtime: runtime.handle().clone(),
        };
        let thread = std::thread::Builder::new().name("sliding-limiter".into());
        thread.spawn(move || {
            // Flights must be queued in order, which a forced yield between two would upset.
            let work = tokio::task::unconstrained(serve(driver, inbox));
            if catch_unwind(AssertUnwindSafe(|| runtime.block_on(work))).is_err() {
                report(Report::Crashed);
            }
            // A name look-up may still hang.
            runtime.shutdown_background();
        })?;
        Ok(client)
    }

    pub fn submit(&self, calls: Vec<Call>) {
        // If the thread is gone, its `Crashed` report settles these calls too.
        _ = self.batches.send(calls);
    }

    /// Writes to the socket from this thread, which saves waking the other. The calls would
    /// overtake any that are submitted and not yet answered.
    pub fn send_now(&self, calls: Vec<Call>) {
        if let Some(driver) = self.driver.upgrade()
            && let Ok(mut driver) = driver.try_lock()
        {
            let _context = self.runtime.enter();
            driver.submit(calls);
            return driver.run();
        }
        self.submit(calls);
    }
}

async fn serve(driver: Arc<Mutex<Driver>>, mut inbox: UnboundedReceiver<Vec<Call>>) {
    poll_fn(|cx| {
        let mut driver = driver.lock().expect("the router did not panic");
        driver.bell.thread.register(cx.waker());
        while let Poll::Ready(batch) = inbox.poll_recv(cx) {
            match batch {
                Some(calls) => driver.submit(calls),
                None => return Poll::Ready(()),
            }
        }
        driver.run();
        Poll::Pending
    })
    .await
}
