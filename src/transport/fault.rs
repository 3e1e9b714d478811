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
    /// The command missed its own deadline in the queue. The server may be fine.
    Overdue,
}

/// Why a command got no reply.
pub struct Fault {
    pub kind: FaultKind,
    pub message: Arc<str>,
}

impl Fault {
    pub fn new(kind: FaultKind, server: impl Display, cause: impl Display) -> Self {
        let cause = cause.to_string();
        // Cut off the arguments that "unknown command" echoes. For AUTH they hold the password.
        let cause = cause.split(", with args beginning").next().unwrap_or("");
        let message = format!("Redis at {server}: {}", cause.trim_end_matches(['.', '?'])).into();
        Self { kind, message }
    }

    pub fn unreachable(server: impl Display, cause: impl Display) -> Self {
        Self::new(FaultKind::Unreachable, server, cause)
    }

    pub fn rejected(server: impl Display, cause: impl Display) -> Self {
        Self::new(FaultKind::Rejected, server, cause)
    }

    /// An error reply to one of the transport's own commands.
    pub fn refused(server: impl Display, text: &str) -> Self {
        let is_full = text.contains("max number of clients");
        let hint = is_full.then_some("raise maxclients, or close other clients");
        Self::rejected(server, text).with_hint(hint)
    }

    pub fn with_hint(mut self, hint: Option<impl Display>) -> Self {
        if let Some(hint) = hint {
            self.message = format!("{}; {hint}", self.message).into();
        }
        self
    }
}
