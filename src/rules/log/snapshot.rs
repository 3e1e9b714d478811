//! A stored log as the guard read it, for the rules to count on. docs/internals/storage.md has the format.

use super::Hits;
use crate::model::{Millis, Units};
use crate::rules::account::Account;
use crate::rules::{Stored, number};

const MARK: u64 = 0xA5F1;
const STATE_BYTES: usize = 47;
const HEADER_BYTES: usize = 20;
const WRAP: Units = 1 << 48;

#[derive(Clone, Copy)]
struct Block<'a> {
    start: Millis,
    time_bytes: usize,
    width: usize,
    entries: &'a [u8],
}

impl<'a> Block<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (header, entries) = bytes.split_at_checked(HEADER_BYTES)?;
        let (time_bytes, unit_bytes) = (usize::from(header[6]), usize::from(header[7]));
        let width = time_bytes + unit_bytes;
        let has_widths = [time_bytes, unit_bytes]
            .iter()
            .all(|it| (1..=6).contains(it));
        let start = number(&header[..6]) as Millis;
        (has_widths && !entries.is_empty() && entries.len() % width == 0).then_some(Self {
            start,
            time_bytes,
            width,
            entries,
        })
    }

    fn len(&self) -> usize {
        self.entries.len() / self.width
    }

    fn time(&self, index: usize) -> Millis {
        self.start + number(&self.entries[index * self.width..][..self.time_bytes]) as Millis
    }

    /// The units of the first `count` entries.
    fn total(&self, count: usize) -> Units {
        match count.checked_sub(1) {
            Some(last) => {
                number(&self.entries[last * self.width..count * self.width][self.time_bytes..])
            }
            None => 0,
        }
    }

    /// The first index that has `reached`, else the length.
    fn search(&self, reached: impl Fn(usize) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let probe = low.midpoint(high);
            match reached(probe) {
                true => high = probe,
                false => low = probe + 1,
            }
        }
        low
    }

    /// The units at or before `cutoff`, and the time of the next hit that a refund has not emptied.
    fn split(&self, cutoff: Millis) -> (Units, Option<Millis>) {
        let first = self.search(|index| self.time(index) > cutoff);
        let before = self.total(first);
        let next = (first..self.len()).find(|&index| self.total(index + 1) > before);
        (before, next.map(|index| self.time(index)))
    }
}

struct StoredHits<'a> {
    /// As of the last rewrite, with what has been appended since.
    count: Units,
    oldest: Millis,
    open: Block<'a>,
    /// The first block, which the guard sends for a list whose `oldest` has expired.
    first: Option<Block<'a>>,
}

impl StoredHits<'_> {
    fn usage_after(&self, cutoff: Millis) -> (Units, Option<Millis>) {
        if self.oldest > cutoff {
            return (self.count, Some(self.oldest));
        }
        match self.first.filter(|_| self.open.start > cutoff) {
            Some(first) => {
                // Counted from the front, since refunds leave the totals of later blocks as they are.
                let ((before, oldest), (uncounted, _)) =
                    (first.split(cutoff), first.split(self.oldest - 1));
                ((self.count + uncounted).saturating_sub(before), oldest)
            }
            None => {
                let (before, oldest) = self.open.split(cutoff);
                (
                    self.open.total(self.open.len()).saturating_sub(before),
                    oldest,
                )
            }
        }
    }
}

pub struct Snapshot<'a> {
    /// None if no hit counts.
    stored: Option<StoredHits<'a>>,
    /// What the batch's earlier calls have charged, all at one time.
    added: Units,
    newest: Millis,
}

impl<'a> Snapshot<'a> {
    /// The account of a key whose hits count after `cutoff`, or None if its value is damaged.
    pub fn read(stored: Stored<'a>, cutoff: Millis) -> Option<Account<Self>> {
        let state = Self {
            stored: None,
            added: 0,
            newest: 0,
        };
        let mut account = Account {
            state,
            blocked_until: 0,
            generation: stored.new_generation,
        };
        let Some(tail) = stored.value else {
            return Some(account);
        };
        let (state, open) = tail.split_at_checked(STATE_BYTES)?;
        let open = Block::read(open).filter(|_| number(&state[21..23]) == MARK)?;
        let field = |at: usize| number(&state[at..at + 6]);
        account.blocked_until = field(29) as Millis;
        let (oldest, newest) = (field(35) as Millis, open.time(open.len() - 1));
        let count = (field(41) + open.total(open.len())) % WRAP;
        if count > 0 && newest > cutoff {
            let first = match stored.extra {
                Some(bytes) => Some(Block::read(bytes)?),
                None if number(&state[13..17]) > 0 && oldest <= cutoff => return None,
                None => None,
            };
            account.generation = field(23);
            account.state = Self {
                stored: Some(StoredHits {
                    count,
                    oldest,
                    open,
                    first,
                }),
                added: 0,
                newest,
            };
        }
        Some(account)
    }
}

impl Hits for Snapshot<'_> {
    fn usage_after(&self, cutoff: Millis) -> (Units, Option<Millis>) {
        let (units, oldest) = self
            .stored
            .as_ref()
            .map_or((0, None), |it| it.usage_after(cutoff));
        (
            units + self.added,
            oldest.or((self.added > 0).then_some(self.newest)),
        )
    }

    /// The open block is enough here. Where it would not be, the guard leaves the key to the general code.
    fn time_leaving(&self, room: Units) -> Millis {
        match (&self.stored, room.checked_sub(self.added)) {
            (Some(StoredHits { open, .. }), Some(room)) => {
                let leaving = open.total(open.len()).saturating_sub(room);
                open.time(open.search(|index| open.total(index + 1) >= leaving))
            }
            _ => self.newest,
        }
    }

    fn push(&mut self, at: Millis, cost: Units) -> Millis {
        (self.added, self.newest) = (self.added + cost, self.newest.max(at));
        self.newest
    }
}
