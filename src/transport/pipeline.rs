//! The commands on one connection that await their replies.

use super::command::Command;
use super::connection::{Connection, ConnectionError};
use super::fault::Fault;
use super::queue::Queue;
use super::report::Outcomes;
use super::resp::error_text;
use super::target::Login;
use bytes::Buf;
use std::collections::VecDeque;
use std::task::{Context, Poll};
use tokio::time::Instant;

/// A chunk is one batch's commands for this server, and this many may await replies. The rest stay
/// queued, where a timeout can still keep them from running.
pub const MAX_CHUNKS: usize = 32;
/// Small batches that had to wait are joined into chunks of up to this size. Otherwise a distant
/// server would get only `MAX_CHUNKS` single calls per round trip.
const SHARED_CHUNK_BYTES: usize = 4096;
/// While no more than these await replies, the transport's thread has nothing to gain by reading ahead of the host.
const FEW_COMMANDS: usize = 8;
const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";
const UNSOLICITED: &str = "a reply came for no command";

enum Sent {
    Command(Command),
    Asking,
    Auth,
}

pub struct Pipeline {
    connection: Connection,
    sent: VecDeque<Sent>,
    /// For each chunk that awaits replies, what `replies` will be once it has them all.
    chunk_ends: VecDeque<u64>,
    was_full: bool,
    pub opened_at: Instant,
    pub replies: u64,
}

impl Pipeline {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            sent: VecDeque::new(),
            chunk_ends: VecDeque::new(),
            was_full: false,
            opened_at: Instant::now(),
            replies: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sent.is_empty()
    }

    /// Logs in again between two commands, if the login has changed.
    pub fn reauthenticate(&mut self, login: Login) {
        if self.connection.login.as_ref() != Some(&login) {
            self.connection.write(&login.command().get_packed_command());
            self.connection.login = Some(login);
            self.sent.push_back(Sent::Auth);
        }
    }

    /// Sends from the queue until `MAX_CHUNKS` chunks await replies.
    pub fn send(
        &mut self,
        queue: &mut Queue,
        cx: &mut Context,
        out: &mut Outcomes,
    ) -> Result<(), ConnectionError> {
        while self.chunk_ends.len() < MAX_CHUNKS && !queue.is_empty() {
            self.write_chunk(queue, out);
        }
        self.was_full = !queue.is_empty();
        let flushed = self
            .connection
            .poll_flush(cx)
            .map_err(ConnectionError::Closed)?;
        let is_quiet = flushed.is_ready() && self.sent.len() <= FEW_COMMANDS;
        self.connection.socket.note_load(is_quiet, cx);
        Ok(())
    }

    fn write_chunk(&mut self, queue: &mut Queue, out: &mut Outcomes) {
        let now = Instant::now();
        let room = if self.was_full { SHARED_CHUNK_BYTES } else { 0 };
        let (mut batch, mut size) = (None, 0);
        while let Some(command) = queue.pop_if(now, out, |it| {
            batch.is_none_or(|id| id == it.batch.id) || size + it.batch.bytes.len() <= room
        }) {
            if command.asking {
                self.connection.write(ASKING);
                self.sent.push_back(Sent::Asking);
            }
            self.connection.write(command.bytes());
            size += command.bytes().len();
            batch = Some(command.batch.id);
            self.sent.push_back(Sent::Command(command));
        }
        if batch.is_some() {
            let end = self.replies + self.sent.len() as u64;
            self.chunk_ends.push_back(end);
        }
    }

    /// Hands over each reply that has come, with its command.
    pub fn receive(
        &mut self,
        cx: &mut Context,
        mut on_reply: impl FnMut(Command, &[u8]),
    ) -> Result<(), ConnectionError> {
        let refused = |text: &str| Err(ConnectionError::Refused(text.into()));
        while let Poll::Ready(length) = self.connection.poll_reply(cx) {
            let length = length?;
            let reply = &self.connection.input[..length];
            match self.sent.pop_front() {
                Some(Sent::Command(command)) => on_reply(command, reply),
                Some(Sent::Asking) => {}
                Some(Sent::Auth) => {
                    if let Some(text) = error_text(reply).filter(|it| !Login::is_needless(it)) {
                        return refused(text);
                    }
                }
                None => return refused(error_text(reply).unwrap_or(UNSOLICITED)),
            }
            self.replies += 1;
            if self.chunk_ends.front() == Some(&self.replies) {
                self.chunk_ends.pop_front();
            }
            self.connection.input.advance(length);
        }
        if self.is_empty() && !self.connection.input.is_empty() {
            return refused(UNSOLICITED);
        }
        Ok(())
    }

    /// Closes the connection. Its commands fail, because resending one might run it twice.
    pub fn abort(self, fault: &Fault, out: &mut Outcomes) {
        for sent in self.sent {
            if let Sent::Command(command) = sent {
                out.fail(&command, fault, true);
            }
        }
    }
}
