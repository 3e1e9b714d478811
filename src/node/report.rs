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
use crate::transport::{FaultKind, Outcome, Outcomes, Report};
use napi::bindgen_prelude::ToNapiValue;
use napi::{Result, sys};

const REPLIED: u32 = 0;
const FAILED: u32 = 1;
const TIMED_OUT: u32 = 2;
const MAY_HAVE_RUN: u32 = 4;

pub type Arguments = (u32, Option<Packed>, Option<Vec<String>>);

pub fn arguments(report: Report) -> Arguments {
    let event = match report {
        Report::Outcomes(outcomes) => return pack(outcomes),
        Report::Down => 1,
        Report::Up => 2,
        Report::Cluster => 3,
        Report::LoginWanted => 4,
        Report::Crashed => 5,
        Report::Disconnected => 6,
        Report::Connected => 7,
    };
    (event, None, None)
}

fn pack(outcomes: Outcomes) -> Arguments {
    let Outcomes {
        groups,
        indexes,
        replies,
    } = outcomes;
    let mut words = Vec::with_capacity(2 + 5 * groups.len() + indexes.len());
    words.extend([groups.len() as u32, indexes.len() as u32]);
    let mut texts: Vec<String> = Vec::new();
    for group in &groups {
        let (status, text, length) = match &group.outcome {
            Outcome::Replied { server, length } => (REPLIED, server, *length),
            Outcome::Failed {
                fault,
                may_have_run,
            } => {
                let status = match fault.kind {
                    FaultKind::Unreachable | FaultKind::Rejected => FAILED,
                    FaultKind::Timeout | FaultKind::Overdue => TIMED_OUT,
                };
                let flag = if *may_have_run { MAY_HAVE_RUN } else { 0 };
                (status | flag, &fault.message, 0)
            }
        };
        let known = texts.iter().position(|it| **it == **text);
        let text = known.unwrap_or_else(|| {
            texts.push(text.to_string());
            texts.len() - 1
        });
        words.extend([
            group.batch,
            group.count as u32,
            status,
            text as u32,
            length as u32,
        ]);
    }
    words.extend(indexes);
    (0, Some(Packed { words, replies }), Some(texts))
}

/// Becomes one `ArrayBuffer` that holds a copy of both.
pub struct Packed {
    words: Vec<u32>,
    replies: Vec<u8>,
}

impl ToNapiValue for Packed {
    unsafe fn to_napi_value(env: sys::napi_env, packed: Self) -> Result<sys::napi_value> {
        // SAFETY: the caller's `env` is valid.
        unsafe { array_buffer(env, &[bytemuck::cast_slice(&packed.words), &packed.replies]) }
    }
}
