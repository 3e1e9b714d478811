//! A request is these fields, then a span and a limit for each window, then the rule's parameters.

use super::answer::{USAGE_SIZE, USAGES};
use super::{Millis, Units};

const RULE: usize = 0;
const OPERATION: usize = 1;
const COST: usize = 2;
const BLOCK_MS: usize = 3;
const OFFSET_MS: usize = 4;
const GENERATION: usize = 5;
const HIT_TIME: usize = 6;
// Only the script reads 7 and 8: how long a marker lives, and from when, or 0 for now.
const WINDOW_COUNT: usize = 9;
const PARAMETER_COUNT: usize = 10;
const WINDOWS: usize = 11;

/// The generation in a refund that names its hit by time alone.
pub const ANY_GENERATION: u64 = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Log,
    Zset,
    Permits,
    Bucket,
}

impl Rule {
    pub fn numbered(number: f64) -> Self {
        [Self::Log, Self::Zset, Self::Permits, Self::Bucket][number as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Consume,
    /// `isAllowed`: charges denials too.
    Attempt,
    Peek,
    /// A peek whose denial starts a block, for an entry of a group that is not charged.
    Check,
    Refund,
    /// Charges its cost whatever the limits.
    Overdraw,
    Block,
    Unblock,
    Reset,
    /// Any of the later ones, which only the scripts carry out.
    RedisOnly,
}

impl Operation {
    pub fn decides(self) -> bool {
        self as u8 <= Self::Check as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub span: Millis,
    pub limit: Units,
}

#[derive(Clone, Copy)]
pub struct Request<'a>(&'a [f64]);

impl<'a> Request<'a> {
    /// The request at the start of `numbers`.
    pub fn read(numbers: &'a [f64]) -> Self {
        Self(
            &numbers[..WINDOWS + (2.0 * numbers[WINDOW_COUNT] + numbers[PARAMETER_COUNT]) as usize],
        )
    }

    pub fn rule(self) -> Rule {
        Rule::numbered(self.0[RULE])
    }

    pub fn operation(self) -> Operation {
        use Operation::*;
        let known = [
            Consume, Attempt, Peek, Check, Refund, Overdraw, Block, Unblock, Reset,
        ];
        *known.get(self.0[OPERATION] as usize).unwrap_or(&RedisOnly)
    }

    pub fn cost(self) -> Units {
        self.0[COST] as Units
    }

    pub fn block(self) -> Millis {
        self.0[BLOCK_MS] as Millis
    }

    /// How far from now a hit is logged.
    pub fn offset(self) -> Millis {
        self.0[OFFSET_MS] as Millis
    }

    /// The generation and time of the hit to refund.
    pub fn hit(self) -> (u64, Millis) {
        (self.0[GENERATION] as u64, self.0[HIT_TIME] as Millis)
    }

    pub fn windows(self) -> impl Iterator<Item = Window> + 'a {
        self.0[WINDOWS..self.parameters_at()]
            .chunks_exact(2)
            .map(|pair| Window {
                span: pair[0] as Millis,
                limit: pair[1] as Units,
            })
    }

    /// One of the numbers that only the rule's own code reads.
    pub fn parameter(self, index: usize) -> f64 {
        self.0[self.parameters_at() + index]
    }

    pub fn longest(self) -> Millis {
        self.windows().map(|window| window.span).max().unwrap_or(0)
    }

    pub fn numbers(self) -> &'a [f64] {
        self.0
    }

    pub fn answer_length(self) -> usize {
        match self.operation().decides() {
            true => USAGES + USAGE_SIZE * self.0[WINDOW_COUNT] as usize,
            false => 1,
        }
    }

    fn parameters_at(self) -> usize {
        WINDOWS + 2 * self.0[WINDOW_COUNT] as usize
    }
}
