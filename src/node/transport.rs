//! The native transport, as `lib/transport/native.ts` drives it.

use super::mailbox::Mailbox;
use super::target::target;
use crate::transport::{Batch, Client, Login, Request, Target};
use napi::bindgen_prelude::{External, Object, Unknown};
use napi::{Env, Error, Result};
use napi_derive::napi;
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
    resource: Object,
) -> Result<External<Session>> {
    // Keep the addon loaded. Windows unloads it when a worker ends, but our thread may still run.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    let mailbox = Mailbox::open(env, receiver, resource)?;
    let sender = mailbox.clone();
    let mut session = Session {
        client: None,
        mailbox,
    };
    let timeout = Duration::from_millis(timeout_ms.into());
    let report = Arc::new(move |report| sender.post(report));
    let client = Client::start(Arc::clone(target), timeout, report)?;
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
    let max_wait = Duration::try_from_secs_f64(max_wait_ms.max(0.0) / 1000.0).ok();
    let batch = Batch {
        id,
        bytes: commands.into(),
        deadline: max_wait.and_then(|wait| Instant::now().checked_add(wait)),
        slot: slot.map(|slot| slot as usize),
        is_urgent: is_urgent == Some(true),
    };
    let commands = batch
        .into_commands()
        .map_err(|_| Error::from_reason("the bytes are not whole RESP commands"))?;
    let count = commands.len() as u32;
    session.submit(Request::Send(commands));
    Ok(count)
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
