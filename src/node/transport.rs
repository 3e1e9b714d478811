//! The native transport, as `lib/transport/native.ts` drives it.

use super::codec::CODEC;
use super::event_loop::host;
use super::mailbox::Mailbox;
use super::target::target;
use crate::transport::{Batch, Client, Login, Request, Target};
use napi::bindgen_prelude::{External, Float64ArraySlice, Object, Unknown};
use napi::{Env, Error, Result};
use napi_derive::napi;
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A running client. It stops when it is closed or collected.
pub struct Session {
    client: Option<Client>,
    mailbox: Mailbox,
}

impl Session {
    fn submit(&self, request: Request) {
        if let Some(client) = &self.client {
            client.submit(request);
        }
    }

    fn stop(&mut self) {
        self.client = None;
        self.mailbox.close();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Reads the target and checks its TLS settings, without connecting.
#[napi(catch_unwind)]
pub fn read_target(spec: Object) -> Result<External<Arc<Target>>> {
    Ok(External::new(Arc::new(target(spec)?)))
}

#[napi(catch_unwind)]
pub fn start_session(
    env: &Env,
    target: &External<Arc<Target>>,
    timeout_ms: u32,
    receiver: Unknown,
    mut outcomes: Float64ArraySlice,
    resource: Object,
    has_libuv: bool,
) -> Result<External<Session>> {
    // Keep the addon loaded. Windows unloads it when a worker ends, but our thread may still run.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    // SAFETY: no JavaScript runs during this call, so nothing else touches the array.
    let mailbox = Mailbox::open(env, receiver, unsafe { outcomes.as_mut() }, resource)?;
    let sender = mailbox.clone();
    let mut session = Session {
        client: None,
        mailbox,
    };
    let timeout = Duration::from_millis(timeout_ms.into());
    let report = Arc::new(move |report| sender.post(report));
    let host_for = |runner| has_libuv.then(|| host(env, runner))?;
    let client = Client::start(Arc::clone(target), timeout, report, host_for)?;
    session.client = Some(client);
    Ok(External::new(session))
}

#[napi(catch_unwind)]
pub fn send_commands(
    session: &External<Session>,
    id: u32,
    commands: &[u8],
    max_wait_ms: f64,
    slot: Option<u32>,
    is_urgent: Option<bool>,
) -> Result<u32> {
    let batch = Batch {
        id,
        bytes: commands.into(),
        deadline: deadline_after(max_wait_ms),
        slot: slot.map(|slot| slot as usize),
        is_urgent: is_urgent == Some(true),
        context: None,
    };
    let commands = batch
        .into_commands()
        .map_err(|_| Error::from_reason("the bytes are not whole RESP commands"))?;
    let count = commands.len() as u32;
    session.submit(Request::Send(commands));
    Ok(count)
}

#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments)]
pub fn send_calls(
    session: &External<Session>,
    id: u32,
    numbers: &[f64],
    number_count: u32,
    keys: &[u8],
    byte_count: u32,
    max_wait_ms: f64,
    is_urgent: bool,
) {
    let (numbers, keys) = (
        &numbers[..number_count as usize],
        &keys[..byte_count as usize],
    );
    let (calls, bytes) =
        CODEC.with_borrow_mut(|codec| (codec.encode(numbers, keys), codec.output.bytes[..].into()));
    let spans = calls
        .commands
        .iter()
        .map(|it| (it.span.clone(), Some(it.first_key.clone())));
    let spans: SmallVec<[_; 1]> = spans.collect();
    let batch = Batch {
        id,
        bytes,
        deadline: deadline_after(max_wait_ms),
        slot: None,
        is_urgent,
        context: Some(Box::new(calls)),
    };
    session.submit(Request::Send(batch.split(spans)));
}

fn deadline_after(ms: f64) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(ms.max(0.0) / 1000.0).ok()?)
}

#[napi(catch_unwind)]
pub fn reconnect(session: &External<Session>, server: String, cause: String) {
    session.submit(Request::Reconnect { server, cause });
}

#[napi(catch_unwind)]
pub fn reopen(session: &External<Session>) {
    session.submit(Request::Reopen);
}

#[napi(catch_unwind)]
pub fn provide_login(session: &External<Session>, username: Option<String>, password: String) {
    session.submit(Request::Login(Ok(Login { username, password })));
}

#[napi(catch_unwind)]
pub fn refuse_login(session: &External<Session>, cause: String) {
    session.submit(Request::Login(Err(cause)));
}

/// Keeps the process alive while commands are pending, and lets it exit otherwise.
#[napi(catch_unwind)]
pub fn hold(env: &Env, session: &External<Session>, held: bool) -> Result<()> {
    session.mailbox.hold(env, held)
}

#[napi(catch_unwind)]
pub fn stop_session(session: &mut External<Session>) {
    session.stop();
}
