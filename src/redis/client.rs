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

/// Under one lock, so that no batch overtakes one that is still in the inbox.
struct Desk {
    driver: Driver,
    inbox: UnboundedReceiver<Vec<Call>>,
}

/// Dropping it ends the thread and closes its connections.
pub struct Client {
    /// JavaScript caps the calls that are pending.
    batches: UnboundedSender<Vec<Call>>,
    desk: Weak<Mutex<Desk>>,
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
        let driver = Driver::new(Router::new(target), report.clone());
        let desk = Arc::new(Mutex::new(Desk { driver, inbox }));
        let client = Self {
            batches,
            desk: Arc::downgrade(&desk),
            runtime: runtime.handle().clone(),
        };
        let thread = std::thread::Builder::new().name("sliding-limiter".into());
        thread.spawn(move || {
            // Flights must be queued in order, which a forced yield between two would upset.
            let work = tokio::task::unconstrained(serve(desk));
            if catch_unwind(AssertUnwindSafe(|| runtime.block_on(work))).is_err() {
                report(Report::Crashed);
            }
            // A name look-up may still hang.
            runtime.shutdown_background();
        })?;
        Ok(client)
    }

    /// Writes to the socket from this thread if the other is asleep, which saves waking it.
    pub fn submit(&self, calls: Vec<Call>) {
        if let Some(desk) = self.desk.upgrade()
            && let Ok(mut desk) = desk.try_lock()
            && desk.inbox.is_empty()
        {
            let _context = self.runtime.enter();
            desk.driver.submit(calls);
            return desk.driver.run();
        }
        // If the thread is gone, its `Crashed` report settles these calls too.
        _ = self.batches.send(calls);
    }
}

async fn serve(desk: Arc<Mutex<Desk>>) {
    poll_fn(|cx| {
        let Desk { driver, inbox } = &mut *desk.lock().expect("the router did not panic");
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
