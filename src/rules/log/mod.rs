//! The sliding log. Its parameter is the slice to which a hit's time is rounded up: 1, or more for the counter.

#[cfg(test)]
mod differential;
mod memory;
mod refunds;
mod snapshot;

use super::{Meter, Usage};
use crate::model::request::{Request, Window};
use crate::model::{Millis, Units};
pub use memory::Log;
pub use snapshot::Snapshot;

/// A log in either of its forms.
pub trait Hits {
    /// The units logged after `cutoff`, and the time of the oldest of them.
    fn usage_after(&self, cutoff: Millis) -> (Units, Option<Millis>);
    /// The time of the hit whose expiry leaves at most `room` units, of a log that holds more.
    fn time_leaving(&self, room: Units) -> Millis;
    /// Logs `cost` units and returns their time, which never precedes an earlier hit's.
    fn push(&mut self, at: Millis, cost: Units) -> Millis;
}

impl<H: Hits> Meter for H {
    fn usage(&self, _: &Request, window: Window, now: Millis) -> Usage {
        let (count, oldest) = self.usage_after(now - window.span);
        let reset_ms = oldest.map_or(0, |at| at + window.span - now) as f64;
        Usage { count, reset_ms }
    }

    fn wait(&self, _: &Request, window: Window, usage: Usage, room: Units, now: Millis) -> f64 {
        match usage.count - room {
            1 => usage.reset_ms,
            _ => (self.time_leaving(room) + window.span - now) as f64,
        }
    }

    fn charge(&mut self, request: &Request, units: Units, now: Millis) -> Millis {
        let time = now + request.offset();
        match request.parameters[0] as Millis {
            1 => self.push(time, units),
            slice => self.push(time + (-time).rem_euclid(slice), units),
        }
    }
}
