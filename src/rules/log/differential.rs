//! Random operations on the store and on a model that keeps every hit and counts by scanning.

use super::Log;
use crate::memory::Store;
use crate::model::answer::*;
use crate::model::request::{Operation, Request, Window};
use crate::model::{Millis, Units};
use fastrand::Rng;

#[derive(Default)]
struct Model {
    /// Time and cost of every hit since the last reset.
    hits: Vec<(Millis, Units)>,
    blocked_until: Millis,
}

impl Model {
    fn live(&self, now: Millis, span: Millis) -> impl Iterator<Item = &(Millis, Units)> {
        let counts = move |hit: &&(Millis, Units)| hit.0 > now - span && hit.1 > 0;
        self.hits.iter().filter(counts)
    }

    fn count(&self, now: Millis, span: Millis) -> Units {
        self.live(now, span).map(|hit| hit.1).sum()
    }

    fn passes(&self, now: Millis, cost: Units, windows: &[Window]) -> bool {
        let fits = |window: &Window| self.count(now, window.span) + cost <= window.limit;
        now >= self.blocked_until && windows.iter().all(fits)
    }
}

struct Run {
    random: Rng,
    store: Store<Log>,
    model: Model,
    windows: Vec<Window>,
    longest: Millis,
    slice: Millis,
    block: Millis,
    scale: Units,
    now: Millis,
    /// Generation and time of a charge, and its index in the model unless a reset followed.
    receipts: Vec<(f64, f64, Option<usize>)>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let scale = [1, 1, 1_000_000_000][random.usize(..3)];
        let windows: Vec<_> = (0..random.usize(1..=3))
            .map(|_| Window {
                span: random.i64(1..1500),
                limit: random.u64(0..80) * scale,
            })
            .collect();
        let longest = windows.iter().map(|window| window.span).max().unwrap();
        let counter = windows.len() == 1 && random.bool();
        Self {
            store: Store::new(longest, 10),
            model: Model::default(),
            slice: if counter { (longest + 59) / 60 } else { 1 },
            block: [0, 0, 40][random.usize(..3)],
            now: 1_000_000,
            receipts: Vec::new(),
            random,
            windows,
            longest,
            scale,
        }
    }

    fn send(&mut self, kind: Operation, cost: Units, block: Millis, hit: (f64, f64)) -> [f64; 30] {
        let mut numbers = vec![0.0, kind as u8 as f64, cost as f64, block as f64];
        numbers.extend([0.0, hit.0, hit.1, 0.0, 0.0]);
        numbers.extend([self.windows.len() as f64, 1.0]);
        for window in &self.windows {
            numbers.extend([window.span as f64, window.limit as f64]);
        }
        numbers.push(self.slice as f64);
        let (request, mut answer) = (Request::read(&numbers), [0.0; 30]);
        self.store.apply((1, 2), &request, self.now, &mut answer);
        answer
    }

    fn decide(&mut self, kind: Operation, cost: Units) -> bool {
        let answer = self.send(kind, cost, self.block, (0.0, 0.0));
        let (now, model, windows) = (self.now, &mut self.model, &self.windows);
        let allowed = model.passes(now, cost, windows);
        assert_eq!(answer[VERDICT] == ALLOWED, allowed);

        let ceiling = windows.iter().map(|window| window.limit).max().unwrap() + 1000;
        let logs = match kind {
            Operation::Attempt => model.count(now, self.longest) < ceiling,
            _ => kind == Operation::Consume && allowed,
        };
        if logs {
            let at = (now + self.slice - 1) / self.slice * self.slice;
            model.hits.push((at, cost));
        }
        if kind == Operation::Consume && allowed {
            let index = model.hits.len() - 1;
            self.receipts
                .push((answer[GENERATION], answer[HIT_TIME], Some(index)));
        }
        if !allowed && kind != Operation::Peek && now >= model.blocked_until {
            model.blocked_until = now + self.block;
        }
        let blocked = answer[VERDICT] >= BLOCKED;
        assert_eq!(blocked, now < model.blocked_until);

        for (window, usage) in windows.iter().zip(answer[USAGES..].chunks(USAGE_SIZE)) {
            let count = model.count(now, window.span);
            let oldest = model.live(now, window.span).next();
            let reset = oldest.map_or(0, |hit| hit.0 + window.span - now);
            assert_eq!(usage, [window.limit as f64, count as f64, reset as f64]);
            assert!(!allowed || count <= window.limit);
        }
        if !allowed && answer[WAIT_MS].is_finite() {
            let then = now + answer[WAIT_MS].max(answer[BLOCKED_MS]) as Millis;
            assert!(model.passes(then, cost, windows));
            assert!(!model.passes(then - 1, cost, windows));
        } else if !allowed {
            assert!(windows.iter().any(|window| cost > window.limit));
        }
        allowed
    }

    /// Settles for more than was charged.
    fn overdraw(&mut self, excess: Units) {
        let room = 2_000_000_000_000
            - self
                .model
                .count(self.now, self.longest)
                .min(2_000_000_000_000);
        let answer = self.send(Operation::Overdraw, excess, 0, (0.0, 0.0));
        assert_eq!(answer[0], excess.min(room) as f64);
        let at = (self.now + self.slice - 1) / self.slice * self.slice;
        self.model.hits.push((at, excess.min(room)));
    }

    fn random_cost(&mut self) -> Units {
        [0, 1, 1, 1, 2, 5, 50][self.random.usize(..7)] * self.scale
    }

    fn refund(&mut self) {
        let recent = self.receipts.len().saturating_sub(60)..self.receipts.len();
        let Some(pick) = self.random.choice(recent) else {
            return;
        };
        let (generation, time, index) = self.receipts[pick];
        let mut units = self.random.u64(1..4) * self.scale;
        let mut expected = 0;
        if let Some(hit) = index.map(|index| &mut self.model.hits[index]) {
            units = units.min(hit.1);
            hit.1 -= units;
            expected = units * Units::from(hit.0 > self.now - self.longest);
        }
        let answer = self.send(Operation::Refund, units, 0, (generation, time));
        assert_eq!(answer[0], expected as f64);
    }

    fn step(&mut self) {
        let pause = [0, 1, 8, 30][self.random.usize(..4)];
        self.now += self.random.i64(0..=pause);
        let cost = self.random_cost();
        match self.random.u32(..200) {
            0 => {
                self.send(Operation::Reset, 0, 0, (0.0, 0.0));
                self.model = Model::default();
                self.receipts.iter_mut().for_each(|it| it.2 = None);
            }
            1..3 => {
                let block = self.random.i64(1..80);
                self.send(Operation::Block, 0, block, (0.0, 0.0));
                self.model.blocked_until = self.model.blocked_until.max(self.now + block);
            }
            3 => self.now += self.random.i64(0..2000),
            4..20 => _ = self.decide(Operation::Attempt, 1),
            20 => {
                let lifted = self.send(Operation::Unblock, 0, 0, (0.0, 0.0))[0];
                assert_eq!(
                    lifted == 1.0,
                    std::mem::take(&mut self.model.blocked_until) > self.now
                );
            }
            21..24 => self.overdraw(cost),
            24 => self.overdraw(cost * 20),
            25..40 => _ = self.decide(Operation::Peek, cost),
            40..80 => self.refund(),
            _ => _ = self.decide(Operation::Consume, cost),
        }
    }
}

#[test]
fn every_operation_matches_the_model() {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..2000).for_each(|_| run.step());
    }
}

/// A group is a check of each entry and then, if all fit, a charge of each, which must not fail.
#[test]
fn a_group_that_passes_its_checks_is_charged_whole() {
    let mut outcomes = [0, 0];
    for seed in 0..40 {
        println!("seed {seed}");
        let mut runs = [0, 1, 2].map(|entry| Run::new(3 * seed + entry));
        for _ in 0..500 {
            for run in &mut runs {
                run.step();
                // Without a rest, one of three is nearly always full.
                run.now += run.random.i64(0..200);
            }
            let costs = runs.each_mut().map(Run::random_cost);
            let mut count_passes = |kind| {
                let entries = runs.iter_mut().zip(costs);
                entries
                    .map(|(run, cost)| usize::from(run.decide(kind, cost)))
                    .sum::<usize>()
            };
            let all_fit = count_passes(Operation::Check) == 3;
            assert!(!all_fit || count_passes(Operation::Consume) == 3);
            outcomes[usize::from(all_fit)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 500), "{outcomes:?}");
}
