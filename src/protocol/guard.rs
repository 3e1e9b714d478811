//! Sums up a batch's calls on one key, so that the rule's guard in Lua can prove that they fit.

use crate::model::request::{Operation, Request, Rule, Window};
use crate::model::{Millis, Units};
use bytemuck::cast_slice;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The guard leaves the calls to the general code: they differ in kind, or are no decisions.
    General,
    /// They write nothing.
    Read,
    /// They are alike and a denial writes nothing, so as many as fit are charged.
    Some,
    /// All must fit.
    All,
    /// All must fit, and so must those of every other such key.
    Grouped,
}

#[derive(Clone, PartialEq)]
pub struct Guard {
    pub rule: Rule,
    pub mode: Mode,
    calls: u8,
    cost: Units,
    /// The request's offset, and the rule's first parameter.
    timing: (Millis, f64),
    /// The longest first, each with the lowest limit that any of the calls gives it.
    windows: SmallVec<[Window; 2]>,
}

impl Guard {
    pub fn new(request: &Request) -> Self {
        let mode = match request.operation() {
            _ if request.has_ticket() => Mode::General,
            Operation::Peek => Mode::Read,
            Operation::Consume if request.cost() == 0 && request.block() == 0 => Mode::Read,
            Operation::Consume if request.cost() == 0 => Mode::General,
            Operation::Consume if request.block() == 0 => Mode::Some,
            Operation::Consume | Operation::Attempt => Mode::All,
            // Another rule may have something to write, such as a bucket's new rate.
            Operation::Check if request.block() == 0 && request.rule() == Rule::Log => Mode::Read,
            _ => Mode::General,
        };
        let mut windows: SmallVec<[Window; 2]> = request.windows().collect();
        let longest = (0..windows.len()).max_by_key(|&at| windows[at].span);
        windows.swap(0, longest.unwrap_or(0));
        Self {
            rule: request.rule(),
            mode,
            calls: 1,
            cost: request.cost(),
            timing: if mode == Mode::General {
                (0, 1.0)
            } else {
                (request.offset(), request.parameters[0])
            },
            windows,
        }
    }

    /// Takes in a later call on the same key.
    pub fn merge(&mut self, next: &Self) {
        let charges = |guard: &Self| matches!(guard.mode, Mode::Some | Mode::All);
        if (self.mode, self.cost, self.timing, &self.windows)
            == (next.mode, next.cost, next.timing, &next.windows)
        {
            self.calls += 1;
        } else if charges(self)
            && charges(next)
            && self.timing == next.timing
            && self.spans().eq(next.spans())
        {
            self.cost = self.units() + next.cost;
            (self.mode, self.calls) = (Mode::All, 1);
            for (own, other) in self.windows.iter_mut().zip(&next.windows) {
                own.limit = own.limit.min(other.limit);
            }
        } else if (self.mode, next.mode) != (Mode::Read, Mode::Read) {
            self.mode = Mode::General;
        }
    }

    /// Writes it for a run of `key_count` keys, as `GUARD` in `lua/common/command.lua` and then the rest.
    pub fn write(&self, key_count: usize, out: &mut Vec<u8>) {
        let longest = self.windows[0].span;
        let tightest = self.windows.iter().map(|it| it.limit).min().unwrap_or(0);
        // The step is part of the log's format, since each writer relies on the deadlines that others set.
        // It is capped, since all keys of one step expire at once.
        let expiry_step = (longest / 16).clamp(900, 3900).min(longest);
        let (offset, parameter) = self.timing;
        out.extend([key_count as u8, self.rule as u8, self.mode as u8]);
        out.extend(cast_slice(&[self.units() as f64, offset as f64, parameter]));
        out.extend(cast_slice(&[longest as f64, tightest as f64]));
        out.extend((expiry_step as u16).to_le_bytes());
        let next_field = out.len();
        out.extend([0, 0, self.calls]);
        if self.rule == Rule::Log {
            out.extend(fresh_block(longest, self.units()));
            for window in &self.windows {
                out.extend(cast_slice(&[window.span as f64, window.limit as f64]));
            }
        }
        let next_at = out.len() as u16 + 1;
        out[next_field..][..2].copy_from_slice(&next_at.to_le_bytes());
    }

    /// Tells the script which rules' code a command needs.
    pub fn rule_bit(&self) -> u8 {
        match self.rule {
            Rule::Bucket => 2,
            Rule::Quota => 4,
            _ => 1,
        }
    }

    fn units(&self) -> Units {
        Units::from(self.calls) * self.cost
    }

    fn spans(&self) -> impl Iterator<Item = Millis> {
        self.windows.iter().map(|window| window.span)
    }
}

/// A new log's block from its widths on, after a byte with the length of that. It has one hit, and is wide
/// enough for a window of more like it.
fn fresh_block(longest: Millis, units: Units) -> [u8; 27] {
    let bytes_for = |number: u64| (number.max(1).ilog2() as usize / 8 + 1).min(6);
    let (time_bytes, unit_bytes) = (bytes_for(longest as u64), bytes_for(32 * units));
    let units_at = 15 + time_bytes;
    let mut block = [0; 27];
    block[..3]
        .copy_from_slice(&[units_at + unit_bytes - 1, time_bytes, unit_bytes].map(|it| it as u8));
    block[units_at..][..unit_bytes].copy_from_slice(&units.to_le_bytes()[..unit_bytes]);
    block
}
