//! Calls that wait for one server, and the clock on its silence.

use super::call::Call;
use super::fault::{Fault, FaultKind};
use super::outbox::Outbox;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep_until};

/// After the alarm the sockets get one more look, in case this process was the one that slept.
const GRACE: Duration = Duration::from_millis(2);
/// A connection attempt gets this long even when calls give up sooner.
const MIN_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Lane {
    /// Calls not yet sent.
    pub queue: VecDeque<Call>,
    /// While this is set, calls fail with it at once.
    fault: Option<Fault>,
    /// Since when an answer has been due.
    pub silent_since: Option<Instant>,
    /// The longest silence that has timed calls out, with its fault. Limiters share a lane, and
    /// those with a longer timeout still wait.
    stall: Option<(Duration, Fault)>,
    shortest_timeout: Duration,
    /// How long to let one connection attempt run.
    pub patience: Duration,
    alarm: Option<Pin<Box<Sleep>>>,
    graced: bool,
    place: String,
}

impl Lane {
    pub fn new(place: String) -> Self {
        Self {
            queue: VecDeque::new(),
            fault: None,
            silent_since: None,
            stall: None,
            shortest_timeout: Duration::MAX,
            patience: MIN_PATIENCE,
            alarm: None,
            graced: false,
            place,
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.fault.is_none() && self.stall.is_none()
    }

    /// Queues a call that has waited `since` then, unless the server is known to be down.
    pub fn admit(&mut self, mut call: Call, since: Instant, outbox: &mut Outbox) {
        let stall = self
            .stall
            .as_ref()
            .filter(|(silence, _)| call.timeout <= *silence);
        if let Some(fault) = self.fault.as_ref().or(stall.map(|(_, fault)| fault)) {
            return outbox.fail(&mut call, fault, false);
        }
        self.silent_since.get_or_insert(since);
        self.shortest_timeout = self.shortest_timeout.min(call.timeout);
        self.patience = self.patience.max(call.timeout);
        self.queue.push_back(call);
    }

    /// The server answered. `more_due` says whether sent calls still await theirs.
    pub fn heard(&mut self, more_due: bool) {
        (self.fault, self.stall, self.graced) = (None, None, false);
        self.silent_since = (more_due || !self.queue.is_empty()).then(Instant::now);
    }

    /// Fails the queue, and every new call until the server is heard again.
    pub fn close(&mut self, fault: Fault, outbox: &mut Outbox) {
        for mut call in std::mem::take(&mut self.queue) {
            outbox.fail(&mut call, &fault, false);
        }
        (self.fault, self.silent_since) = (Some(fault), None);
    }

    /// The length of the silence, once it has outlasted some call's timeout.
    pub fn poll_silence(&mut self, context: &mut Context) -> Option<Duration> {
        let since = self.silent_since?;
        let deadline = since.checked_add(self.shortest_timeout)?;
        let alarm = self
            .alarm
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        // An alarm set too early stays, so that replies never have to touch the timer.
        if alarm.deadline() > deadline && !self.graced {
            alarm.as_mut().reset(deadline);
        }
        while alarm.as_mut().poll(context).is_ready() {
            let now = Instant::now();
            if now < deadline {
                alarm.as_mut().reset(deadline);
            } else if std::mem::replace(&mut self.graced, true) {
                self.graced = false;
                return Some(now - since);
            } else {
                alarm.as_mut().reset(now + GRACE);
            }
        }
        None
    }

    /// Fails the calls that `silence` has outlasted, `sent` or queued. True if any call is left.
    pub fn time_out<'a>(
        &mut self,
        silence: Duration,
        sent: impl Iterator<Item = &'a mut Call>,
        outbox: &mut Outbox,
    ) -> bool {
        let cause = format!("no answer within {} ms", self.shortest_timeout.as_millis());
        let fault = Fault::new(FaultKind::Timeout, &self.place, cause);
        let mut shortest = Duration::MAX;
        let mut survives = |call: &mut Call, was_sent| {
            if call.timeout <= silence {
                outbox.fail(call, &fault, was_sent);
            } else if call.ticket.is_some() {
                shortest = shortest.min(call.timeout);
            }
            call.ticket.is_some()
        };
        sent.for_each(|call| _ = survives(call, true));
        self.queue.retain_mut(|call| survives(call, false));
        (self.shortest_timeout, self.stall) = (shortest, Some((silence, fault)));
        shortest != Duration::MAX
    }
}
