//! A map that knows which entry was seen least recently. General LRU maps rehash all their
//! entries at once, which stalls the event loop at a million ids; this one rehashes a shard.

use super::chunks::Chunks;
use hashbrown::HashTable;

/// A keyed 128-bit hash that stands for an id of any length.
pub type Digest = (u64, u64);
/// An entry's place, from 0 up to the length. A removal moves the last entry into the gap.
pub type Place = u32;

const SHARDS: usize = 128;
const NONE: Place = Place::MAX;

struct Entry<T> {
    digest: Digest,
    older: Place,
    newer: Place,
    value: T,
}

pub struct Table<T> {
    shards: Vec<HashTable<Place>>,
    entries: Chunks<Entry<T>>,
    oldest: Place,
    newest: Place,
}

fn shard_of(digest: Digest) -> usize {
    digest.1 as usize % SHARDS
}

impl<T> Table<T> {
    pub fn new() -> Self {
        Self {
            shards: (0..SHARDS).map(|_| HashTable::new()).collect(),
            entries: Chunks::new(),
            oldest: NONE,
            newest: NONE,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn least_recent(&self) -> Place {
        self.oldest
    }

    pub fn value(&mut self, place: Place) -> &mut T {
        &mut self.entries[place].value
    }

    pub fn find(&self, digest: Digest) -> Option<Place> {
        self.shards[shard_of(digest)]
            .find(digest.0, |&place| self.entries[place].digest == digest)
            .copied()
    }

    pub fn mark_seen(&mut self, place: Place) {
        if place != self.newest {
            let Entry { older, newer, .. } = self.entries[place];
            self.link(older, newer);
            self.append(place);
        }
    }

    pub fn insert(&mut self, digest: Digest, value: T) {
        let place = self.len() as Place;
        self.entries.push(Entry {
            digest,
            older: NONE,
            newer: NONE,
            value,
        });
        self.append(place);
        let rehash = |&other: &Place| self.entries[other].digest.0;
        self.shards[shard_of(digest)].insert_unique(digest.0, place, rehash);
    }

    pub fn remove(&mut self, place: Place) {
        let gone = &self.entries[place];
        let (digest, older, newer) = (gone.digest, gone.older, gone.newer);
        self.link(older, newer);
        let shard = &mut self.shards[shard_of(digest)];
        if let Ok(found) = shard.find_entry(digest.0, |&other| other == place) {
            found.remove();
        }
        if shard.len() * 8 + 16 < shard.capacity() {
            shard.shrink_to_fit(|&other| self.entries[other].digest.0);
        }

        let last = self.len() as Place - 1;
        if let Some(moved) = self.entries.pop().filter(|_| place != last) {
            let (digest, older, newer) = (moved.digest, moved.older, moved.newer);
            self.entries[place] = moved;
            self.link(older, place);
            self.link(place, newer);
            let shard = &mut self.shards[shard_of(digest)];
            if let Some(found) = shard.find_mut(digest.0, |&other| other == last) {
                *found = place;
            }
        }
    }

    fn append(&mut self, place: Place) {
        self.link(self.newest, place);
        self.link(place, NONE);
    }

    fn link(&mut self, older: Place, newer: Place) {
        match older {
            NONE => self.oldest = newer,
            _ => self.entries[older].newer = newer,
        }
        match newer {
            NONE => self.newest = older,
            _ => self.entries[newer].older = older,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_in_order_of_use() {
        let mut random = fastrand::Rng::with_seed(1);
        let digests: Vec<Digest> = (0..9000)
            .map(|_| (random.u64(..), random.u64(..)))
            .collect();
        let (mut table, mut order) = (Table::new(), Vec::new());
        for _ in 0..30_000 {
            let id = random.usize(..digests.len());
            let known = order.iter().position(|&other| other == id);
            let found = table.find(digests[id]);
            assert_eq!(found.map(|place| *table.value(place)), known.map(|_| id));
            known.map(|index| order.remove(index));
            match found {
                Some(place) if random.bool() => {
                    table.remove(place);
                    continue;
                }
                Some(place) => table.mark_seen(place),
                None => table.insert(digests[id], id),
            }
            order.push(id);
        }
        assert!(table.len() > 4096, "the run must cross a chunk's edge");
        for id in order {
            assert_eq!(*table.value(table.least_recent()), id);
            table.remove(table.least_recent());
        }
        assert_eq!(table.len(), 0);
    }
}
