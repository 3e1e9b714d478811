//! The addon's exports. `lib/addon.ts` declares them.

mod buffer;
mod codec;
#[cfg(unix)]
mod event_loop;
/// Windows gives a socket's events to one completion port, so there tokio keeps every socket.
#[cfg(not(unix))]
mod event_loop {
    use crate::transport::{Host, Runner};

    pub fn host(_: &napi::Env, _: Runner) -> Option<Host> {
        None
    }
}
mod mailbox;
mod memory;
mod report;
mod target;
mod transport;
