//! A command's reply as each call's answer. `lua/decide.lua` says what a reply holds.
//!
//! Each outcome is the call's number, its kind and a length, then that many numbers. Those of a
//! failure say where its text lies in the output's bytes.

use super::Output;
use super::command::{Batch, Call, Command};
use crate::model::Millis;
use crate::rules::{Stored, StoredAccount, number};
use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::types::RangeFrame as Frame;

const ANSWER: f64 = 0.0;
/// Redis refused the whole command.
const COMMAND_ERROR: f64 = 1.0;
const KEY_ERROR: f64 = 2.0;
/// The reply is another command's, or was damaged on its way.
const OUT_OF_STEP: f64 = 3.0;

const STAMP_BYTES: usize = 12;

const DAMAGED: &[u8] = b"DAMAGED the key holds a rate limit log that is damaged";
const NOT_64_BIT: &[u8] = b"ERR the rate limiter needs a 64-bit build of Redis";

/// What a reply has for one key.
enum Evidence<'a> {
    /// What the guard read, from which Rust works out the answers.
    Account(StoredAccount<'a>),
    /// The answers that the script worked out, which its calls take in turn.
    Answers(&'a [u8]),
    Failure(&'a [u8]),
}

/// `replies` has those of the commands at `indexes`, in a row.
pub fn decode(
    batch: &Batch,
    indexes: impl Iterator<Item = usize>,
    mut replies: &[u8],
    out: &mut Output,
) {
    for index in indexes {
        let (command, calls) = (&batch.commands[index], batch.calls_of(index));
        let (frame, length) = decode_range(replies)
            .ok()
            .flatten()
            .unwrap_or((Frame::Null, 0));
        let before = out.numbers.len();
        let outcome = match &frame {
            Frame::Error((from, to)) => Err((COMMAND_ERROR, &replies[*from..*to])),
            Frame::Array(items) => answer_all(batch, command, items, replies, out),
            &Frame::BulkString((from, to)) if to - from >= STAMP_BYTES => {
                let split = from + STAMP_BYTES;
                let value = if split < to {
                    Frame::BulkString((split, to))
                } else {
                    Frame::Null
                };
                answer_all(
                    batch,
                    command,
                    &[value, Frame::BulkString((from, split))],
                    replies,
                    out,
                )
            }
            _ => Err(STRAY),
        };
        if let Err((kind, text)) = outcome {
            out.numbers.truncate(before);
            fail(calls, kind, text, out);
        }
        replies = &replies[length..];
    }
}

type Failure<'a> = (f64, &'a [u8]);
const STRAY: Failure = (OUT_OF_STEP, b"a reply does not belong to its command");

fn fail(calls: &[Call], kind: f64, text: &[u8], out: &mut Output) {
    let from = out.bytes.len() as f64;
    out.bytes.extend(text);
    for call in calls {
        out.numbers
            .extend([call.number as f64, kind, 2.0, from, out.bytes.len() as f64]);
    }
}

fn answer_all<'a>(
    batch: &Batch,
    command: &Command,
    items: &[Frame],
    bytes: &'a [u8],
    out: &mut Output,
) -> Result<(), Failure<'a>> {
    let text = |frame: &Frame| match frame {
        Frame::BulkString((from, to)) => Ok(&bytes[*from..*to]),
        _ => Err(STRAY),
    };
    let Some((keys, [stamp, extras @ ..])) = items.split_at_checked(command.accounts.len()) else {
        return Err(STRAY);
    };
    let (nonce, now) = text(stamp)?.split_at_checked(6).ok_or(STRAY)?;
    if number(nonce) as u32 != command.nonce as u32 || now.len() != 6 {
        return Err(STRAY);
    } else if number(nonce) != command.nonce {
        return Err((KEY_ERROR, NOT_64_BIT));
    }
    let now = number(now) as Millis;

    // Keys come in the order of their first calls, and extras in the order of their keys.
    let (mut evidence, mut extras) = (Vec::with_capacity(keys.len()), extras);
    for call in &batch.calls[command.calls.clone()] {
        let (index, request) = (call.account - command.accounts.start, &batch.request(call));
        if index == evidence.len() {
            let mut extra = None;
            if let [Frame::Integer(owner), bytes, rest @ ..] = extras
                && *owner == index as i64 + 1
            {
                (extra, extras) = (Some(text(bytes)?), rest);
            }
            let new_generation = command.nonce + index as u64 + 1;
            let read = |value| {
                let stored = Stored {
                    value,
                    extra,
                    new_generation,
                };
                StoredAccount::read(stored, request, now)
                    .map_or(Evidence::Failure(DAMAGED), Evidence::Account)
            };
            evidence.push(match &keys[index] {
                Frame::Array(parts) => match &parts[..] {
                    [answers] => Evidence::Answers(text(answers)?),
                    [_, error] => Evidence::Failure(text(error)?),
                    _ => return Err(STRAY),
                },
                Frame::Null => read(None),
                value => read(Some(text(value)?)),
            });
        }

        let length = request.answer_length();
        let header = [call.number as f64, ANSWER, length as f64];
        match &mut evidence[index] {
            Evidence::Account(_) if !request.operation().decides() => return Err(STRAY),
            Evidence::Account(account) => {
                out.numbers.extend(header);
                let at = out.numbers.len();
                out.numbers.resize(at + length, 0.0);
                account.decide(request, now, &mut out.numbers[at..]);
            }
            Evidence::Answers(packed) => {
                let (doubles, _) = packed.split_off(..8 * length).ok_or(STRAY)?.as_chunks();
                out.numbers.extend(header);
                out.numbers
                    .extend(doubles.iter().map(|it| f64::from_le_bytes(*it)));
            }
            Evidence::Failure(error) => fail(std::slice::from_ref(call), KEY_ERROR, error, out),
        }
    }
    Ok(())
}
