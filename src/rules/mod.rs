//! The rules: state and time in, answer out. Nothing here does I/O. `account.rs` has what all rules
//! share, and each rule implements the two traits below.

pub mod account;
pub mod bucket;
pub mod log;
pub mod quota;

use crate::model::request::{Request, Rule, Window};
use crate::model::{Millis, Units};
use account::Account;

#[derive(Clone, Copy)]
pub struct Usage {
    pub count: Units,
    pub reset_ms: f64,
}

/// What a decision needs of an id's state, be it in memory or in bytes that Redis read.
pub trait Meter {
    fn usage(&self, request: &Request, window: Window, now: Millis) -> Usage;
    /// How long it takes until the count, which is higher now, is at most `room`.
    fn wait(
        &self,
        request: &Request,
        window: Window,
        usage: Usage,
        room: Units,
        now: Millis,
    ) -> f64;
    /// Adds units whatever the limits, and returns the time by which a refund finds them.
    fn charge(&mut self, request: &Request, units: Units, now: Millis) -> Millis;

    /// The highest count that fits.
    fn allowance(&self, window: Window) -> Units {
        window.limit
    }

    /// Writes what the rule adds to each answer.
    fn report(&self, _now: Millis, _out: &mut [f64]) {}
}

/// What else the memory store needs.
pub trait State: Meter + Default {
    /// Brings the state up to `now`, before the request is carried out.
    fn advance(&mut self, request: &Request, now: Millis, longest: Millis);
    fn units(&self) -> Units;
    /// Takes up to `units` off the hit at time `at`, and returns how many it took.
    fn refund(&mut self, at: Millis, units: Units) -> Units;
    /// Whether all of its units will have gone by `now`.
    fn is_idle(&self, now: Millis, longest: Millis) -> bool;
    /// What it has allocated.
    fn bytes(&self) -> usize;

    /// Carries out an operation that only this rule has, and returns its result.
    fn adjust(_account: &mut Account<Self>, _request: &Request, _now: Millis) -> Units {
        unreachable!("only Redis is asked for the rest")
    }
}

/// What a script's guard read of one key.
pub struct Stored<'a> {
    pub value: Option<&'a [u8]>,
    /// Further bytes that the guard sent for the key.
    pub extra: Option<&'a [u8]>,
    /// The generation of a state that starts from nothing.
    pub new_generation: u64,
}

/// The account that those bytes stand for.
pub enum StoredAccount<'a> {
    Log(Account<log::Snapshot<'a>>),
    Bucket(Account<bucket::Bucket>),
    Quota(Account<quota::Quota>),
}

impl<'a> StoredAccount<'a> {
    /// None if the value is damaged.
    pub fn read(stored: Stored<'a>, request: &Request, now: Millis) -> Option<Self> {
        match request.rule() {
            Rule::Log => log::Snapshot::read(stored, now - request.longest()).map(Self::Log),
            Rule::Bucket => bucket::Bucket::read(stored, request, now).map(Self::Bucket),
            Rule::Quota => quota::Quota::read(stored, now).map(Self::Quota),
            Rule::Zset | Rule::Permits => None,
        }
    }

    pub fn decide(&mut self, request: &Request, now: Millis, answer: &mut [f64]) {
        match self {
            Self::Log(account) => account.decide(request, now, answer),
            Self::Bucket(account) => account.decide(request, now, answer),
            Self::Quota(account) => account.decide(request, now, answer),
        }
    }
}

/// An unsigned little-endian number of up to 8 bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}
