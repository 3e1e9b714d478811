//! A request and its answer as flat arrays of numbers, which cost least to pass between JavaScript,
//! Rust and Lua. `lib/model/numbers.ts` and `lua/general/calls.lua` mirror them.

pub mod answer;
pub mod request;

pub type Millis = i64;
pub type Units = u64;
