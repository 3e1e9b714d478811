//! The engine of `sliding-limiter`. It decides and talks to Redis; `lib/` makes the promises,
//! result objects and errors.

// `#[napi]` registers no exports in a test build, which leaves everything behind them unused.
#![cfg_attr(test, allow(dead_code))]

mod memory;
mod model;
mod protocol;
mod rules;
mod slot;

#[cfg(not(target_family = "wasm"))]
mod node;
#[cfg(not(target_family = "wasm"))]
mod transport;
#[cfg(target_family = "wasm")]
mod wasm;
