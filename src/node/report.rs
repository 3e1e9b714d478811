//! Turns a report into arguments for the listener in `lib/transport/native.ts`. The first is the
//! event's number. Outcomes add a buffer, and the texts that it refers to.
//!
//! The buffer is 32-bit words, then bytes:
//!
//! ```text
//! groups, indexes                         how many of each follow
//! batch, count, status, text, length      for each group; `text` is its server or its error
//! index …                                 for each command
//! reply …                                 `length` bytes for each group
//! ```

use super::buffer::array_buffer;
use crate::transport::{Failure, FaultKind, Outcomes, Report};
use napi::{Env, Result, sys};

const REPLIED: u32 = 0;
const FAILED: u32 = 1;
const TIMED_OUT: u32 = 2;
const MAY_HAVE_RUN: u32 = 4;

pub type Arguments = (u32, Option<sys::napi_value>, Option<Vec<String>>);

pub fn arguments(env: &Env, report: Report) -> Result<Arguments> {
    match report {
        Report::Outcomes(outcomes) => pack(env, outcomes),
        Report::Event(event) => Ok((event as u32, None, None)),
    }
}

fn status((kind, may_have_run): Failure) -> u32 {
    let flag = if may_have_run { MAY_HAVE_RUN } else { 0 };
    match kind {
        FaultKind::Unreachable | FaultKind::Rejected => FAILED | flag,
        FaultKind::Timeout | FaultKind::Overdue => TIMED_OUT | flag,
    }
}

fn pack(env: &Env, outcomes: Outcomes) -> Result<Arguments> {
    let (groups, indexes, replies) = (outcomes.groups, outcomes.indexes, outcomes.replies);
    let mut words = Vec::with_capacity(2 + 5 * groups.len() + indexes.len());
    words.extend([groups.len() as u32, indexes.len() as u32]);
    let mut texts: Vec<String> = Vec::new();
    for group in groups {
        let known = texts.iter().position(|it| **it == *group.text);
        let text = known.unwrap_or_else(|| {
            texts.push(group.text.to_string());
            texts.len() - 1
        }) as u32;
        let status = group.failure.map_or(REPLIED, status);
        words.extend([group.batch, group.count, status, text, group.reply_bytes]);
    }
    words.extend(indexes);
    // SAFETY: an `Env` is valid on its own thread, and `words` is never empty.
    let buffer = unsafe { array_buffer(env.raw(), &[bytemuck::cast_slice(&words), &replies]) }?;
    Ok((0, Some(buffer), Some(texts)))
}
