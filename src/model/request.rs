//! A request is these fields, then a span and a limit for each window, then the rule's parameters.

use super::answer::{STANDING_SIZE, USAGE_SIZE, USAGES};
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
    Quota,
}

impl Rule {
    pub fn numbered(number: f64) -> Self {
        use Rule::*;
        [Log, Zset, Permits, Bucket, Quota][number as usize]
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
    /// Shortens a marker's life, and reads no account.
    Retire,
    /// A quota's `Reset`, which keeps its credits and its previous period.
    Restart,
    /// Makes the cost a quota's count.
    SetUsage,
    /// Adds the cost to a quota's credits.
    Grant,
    /// Takes the right to raise a period's alerts, up to the share in the cost.
    ClaimAlert,
    /// Makes a quota in memory what Redis showed.
    Restore,
    /// Any of the others, which only the scripts carry out.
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

pub struct Request<'a> {
    fields: &'a [f64; WINDOWS],
    windows: &'a [[f64; 2]],
    /// The numbers that only the rule's own code reads.
    pub parameters: &'a [f64],
    /// All of it.
    pub numbers: &'a [f64],
}

impl<'a> Request<'a> {
    /// The request at the start of `numbers`.
    pub fn read(numbers: &'a [f64]) -> Self {
        let (fields, rest) = numbers.split_first_chunk().expect("it is whole");
        let [windows, parameters] = [WINDOW_COUNT, PARAMETER_COUNT].map(|at| fields[at] as usize);
        Self {
            fields,
            windows: &rest.as_chunks().0[..windows],
            parameters: &rest[2 * windows..][..parameters],
            numbers: &numbers[..WINDOWS + 2 * windows + parameters],
        }
    }

    pub fn rule(&self) -> Rule {
        Rule::numbered(self.fields[RULE])
    }

    pub fn operation(&self) -> Operation {
        use Operation::*;
        match self.fields[OPERATION] as usize {
            common @ 0..=8 => [
                Consume, Attempt, Peek, Check, Refund, Overdraw, Block, Unblock, Reset,
            ][common],
            10 => Retire,
            own @ 16..=20 => [Restart, SetUsage, Grant, ClaimAlert, Restore][own - 16],
            _ => RedisOnly,
        }
    }

    pub fn cost(&self) -> Units {
        self.fields[COST] as Units
    }

    pub fn block(&self) -> Millis {
        self.fields[BLOCK_MS] as Millis
    }

    /// How far from now a hit is logged.
    pub fn offset(&self) -> Millis {
        self.fields[OFFSET_MS] as Millis
    }

    /// The generation and time of the hit to refund.
    pub fn hit(&self) -> (u64, Millis) {
        (
            self.fields[GENERATION] as u64,
            self.fields[HIT_TIME] as Millis,
        )
    }

    /// Whether a decision is that of a waiter that may hold its id's place. It has no hit to name.
    pub fn has_ticket(&self) -> bool {
        self.fields[GENERATION] != 0.0
    }

    pub fn windows(&self) -> impl Iterator<Item = Window> + 'a {
        self.windows.iter().map(|&[span, limit]| Window {
            span: span as Millis,
            limit: limit as Units,
        })
    }

    pub fn longest(&self) -> Millis {
        self.windows().map(|window| window.span).max().unwrap_or(0)
    }

    /// Where the part of the answer that all rules share ends.
    pub fn common_length(&self) -> usize {
        match self.operation().decides() {
            true => USAGES + USAGE_SIZE * self.windows.len(),
            false if self.rule() == Rule::Permits => 2,
            false => 1,
        }
    }

    pub fn answer_length(&self) -> usize {
        let reports = self.rule() == Rule::Quota && self.operation() != Operation::Retire;
        self.common_length() + if reports { STANDING_SIZE } else { 0 }
    }
}
