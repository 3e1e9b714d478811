use super::buffer::array_buffer;
use crate::protocol::Codec;
use napi::bindgen_prelude::ToNapiValue;
use napi::{Result, sys};
use napi_derive::napi;
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

thread_local! {
    pub static CODEC: RefCell<Codec> = RefCell::new(Codec::new(RandomState::new().hash_one(())));
}

/// The codec's last output as one `ArrayBuffer`.
pub struct LastOutput;

impl ToNapiValue for LastOutput {
    unsafe fn to_napi_value(env: sys::napi_env, _: Self) -> Result<sys::napi_value> {
        // SAFETY: the caller's `env` is valid.
        let copy = |parts: &[&[u8]]| unsafe { array_buffer(env, parts) };
        CODEC.with_borrow(|codec| codec.output.with_parts(copy))
    }
}

#[napi(catch_unwind)]
pub fn run_codec(
    task: u32,
    numbers: &[f64],
    number_count: u32,
    bytes: &[u8],
    byte_count: u32,
) -> LastOutput {
    let (numbers, bytes) = (
        &numbers[..number_count as usize],
        &bytes[..byte_count as usize],
    );
    CODEC.with_borrow_mut(|codec| codec.run(task, numbers, bytes));
    LastOutput
}
