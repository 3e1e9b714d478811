//! Calls to commands, and replies to answers, with no I/O. `lib/protocol/codec.ts` drives it through
//! one function of numbers and bytes, which is the same for the addon and for wasm. The addon's own
//! transport calls `encode` and `decode` instead, so that no command or reply passes through JavaScript.

mod command;
mod guard;
mod keys;
mod reply;
mod scripts;

pub use command::Batch;
use command::Settings;
pub use reply::decode;
use sha2::{Digest, Sha256};
use slab::Slab;

const ENCODE: u32 = 0;
const DECODE: u32 = 1;
const RELEASE: u32 = 2;
const SCRIPT: u32 = 3;
const HASH: u32 = 4;
const COLOCATE: u32 = 5;

#[derive(Default)]
pub struct Output {
    pub numbers: Vec<f64>,
    pub bytes: Vec<u8>,
}

impl Output {
    pub fn cleared(&mut self) -> &mut Self {
        self.numbers.clear();
        self.bytes.clear();
        self
    }

    /// JavaScript gets these parts in a row: how many numbers there are, those, and the bytes.
    pub fn with_parts<T>(&self, take: impl FnOnce(&[&[u8]]) -> T) -> T {
        let count = (self.numbers.len() as f64).to_ne_bytes();
        take(&[&count, bytemuck::cast_slice(&self.numbers), &self.bytes])
    }
}

pub struct Codec {
    /// Those that await replies.
    batches: Slab<Batch>,
    next_nonce: u64,
    hasher: Sha256,
    /// Of the last task.
    pub output: Output,
}

impl Codec {
    /// A random `seed` keeps the nonces of processes apart.
    pub fn new(seed: u64) -> Self {
        Self {
            batches: Slab::new(),
            next_nonce: seed,
            hasher: Sha256::new(),
            output: Output::default(),
        }
    }

    /// The output's numbers are each call's command, and its bytes are the commands.
    pub fn encode(&mut self, numbers: &[f64], keys: &[u8]) -> Batch {
        let (settings, calls) = Settings::read(numbers);
        Batch::encode(
            settings,
            calls,
            keys,
            &mut self.next_nonce,
            self.output.cleared(),
        )
    }

    pub fn run(&mut self, task: u32, numbers: &[f64], bytes: &[u8]) {
        let out = self.output.cleared();
        match task {
            ENCODE => {
                let batch = self.encode(numbers, bytes);
                let handle = self.batches.insert(batch);
                self.output.numbers.insert(0, handle as f64);
            }
            DECODE => {
                let indexes = numbers[1..].iter().map(|&index| index as usize);
                decode(&self.batches[numbers[0] as usize], indexes, bytes, out);
            }
            RELEASE => _ = self.batches.remove(numbers[0] as usize),
            SCRIPT => {
                let (script, clock) = (scripts::named(bytes), numbers[0] as usize);
                out.bytes.extend(script.shas[clock].as_bytes());
                out.bytes.extend(script.source(clock));
            }
            HASH if !bytes.is_empty() => self.hasher.update(bytes),
            HASH => out.bytes.extend(self.hasher.finalize_reset()),
            COLOCATE => {
                let (stem, key) = bytes.split_at(numbers[0] as usize);
                out.bytes = keys::in_same_slot(stem, key);
            }
            _ => unreachable!("lib/protocol/codec.ts has no other task"),
        }
    }
}
