//! Replies and failures, collected so that JavaScript gets many in one call.

use super::command::Command;
use super::fault::Fault;
use std::sync::Arc;

pub enum Outcome {
    /// The replies take `length` bytes.
    Replied { server: Arc<str>, length: usize },
    /// `may_have_run` is true if the commands were sent, and false if they were still queued.
    Failed { fault: Fault, may_have_run: bool },
}

/// Commands of one batch with the same outcome.
pub struct Group {
    pub batch: u32,
    pub count: usize,
    pub outcome: Outcome,
}

/// `indexes` and `replies` hold those of all groups, back to back and in the same order.
#[derive(Default)]
pub struct Outcomes {
    pub groups: Vec<Group>,
    pub indexes: Vec<u32>,
    pub replies: Vec<u8>,
}

impl Outcomes {
    pub fn reply(&mut self, command: &Command, from: &Arc<str>, reply: &[u8]) {
        self.indexes.push(command.index);
        self.replies.extend_from_slice(reply);
        if let Some(group) = self.group_of(command)
            && let Outcome::Replied { server, length } = &mut group.outcome
            && Arc::ptr_eq(server, from)
        {
            *length += reply.len();
            group.count += 1;
        } else {
            let (server, length) = (from.clone(), reply.len());
            self.start_group(command, Outcome::Replied { server, length });
        }
    }

    pub fn fail(&mut self, command: &Command, cause: &Fault, was_sent: bool) {
        self.indexes.push(command.index);
        if let Some(group) = self.group_of(command)
            && matches!(&group.outcome, Outcome::Failed { fault, may_have_run }
                if fault == cause && *may_have_run == was_sent)
        {
            group.count += 1;
        } else {
            let outcome = Outcome::Failed {
                fault: cause.clone(),
                may_have_run: was_sent,
            };
            self.start_group(command, outcome);
        }
    }

    fn group_of(&mut self, command: &Command) -> Option<&mut Group> {
        let last = self.groups.last_mut();
        last.filter(|group| group.batch == command.batch.id)
    }

    fn start_group(&mut self, command: &Command, outcome: Outcome) {
        self.groups.push(Group {
            batch: command.batch.id,
            count: 1,
            outcome,
        });
    }
}
