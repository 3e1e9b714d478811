//! The Lua that decides inside Redis, and the commands that run it.

use super::call::Call;
use redis::{Cmd, Value};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

const SOURCE: &str = concat!(
    include_str!("script/request.lua"),
    include_str!("script/format.lua"),
    include_str!("script/shortcut.lua"),
    "local function defineGeneralCode()\n",
    include_str!("script/general/call.lua"),
    include_str!("script/general/block.lua"),
    include_str!("script/general/state.lua"),
    include_str!("script/general/search.lua"),
    include_str!("script/general/log.lua"),
    include_str!("script/general/operations.lua"),
    include_str!("script/general/zset.lua"),
    include_str!("script/general/dispatch.lua"),
    "end\n",
    include_str!("script/main.lua"),
);

static SHA: LazyLock<String> = LazyLock::new(|| sha1_smol::Sha1::from(SOURCE).digest().to_string());

/// The first of `count` numbers that no other call of this process gets. The random start keeps
/// processes apart, and 47 bits leave room in the script's 48-bit field.
fn take_nonces(count: usize) -> f64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    (NEXT.fetch_add(count as u64, Ordering::Relaxed) % (1 << 47)) as f64
}

/// One script call for all of `calls`.
pub fn command(calls: &[Call]) -> Cmd {
    invocation(calls, calls.iter().any(|call| call.needs_source))
}

/// A script call that decides nothing.
pub fn probe(with_source: bool) -> Cmd {
    invocation(&[], with_source)
}

fn invocation(calls: &[Call], with_source: bool) -> Cmd {
    let mut command = Cmd::with_capacity(calls.len() + 5, 64 * calls.len() + 160);
    if with_source {
        command.arg("EVAL").arg(SOURCE);
    } else {
        command.arg("EVALSHA").arg(SHA.as_str());
    }
    command.arg(calls.len());
    for call in calls {
        command.arg(&call.key[..]);
    }
    command.arg(&take_nonces(calls.len()).to_le_bytes()[..]);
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
