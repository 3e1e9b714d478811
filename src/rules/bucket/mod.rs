//! The token bucket. A request's limit is the burst, and its parameter the units that return in each
//! window. `lua/rules/bucket/` has the same arithmetic, and docs/internals/storage.md the stored form.

#[cfg(test)]
mod differential;

use super::account::Account;
use super::{Meter, State, Stored, Usage, number};
use crate::model::request::{Operation, Request, Window};
use crate::model::{Millis, Units};

const MARK: u64 = 0xB7C1;
const STORED_BYTES: usize = 42;

/// It counts the units that are out, so that a changed burst keeps what is in use. To stay exact in whole
/// numbers, a unit has as many parts as the window has milliseconds. Each millisecond then returns `rate` parts.
#[derive(Default)]
pub struct Bucket {
    /// The units that have not wholly returned.
    count: Units,
    /// The parts of the next one that have.
    parts: u64,
    /// The time up to which it has been refilled.
    at: Millis,
    /// When it was last full.
    since: Millis,
    /// That of the last call, which holds until another call brings its own.
    rate: Units,
}

impl Bucket {
    /// The account that a key's value stands for, or None if the value is damaged.
    pub fn read(stored: Stored, request: &Request, now: Millis) -> Option<Account<Self>> {
        let (mut account, window) = (Account::<Self>::new(), request.longest());
        if let Some(value) = stored.value {
            let value: &[u8; STORED_BYTES] = value.try_into().ok()?;
            let field = |at: usize, length: usize| number(&value[at..at + length]);
            account.generation = field(2, 6);
            account.blocked_until = field(14, 6) as Millis;
            account.state = Self {
                since: field(8, 6) as Millis,
                at: field(20, 6) as Millis,
                rate: field(26, 5),
                count: field(31, 6),
                parts: field(37, 5),
            };
            if field(0, 2) != MARK || account.state.parts >= window as u64 {
                return None;
            }
        }
        account.advance(request, now, window, stored.new_generation);
        Some(account)
    }

    /// The parts that will have returned by `now`. They can pass 2^64.
    fn parts_by(&self, now: Millis) -> u128 {
        u128::from(self.parts) + (now - self.at).max(0) as u128 * u128::from(self.rate)
    }

    /// How long it takes, at the request's rate, until the count has fallen by `units`.
    fn time_to_return(&self, units: Units, request: &Request, window: Window, now: Millis) -> f64 {
        let missing = u128::from(units) * window.span as u128 - u128::from(self.parts);
        match request.parameters[0] as Units {
            0 => f64::INFINITY,
            // `at` is ahead of now only if Redis's clock has stepped back.
            rate => {
                (self.at - now) as f64
                    + match u64::try_from(missing) {
                        // The same, several times as fast.
                        Ok(missing) => missing.div_ceil(rate) as f64,
                        Err(_) => missing.div_ceil(rate.into()) as f64,
                    }
            }
        }
    }
}

impl Meter for Bucket {
    fn usage(&self, request: &Request, window: Window, now: Millis) -> Usage {
        // In debt, it takes more than one unit until any is at hand.
        let units = 1 + self.count.saturating_sub(window.limit.max(1));
        let reset_ms = match self.count {
            0 => 0.0,
            _ => self.time_to_return(units, request, window, now),
        };
        Usage {
            count: self.count,
            reset_ms,
        }
    }

    fn wait(&self, request: &Request, window: Window, _: Usage, room: Units, now: Millis) -> f64 {
        self.time_to_return(self.count - room, request, window, now)
    }

    fn charge(&mut self, _: &Request, units: Units, _: Millis) -> Millis {
        self.count += units;
        self.at
    }
}

impl State for Bucket {
    fn advance(&mut self, request: &Request, now: Millis, window: Millis) {
        if self.is_idle(now, window) {
            *self = Self {
                at: now,
                since: now,
                ..Self::default()
            };
        } else if now > self.at {
            let parts = self.parts_by(now);
            self.count -= (parts / window as u128) as Units;
            (self.parts, self.at) = ((parts % window as u128) as u64, now);
        }
        // A denial sets the rate too, or the wait that it gives would not come true.
        let asks = matches!(request.operation(), Operation::Consume | Operation::Check);
        if self.count == 0 || asks && request.cost() > 0 {
            self.rate = request.parameters[0] as Units;
        }
    }

    fn units(&self) -> Units {
        self.count
    }

    fn refund(&mut self, at: Millis, units: Units) -> Units {
        let taken = if at < self.since {
            0
        } else {
            units.min(self.count)
        };
        self.count -= taken;
        taken
    }

    fn is_idle(&self, now: Millis, window: Millis) -> bool {
        self.parts_by(now) >= u128::from(self.count) * window as u128
    }

    fn bytes(&self) -> usize {
        0
    }
}
