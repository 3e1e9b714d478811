//! The commands of one `send`, which share one copy of its bytes.

use super::resp::{FrameError, array_header, scalar};
use crate::slot::slot_of;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use tokio::time::Instant;

pub const SLOTS: usize = 16384;

pub struct Batch {
    /// JavaScript's number for the `send`.
    pub id: u32,
    pub bytes: Box<[u8]>,
    /// A command that is still queued at this time fails, and is never sent.
    pub deadline: Option<Instant>,
    /// Overrides the slot of each command's key.
    pub slot: Option<usize>,
    /// Its commands are queued ahead of all that are not urgent.
    pub is_urgent: bool,
    /// What its sender needs to read the replies.
    pub context: Option<Box<dyn Any + Send + Sync>>,
}

pub struct Command {
    pub batch: Arc<Batch>,
    /// Its position in the batch.
    pub index: u32,
    span: Range<usize>,
    key: Option<Range<usize>>,
    pub redirects: u8,
    /// An ASK redirected it, so ASKING must be sent first.
    pub asking: bool,
}

/// Where a command lies in its batch's bytes, and where its first key does if it runs a script.
pub type Spans = (Range<usize>, Option<Range<usize>>);

impl Batch {
    pub fn into_commands(self) -> Result<Vec<Command>, FrameError> {
        let (mut spans, mut at) = (Vec::new(), 0);
        while at < self.bytes.len() {
            let (key, end) = read_command(&self.bytes, at)?;
            spans.push((at..end, key));
            at = end;
        }
        Ok(self.split(spans))
    }

    /// For a sender that knows where its commands lie.
    pub fn split(self, spans: impl IntoIterator<Item = Spans>) -> Vec<Command> {
        let batch = Arc::new(self);
        let command = |((span, key), index)| Command {
            batch: batch.clone(),
            index,
            span,
            key,
            redirects: 0,
            asking: false,
        };
        spans.into_iter().zip(0..).map(command).collect()
    }
}

/// Finds the command's first key, if it runs a script, and the command's end.
fn read_command(bytes: &[u8], start: usize) -> Result<(Option<Range<usize>>, usize), FrameError> {
    let (words, mut at) = array_header(bytes, start)?;
    let (mut has_key, mut key) = (false, None);
    for position in 0..words {
        let (word, end) = scalar(bytes, at)?;
        match position {
            0 => has_key = is_script(&bytes[word]),
            2 => has_key &= &bytes[word] != b"0",
            3 if has_key => key = Some(word),
            _ => {}
        }
        at = end;
    }
    Ok((key, at))
}

fn is_script(name: &[u8]) -> bool {
    name.get(..4)
        .is_some_and(|start| start.eq_ignore_ascii_case(b"EVAL"))
}

impl Command {
    pub fn bytes(&self) -> &[u8] {
        &self.batch.bytes[self.span.clone()]
    }

    /// `None` if any primary will do.
    pub fn slot(&self) -> Option<usize> {
        let of_key = || Some(slot_of(&self.batch.bytes[self.key.clone()?]));
        self.batch.slot.map(|slot| slot % SLOTS).or_else(of_key)
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.batch.deadline.is_some_and(|deadline| deadline < now)
    }
}
