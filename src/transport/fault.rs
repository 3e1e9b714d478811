use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// No connection could be made, or it was lost.
    Unreachable,
    /// Something answered, but with a refusal or with nonsense.
    Rejected,
    /// The server stayed silent.
    Timeout,
    /// The command waited past its own deadline, which says nothing of the server.
    Overdue,
}

/// Why a command got no reply.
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

    pub fn unreachable(place: impl Display, cause: impl Display) -> Self {
        Self::new(FaultKind::Unreachable, place, cause)
    }

    pub fn rejected(place: impl Display, cause: impl Display) -> Self {
        Self::new(FaultKind::Rejected, place, cause)
    }

    /// An error reply to one of the transport's own commands.
    pub fn refused(place: impl Display, text: &str) -> Self {
        let is_full = text.contains("max number of clients");
        let hint = is_full.then_some("raise maxclients, or close other clients");
        Self::rejected(place, text).with_hint(hint)
    }

    pub fn with_hint(mut self, hint: Option<impl Display>) -> Self {
        if let Some(hint) = hint {
            self.message = format!("{}; {hint}", self.message).into();
        }
        self
    }
}
