//! Random operations on the store and on a model that keeps the units in use as one exact fraction.

use super::Bucket;
use crate::memory::Store;
use crate::model::Millis;
use crate::model::answer::*;
use crate::model::request::{Operation, Request, Rule};
use crate::rules::account::MAX_HELD;
use fastrand::Rng;

const AMOUNTS: [u128; 8] = [0, 1, 2, 3, 7, 1000, 999_999_999_989, 1_000_000_000_000];
const WINDOWS: [u128; 6] = [1, 7, 1000, 86_400_000, 31_622_399_999, 31_622_400_000];

struct Run {
    random: Rng,
    store: Store<Bucket>,
    window: u128,
    now: Millis,
    /// The units in use, times the window.
    used: u128,
    rate: u128,
    /// The generation, time and units of each charge since the bucket was last full, and of earlier ones.
    charges: Vec<(f64, f64, u128)>,
    stale_charges: Vec<(f64, f64, u128)>,
}

impl Run {
    fn send(
        &mut self,
        kind: Operation,
        cost: u128,
        terms: (u128, u128),
        hit: (f64, f64),
    ) -> [f64; 9] {
        let head = [Rule::Bucket as u8, kind as u8].map(f64::from);
        let fields = [cost as f64, 0.0, 0.0, hit.0, hit.1, 0.0, 0.0, 1.0, 1.0];
        let terms = [self.window, terms.1, terms.0].map(|it| it as f64);
        let (numbers, mut answer) = ([&head[..], &fields, &terms].concat(), [0.0; 9]);
        self.store
            .apply((1, 2), &Request::read(&numbers), self.now, &mut answer);
        answer
    }

    fn give_back(&mut self, parts: u128) {
        self.used = self.used.saturating_sub(parts);
        if self.used == 0 {
            self.stale_charges.append(&mut self.charges);
        }
    }

    fn pass(&mut self, ms: u128) {
        self.now += ms as Millis;
        self.give_back(ms * self.rate);
    }

    /// How long it takes until at most `units` are in use.
    fn time_until(&self, units: u128, rate: u128) -> f64 {
        match self.used.saturating_sub(units * self.window) {
            0 => 0.0,
            _ if rate == 0 => f64::INFINITY,
            excess => excess.div_ceil(rate) as f64,
        }
    }

    fn decide(&mut self, kind: Operation, cost: u128, (rate, burst): (u128, u128)) -> f64 {
        let answer = self.send(kind, cost, (rate, burst), (0.0, 0.0));
        let fits = self.used + cost * self.window <= burst * self.window;
        if kind != Operation::Peek && cost > 0 {
            self.rate = rate;
        }
        if kind == Operation::Consume && fits {
            self.used += cost * self.window;
            self.charges
                .push((answer[GENERATION], answer[HIT_TIME], cost));
        }
        let wait = match burst.checked_sub(cost) {
            _ if fits => 0.0,
            Some(room) => self.time_until(room, rate),
            None => f64::INFINITY,
        };
        let count = self.used.div_ceil(self.window);
        let reset = self.time_until(count.min(burst).saturating_sub(1), rate);
        assert_eq!((answer[VERDICT] == ALLOWED, answer[WAIT_MS]), (fits, wait));
        assert_eq!(answer[USAGES..], [burst as f64, count as f64, reset]);
        wait
    }

    fn refund(&mut self, is_stale: bool, terms: (u128, u128)) {
        let charges = if is_stale {
            &mut self.stale_charges
        } else {
            &mut self.charges
        };
        let Some((generation, time, units)) = charges.pop() else {
            return;
        };
        let taken = if is_stale {
            0
        } else {
            units.min(self.used.div_ceil(self.window))
        };
        let answer = self.send(Operation::Refund, units, terms, (generation, time));
        assert_eq!(answer[0], taken as f64);
        self.give_back(taken * self.window);
    }

    fn overdraw(&mut self, cost: u128, terms: (u128, u128)) {
        let units = cost.min(u128::from(MAX_HELD) - self.used.div_ceil(self.window));
        assert_eq!(
            self.send(Operation::Overdraw, cost, terms, (0.0, 0.0))[0],
            units as f64
        );
        if self.used == 0 {
            self.rate = terms.0;
        }
        self.used += units * self.window;
    }

    fn amount(&mut self) -> u128 {
        AMOUNTS[self.random.usize(..AMOUNTS.len())]
    }

    fn step(&mut self, own: (u128, u128)) {
        let terms = if self.random.u8(..10) == 0 {
            (self.amount(), self.amount())
        } else {
            own
        };
        let cost =
            [1, terms.1, self.random.u128(..=terms.1 / 3), self.amount()][self.random.usize(..4)];
        let longest_pause = [0, 3, self.window / 50, self.window][self.random.usize(..4)];
        let pause = self.random.u128(..=longest_pause);
        self.pass(pause);
        match self.random.u8(..20) {
            0 => self.overdraw(cost, terms),
            1 => self.refund(true, terms),
            2..4 => self.refund(false, terms),
            4 => _ = self.decide(Operation::Check, cost, terms),
            5..8 => _ = self.decide(Operation::Peek, cost, terms),
            _ => {
                let wait = self.decide(Operation::Consume, cost, terms);
                if cost > 0 && wait > 0.0 && wait < 1e12 {
                    self.pass(wait as u128 - 1);
                    assert_eq!(self.decide(Operation::Peek, cost, terms), 1.0);
                    self.pass(1);
                    assert_eq!(self.decide(Operation::Consume, cost, terms), 0.0);
                }
            }
        }
    }
}

#[test]
fn every_operation_matches_exact_arithmetic() {
    for (seed, window) in WINDOWS.into_iter().cycle().take(600).enumerate() {
        println!("seed {seed}");
        let mut run = Run {
            random: Rng::with_seed(seed as u64),
            store: Store::new(window as Millis, 10),
            window,
            now: 1_000_000,
            used: 0,
            rate: 0,
            charges: Vec::new(),
            stale_charges: Vec::new(),
        };
        let own = (run.amount(), run.amount());
        (0..500).for_each(|_| run.step(own));
    }
}
