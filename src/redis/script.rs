//! The commands that run the script, and their replies.

use super::call::Call;
use super::source::{SHA, SOURCE};
use redis::{Cmd, Value};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// The first of `count` numbers that no other call of this process gets. The random start keeps
/// processes apart, and 47 bits leave room in the script's 48-bit field.
fn take_nonces(count: usize) -> f64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    (NEXT.fetch_add(count as u64, Ordering::Relaxed) % (1 << 47)) as f64
}

/// One script call for all of `calls`.
pub fn command(calls: &[Call], is_cluster: bool) -> Cmd {
    invocation(
        calls,
        calls.iter().any(|call| call.needs_source),
        is_cluster,
    )
}

/// A script call that decides nothing.
pub fn probe(with_source: bool) -> Cmd {
    invocation(&[], with_source, false)
}

/// The script reads all keys at its start, so it has to know which calls come second for theirs.
fn preamble(calls: &[Call], is_cluster: bool) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16);
    bytes.extend(take_nonces(calls.len()).to_le_bytes());
    bytes.push(is_cluster.into());
    if calls.len() > 1 {
        let mut seen = HashSet::with_capacity(calls.len());
        let repeats = (1..=u8::MAX)
            .zip(calls)
            .filter(|(_, call)| !seen.insert(&call.key[..]));
        bytes.extend(repeats.map(|(index, _)| index));
    }
    bytes
}

fn invocation(calls: &[Call], with_source: bool, is_cluster: bool) -> Cmd {
    let mut command = Cmd::with_capacity(calls.len() + 5, 64 * calls.len() + 160);
    if with_source {
        command.arg("EVAL").arg(SOURCE.as_str());
    } else {
        command.arg("EVALSHA").arg(SHA.as_str());
    }
    command.arg(calls.len());
    for call in calls {
        command.arg(&call.key[..]);
    }
    command.arg(preamble(calls, is_cluster));
    for run in calls.chunk_by(|one, next| one.request == next.request) {
        let length = (run.len() as u16).to_le_bytes();
        command.arg([&length[..], &run[0].request].concat());
    }
    command
}

/// Splits the script's reply into each call's packed answer or error, if it has that shape.
pub fn outcomes<'a>(calls: &[Call], reply: &'a Value) -> Option<Vec<Result<&'a [u8], String>>> {
    let [Value::BulkString(packed), failures @ ..] = reply.as_sequence()? else {
        return None;
    };
    let (mut packed, mut failures) = (&packed[..], failures);
    let mut outcomes = Vec::with_capacity(calls.len());
    for (index, call) in calls.iter().enumerate() {
        outcomes.push(match failures {
            [Value::Int(at), Value::BulkString(text), rest @ ..] if *at == index as i64 => {
                failures = rest;
                Err(String::from_utf8_lossy(text).into_owned())
            }
            _ => Ok(packed.split_off(..8 * call.answer_length)?),
        });
    }
    Some(outcomes)
}
