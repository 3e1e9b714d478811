//! The WebAssembly exports. An instance is one memory store or the codec, so collecting it frees all
//! of its memory.

use crate::memory::{self, Engine};
use crate::protocol::Codec;
use std::cell::RefCell;

/// Each comes with the array through which JavaScript talks to it.
type SharedStore = (Box<dyn Engine>, Vec<f64>);
type SharedCodec = (Codec, Vec<f64>);

thread_local! {
    static STORE: RefCell<Option<SharedStore>> = const { RefCell::new(None) };
    static CODEC: RefCell<Option<SharedCodec>> = const { RefCell::new(None) };
}

/// Makes the store, and returns the address of the `length` numbers shared with JavaScript.
#[unsafe(no_mangle)]
extern "C" fn open(
    rule: f64,
    longest: f64,
    max_keys: f64,
    length: usize,
    low: u64,
    high: u64,
) -> *mut f64 {
    let mut shared = vec![0.0; length];
    let address = shared.as_mut_ptr();
    STORE.set(Some((
        memory::open(rule, longest, max_keys, (low, high)),
        shared,
    )));
    address
}

#[unsafe(no_mangle)]
extern "C" fn run() {
    STORE.with_borrow_mut(|store| {
        if let Some((engine, shared)) = store {
            engine.run(shared);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn open_codec(seed: u64) {
    CODEC.set(Some((Codec::new(seed), Vec::new())));
}

/// Gives the address for the codec's input, which is its numbers and then its bytes.
#[unsafe(no_mangle)]
extern "C" fn reserve(number_count: usize, byte_count: usize) -> *mut f64 {
    CODEC.with_borrow_mut(|codec| {
        let (_, shared) = codec.as_mut().expect("it is open");
        shared.resize(number_count + byte_count.div_ceil(8), 0.0);
        shared.as_mut_ptr()
    })
}

/// Gives the address of the output's length in bytes, which the output follows.
#[unsafe(no_mangle)]
extern "C" fn run_codec(task: u32, number_count: usize, byte_count: usize) -> *const f64 {
    CODEC.with_borrow_mut(|codec| {
        let (codec, shared) = codec.as_mut().expect("it is open");
        let (numbers, bytes) = shared.split_at(number_count);
        codec.run(task, numbers, &bytemuck::cast_slice(bytes)[..byte_count]);
        let output = codec.output.with_parts(|parts| parts.concat());
        shared.resize(1 + output.len().div_ceil(8), 0.0);
        shared[0] = output.len() as f64;
        bytemuck::cast_slice_mut(&mut shared[1..])[..output.len()].copy_from_slice(&output);
        shared.as_ptr()
    })
}
