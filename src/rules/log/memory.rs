//! One id's hits in time order, with running totals: a count is a search and a subtraction.

use super::Hits;
use super::refunds::Refunds;
use crate::model::request::Request;
use crate::model::{Millis, Units};
use crate::rules::State;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct Hit {
    at: Millis,
    /// Units charged before this hit. Totals wrap; only their differences mean anything.
    before: Units,
}

#[derive(Default)]
pub struct Log {
    /// Most ids are seen once, so the first hit needs no allocation.
    hits: SmallVec<[Hit; 1]>,
    /// The oldest hit that still counts. Earlier ones wait for `compact`.
    head: usize,
    total: Units,
    refunds: Option<Box<Refunds>>,
}

impl Hits for Log {
    fn usage_after(&self, cutoff: Millis) -> (Units, Option<Millis>) {
        let index = self.first_counting_after(cutoff);
        (
            self.units_from(index),
            self.hits.get(index).map(|hit| hit.at),
        )
    }

    fn time_leaving(&self, room: Units) -> Millis {
        self.hits[self.search(self.head, |index| self.units_from(index + 1) <= room)].at
    }

    fn push(&mut self, at: Millis, cost: Units) -> Millis {
        let before = self.total;
        self.total = before.wrapping_add(cost);
        match self.newest() {
            Some(newest) if newest >= at => newest,
            _ => {
                self.hits.push(Hit { at, before });
                at
            }
        }
    }
}

impl State for Log {
    fn advance(&mut self, _: &Request, now: Millis, longest: Millis) {
        self.expire(now - longest);
    }

    fn units(&self) -> Units {
        self.units_from(self.head)
    }

    fn refund(&mut self, at: Millis, units: Units) -> Units {
        let index = self.search(self.head, |index| self.hits[index].at >= at);
        if self.hits.get(index).is_none_or(|hit| hit.at != at) {
            return 0;
        }
        let held = self.units_from(index) - self.units_from(index + 1);
        let taken = held.min(units);
        if taken > 0 {
            let refunds = self.refunds.get_or_insert_default();
            refunds.add(index, taken);
            refunds.emptied += usize::from(taken == held);
            self.head = self.skip_emptied(self.head);
            self.compact();
        }
        taken
    }

    fn is_idle(&self, now: Millis, longest: Millis) -> bool {
        self.newest().is_none_or(|at| at + longest <= now)
    }

    fn bytes(&self) -> usize {
        (self.hits.capacity() - self.hits.inline_size()) * size_of::<Hit>()
    }
}

impl Log {
    fn newest(&self) -> Option<Millis> {
        self.hits.last().map(|hit| hit.at)
    }

    /// Forgets the hits at or before `cutoff`.
    fn expire(&mut self, cutoff: Millis) {
        // Both ends are read together, so that the processor waits for their cache misses at once.
        if self.newest().is_some_and(|at| at <= cutoff) {
            *self = Self::default();
        }
        let head = self.first_counting_after(cutoff);
        if head != self.head {
            self.head = head;
            self.compact();
        }
    }

    fn units_from(&self, index: usize) -> Units {
        let Some(hit) = self.hits.get(index) else {
            return 0;
        };
        let refunded = self.refunds.as_ref().map_or(0, |it| it.since(index));
        self.total.wrapping_sub(hit.before).wrapping_sub(refunded)
    }

    fn first_counting_after(&self, cutoff: Millis) -> usize {
        if self.hits.get(self.head).is_none_or(|hit| hit.at > cutoff) {
            return self.head;
        }
        self.skip_emptied(self.search(self.head + 1, |index| self.hits[index].at > cutoff))
    }

    fn skip_emptied(&self, from: usize) -> usize {
        if self.refunds.is_none() {
            return from;
        }
        let units = self.units_from(from);
        self.search(from, |index| self.units_from(index + 1) < units)
    }

    /// The first index from `low` on that has `reached`, else the length. It tries near
    /// indexes first, since expiry and waits mostly end at the very next hit.
    fn search(&self, mut low: usize, reached: impl Fn(usize) -> bool) -> usize {
        let (mut high, mut stride) = (self.hits.len(), 0);
        while low < high {
            let probe = low + stride.min((high - low) / 2);
            if reached(probe) {
                high = probe;
            } else {
                low = probe + 1;
                stride = stride.saturating_mul(4) + 1;
            }
        }
        low
    }

    /// Drops expired and emptied hits once they are half the log, so the work per hit is constant.
    fn compact(&mut self) {
        let emptied = self.refunds.as_ref().map_or(0, |refunds| refunds.emptied);
        if (self.head + emptied) * 2 <= self.hits.len() {
            return;
        }
        if let Some(refunds) = self.refunds.take() {
            for (hit, refunded) in self.hits.iter_mut().zip(refunds.into_sums()) {
                hit.before = hit.before.wrapping_add(refunded);
            }
        }
        let mut kept = 0;
        for index in std::mem::take(&mut self.head)..self.hits.len() {
            let through = self
                .hits
                .get(index + 1)
                .map_or(self.total, |next| next.before);
            if through != self.hits[index].before {
                self.hits[kept] = self.hits[index];
                kept += 1;
            }
        }
        self.hits.truncate(kept);
        if kept * 4 < self.hits.capacity() {
            self.hits.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refunded_hits_do_not_pile_up_behind_a_live_one() {
        let mut log = Log::default();
        log.push(0, 1);
        for at in 1..10_000 {
            log.push(at, 1);
            assert_eq!(log.refund(at, 1), 1);
        }
        assert_eq!(log.usage_after(-1), (1, Some(0)));
        assert!(log.hits.len() <= 3);
    }

    #[test]
    fn counts_stay_exact_when_the_running_total_wraps() {
        let mut log = Log {
            total: Units::MAX - 5,
            ..Log::default()
        };
        log.push(1, 4);
        log.push(2, 4);
        log.push(3, 4);
        assert_eq!(log.refund(2, 1), 1);
        assert_eq!(log.usage_after(1), (7, Some(2)));
        assert_eq!(log.time_leaving(4), 2);
    }

    #[test]
    fn mass_expiry_gives_the_memory_back() {
        let mut log = Log::default();
        for at in 0..10_000 {
            log.push(at, 1);
        }
        log.expire(9_997);
        assert_eq!(log.units(), 2);
        assert!(log.hits.capacity() < 10);
    }
}
