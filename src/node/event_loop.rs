//! Lets Node's own loop watch a socket, through libuv. Node-API has no way to do that.

use crate::transport::{Host, Runner};
use libloading::os::unix::Library;
use napi::{Env, sys};
use socket2::{SockRef, Socket};
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Weak};
use std::thread;

const UV_POLL: c_int = 8;
const UV_READABLE: c_int = 1;

type Handle = *mut c_void;

/// They are looked up late, since the addon must load in runtimes that lack them.
struct Libuv {
    handle_size: unsafe extern "C" fn(c_int) -> usize,
    poll_init: unsafe extern "C" fn(*mut sys::uv_loop_s, Handle, c_int) -> c_int,
    poll_start:
        unsafe extern "C" fn(Handle, c_int, unsafe extern "C" fn(Handle, c_int, c_int)) -> c_int,
    unref: unsafe extern "C" fn(Handle),
    close: unsafe extern "C" fn(Handle, unsafe extern "C" fn(Handle)),
}

static LIBUV: LazyLock<Option<Libuv>> = LazyLock::new(|| {
    let program = Library::this();
    // SAFETY: these are the signatures of libuv 1, and the program itself is never unloaded.
    unsafe {
        Some(Libuv {
            handle_size: *program.get("uv_handle_size").ok()?,
            poll_init: *program.get("uv_poll_init").ok()?,
            poll_start: *program.get("uv_poll_start").ok()?,
            unref: *program.get("uv_unref").ok()?,
            close: *program.get("uv_close").ok()?,
        })
    }
});

/// It frees itself, once its watch or the environment has ended.
#[repr(C)]
struct Watcher {
    /// Room for a `uv_poll_t`. It comes first, so that a handle's address is its watcher's.
    handle: [u64; 32],
    uv: &'static Libuv,
    env: sys::napi_env,
    /// Its own copy, since libuv must let go of a descriptor before it is closed, and on this thread.
    socket: Socket,
    watch: Weak<()>,
    runner: Runner,
}

pub fn host(env: &Env, runner: Runner) -> Option<Host> {
    // SAFETY: it only gives a size.
    let fits = |uv: &&Libuv| unsafe { (uv.handle_size)(UV_POLL) } <= size_of::<[u64; 32]>();
    let uv = LIBUV.as_ref().filter(fits)?;
    let (env, own_thread) = (env.raw() as usize, thread::current().id());
    Some(Arc::new(move |socket| {
        // SAFETY: this thread runs the client only during calls and callbacks of `env`.
        (thread::current().id() == own_thread)
            .then(|| unsafe { watch(uv, env as _, socket, runner.clone()) })?
    }))
}

unsafe fn watch(
    uv: &'static Libuv,
    env: sys::napi_env,
    socket: SockRef,
    runner: Runner,
) -> Option<Arc<()>> {
    let (watch, socket) = (Arc::new(()), socket.try_clone().ok()?);
    let (descriptor, mut event_loop) = (socket.as_raw_fd(), null_mut());
    let watcher = Box::into_raw(Box::new(Watcher {
        handle: [0; 32],
        uv,
        env,
        socket,
        watch: Arc::downgrade(&watch),
        runner,
    }));
    // SAFETY: the box stays where it is until `free`, which libuv calls last.
    unsafe {
        if sys::napi_get_uv_event_loop(env, &mut event_loop) != sys::Status::napi_ok
            || (uv.poll_init)(event_loop, watcher.cast(), descriptor) != 0
        {
            free(watcher.cast());
            return None;
        }
        // The mailbox keeps the process alive while replies are due.
        (uv.unref)(watcher.cast());
        (uv.poll_start)(watcher.cast(), UV_READABLE, on_readable);
        // Node aborts if a worker ends with a handle open.
        sys::napi_add_env_cleanup_hook(env, Some(close), watcher.cast());
    }
    Some(watch)
}

unsafe extern "C" fn on_readable(handle: Handle, status: c_int, _: c_int) {
    let watcher = handle.cast::<Watcher>();
    // SAFETY: libuv calls this only until `close`, on the thread of `env`.
    unsafe {
        let is_wanted = (*watcher).watch.strong_count() > 0 && (*watcher).runner.run();
        if status < 0 {
            // libuv stops at an error, which the first run misses if replies came before it.
            (*watcher).runner.run();
        }
        if !is_wanted || status < 0 {
            sys::napi_remove_env_cleanup_hook((*watcher).env, Some(close), handle);
            close(handle);
        }
    }
}

unsafe extern "C" fn close(handle: Handle) {
    // SAFETY: either the hook or `on_readable` calls this, once.
    unsafe { ((*handle.cast::<Watcher>()).uv.close)(handle, free) }
}

unsafe extern "C" fn free(handle: Handle) {
    // SAFETY: `watch` boxed it, and libuv is done with it.
    drop(unsafe { Box::from_raw(handle.cast::<Watcher>()) });
}
