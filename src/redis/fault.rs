use super::target::Address;
use redis::{RedisError, ServerError};
use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// No usable connection. It is over once there is one.
    Unavailable,
    Timeout,
    /// Redis answered with an error. It is over once Redis takes a write.
    Refused,
    /// One key holds somebody else's value. Other ids are not affected.
    WrongType,
}

/// Why Redis gave no decision.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: Arc<str>,
}

impl Fault {
    pub fn new(kind: FaultKind, place: impl Display, cause: impl Display) -> Self {
        let cause = cause.to_string();
        // An unknown command's error repeats its arguments, which for AUTH are the password.
        let cause = cause.split(", with args beginning").next().unwrap_or("");
        let message = format!("Redis at {place}: {}", cause.trim_end_matches(['.', '?'])).into();
        Self { kind, message }
    }

    pub fn unavailable(place: impl Display, cause: impl Display) -> Self {
        Self::new(FaultKind::Unavailable, place, cause)
    }

    pub fn from_client(address: &Address, error: &RedisError) -> Self {
        match (error.code(), error.detail()) {
            (Some(code), Some(detail)) => Self::unavailable(address, format!("{code} {detail}")),
            _ => Self::unavailable(address, error),
        }
    }

    /// An error reply to a call, from the script or instead of it.
    pub fn from_reply(address: &Address, text: &str) -> Self {
        let kind = match text.contains("WRONGTYPE") {
            true => FaultKind::WrongType,
            false => FaultKind::Refused,
        };
        Self::new(kind, address, text)
    }

    /// False for the refusals that Redis gives only before a call's first write.
    pub fn may_follow_a_write(&self) -> bool {
        let codes = [
            "OOM ",
            "READONLY ",
            "LOADING ",
            "BUSY ",
            "CLUSTERDOWN ",
            "MISCONF ",
            "NOREPLICAS ",
        ];
        !codes.iter().any(|code| self.message.contains(code))
    }

    /// Whether the server has become a replica. Redis 6.2 wraps the code in a script error.
    pub fn is_demotion(&self) -> bool {
        self.kind == FaultKind::Refused && self.message.contains("READONLY ")
    }
}

/// The error as Redis wrote it.
pub fn reply_text(error: &ServerError) -> String {
    format!("{} {}", error.code(), error.details().unwrap_or(""))
}
