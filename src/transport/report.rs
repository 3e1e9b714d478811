//! What JavaScript is told. Replies and failures are collected, so that it gets many in one call.

use super::command::{Batch, Command};
use super::fault::{Fault, FaultKind};
use std::sync::Arc;

pub enum Report {
    Outcomes(Outcomes),
    Event(Event),
}

/// `lib/transport/native.ts` knows these by their numbers.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A server is down. Reported before the commands that fail because of it.
    Down = 1,
    /// Every server is connected, for the first time or again.
    Up,
    /// The address was given as a single server, but it redirects, so it is a cluster node.
    Cluster,
    /// A connection waits for `Request::Login`.
    LoginWanted,
    /// The thread panicked, and the commands that it held are lost.
    Crashed,
    /// A connection has ended, or `Request::Reopen` has failed. That alone is not an outage.
    Disconnected,
    /// A connection has opened.
    Connected,
}

pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// The fault's kind, and whether the commands may have run. Those that were still queued have not.
pub type Failure = (FaultKind, bool);

/// Commands of one batch with the same outcome.
pub struct Group {
    pub batch: Arc<Batch>,
    pub count: u32,
    /// `None` if they got replies.
    pub failure: Option<Failure>,
    /// The server that replied, or the fault's message.
    pub text: Arc<str>,
    pub reply_bytes: u32,
}

/// `indexes` and `replies` hold those of all groups, back to back and in the same order.
#[derive(Default)]
pub struct Outcomes {
    pub groups: Vec<Group>,
    pub indexes: Vec<u32>,
    pub replies: Vec<u8>,
}

impl Outcomes {
    pub fn reply(&mut self, command: &Command, server: &Arc<str>, reply: &[u8]) {
        self.add(command, None, server).reply_bytes += reply.len() as u32;
        self.replies.extend_from_slice(reply);
    }

    pub fn fail(&mut self, command: &Command, fault: &Fault, was_sent: bool) {
        self.add(command, Some((fault.kind, was_sent)), &fault.message);
    }

    /// Adds the command to the last group if it fits there, and otherwise to a new one.
    fn add(&mut self, command: &Command, failure: Option<Failure>, text: &Arc<str>) -> &mut Group {
        let batch = &command.batch;
        let fits =
            |it: &Group| it.batch.id == batch.id && it.failure == failure && it.text == *text;
        if !self.groups.last().is_some_and(fits) {
            self.groups.push(Group {
                batch: batch.clone(),
                count: 0,
                failure,
                text: text.clone(),
                reply_bytes: 0,
            });
        }
        self.indexes.push(command.index);
        let group = self.groups.last_mut().expect("there is a group");
        group.count += 1;
        group
    }
}
