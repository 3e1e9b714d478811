//! A request and its answer as flat arrays of numbers, the cheapest thing to pass between
//! JavaScript, Rust and Lua. `lib/model/request.ts` and `lua/common/calls.lua` mirror this file.

pub type Millis = i64;
pub type Units = u64;

const OPERATION: usize = 0;
const COST: usize = 1;
const BLOCK: usize = 2;
const SLICE: usize = 3;
const GENERATION: usize = 4;
const HIT_TIME: usize = 5;
// 6 is how long a change that must run once keeps its marker, which only the script reads.
const WINDOW_COUNT: usize = 7;
const WINDOWS: usize = 8;

/// A decision's answer is a verdict, two details, what is left of a block, then a count and a reset
/// time per window. The details are the hit's generation and time when allowed, else the wait and
/// its window.
pub const ANSWER_WINDOWS: usize = 4;
/// The generation in an answer that allows and has nothing to refund.
pub const NO_CHARGE: f64 = -1.0;
/// The generation in a refund that names its hit by time alone.
pub const ANY_GENERATION: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Consume,
    /// `isAllowed`: logs denials too.
    Attempt,
    Peek,
    /// One of a group that is not charged: a peek whose denial starts a block.
    Check,
    Refund,
    /// Logs its cost whatever the limits.
    Overdraw,
    Block,
    Unblock,
    Reset,
    /// Logs in Redis what was admitted in an outage. Its block is the hit's age.
    Backfill,
    /// Shortens the life of a marker in Redis.
    Retire,
}

impl Operation {
    pub fn decides(self) -> bool {
        self as u8 <= Self::Check as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Denied = 0,
    Allowed = 1,
    Blocked = 2,
    BlockStarted = 3,
}

impl From<Verdict> for f64 {
    fn from(verdict: Verdict) -> Self {
        f64::from(verdict as u8)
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
        Self(&numbers[..WINDOWS + 2 * numbers[WINDOW_COUNT] as usize])
    }

    pub fn operation(self) -> Operation {
        use Operation::*;
        [
            Consume, Attempt, Peek, Check, Refund, Overdraw, Block, Unblock, Reset, Backfill,
            Retire,
        ][self.0[OPERATION] as usize]
    }

    pub fn cost(self) -> Units {
        self.0[COST] as Units
    }

    pub fn block(self) -> Millis {
        self.0[BLOCK] as Millis
    }

    pub fn slice(self) -> Millis {
        self.0[SLICE] as Millis
    }

    /// How far ahead a prefetch is logged. A `Consume` names no hit, so that field carries it.
    pub fn ahead(self) -> Millis {
        match self.operation() {
            Operation::Consume => self.0[HIT_TIME] as Millis,
            _ => 0,
        }
    }

    /// The time under which a hit is logged: the counter rounds it up to a slice.
    pub fn stamp(self, now: Millis) -> Millis {
        let time = now + self.ahead();
        match self.slice() {
            1 => time,
            slice => time + (-time).rem_euclid(slice),
        }
    }

    /// The generation and time of the hit to refund.
    pub fn hit(self) -> (u64, Millis) {
        (self.0[GENERATION] as u64, self.0[HIT_TIME] as Millis)
    }

    pub fn windows(self) -> impl Iterator<Item = Window> + 'a {
        self.0[WINDOWS..].chunks_exact(2).map(|pair| Window {
            span: pair[0] as Millis,
            limit: pair[1] as Units,
        })
    }

    pub fn longest(self) -> Millis {
        self.windows().map(|window| window.span).max().unwrap_or(0)
    }

    pub fn numbers(self) -> &'a [f64] {
        self.0
    }

    pub fn answer_length(self) -> usize {
        match self.operation().decides() {
            true => ANSWER_WINDOWS + self.0.len() - WINDOWS,
            false => 1,
        }
    }
}
