//! The commands of one `send`, which share one copy of its bytes.

use super::resp::{FrameError, array_header, scalar};
use crate::slot::slot_of;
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

impl Batch {
    pub fn into_commands(self) -> Result<Vec<Command>, FrameError> {
        let batch = Arc::new(self);
        let (mut commands, mut at) = (Vec::new(), 0);
        while at < batch.bytes.len() {
            let (key, end) = read_command(&batch.bytes, at)?;
            commands.push(Command {
                batch: batch.clone(),
                index: commands.len() as u32,
                span: at..end,
                key,
                redirects: 0,
                asking: false,
            });
            at = end;
        }
        Ok(commands)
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
