//! Carries reports from the transport's thread to a JavaScript function.
//!
//! It keeps that function and the process alive only between `hold(true)` and `hold(false)`.
//! napi's `ThreadsafeFunction` never lets go of its function, so a dropped limiter would keep its
//! connection. Jest would also report it as an open handle.

use super::report::Listener;
use crate::transport::Report;
use napi::bindgen_prelude::{Object, Unknown};
use napi::{Env, JsValue, Result, check_status, sys};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Handles {
    queue: sys::napi_threadsafe_function,
    receiver: sys::napi_ref,
}

// SAFETY: other threads only call the threadsafe function, which Node-API allows.
unsafe impl Send for Handles {}

/// What `deliver` needs, on the JavaScript thread.
struct Recipient {
    receiver: sys::napi_ref,
    outcomes: *mut [f64],
}

/// The handles are `None` once Node has finalised the queue, as it does when a worker ends.
#[derive(Clone)]
pub struct Mailbox(Arc<Mutex<Option<Handles>>>);

impl Mailbox {
    /// The receiver must keep `outcomes` alive. Async hooks see `resource` as the mailbox.
    pub fn open(
        env: &Env,
        receiver: Unknown,
        outcomes: *mut [f64],
        resource: Object,
    ) -> Result<Self> {
        let mailbox = Self(Arc::default());
        let name = env.create_string("sliding-limiter")?;
        let (mut queue, mut weak) = (null_mut(), null_mut());
        // SAFETY: this is the JavaScript thread, and `finalise` frees the boxes and the reference.
        unsafe {
            check_status!(sys::napi_create_reference(
                env.raw(),
                receiver.raw(),
                0,
                &mut weak
            ))?;
            check_status!(sys::napi_create_threadsafe_function(
                env.raw(),
                null_mut(),
                resource.raw(),
                name.raw(),
                0,
                1,
                Box::into_raw(Box::new(mailbox.clone())).cast(),
                Some(finalise),
                Box::into_raw(Box::new(Recipient {
                    receiver: weak,
                    outcomes
                }))
                .cast(),
                Some(deliver),
                &mut queue,
            ))?;
            check_status!(sys::napi_unref_threadsafe_function(env.raw(), queue))?;
        }
        *mailbox.handles() = Some(Handles {
            queue,
            receiver: weak,
        });
        Ok(mailbox)
    }

    fn handles(&self) -> MutexGuard<'_, Option<Handles>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls must alternate, starting with `true`.
    pub fn hold(&self, env: &Env, held: bool) -> Result<()> {
        let Some(Handles { queue, receiver }) = *self.handles() else {
            return Ok(());
        };
        // SAFETY: only `finalise` frees the handles, and it runs on this same thread.
        unsafe {
            if held {
                check_status!(sys::napi_reference_ref(env.raw(), receiver, null_mut()))?;
                check_status!(sys::napi_ref_threadsafe_function(env.raw(), queue))
            } else {
                check_status!(sys::napi_reference_unref(env.raw(), receiver, null_mut()))?;
                check_status!(sys::napi_unref_threadsafe_function(env.raw(), queue))
            }
        }
    }

    pub fn post(&self, report: Report) {
        let mut handles = self.handles();
        let Some(Handles { queue, .. }) = *handles else {
            return;
        };
        let report = Box::into_raw(Box::new(report));
        let mode = sys::ThreadsafeFunctionCallMode::nonblocking;
        // SAFETY: the lock keeps `finalise` out, and the box is ours again if the call is refused.
        unsafe {
            if sys::napi_call_threadsafe_function(queue, report.cast(), mode)
                != sys::Status::napi_ok
            {
                drop(Box::from_raw(report));
                *handles = None;
            }
        }
    }

    pub fn close(&self) {
        if let Some(Handles { queue, .. }) = self.handles().take() {
            let mode = sys::ThreadsafeFunctionReleaseMode::release;
            // SAFETY: the handles were taken, so this is the queue's last use.
            unsafe { sys::napi_release_threadsafe_function(queue, mode) };
        }
    }
}

unsafe extern "C" fn finalise(env: sys::napi_env, mailbox: *mut c_void, recipient: *mut c_void) {
    // SAFETY: both pointers come from `open`, and Node calls this once.
    unsafe {
        Box::from_raw(mailbox.cast::<Mailbox>()).handles().take();
        sys::napi_delete_reference(env, Box::from_raw(recipient.cast::<Recipient>()).receiver);
    }
}

unsafe extern "C" fn deliver(
    env: sys::napi_env,
    _: sys::napi_value,
    recipient: *mut c_void,
    report: *mut c_void,
) {
    // SAFETY: `post` boxed the report. A null env means that Node only wants it freed.
    unsafe {
        let report = *Box::from_raw(report.cast::<Report>());
        if !env.is_null() {
            // It fails only when the environment is ending, and then nobody is left to tell.
            _ = call_receiver(env, &*recipient.cast(), report);
        }
    }
}

unsafe fn call_receiver(env: sys::napi_env, recipient: &Recipient, report: Report) -> Result<()> {
    let mut function = null_mut();
    // SAFETY: the caller is on the JavaScript thread, with a reference that is not yet deleted.
    check_status!(unsafe {
        sys::napi_get_reference_value(env, recipient.receiver, &mut function)
    })?;
    if function.is_null() {
        return Ok(());
    }
    let (env, outcomes) = (env.into(), recipient.outcomes);
    Listener {
        env,
        function,
        outcomes,
    }
    .tell(report)
}
