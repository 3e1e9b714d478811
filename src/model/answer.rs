//! A decision's answer is these fields, then a limit, a count and a reset time for each window. The
//! answer of any other operation is one number. A quota adds its standing to both, and permits the time.

pub const VERDICT: usize = 0;
/// With `HIT_TIME`, names the hit for a refund.
pub const GENERATION: usize = 1;
/// The store's time, if nothing was charged.
pub const HIT_TIME: usize = 2;
/// Until the cost fits, whether or not the id is blocked.
pub const WAIT_MS: usize = 3;
/// The index of the window with the longest wait.
pub const DECIDING: usize = 4;
/// What is left of the id's block. With the verdict `DENIED`, the wait behind a waiter's place.
pub const BLOCKED_MS: usize = 5;
pub const USAGES: usize = 6;

pub const LIMIT: usize = 0;
pub const COUNT: usize = 1;
pub const RESET_MS: usize = 2;
pub const USAGE_SIZE: usize = 3;

/// The store's time, the credits, whether the current period is open, then that and the previous one.
pub const STANDING_SIZE: usize = 17;

pub const DENIED: f64 = 0.0;
pub const ALLOWED: f64 = 1.0;
pub const BLOCKED: f64 = 2.0;
pub const BLOCK_STARTED: f64 = 3.0;
/// The generation in an answer that has nothing to refund.
pub const NO_CHARGE: f64 = -1.0;
pub const NO_WINDOW: f64 = -1.0;
