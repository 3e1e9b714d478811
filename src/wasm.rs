//! The WebAssembly exports. An instance is one memory store or the codec, so collecting it frees all
//! of its memory.

use crate::memory::{self, Engine};
use crate::protocol::Codec;
use std::cell::RefCell;

type SharedStore = (Box<dyn Engine>, Vec<f64>);

struct SharedCodec {
    codec: Codec,
    numbers: Vec<f64>,
    bytes: Vec<u8>,
    /// The addresses and lengths of the input or the output, for JavaScript to read.
    places: [usize; 4],
}

impl SharedCodec {
    fn point_at(places: &mut [usize; 4], numbers: &[f64], bytes: &[u8]) -> *const usize {
        *places = [
            numbers.as_ptr() as usize,
            numbers.len(),
            bytes.as_ptr() as usize,
            bytes.len(),
        ];
        places.as_ptr()
    }
}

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
    CODEC.set(Some(SharedCodec {
        codec: Codec::new(seed),
        numbers: Vec::new(),
        bytes: Vec::new(),
        places: [0; 4],
    }));
}

/// Makes room for the codec's input.
#[unsafe(no_mangle)]
extern "C" fn reserve(number_count: usize, byte_count: usize) -> *const usize {
    CODEC.with_borrow_mut(|shared| {
        let SharedCodec {
            numbers,
            bytes,
            places,
            ..
        } = shared.as_mut().expect("it is open");
        numbers.resize(number_count, 0.0);
        bytes.resize(byte_count, 0);
        SharedCodec::point_at(places, numbers, bytes)
    })
}

#[unsafe(no_mangle)]
extern "C" fn run_codec(task: u32) -> *const usize {
    CODEC.with_borrow_mut(|shared| {
        let SharedCodec {
            codec,
            numbers,
            bytes,
            places,
        } = shared.as_mut().expect("it is open");
        codec.run(task, numbers, bytes);
        SharedCodec::point_at(places, &codec.output.numbers, &codec.output.bytes)
    })
}
