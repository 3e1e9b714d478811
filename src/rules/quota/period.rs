//! One period of one id, and the choice of its bounds. Only TypeScript knows the calendar.

use crate::model::request::Request;
use crate::model::{Millis, Units};

/// The order of the fields is that of the stored value and of an answer.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub count: Units,
    /// The part of the count that credits paid for. A refund gives that back first.
    pub paid: Units,
    /// That of the last call which charged.
    pub limit: Units,
    pub end: Millis,
    pub start: Millis,
    /// When the following period would end if no change of calendar had cut any short, or 0 after a reset.
    pub next_end: Millis,
    /// The highest share whose alert has been claimed, in millionths.
    pub alerted: Units,
}

impl Period {
    /// The calendar's own period. A request's parameters are its limit and four boundaries in a row.
    pub fn regular(request: &Request) -> Self {
        let [limit, start, end, next_end] = [0, 1, 2, 3].map(|at| request.parameters[at]);
        Self {
            limit: limit as Units,
            start: start as Millis,
            end: end as Millis,
            next_end: next_end as Millis,
            ..Self::default()
        }
    }

    /// The period that comes after `last`. Under a changed calendar it still starts where that one
    /// ended. All such changes together may bring the periods forward by half a one, and no more.
    pub fn following(last: Option<Self>, request: &Request) -> Self {
        let mut period = Self::regular(request);
        if let Some(last) = last.filter(|last| last.next_end != 0) {
            let half = request.longest() / 2;
            if period.end < (last.end + half).max(last.next_end - half) {
                (period.end, period.next_end) = (period.next_end, request.parameters[4] as Millis);
            }
            if period.start < last.end + half {
                period.start = last.end;
            }
            period.next_end += (last.next_end - period.end).clamp(0, half);
        }
        period
    }

    pub fn from_fields([count, paid, limit, end, start, next_end, alerted]: [u64; 7]) -> Self {
        Self {
            count,
            paid,
            limit,
            end: end as Millis,
            start: start as Millis,
            next_end: next_end as Millis,
            alerted,
        }
    }

    pub fn fields(&self) -> [f64; 7] {
        [
            self.count as f64,
            self.paid as f64,
            self.limit as f64,
            self.end as f64,
            self.start as f64,
            self.next_end as f64,
            self.alerted as f64,
        ]
    }

    /// The period is kept through the next one, which a changed calendar can make longer by half.
    pub fn is_forgotten(&self, now: Millis, longest: Millis) -> bool {
        self.end + 2 * longest <= now
    }
}
