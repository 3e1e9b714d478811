use crate::memory::{self, Engine};
use napi::bindgen_prelude::{External, Float64ArraySlice, FromNapiValue, Unknown};
use napi::{Env, Result, check_status, sys};
use napi_derive::napi;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

const REPORT_STEP_BYTES: usize = 1 << 20;

struct Opened {
    engine: Box<dyn Engine>,
    shared: *mut [f64],
    env: sys::napi_env,
    reported_bytes: usize,
}

impl Opened {
    /// V8 sees none of this memory, and unless told would be in no hurry to collect its owner.
    fn report(&mut self, bytes: usize) {
        let change = bytes as i64 - std::mem::replace(&mut self.reported_bytes, bytes) as i64;
        // SAFETY: this is the thread of `env`, during one of its calls or finalizers.
        unsafe { sys::napi_adjust_external_memory(self.env, change, &mut 0) };
    }
}

/// Frees the engine when JavaScript collects this.
pub struct Owner(*mut Opened);

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: `open_memory` boxed it, and nobody may still call `run`.
        let mut opened = unsafe { Box::from_raw(self.0) };
        if opened.reported_bytes > 0 {
            opened.report(0);
        }
    }
}

/// Gives a function that carries out the command in `shared`. The caller must keep `shared` and the
/// owner for as long as it calls that.
#[napi(catch_unwind)]
pub fn open_memory<'env>(
    env: &'env Env,
    rule: f64,
    longest_window: f64,
    max_keys: f64,
    mut shared: Float64ArraySlice,
) -> Result<(Unknown<'env>, External<Owner>)> {
    let random = RandomState::new();
    let owner = Owner(Box::into_raw(Box::new(Opened {
        engine: memory::open(
            rule,
            longest_window,
            max_keys,
            (random.hash_one(0), random.hash_one(1)),
        ),
        // SAFETY: no JavaScript runs during this call, so nothing else touches the array.
        shared: unsafe { shared.as_mut() },
        env: env.raw(),
        reported_bytes: 0,
    })));
    let mut function = null_mut();
    // SAFETY: the pointer lives as long as the owner.
    let function = unsafe {
        check_status!(sys::napi_create_function(
            env.raw(),
            null(),
            0,
            Some(run),
            owner.0.cast(),
            &mut function
        ))?;
        Unknown::from_napi_value(env.raw(), function)?
    };
    Ok((function, External::new(owner)))
}

/// A bare callback, since reading an argument and `#[napi]`'s bookkeeping cost a tenth of a decision.
unsafe extern "C" fn run(env: sys::napi_env, call: sys::napi_callback_info) -> sys::napi_value {
    let mut data = null_mut();
    // SAFETY: the caller keeps the owner and the array, whose buffer never moves. No JavaScript runs
    // now, and a collection that `report` starts runs its finalizers later.
    unsafe {
        sys::napi_get_cb_info(env, call, null_mut(), null_mut(), null_mut(), &mut data);
        let opened = &mut *data.cast::<Opened>();
        match catch_unwind(AssertUnwindSafe(|| opened.engine.run(&mut *opened.shared))) {
            Ok(bytes) if bytes.abs_diff(opened.reported_bytes) > REPORT_STEP_BYTES => {
                opened.report(bytes)
            }
            Ok(_) => {}
            Err(_) => _ = sys::napi_throw_error(env, null(), c"the memory store failed".as_ptr()),
        }
    }
    null_mut()
}
