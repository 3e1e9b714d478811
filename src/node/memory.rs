use crate::memory::Engine;
use napi::bindgen_prelude::{External, Float64ArraySlice};
use napi_derive::napi;
use slab::Slab;
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

thread_local! {
    /// Engines go by number, since unwrapping an object or external costs more than a decision.
    static ENGINES: RefCell<Slab<Engine>> = const { RefCell::new(Slab::new()) };
}

/// Frees an engine when JavaScript collects its owner.
pub struct Lease(usize);

impl Drop for Lease {
    fn drop(&mut self) {
        // A thread that is ending has dropped its engines already.
        _ = ENGINES.try_with(|engines| engines.borrow_mut().try_remove(self.0));
    }
}

#[napi(catch_unwind)]
pub fn open_memory(longest_window: f64, max_keys: f64) -> (u32, External<Lease>) {
    let random = RandomState::new();
    let engine = Engine::new(
        longest_window,
        max_keys,
        (random.hash_one(0), random.hash_one(1)),
    );
    let number = ENGINES.with_borrow_mut(|engines| engines.insert(engine));
    (number as u32, External::new(Lease(number)))
}

#[napi(catch_unwind)]
pub fn run_memory(number: u32, mut shared: Float64ArraySlice) {
    // SAFETY: no JavaScript runs during this call, so nothing else touches the array.
    let shared = unsafe { shared.as_mut() };
    ENGINES.with_borrow_mut(|engines| engines[number as usize].run(shared));
}
