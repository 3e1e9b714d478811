//! Finds where RESP2 values end, without allocating. Every decision passes through here, and both
//! `redis` and `redis-protocol` allocate for each array.

use redis::{FromRedisValue, Value};
use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::types::RangeFrame;
use std::ops::Range;

/// Keeps a damaged reply from overflowing the stack. Real replies are shallower.
const MAX_DEPTH: usize = 8;

#[derive(Debug, PartialEq)]
pub enum FrameError {
    Incomplete,
    Malformed,
}

/// The length of the array that starts at `at`, and where its first item starts.
pub fn array_header(bytes: &[u8], at: usize) -> Result<(usize, usize), FrameError> {
    let line = &bytes[at..];
    let end = line.iter().position(|&byte| byte == b'\n');
    let end = end.ok_or(FrameError::Incomplete)?;
    let length = match &line[..end] {
        b"*-1\r" => Some(0),
        [b'*', digits @ .., b'\r'] => str::from_utf8(digits).ok().and_then(|it| it.parse().ok()),
        _ => None,
    };
    Ok((length.ok_or(FrameError::Malformed)?, at + end + 1))
}

/// Reads a value that is not an array. Returns its text, if it is a bulk string, and its end.
pub fn scalar(bytes: &[u8], at: usize) -> Result<(Range<usize>, usize), FrameError> {
    match decode_range(&bytes[at..]) {
        Ok(None) => Err(FrameError::Incomplete),
        // The decoder does not check that a bulk string ends in CRLF.
        Ok(Some((frame, length))) if bytes[..at + length].ends_with(b"\r\n") => match frame {
            RangeFrame::BulkString((from, to)) => Ok((at + from..at + to, at + length)),
            _ => Ok((at..at, at + length)),
        },
        _ => Err(FrameError::Malformed),
    }
}

/// The length of the first value, in bytes.
pub fn frame_length(bytes: &[u8]) -> Result<usize, FrameError> {
    skip(bytes, 0, MAX_DEPTH)
}

fn skip(bytes: &[u8], at: usize, depth: usize) -> Result<usize, FrameError> {
    match bytes.get(at) {
        None => Err(FrameError::Incomplete),
        Some(b'*') if depth == 0 => Err(FrameError::Malformed),
        Some(b'*') => {
            let (length, first) = array_header(bytes, at)?;
            (0..length).try_fold(first, |at, _| skip(bytes, at, depth - 1))
        }
        Some(_) => Ok(scalar(bytes, at)?.1),
    }
}

/// Converts part of a reply, or gives `None` if it has another shape.
pub fn convert<T: FromRedisValue>(value: &Value) -> Option<T> {
    T::from_redis_value_ref(value).ok()
}

/// An error reply in the server's own words. The `redis` crate rewords the errors that it prints.
pub fn error_text(reply: &[u8]) -> Option<&str> {
    Some(str::from_utf8(reply.strip_prefix(b"-")?).ok()?.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_incomplete_until_its_last_byte() {
        let value = b"*4\r\n$4\r\na\r\nb\r\n*2\r\n:-7\r\n$-1\r\n*-1\r\n-ERR no\r\n";
        for cut in 0..value.len() {
            assert_eq!(frame_length(&value[..cut]), Err(FrameError::Incomplete));
        }
        assert_eq!(frame_length(&value.repeat(2)), Ok(value.len()));
    }

    #[test]
    fn damage_is_noticed() {
        let deep = "*1\r\n".repeat(100_000);
        for bytes in [
            "HTTP/1.1 400",
            "$1\r\nabc\r\n",
            "$-2\r\n",
            "*x\r\n",
            ":\r\n",
            &deep,
        ] {
            assert_eq!(frame_length(bytes.as_bytes()), Err(FrameError::Malformed));
        }
    }
}
