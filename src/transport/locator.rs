//! Decides when to refresh the slot map, and which servers to ask.

use super::connector::{Connector, Progress};
use super::discovery::{SlotMap, discover};
use super::fault::Fault;
use super::sentinel::announcements;
use super::target::Address;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::{BoxStream, StreamExt};
use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const MIN_DISCOVERY_INTERVAL: Duration = Duration::from_millis(250);
/// A busy client asks the Sentinels this often, in case it missed an announcement or may not
/// subscribe. No error would tell it: after a manual failover, the old primary still takes writes.
const SENTINEL_REFRESH: Duration = Duration::from_secs(2);

pub struct Locator {
    connector: Arc<Connector>,
    /// The servers to ask, in order: the configured ones and those discovered since.
    candidates: Vec<Address>,
    discovery: Option<BoxFuture<'static, Result<SlotMap, Fault>>>,
    pub progress: Progress,
    last_answer: Option<Instant>,
    /// One for each known Sentinel, since any of them may lead a failover.
    subscriptions: HashMap<Address, BoxStream<'static, SlotMap>>,
}

impl Locator {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self {
            candidates: connector.target.addresses.clone(),
            connector,
            discovery: None,
            progress: Progress::default(),
            last_answer: None,
            subscriptions: HashMap::new(),
        }
    }

    pub fn is_refresh_due(&self, now: Instant) -> bool {
        let is_old = |answered_at| answered_at + SENTINEL_REFRESH < now;
        self.connector.target.has_sentinels() && self.last_answer.is_some_and(is_old)
    }

    /// Starts a discovery, unless one is running. True if it did.
    pub fn start(&mut self, is_down: bool) -> bool {
        if self.discovery.is_some() {
            return false;
        }
        if is_down && self.last_answer.is_some() {
            // Start with another server each time, since the first may have a stale map.
            self.candidates.rotate_left(1);
        }
        self.progress = Progress::default();
        let not_before = self.last_answer.map(|at| at + MIN_DISCOVERY_INTERVAL);
        let (connector, progress) = (self.connector.clone(), self.progress.clone());
        let candidates = self.candidates.clone();
        self.discovery = Some(Box::pin(async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            discover(&connector, &candidates, &progress).await
        }));
        true
    }

    /// The next announcement, or the end of a discovery.
    pub fn poll(&mut self, cx: &mut Context) -> Option<Result<SlotMap, Fault>> {
        let subscriptions = self.subscriptions.values_mut();
        let mut polls = subscriptions.map(|it| it.poll_next_unpin(cx));
        let result = match polls.find(Poll::is_ready) {
            Some(Poll::Ready(Some(announced))) => {
                // Ask this Sentinel first from now on. The others may still name the old primary.
                self.candidates.sort_by_key(|it| *it != announced.source);
                Ok(announced)
            }
            _ => match self.discovery.as_mut()?.poll_unpin(cx) {
                Poll::Ready(result) => result,
                Poll::Pending => return None,
            },
        };
        (self.discovery, self.last_answer) = (None, Some(Instant::now()));
        if let Ok(map) = &result {
            self.update_candidates(map);
        }
        Some(result)
    }

    fn update_candidates(&mut self, map: &SlotMap) {
        let mut known = map.peers.as_ref().unwrap_or(&self.candidates).clone();
        known.push(map.source.clone());
        let given = &self.connector.target.addresses;
        self.candidates
            .retain(|it| given.contains(it) || known.contains(it));
        known.into_iter().for_each(|address| self.add(address));
        if self.connector.target.has_sentinels() {
            let sentinels = &self.candidates;
            self.subscriptions.retain(|at, _| sentinels.contains(at));
            for at in sentinels {
                let subscribe = || announcements(self.connector.clone(), at.clone());
                self.subscriptions
                    .entry(at.clone())
                    .or_insert_with(subscribe);
            }
        }
    }

    pub fn add(&mut self, candidate: Address) {
        if !self.candidates.contains(&candidate) {
            self.candidates.push(candidate);
        }
    }
}
