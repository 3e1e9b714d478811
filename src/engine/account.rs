//! The rules: what each operation does to one id's log and block, and what it answers.
//! `lua/general/rules.lua` applies the same rules to the calls that Redis must work out itself.

use super::log::Log;
use super::request::{
    ANSWER_WINDOWS, ANY_GENERATION, Millis, NO_CHARGE, Operation, Request, Units, Verdict, Window,
};

/// How far past the limit `isAllowed` keeps logging denials.
const DENIAL_ALLOWANCE: Units = 1000;
/// Overdrafts stop here, as they must in Redis to keep a log's totals exact.
const MAX_HELD: Units = 2_000_000_000_000;

/// What a decision needs of a log, be it in memory or bytes that Redis read.
pub trait Hits {
    /// The units logged after `cutoff`, and the time of the oldest of them.
    fn usage_after(&self, cutoff: Millis) -> (Units, Option<Millis>);
    /// The time of the hit whose expiry leaves at most `room` units, of a log that holds more.
    fn time_leaving(&self, room: Units) -> Millis;
    /// Logs `cost` units and returns their time, which never precedes an earlier hit's.
    fn push(&mut self, at: Millis, cost: Units) -> Millis;
}

pub struct Account<L = Log> {
    pub log: L,
    pub blocked_until: Millis,
    /// Tells this account from one made for the same id after a reset.
    pub generation: u64,
}

impl Account {
    pub fn new(generation: u64) -> Self {
        Self {
            log: Log::default(),
            blocked_until: Millis::MIN,
            generation,
        }
    }

    /// Whether nothing in the account can affect a decision any more.
    pub fn is_spent(&self, now: Millis, longest: Millis) -> bool {
        self.blocked_until <= now && self.log.newest().is_none_or(|at| at + longest <= now)
    }

    pub fn apply(&mut self, request: Request, now: Millis, longest: Millis, answer: &mut [f64]) {
        self.log.expire(now - longest);
        match request.operation().decides() {
            true => self.decide(request, now, answer),
            false => answer[0] = self.change(request, now) as f64,
        }
    }

    /// Returns the units refunded or overdrawn, or 1 for a block that was lifted.
    fn change(&mut self, request: Request, now: Millis) -> Units {
        match request.operation() {
            Operation::Refund => match request.hit() {
                (generation, at) if [self.generation, ANY_GENERATION].contains(&generation) => {
                    return self.log.refund(at, request.cost());
                }
                _ => {}
            },
            Operation::Overdraw => {
                let units = request
                    .cost()
                    .min(MAX_HELD.saturating_sub(self.log.units()));
                if units > 0 {
                    self.log.push(request.stamp(now), units);
                }
                return units;
            }
            Operation::Block => self.blocked_until = self.blocked_until.max(now + request.block()),
            Operation::Unblock => {
                return (std::mem::replace(&mut self.blocked_until, Millis::MIN) > now).into();
            }
            // The store drops a spent account, and the id's next one has a new generation.
            Operation::Reset => *self = Self::new(0),
            _ => unreachable!("only Redis is asked for the rest"),
        }
        0
    }
}

impl<L: Hits> Account<L> {
    pub fn decide(&mut self, request: Request, now: Millis, answer: &mut [f64]) {
        let (header, usages) = answer.split_at_mut(ANSWER_WINDOWS);
        let (operation, cost) = (request.operation(), request.cost());
        let was_blocked = self.blocked_until > now;

        let (mut allowed, mut held, mut largest_limit) = (!was_blocked, 0, 0);
        for (window, usage) in request.windows().zip(usages.chunks_exact_mut(2)) {
            let (count, oldest) = self.log.usage_after(now - window.span);
            allowed &= count + cost <= window.limit;
            (held, largest_limit) = (held.max(count), largest_limit.max(window.limit));
            usage[0] = count as f64;
            usage[1] = oldest.map_or(0, |at| at + window.span - now) as f64;
        }

        let logs = match operation {
            Operation::Attempt => held < largest_limit + DENIAL_ALLOWANCE,
            Operation::Consume => allowed && cost > 0,
            _ => false,
        };
        let mut logged_at = now;
        if logs {
            logged_at = self.log.push(request.stamp(now), cost);
            for (window, usage) in request.windows().zip(usages.chunks_exact_mut(2)) {
                if usage[0] == 0.0 {
                    usage[1] = (logged_at + window.span - now) as f64;
                }
                usage[0] += cost as f64;
            }
        }
        if allowed {
            let generation = match operation {
                Operation::Consume => self.generation as f64,
                _ => NO_CHARGE,
            };
            return header.copy_from_slice(&[
                Verdict::Allowed.into(),
                generation,
                logged_at as f64,
                0.0,
            ]);
        }

        let verdict = if was_blocked {
            Verdict::Blocked
        } else if operation != Operation::Peek && request.block() > 0 {
            self.blocked_until = now + request.block();
            Verdict::BlockStarted
        } else {
            Verdict::Denied
        };
        let (mut longest_wait, mut deciding) = (0.0, -1.0);
        for (index, (window, usage)) in request.windows().zip(usages.chunks_exact(2)).enumerate() {
            let wait = self.wait(window, usage, cost, now);
            if wait > longest_wait {
                (longest_wait, deciding) = (wait, index as f64);
            }
        }
        let blocked = (self.blocked_until.max(now) - now) as f64;
        header.copy_from_slice(&[verdict.into(), longest_wait.max(blocked), deciding, blocked]);
    }

    fn wait(&self, window: Window, usage: &[f64], cost: Units, now: Millis) -> f64 {
        let (count, reset) = (usage[0] as Units, usage[1]);
        match window.limit.checked_sub(cost) {
            None => f64::INFINITY,
            Some(room) if count <= room => 0.0,
            Some(room) if count == room + 1 => reset,
            Some(room) => (self.log.time_leaving(room) + window.span - now) as f64,
        }
    }
}
