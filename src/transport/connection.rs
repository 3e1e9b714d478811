//! One socket to one server, with its buffers.
//!
//! The `redis` crate encodes the setup commands and decodes their replies, but its connections do
//! not fit. They never hand the socket back for decisions, and they lose the error that a full
//! server sends before it hangs up.

use super::network::Socket;
use super::resp::{FrameError, error_text, frame_length};
use super::target::Login;
use bytes::{Buf, BytesMut};
use redis::{Value, parse_redis_value};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncReadExt, AsyncWrite};

const READ_BYTES: usize = 32 << 10;
/// Keeps a damaged length from filling the memory. Real replies are far smaller.
const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct Connection {
    pub socket: Box<dyn Socket>,
    output: BytesMut,
    needs_flush: bool,
    /// What has been read and not yet consumed.
    pub input: BytesMut,
    /// The login that was last sent.
    pub login: Option<Login>,
}

/// Why a connection is of no more use.
pub enum ConnectionError {
    Closed(io::Error),
    Malformed,
    /// The server will not take commands, for this reason. It is usually an error reply's text.
    Refused(String),
}

impl Connection {
    pub fn new(socket: Box<dyn Socket>, login: Option<Login>) -> Self {
        Self {
            socket,
            output: BytesMut::new(),
            needs_flush: false,
            input: BytesMut::new(),
            login,
        }
    }

    /// Buffers the bytes. `poll_flush` sends them.
    pub fn write(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
        self.needs_flush = true;
    }

    pub fn poll_flush(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.output.advance(written),
            }
        }
        if self.needs_flush {
            ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready with the length of the first whole reply in `input`.
    pub fn poll_reply(&mut self, cx: &mut Context) -> Poll<Result<usize, ConnectionError>> {
        loop {
            match frame_length(&self.input) {
                Ok(length) => return Poll::Ready(Ok(length)),
                Err(FrameError::Incomplete) if self.input.len() < MAX_REPLY_BYTES => {}
                Err(_) => return Poll::Ready(Err(ConnectionError::Malformed)),
            }
            self.input.reserve(READ_BYTES);
            let error = match ready!(pin!(self.socket.read_buf(&mut self.input)).poll(cx)) {
                Ok(0) => io::ErrorKind::UnexpectedEof.into(),
                Ok(_) => continue,
                Err(error) => error,
            };
            return Poll::Ready(Err(ConnectionError::Closed(error)));
        }
    }

    /// Sends what was written, and decodes the next reply.
    pub async fn reply(&mut self) -> Result<Value, ConnectionError> {
        let length = poll_fn(|cx| {
            // Ignore a failed write: the server may have said why it hung up, so read on.
            _ = self.poll_flush(cx);
            self.poll_reply(cx)
        })
        .await?;
        let reply = self.input.split_to(length);
        match error_text(&reply) {
            Some(text) => Err(ConnectionError::Refused(text.into())),
            None => parse_redis_value(&reply).map_err(|_| ConnectionError::Malformed),
        }
    }
}
