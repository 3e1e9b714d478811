//! The memory store, driven through one array that JavaScript fills and reads back, so that a
//! decision crosses the boundary once and allocates nothing. `lib/engine/engine.ts` mirrors it.

mod chunks;
mod store;
mod table;

use crate::engine::request::{Millis, Request};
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
const ANSWER: usize = 29;
const ID: usize = 49;

const APPLY: u8 = 0;
/// Replaces the id so far by its digest, which makes room for more of a long one.
const FOLD_ID: u8 = 1;
const SWEEP: u8 = 2;

pub struct Engine {
    pub store: Store,
    hasher: SipHasher13,
}

impl Engine {
    /// `secret` keys the hash of ids, so that nobody can pick two that collide.
    pub fn new(longest_window: f64, max_keys: f64, secret: (u64, u64)) -> Self {
        Self {
            store: Store::new(longest_window as Millis, max_keys as usize),
            hasher: SipHasher13::new_with_keys(secret.0, secret.1),
        }
    }

    pub fn run(&mut self, shared: &mut [f64]) {
        let (now, size) = (shared[NOW] as Millis, shared[SIZE] as usize);
        match shared[COMMAND] as u8 {
            APPLY => {
                let id = self.digest(shared, size);
                let (input, answer) = shared.split_at_mut(ANSWER);
                let request = Request::read(&input[REQUEST..]);
                self.store.apply(id, request, now, answer);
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
    }

    fn digest(&self, shared: &[f64], code_units: usize) -> Digest {
        let id = &bytemuck::cast_slice(&shared[ID..])[..2 * code_units];
        self.hasher.hash(id).as_u64()
    }
}
