//! The calendar quota: a count for each period, and credits beyond the limit. `lua/rules/quota/` does
//! the same, and docs/internals/storage.md has the stored form.

mod period;

use super::account::{Account, MAX_HELD};
use super::{Meter, State, Stored, Usage, number};
use crate::model::request::{Operation, Request, Window};
use crate::model::{Millis, Units};
use period::Period;

const MARK: u64 = 0xC901;
const STORED_BYTES: usize = 110;
const CREDIT_LIFE: Millis = 366 * 86_400_000;

#[derive(Default)]
pub struct Quota {
    current: Period,
    /// A charge opens the current period and so fixes its bounds. Until then each call brings its own.
    is_open: bool,
    /// The last period that was open and has ended.
    previous: Option<Period>,
    credits: Units,
    credits_until: Millis,
}

impl Quota {
    /// The account that a key's value stands for. The guard only sends one whose period is open.
    pub fn read(stored: Stored, now: Millis) -> Option<Account<Self>> {
        let value: &[u8; STORED_BYTES] = stored.value?.try_into().ok()?;
        let field = |index: usize| number(&value[2 + 6 * index..][..6]);
        let period =
            |first: usize| Period::from_fields(std::array::from_fn(|at| field(first + at)));
        let credits_until = field(1) as Millis;
        let state = Self {
            credits_until,
            credits: if credits_until > now { field(2) } else { 0 },
            current: period(3),
            is_open: true,
            previous: Some(period(10)).filter(|previous| previous.end > 0),
        };
        (number(&value[..2]) == MARK).then_some(Account {
            state,
            blocked_until: field(0) as Millis,
            generation: field(17),
        })
    }

    /// The period on record in which a charge at `time` counts.
    fn period_at(&mut self, time: Millis) -> Option<&mut Period> {
        if self.is_open && time >= self.current.start {
            return Some(&mut self.current);
        }
        let holds = |period: &&mut Period| (period.start..period.end).contains(&time);
        self.previous.as_mut().filter(holds)
    }

    /// Puts the period of a late charge on record, unless it is older than those that are.
    fn open_late(&mut self, request: &Request, time: Millis, now: Millis) {
        if self.period_at(time).is_some() || self.previous.is_some_and(|last| time < last.end) {
            return;
        }
        let mut period = Period::following(self.previous, request);
        if self.is_open {
            period.end = period.end.min(self.current.start);
        }
        if self.is_open || period.end <= now {
            self.previous = Some(period);
        } else {
            (self.current, self.is_open) = (period, true);
        }
    }

    fn open(&mut self, request: &Request) {
        (self.is_open, self.current.limit) = (true, request.parameters[0] as Units);
    }
}

impl Meter for Quota {
    fn usage(&self, _: &Request, _: Window, now: Millis) -> Usage {
        Usage {
            count: self.current.count,
            reset_ms: (self.current.end - now) as f64,
        }
    }

    fn allowance(&self, window: Window) -> Units {
        let Period { count, paid, .. } = self.current;
        match self.credits {
            // An overdraft denies even a call that costs nothing.
            0 => count.clamp(window.limit, window.limit + paid),
            credits => count.max(window.limit) + credits,
        }
    }

    fn wait(&self, request: &Request, window: Window, usage: Usage, _: Units, _: Millis) -> f64 {
        let lasting = self.credits * Units::from(self.credits_until > self.current.end);
        match request.cost() <= window.limit + lasting {
            true => usage.reset_ms,
            false => f64::INFINITY,
        }
    }

    fn charge(&mut self, request: &Request, units: Units, now: Millis) -> Millis {
        let time = if request.operation() == Operation::Overdraw {
            let (_, time) = request.hit();
            self.open_late(request, time, now);
            if self.is_open && time >= self.current.start {
                // An override may have raised the limit since the last charge.
                self.current.limit = self.current.limit.max(request.parameters[0] as Units);
            }
            time
        } else {
            self.open(request);
            now.max(self.current.start)
        };
        let credits = self.credits;
        if let Some(period) = self.period_at(time) {
            let over = units.saturating_sub(period.limit.saturating_sub(period.count));
            let paid = over.min(credits);
            (period.count, period.paid) = (period.count + units, period.paid + paid);
            self.credits -= paid;
        }
        time
    }

    fn report(&self, now: Millis, out: &mut [f64]) {
        out[..3].copy_from_slice(&[now as f64, self.credits as f64, self.is_open.into()]);
        out[3..10].copy_from_slice(&self.current.fields());
        out[10..17].copy_from_slice(&self.previous.unwrap_or_default().fields());
    }
}

impl State for Quota {
    fn advance(&mut self, request: &Request, now: Millis, longest: Millis) {
        if self.credits_until <= now {
            self.credits = 0;
        }
        if self.is_open && self.current.end <= now {
            (self.previous, self.is_open) = (Some(self.current), false);
        }
        self.previous
            .take_if(|last| last.is_forgotten(now, longest));
        let operation = request.operation();
        if !self.is_open {
            self.current = match operation.decides() || operation == Operation::SetUsage {
                true => Period::following(self.previous, request),
                false => Period::default(),
            };
        }
    }

    fn units(&self) -> Units {
        self.current.count
    }

    fn refund(&mut self, at: Millis, units: Units) -> Units {
        let Some(period) = self.period_at(at) else {
            return 0;
        };
        let taken = units.min(period.count);
        let repaid = taken.min(period.paid);
        (period.count, period.paid) = (period.count - taken, period.paid - repaid);
        self.credits += repaid;
        taken
    }

    fn is_idle(&self, now: Millis, longest: Millis) -> bool {
        let newest = self.is_open.then_some(self.current).or(self.previous);
        newest.is_none_or(|period| period.is_forgotten(now, longest))
            && (self.credits == 0 || self.credits_until <= now)
    }

    fn bytes(&self) -> usize {
        0
    }

    fn adjust(account: &mut Account<Self>, request: &Request, now: Millis) -> Units {
        let (quota, cost) = (&mut account.state, request.cost());
        match request.operation() {
            Operation::Restart => {
                (quota.current, quota.is_open) = (Period::default(), false);
                if let Some(previous) = &mut quota.previous {
                    previous.next_end = 0;
                }
                account.generation += 1;
                account.blocked_until = Millis::MIN;
            }
            Operation::SetUsage => {
                quota.open(request);
                quota.current.count = cost;
                quota.current.paid = quota.current.paid.min(cost);
            }
            Operation::Grant => {
                quota.credits = MAX_HELD.min(quota.credits + cost);
                quota.credits_until = now + CREDIT_LIFE;
            }
            Operation::ClaimAlert => {
                let claim = |period: &mut Period| {
                    let before = period.alerted;
                    period.alerted = before.max(cost);
                    before
                };
                return quota.period_at(request.hit().1).map_or(cost, claim);
            }
            // The parameters after the period's first three boundaries are the credits, and what they have paid for.
            _ => {
                *quota = Self {
                    current: Period {
                        count: cost,
                        paid: request.parameters[5] as Units,
                        ..Period::regular(request)
                    },
                    is_open: cost > 0,
                    previous: None,
                    credits: request.parameters[4] as Units,
                    credits_until: now + CREDIT_LIFE,
                };
                account.blocked_until = now + request.block();
            }
        }
        0
    }
}
