//! Moves RESP commands to Redis and replies back: sockets, routing, timeouts and reconnection.
//!
//! A command is sent again only after a reply that proves it did not run. The `redis` crate's
//! cluster client also resends after a dropped connection, so decisions do not go through it.
//!
//! A `Client` runs a `Router` on a thread. The router gives each command to a `Server`, which holds
//! it in its `Queue` until there is room in its `Pipeline`.

mod client;
mod command;
mod connection;
mod connector;
mod discovery;
mod driver;
mod fault;
mod handover;
mod locator;
mod network;
mod pipeline;
mod queue;
mod report;
mod resp;
mod router;
mod sentinel;
mod server;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

pub use client::{Client, Runner};
pub use command::Batch;
pub use fault::FaultKind;
pub use handover::Host;
pub use report::{Event, Failure, Group, Report};
pub use router::Request;
pub use target::{Access, Address, Login, Target, Topology};
pub use tls::Tls;
