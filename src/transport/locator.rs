//! Decides when to ask where the keys are, and whom.

use super::connector::{Connector, Stage};
use super::discovery::{Layout, discover};
use super::fault::Fault;
use super::sentinel::Subscriptions;
use super::target::{Address, Topology};
use futures_util::future::{BoxFuture, FutureExt};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(250);
/// After a failover on request the old primary takes writes for some seconds and shows no fault.
/// An announcement can be missed or forbidden, so a busy client also asks this often.
const SENTINEL_REFRESH: Duration = Duration::from_secs(2);

pub struct Locator {
    connector: Arc<Connector>,
    /// Whom to ask, in order: the given addresses and those learned since.
    candidates: Vec<Address>,
    discovery: Option<BoxFuture<'static, Result<Layout, Fault>>>,
    pub stage: Stage,
    last_answer: Option<Instant>,
    subscriptions: Option<Subscriptions>,
}

impl Locator {
    pub fn new(connector: Arc<Connector>) -> Self {
        let has_sentinels = matches!(connector.target.topology, Topology::Sentinel { .. });
        Self {
            candidates: connector.target.addresses.clone(),
            connector,
            discovery: None,
            stage: Stage::default(),
            last_answer: None,
            subscriptions: has_sentinels.then(Subscriptions::new),
        }
    }

    pub fn is_refresh_due(&self, now: Instant) -> bool {
        self.subscriptions.is_some()
            && self
                .last_answer
                .is_some_and(|at| at + SENTINEL_REFRESH < now)
    }

    /// Starts a discovery, unless one is running. True if it did.
    pub fn start(&mut self, is_in_trouble: bool) -> bool {
        if self.discovery.is_some() {
            return false;
        }
        if is_in_trouble && self.last_answer.is_some() {
            // In turns, so that a server with a stale view cannot be the only one heard.
            self.candidates.rotate_left(1);
        }
        self.stage = Stage::default();
        let not_before = self.last_answer.map(|at| at + DISCOVERY_PAUSE);
        let (connector, stage) = (self.connector.clone(), self.stage.clone());
        let candidates = self.candidates.clone();
        self.discovery = Some(Box::pin(async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            discover(&connector, &candidates, &stage).await
        }));
        true
    }

    /// The next announcement, or the end of a discovery.
    pub fn poll(&mut self, cx: &mut Context) -> Option<Result<Layout, Fault>> {
        let result = match self.subscriptions.as_mut().and_then(|it| it.poll(cx)) {
            Some(announced) => {
                // The others may not know yet, and would lead back to the old primary.
                self.candidates.sort_by_key(|it| *it != announced.source);
                Ok(announced)
            }
            None => match self.discovery.as_mut()?.poll_unpin(cx) {
                Poll::Ready(result) => result,
                Poll::Pending => return None,
            },
        };
        (self.discovery, self.last_answer) = (None, Some(Instant::now()));
        if let Ok(layout) = &result {
            self.learn(layout);
        }
        Some(result)
    }

    fn learn(&mut self, layout: &Layout) {
        let mut known = layout.peers.as_ref().unwrap_or(&self.candidates).clone();
        known.push(layout.source.clone());
        let given = &self.connector.target.addresses;
        self.candidates
            .retain(|it| given.contains(it) || known.contains(it));
        known.into_iter().for_each(|address| self.add(address));
        if let Some(subscriptions) = &mut self.subscriptions {
            subscriptions.follow(&self.candidates, &self.connector);
        }
    }

    pub fn add(&mut self, candidate: Address) {
        if !self.candidates.contains(&candidate) {
            self.candidates.push(candidate);
        }
    }
}
