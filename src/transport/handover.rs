//! A TCP socket whose replies wake either the transport's thread or the host's event loop.
//!
//! A lone call's reply would wake that thread only for it to wake the host, which takes a quarter of a
//! round trip on loopback. The thread's timers still read the socket while the host is busy.

use super::network::Socket;
use socket2::SockRef;
use std::io::{self, ErrorKind::WouldBlock, Write};
use std::net::{self, Shutdown};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// How many exchanges in a row must be quiet, so that uneven load does not move the socket to and fro.
const QUIET_STREAK: u32 = 16;

/// The host watches a socket for as long as this lives.
type Watch = Arc<()>;

/// Has the host's loop run the client whenever the socket is readable. It declines on other threads.
pub type Host = Arc<dyn Fn(SockRef) -> Option<Watch> + Send + Sync>;

enum Waiter {
    Thread(TcpStream),
    Host {
        stream: net::TcpStream,
        _watch: Watch,
        /// The last read left nothing behind, so the next one can be skipped.
        is_drained: bool,
    },
    /// Moving it has failed.
    Nobody,
}

pub struct HandoverSocket {
    waiter: Waiter,
    host: Host,
    quiet_streak: u32,
}

impl HandoverSocket {
    pub fn new(stream: TcpStream, host: Host) -> Self {
        Self {
            waiter: Waiter::Thread(stream),
            host,
            quiet_streak: 0,
        }
    }

    fn hand_to_host(&mut self) {
        if let Waiter::Thread(stream) = &self.waiter
            && let Some(watch) = (self.host)(stream.into())
            && let Waiter::Thread(stream) = std::mem::replace(&mut self.waiter, Waiter::Nobody)
            && let Ok(stream) = stream.into_std()
        {
            self.waiter = Waiter::Host {
                stream,
                _watch: watch,
                is_drained: false,
            };
        }
    }

    fn take_back(&mut self, cx: &mut Context) {
        if matches!(self.waiter, Waiter::Host { .. })
            && let Waiter::Host { stream, .. } = std::mem::replace(&mut self.waiter, Waiter::Nobody)
        {
            self.waiter = TcpStream::from_std(stream).map_or(Waiter::Nobody, Waiter::Thread);
            // Only a read tells tokio whom to wake.
            cx.waker().wake_by_ref();
        }
    }
}

impl Socket for HandoverSocket {
    fn note_load(&mut self, is_quiet: bool, cx: &mut Context) {
        if !is_quiet {
            self.quiet_streak = 0;
            self.take_back(cx);
        } else if self.quiet_streak < QUIET_STREAK {
            self.quiet_streak += 1;
        } else {
            self.hand_to_host();
        }
    }
}

impl Drop for HandoverSocket {
    /// The host may still hold a copy of the descriptor. This ends the connection anyway, and wakes the host to close that.
    fn drop(&mut self) {
        _ = match &self.waiter {
            Waiter::Thread(stream) => SockRef::from(stream).shutdown(Shutdown::Both),
            Waiter::Host { stream, .. } => stream.shutdown(Shutdown::Both),
            Waiter::Nobody => Ok(()),
        };
    }
}

fn lost<T>() -> Poll<io::Result<T>> {
    Poll::Ready(Err(io::ErrorKind::NotConnected.into()))
}

impl AsyncRead for HandoverSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match &mut self.waiter {
            Waiter::Thread(stream) => Pin::new(stream).poll_read(cx, buffer),
            Waiter::Host {
                is_drained: is_drained @ true,
                ..
            } => {
                *is_drained = false;
                Poll::Pending
            }
            Waiter::Host {
                stream, is_drained, ..
            } => {
                // SAFETY: `recv` writes only bytes, and says how many.
                match SockRef::from(&*stream).recv(unsafe { buffer.unfilled_mut() }) {
                    Err(error) if error.kind() == WouldBlock => Poll::Pending,
                    read => Poll::Ready(read.map(|length| {
                        *is_drained = 0 < length && length < buffer.remaining();
                        // SAFETY: as above.
                        unsafe { buffer.assume_init(length) };
                        buffer.advance(length);
                    })),
                }
            }
            Waiter::Nobody => lost(),
        }
    }
}

impl AsyncWrite for HandoverSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Waiter::Host { stream, .. } = &mut self.waiter {
            match stream.write(bytes) {
                // The host watches only for replies.
                Err(error) if error.kind() == WouldBlock => self.note_load(false, cx),
                written => return Poll::Ready(written),
            }
        }
        match &mut self.waiter {
            Waiter::Thread(stream) => Pin::new(stream).poll_write(cx, bytes),
            _ => lost(),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
