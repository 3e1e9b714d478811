//! The thread that runs a router, so that Redis is served and timed even while Node is busy.

use super::driver::Driver;
use super::handover::Host;
use super::network::SystemNetwork;
use super::report::{Event, Report, Reporter};
use super::router::Request;
use super::target::Target;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// One lock covers both, so that a request cannot overtake one that is still in the inbox.
struct Shared {
    driver: Driver,
    inbox: UnboundedReceiver<Request>,
}

/// Runs a client's router on the caller's thread.
#[derive(Clone)]
pub struct Runner {
    shared: Weak<Mutex<Shared>>,
    runtime: Handle,
}

impl Runner {
    /// False if the client has stopped or crashed.
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has a host"))]
    pub fn run(&self) -> bool {
        let run = || {
            let _context = self.runtime.enter();
            self.shared.upgrade()?.lock().ok()?.driver.run();
            Some(())
        };
        catch_unwind(AssertUnwindSafe(run)).is_ok_and(|ran| ran.is_some())
    }
}

/// Dropping it ends the thread and closes its connections.
pub struct Client {
    /// Unbounded, because JavaScript already caps the pending calls.
    requests: UnboundedSender<Request>,
    runner: Runner,
}

impl Client {
    pub fn start(
        target: Arc<Target>,
        timeout: Duration,
        report: Reporter,
        host_for: impl FnOnce(Runner) -> Option<Host>,
    ) -> io::Result<Self> {
        let (requests, inbox) = unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let runner_of = |shared: &Weak<_>| Runner {
            shared: shared.clone(),
            runtime: runtime.handle().clone(),
        };
        let shared = Arc::new_cyclic(|shared| {
            let host = host_for(runner_of(shared));
            let driver = Driver::new(target, timeout, SystemNetwork { host }, report.clone());
            Mutex::new(Shared { driver, inbox })
        });
        let runner = runner_of(&Arc::downgrade(&shared));
        let thread = std::thread::Builder::new().name("sliding-limiter".into());
        thread.spawn(move || {
            // Turn off tokio's forced yields, which would make a socket with replies look silent.
            let work = tokio::task::unconstrained(serve(shared));
            if catch_unwind(AssertUnwindSafe(|| runtime.block_on(work))).is_err() {
                report(Report::Event(Event::Crashed));
            }
            // Do not wait for name look-ups, which can hang.
            runtime.shutdown_background();
        })?;
        Ok(Self { requests, runner })
    }

    /// If the transport's thread is idle, the caller writes to the socket and saves waking it.
    pub fn submit(&self, request: Request) {
        if matches!(request, Request::Send(_))
            && let Some(shared) = self.runner.shared.upgrade()
            && let Ok(mut shared) = shared.try_lock()
            && shared.inbox.is_empty()
        {
            let _context = self.runner.runtime.enter();
            shared.driver.accept(request);
            return shared.driver.run();
        }
        // If the thread is gone, its `Crashed` report settles these commands too.
        _ = self.requests.send(request);
    }
}

async fn serve(shared: Arc<Mutex<Shared>>) {
    poll_fn(|cx| {
        let Shared { driver, inbox } = &mut *shared.lock().expect("the router did not panic");
        driver.register(cx.waker());
        while let Poll::Ready(request) = inbox.poll_recv(cx) {
            match request {
                Some(request) => driver.accept(request),
                None => return Poll::Ready(()),
            }
        }
        driver.run();
        Poll::Pending
    })
    .await
}
