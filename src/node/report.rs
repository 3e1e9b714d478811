//! Tells a report to the listener in `lib/transport/native.ts`, in a call for each event or group.
//!
//! | Event      | Further arguments                                                                     |
//! |------------|---------------------------------------------------------------------------------------|
//! | `ANSWERED` | batch, count of calls; with errors, their texts and the server. `outcomes` has the rest |
//! | `REPLIED`  | batch, count of commands, their 32-bit indexes and then their replies, the server       |
//! | `FAILED`   | batch, count of calls or commands, their 32-bit indexes, the error                      |

use super::buffer::array_buffer;
use super::codec::CODEC;
use crate::protocol::{self, Batch};
use crate::transport::{Event, Failure, FaultKind, Group, Report};
use bytemuck::cast_slice;
use napi::bindgen_prelude::{FnArgs, FromNapiValue, Function, Unknown};
use napi::{Env, Result, sys};
use std::panic::{AssertUnwindSafe, catch_unwind};

const ANSWERED: u32 = 0;
const REPLIED: u32 = 8;
const FAILED: u32 = 16;
/// These are added to `FAILED`.
const TIMED_OUT: u32 = 1;
const MAY_HAVE_RUN: u32 = 2;

type Arguments<'a> = (u32, u32, u32, Option<sys::napi_value>, Option<&'a str>);

pub struct Listener {
    pub env: Env,
    pub function: sys::napi_value,
    /// JavaScript's array for the outcomes of calls.
    pub outcomes: *mut [f64],
}

impl Listener {
    /// A panic must not reach Node. JavaScript hears of a crash instead, and fails the calls that are left.
    pub fn tell(&self, report: Report) -> Result<()> {
        catch_unwind(AssertUnwindSafe(|| self.tell_each(report)))
            .unwrap_or_else(|_| self.tell_each(Report::Event(Event::Crashed)))
    }

    fn tell_each(&self, report: Report) -> Result<()> {
        let outcomes = match report {
            Report::Event(event) => return self.call((event as u32, 0, 0, None, None)),
            Report::Outcomes(outcomes) => outcomes,
        };
        let (mut indexes, mut replies) = (&outcomes.indexes[..], &outcomes.replies[..]);
        for group in &outcomes.groups {
            let (own_indexes, own_replies);
            (own_indexes, indexes) = indexes.split_at(group.count as usize);
            (own_replies, replies) = replies.split_at(group.reply_bytes as usize);
            let calls = group
                .batch
                .context
                .as_ref()
                .and_then(|it| it.downcast_ref::<Batch>());
            match (calls, group.failure) {
                (Some(calls), None) => self.tell_answers(group, calls, own_indexes, own_replies)?,
                (Some(calls), Some(_)) => {
                    let failed = own_indexes
                        .iter()
                        .flat_map(|&index| calls.calls_of(index as usize));
                    let numbers: Vec<_> = failed.map(|call| call.number as u32).collect();
                    self.tell_plainly(group, &numbers, &[])?;
                }
                (None, _) => self.tell_plainly(group, own_indexes, own_replies)?,
            }
        }
        Ok(())
    }

    fn tell_answers(
        &self,
        group: &Group,
        calls: &Batch,
        indexes: &[u32],
        replies: &[u8],
    ) -> Result<()> {
        let indexes = indexes.iter().map(|&index| index as usize);
        let count: usize = indexes
            .clone()
            .map(|index| calls.calls_of(index).len())
            .sum();
        let errors = CODEC.with_borrow_mut(|codec| {
            let out = codec.output.cleared();
            protocol::decode(calls, indexes, replies, out);
            // SAFETY: the listener keeps the array, whose buffer never moves, and no JavaScript runs now.
            let outcomes = unsafe { &mut *self.outcomes };
            outcomes[..out.numbers.len()].copy_from_slice(&out.numbers);
            (!out.bytes.is_empty())
                .then(|| self.buffer(&[&out.bytes]))
                .transpose()
        })?;
        let server = errors.map(|_| &*group.text);
        self.call((ANSWERED, group.batch.id, count as u32, errors, server))
    }

    fn tell_plainly(&self, group: &Group, indexes: &[u32], replies: &[u8]) -> Result<()> {
        let (event, count) = (
            group.failure.map_or(REPLIED, failure_event),
            indexes.len() as u32,
        );
        let bytes = self.buffer(&[cast_slice(indexes), replies])?;
        self.call((event, group.batch.id, count, Some(bytes), Some(&group.text)))
    }

    fn buffer(&self, parts: &[&[u8]]) -> Result<sys::napi_value> {
        // SAFETY: an `Env` is valid on its own thread, and no caller's parts are all empty.
        unsafe { array_buffer(self.env.raw(), parts) }
    }

    fn call(&self, arguments: Arguments) -> Result<()> {
        // SAFETY: the value is a function of this `Env`.
        let function = unsafe {
            Function::<FnArgs<Arguments>, Unknown>::from_napi_value(self.env.raw(), self.function)
        }?;
        function.call(arguments.into()).map(drop)
    }
}

fn failure_event((kind, may_have_run): Failure) -> u32 {
    let flag = if may_have_run { MAY_HAVE_RUN } else { 0 };
    match kind {
        FaultKind::Unreachable | FaultKind::Rejected => FAILED | flag,
        FaultKind::Timeout | FaultKind::Overdue => FAILED | TIMED_OUT | flag,
    }
}
