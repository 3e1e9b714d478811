//! The addon's exports. `lib/addon.ts` declares them.

mod buffer;
mod codec;
mod mailbox;
mod memory;
mod report;
mod target;
mod transport;
