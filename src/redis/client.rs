//! The thread that runs a router, so that Redis is served and timed even while Node is busy.

use super::call::Call;
use super::outbox::{Outbox, Outcomes};
use super::router::Router;
use super::target::Target;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub enum Report {
    /// `healthy` says that every server is connected and taking writes.
    Progress { outcomes: Outcomes, healthy: bool },
    /// The thread panicked, and the calls that it held are lost.
    Crashed,
}

/// Dropping it ends the thread and closes its connections.
pub struct Client {
    /// JavaScript caps the calls that are pending.
    batches: UnboundedSender<Vec<Call>>,
}

impl Client {
    pub fn start(
        target: Arc<Target>,
        report: impl Fn(Report) + Send + 'static,
    ) -> io::Result<Self> {
        let (batches, inbox) = unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new().name("sliding-limiter".into());
        thread.spawn(move || {
            // Flights must be queued in order, which a forced yield between two would upset.
            let work = tokio::task::unconstrained(serve(Router::new(target), inbox, &report));
            if catch_unwind(AssertUnwindSafe(|| runtime.block_on(work))).is_err() {
                report(Report::Crashed);
            }
            // A name look-up may still hang.
            runtime.shutdown_background();
        })?;
        Ok(Self { batches })
    }

    pub fn submit(&self, calls: Vec<Call>) {
        // If the thread is gone, its `Crashed` report settles these calls too.
        _ = self.batches.send(calls);
    }
}

async fn serve(
    mut router: Router,
    mut inbox: UnboundedReceiver<Vec<Call>>,
    report: &impl Fn(Report),
) {
    let (mut outbox, mut was_healthy) = (Outbox::default(), false);
    poll_fn(|cx| {
        while let Poll::Ready(batch) = inbox.poll_recv(cx) {
            match batch {
                Some(calls) => router.submit(calls, &mut outbox),
                None => return Poll::Ready(()),
            }
        }
        router.poll(cx, &mut outbox);
        let healthy = router.is_healthy();
        let failed = outbox
            .0
            .iter()
            .any(|it| matches!(it, Outcomes::Failures { .. }));
        for outcomes in outbox.0.drain(..) {
            let healthy = healthy && matches!(outcomes, Outcomes::Answers(_));
            report(Report::Progress { outcomes, healthy });
        }
        if healthy && (failed || !was_healthy) {
            let outcomes = Outcomes::Answers(Vec::new());
            report(Report::Progress { outcomes, healthy });
        }
        was_healthy = healthy;
        Poll::Pending
    })
    .await
}
