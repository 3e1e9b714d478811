//! A server's unsent commands, with their deadlines and the server's timeout.

use super::command::Command;
use super::fault::{Fault, FaultKind};
use super::report::Outcomes;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep_until};

/// After the timeout, wait this long and read once more, in case it was this process that stalled.
const GRACE: Duration = Duration::from_millis(2);
/// A search for overdue commands reads the whole queue, so it runs no more often than this.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(20);
/// After a burst, the queue shrinks to this capacity.
const IDLE_CAPACITY: usize = 4096;

/// A timer for a deadline that keeps moving later. It is reset when it fires early, and not on
/// each move, to keep that cost off the hot path.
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
    /// The server's name in messages.
    pub name: Arc<str>,
    timeout: Duration,
    commands: VecDeque<Command>,
    /// While this is set, commands fail with it at once.
    fault: Option<Fault>,
    /// When the server last answered, or when the wait for it began.
    silent_since: Option<Instant>,
    grace_until: Option<Instant>,
    silence_timer: Timer,
    next_sweep: Option<Instant>,
    sweep_timer: Timer,
}

impl Queue {
    pub fn new(name: String, timeout: Duration) -> Self {
        Self {
            name: name.into(),
            timeout,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn is_down(&self) -> bool {
        self.fault.is_some()
    }

    /// Queues a command, or fails it if the server is down. `since` is when its wait began.
    pub fn push(&mut self, command: Command, since: Instant, out: &mut Outcomes) {
        if let Some(fault) = &self.fault {
            return out.fail(&command, fault, false);
        }
        self.silent_since.get_or_insert(since);
        if let Some(deadline) = command.batch.deadline {
            self.next_sweep = Some(self.next_sweep.map_or(deadline, |at| at.min(deadline)));
        }
        if command.batch.is_urgent {
            let place = self.commands.partition_point(|it| it.batch.is_urgent);
            self.commands.insert(place, command);
        } else {
            self.commands.push_back(command);
        }
    }

    /// Fails overdue commands at the front, then pops the next one if it is `wanted`.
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

    /// Removes all commands, to be routed again. Also returns when their wait began.
    pub fn take(&mut self) -> (VecDeque<Command>, Option<Instant>) {
        (std::mem::take(&mut self.commands), self.silent_since)
    }

    /// Accepts commands again and restarts the timeout, because the server answered.
    pub fn mark_up(&mut self) {
        (self.fault, self.grace_until) = (None, None);
        self.silent_since = (!self.is_empty()).then(Instant::now);
    }

    /// Keeps the timeout running while replies are due, and stops it when nothing waits.
    pub fn expect_replies(&mut self, are_due: bool) {
        if are_due {
            self.silent_since.get_or_insert_with(Instant::now);
        } else if self.is_empty() {
            (self.silent_since, self.grace_until) = (None, None);
            self.commands.shrink_to(IDLE_CAPACITY);
        }
    }

    /// Fails every command, and every new one until `mark_up`.
    pub fn mark_down(&mut self, fault: Fault, out: &mut Outcomes) {
        for command in std::mem::take(&mut self.commands) {
            out.fail(&command, &fault, false);
        }
        (self.fault, self.silent_since, self.grace_until) = (Some(fault), None, None);
    }

    /// Marks the server down after a failed attempt to connect. The exception is an attempt that
    /// timed out while commands wait: they may have come late, so they get their full timeout.
    pub fn fail_attempt(&mut self, fault: Fault, out: &mut Outcomes) {
        if fault.kind != FaultKind::Timeout || self.is_empty() {
            self.mark_down(fault, out);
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

    /// JavaScript keeps `maxWaitMs` only for decisions. Other calls end on time because of this.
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
            self.next_sweep = deadlines.min().map(|at| at.max(now + MIN_SWEEP_INTERVAL));
        }
    }

    fn overdue(&self) -> Fault {
        let cause = "the call waited for maxWaitMs, and was not sent";
        Fault::new(FaultKind::Overdue, &self.name, cause)
    }
}
