//! What each operation does to one id, under any rule, and what it answers. `lua/general/account.lua`
//! does the same for the calls that Redis must work out itself.

use super::{Meter, State, Usage};
use crate::model::answer::*;
use crate::model::request::{ANY_GENERATION, Operation, Request};
use crate::model::{Millis, Units};

/// How far past the limit `isAllowed` keeps charging denials.
const DENIAL_ALLOWANCE: Units = 1000;
/// Overdrafts stop here, since Lua's numbers would not stay exact beyond it.
pub const MAX_HELD: Units = 2_000_000_000_000;

pub struct Account<S> {
    pub state: S,
    pub blocked_until: Millis,
    /// New whenever the state starts from nothing, so that an older charge's refund cannot reach it.
    pub generation: u64,
}

impl<S: State> Account<S> {
    pub fn new() -> Self {
        Self {
            state: S::default(),
            blocked_until: Millis::MIN,
            generation: 0,
        }
    }

    /// Whether nothing in the account can affect a decision any more.
    pub fn is_idle(&self, now: Millis, longest: Millis) -> bool {
        self.blocked_until <= now && self.state.is_idle(now, longest)
    }

    pub fn advance(
        &mut self,
        request: &Request,
        now: Millis,
        longest: Millis,
        new_generation: u64,
    ) {
        self.state.advance(request, now, longest);
        if self.state.is_idle(now, longest) {
            self.generation = new_generation;
        }
    }

    pub fn apply(&mut self, request: &Request, now: Millis, answer: &mut [f64]) {
        if request.operation().decides() {
            return self.decide(request, now, answer);
        }
        answer[0] = self.change(request, now) as f64;
        self.state.report(now, &mut answer[1..]);
    }

    /// Returns the units refunded or overdrawn, or 1 for a block that was lifted.
    fn change(&mut self, request: &Request, now: Millis) -> Units {
        match request.operation() {
            Operation::Refund => match request.hit() {
                (generation, at) if [self.generation, ANY_GENERATION].contains(&generation) => {
                    return self.state.refund(at, request.cost());
                }
                _ => {}
            },
            Operation::Overdraw => {
                let units = request
                    .cost()
                    .min(MAX_HELD.saturating_sub(self.state.units()));
                if units > 0 {
                    self.state.charge(request, units, now);
                }
                return units;
            }
            Operation::Block => self.blocked_until = self.blocked_until.max(now + request.block()),
            Operation::Unblock => {
                return (std::mem::replace(&mut self.blocked_until, Millis::MIN) > now).into();
            }
            Operation::Reset => *self = Self::new(),
            _ => return S::adjust(self, request, now),
        }
        0
    }
}

impl<S: Meter> Account<S> {
    pub fn decide(&mut self, request: &Request, now: Millis, answer: &mut [f64]) {
        let (header, usages) = answer.split_at_mut(USAGES);
        let (operation, cost) = (request.operation(), request.cost());
        header.copy_from_slice(&[ALLOWED, NO_CHARGE, now as f64, 0.0, NO_WINDOW, 0.0]);

        let (mut fits, mut held, mut largest_limit) = (self.blocked_until <= now, 0, 0);
        for (window, usage) in request.windows().zip(usages.chunks_exact_mut(USAGE_SIZE)) {
            let Usage { count, reset_ms } = self.state.usage(request, window, now);
            let allowance = self.state.allowance(window);
            fits &= count + cost <= allowance;
            (held, largest_limit) = (held.max(count), largest_limit.max(window.limit));
            usage.copy_from_slice(&[allowance as f64, count as f64, reset_ms]);
        }

        let is_charged = match operation {
            Operation::Attempt => held < largest_limit + DENIAL_ALLOWANCE,
            Operation::Consume => fits && cost > 0,
            _ => false,
        };
        if is_charged {
            header[HIT_TIME] = self.state.charge(request, cost, now) as f64;
            for (window, usage) in request.windows().zip(usages.chunks_exact_mut(USAGE_SIZE)) {
                if usage[COUNT] == 0.0 {
                    usage[RESET_MS] = self.state.usage(request, window, now).reset_ms;
                }
                usage[COUNT] += cost as f64;
            }
        }
        if !fits {
            self.deny(request, now, header, usages);
        } else if operation == Operation::Consume {
            header[GENERATION] = self.generation as f64;
        }
        let rest = &mut answer[request.common_length()..];
        self.state.report(now, rest);
    }

    fn deny(&mut self, request: &Request, now: Millis, header: &mut [f64], usages: &[f64]) {
        header[VERDICT] = if self.blocked_until > now {
            BLOCKED
        } else if request.operation() != Operation::Peek && request.block() > 0 {
            self.blocked_until = now + request.block();
            BLOCK_STARTED
        } else {
            DENIED
        };
        let windows = request.windows().zip(usages.chunks_exact(USAGE_SIZE));
        for (index, (window, usage)) in windows.enumerate() {
            let (count, reset_ms) = (usage[COUNT] as Units, usage[RESET_MS]);
            let wait = match (usage[LIMIT] as Units).checked_sub(request.cost()) {
                None => f64::INFINITY,
                Some(room) if count <= room => 0.0,
                Some(room) => {
                    self.state
                        .wait(request, window, Usage { count, reset_ms }, room, now)
                }
            };
            if wait > header[WAIT_MS] {
                (header[WAIT_MS], header[DECIDING]) = (wait, index as f64);
            }
        }
        header[BLOCKED_MS] = (self.blocked_until.max(now) - now) as f64;
    }
}
