//! The Redis store's side of the wire: batching, routing, timeouts and reconnection.
//!
//! One rule shapes all of it: a call is sent again only after a reply that proves it did not run.

mod call;
mod client;
mod connection;
mod discovery;
mod driver;
mod fault;
mod flight;
mod lane;
mod outbox;
mod router;
mod script;
mod server;
mod source;
mod target;
mod tls;

pub use call::read_batch;
pub use client::Client;
pub use driver::Report;
pub use fault::FaultKind;
pub use outbox::Outcomes;
pub use target::{Access, Address, Target, Topology};
pub use tls::Tls;
