//! Commands that have not left yet, and the clock on the silence of the server that they wait for.

use super::command::Command;
use super::fault::{Fault, FaultKind};
use super::outcomes::Outcomes;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep_until};

/// After the timeout the socket gets one more look, in case this process was the one that slept.
const GRACE: Duration = Duration::from_millis(2);
/// A search for overdue commands reads the whole queue, so it runs no more often than this.
const SWEEP_PAUSE: Duration = Duration::from_millis(20);
/// The room that a burst took is given back down to this.
const RESTING_CAPACITY: usize = 4096;

/// A timer for a deadline that keeps moving away. It stays set too early, so that the hot path
/// need not touch it.
#[derive(Default)]
struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    fn has_reached(&mut self, deadline: Instant, cx: &mut Context) -> bool {
        let sleep = self
            .0
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() > deadline {
            sleep.as_mut().reset(deadline);
        }
        while sleep.as_mut().poll(cx).is_ready() {
            if sleep.deadline() == deadline {
                return true;
            }
            sleep.as_mut().reset(deadline);
        }
        false
    }
}

#[derive(Default)]
pub struct Queue {
    /// What messages call the server.
    pub place: Arc<str>,
    timeout: Duration,
    commands: VecDeque<Command>,
    /// While this is set, commands fail with it at once.
    fault: Option<Fault>,
    /// Since when an answer has been due.
    silent_since: Option<Instant>,
    grace_until: Option<Instant>,
    silence_timer: Timer,
    next_sweep: Option<Instant>,
    sweep_timer: Timer,
}

impl Queue {
    pub fn new(place: String, timeout: Duration) -> Self {
        Self {
            place: place.into(),
            timeout,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.fault.is_some()
    }

    /// Takes a command that has waited `since` then, unless the server is known to be down.
    pub fn push(&mut self, command: Command, since: Instant, out: &mut Outcomes) {
        if let Some(fault) = &self.fault {
            return out.fail(&command, fault, false);
        }
        self.silent_since.get_or_insert(since);
        if let Some(deadline) = command.batch.deadline {
            self.next_sweep = Some(self.next_sweep.map_or(deadline, |at| at.min(deadline)));
        }
        self.commands.push_back(command);
    }

    /// The next command that may still be sent, if it is `wanted`.
    pub fn pop_if(
        &mut self,
        now: Instant,
        out: &mut Outcomes,
        wanted: impl FnOnce(&Command) -> bool,
    ) -> Option<Command> {
        let mut fault = None;
        while self.commands.front()?.is_overdue(now) {
            let fault = fault.get_or_insert_with(|| self.overdue());
            out.fail(&self.commands.pop_front()?, fault, false);
        }
        wanted(self.commands.front()?).then(|| self.commands.pop_front())?
    }

    /// Gives up the commands for another server to take, and says since when they have waited.
    pub fn take(&mut self) -> (VecDeque<Command>, Option<Instant>) {
        (std::mem::take(&mut self.commands), self.silent_since)
    }

    /// The server answered, so it is up and its silence starts over.
    pub fn reopen(&mut self) {
        (self.fault, self.grace_until) = (None, None);
        self.silent_since = (!self.is_empty()).then(Instant::now);
    }

    /// Says whether sent commands await their replies, which keeps the silence counting too.
    pub fn expect_replies(&mut self, are_due: bool) {
        if are_due {
            self.silent_since.get_or_insert_with(Instant::now);
        } else if self.is_empty() {
            (self.silent_since, self.grace_until) = (None, None);
            self.commands.shrink_to(RESTING_CAPACITY);
        }
    }

    /// Fails every command, and every new one until `reopen`.
    pub fn close(&mut self, fault: Fault, out: &mut Outcomes) {
        for command in std::mem::take(&mut self.commands) {
            out.fail(&command, &fault, false);
        }
        (self.fault, self.silent_since, self.grace_until) = (Some(fault), None, None);
    }

    /// Closes the queue after a failed attempt to connect. If the attempt timed out, commands that
    /// came late in it get the rest of their own timeout instead.
    pub fn fail_attempt(&mut self, fault: Fault, out: &mut Outcomes) {
        if fault.kind != FaultKind::Timeout || self.is_empty() {
            self.close(fault, out);
        }
    }

    /// Fails overdue commands. True once the server has been silent for the timeout.
    pub fn poll_timeout(&mut self, cx: &mut Context, out: &mut Outcomes) -> bool {
        self.poll_sweep(cx, out);
        let Some(since) = self.silent_since else {
            return false;
        };
        loop {
            let deadline = self.grace_until.unwrap_or(since + self.timeout);
            if !self.silence_timer.has_reached(deadline, cx) {
                return false;
            }
            if self.grace_until.is_some() {
                return true;
            }
            self.grace_until = Some(Instant::now() + GRACE);
        }
    }

    fn poll_sweep(&mut self, cx: &mut Context, out: &mut Outcomes) {
        if self.is_empty() {
            self.next_sweep = None;
        }
        while let Some(at) = self.next_sweep
            && self.sweep_timer.has_reached(at, cx)
        {
            let (now, fault) = (Instant::now(), self.overdue());
            self.commands.retain(|command| {
                let is_overdue = command.is_overdue(now);
                if is_overdue {
                    out.fail(command, &fault, false);
                }
                !is_overdue
            });
            let deadlines = self.commands.iter().filter_map(|it| it.batch.deadline);
            self.next_sweep = deadlines.min().map(|at| at.max(now + SWEEP_PAUSE));
        }
    }

    fn overdue(&self) -> Fault {
        let cause = "the call waited for maxWaitMs, and was not sent";
        Fault::new(FaultKind::Overdue, &self.place, cause)
    }
}
