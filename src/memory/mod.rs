//! The memory store, driven through one array that JavaScript fills and reads back, so that a
//! decision crosses the boundary once and allocates nothing. `lib/engine/engine.ts` mirrors it.

mod chunks;
mod store;
mod table;

use crate::model::Millis;
use crate::model::request::{Request, Rule};
use crate::rules::State;
use crate::rules::bucket::Bucket;
use crate::rules::log::Log;
use crate::rules::quota::Quota;
use siphasher::sip128::SipHasher13;
pub use store::Store;
use table::Digest;

const COMMAND: usize = 0;
const NOW: usize = 1;
/// The id's length in UTF-16 code units, or a sweep's budget.
const SIZE: usize = 2;
const KEYS: usize = 3;
const EVICTED: usize = 4;
const REQUEST: usize = 5;
const ANSWER: usize = 37;
const ID: usize = 67;

const APPLY: u8 = 0;
/// Replaces the id so far by its digest, which makes room for more of a long one.
const FOLD_ID: u8 = 1;
const SWEEP: u8 = 2;

pub trait Engine {
    /// Carries out the command in `shared`, and returns roughly how much memory the store then holds.
    fn run(&mut self, shared: &mut [f64]) -> usize;
}

/// `secret` keys the hash of ids, so that nobody can pick two that collide.
pub fn open(rule: f64, longest: f64, max_keys: f64, secret: (u64, u64)) -> Box<dyn Engine> {
    let open = match Rule::numbered(rule) {
        Rule::Log | Rule::Zset => RuleEngine::<Log>::open,
        Rule::Bucket => RuleEngine::<Bucket>::open,
        Rule::Quota => RuleEngine::<Quota>::open,
        Rule::Permits => unreachable!("JavaScript counts the permits in memory"),
    };
    open(longest as Millis, max_keys as usize, secret)
}

struct RuleEngine<S> {
    store: Store<S>,
    hasher: SipHasher13,
}

impl<S: State + 'static> RuleEngine<S> {
    fn open(longest: Millis, max_keys: usize, secret: (u64, u64)) -> Box<dyn Engine> {
        Box::new(Self {
            store: Store::new(longest, max_keys),
            hasher: SipHasher13::new_with_keys(secret.0, secret.1),
        })
    }

    fn digest(&self, shared: &[f64], code_units: usize) -> Digest {
        let id = &bytemuck::cast_slice(&shared[ID..])[..2 * code_units];
        self.hasher.hash(id).as_u64()
    }
}

impl<S: State + 'static> Engine for RuleEngine<S> {
    fn run(&mut self, shared: &mut [f64]) -> usize {
        let (now, size) = (shared[NOW] as Millis, shared[SIZE] as usize);
        match shared[COMMAND] as u8 {
            APPLY => {
                let id = self.digest(shared, size);
                let (input, answer) = shared.split_at_mut(ANSWER);
                let request = Request::read(&input[REQUEST..]);
                self.store.apply(id, &request, now, answer);
            }
            FOLD_ID => {
                let (low, high) = self.digest(shared, size);
                bytemuck::cast_slice_mut(&mut shared[ID..ID + 2]).copy_from_slice(&[low, high]);
            }
            SWEEP => self.store.sweep(now, size),
            _ => self.store.clear(),
        }
        shared[KEYS] = self.store.keys() as f64;
        shared[EVICTED] = self.store.evicted as f64;
        self.store.bytes()
    }
}
