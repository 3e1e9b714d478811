use super::mailbox::Mailbox;
use super::target::TargetSpec;
use crate::redis::{Client, Target, read_batch};
use napi::bindgen_prelude::{External, Object, Unknown};
use napi::{Env, Result};
use napi_derive::napi;
use std::sync::Arc;

/// A running client. It stops when it is closed or collected.
pub struct Session {
    client: Option<Client>,
    mailbox: Mailbox,
}

impl Session {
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

/// Checks the TLS settings. It starts nothing.
#[napi(catch_unwind)]
pub fn read_target(spec: TargetSpec) -> Result<External<Arc<Target>>> {
    Ok(External::new(Arc::new(spec.try_into()?)))
}

#[napi(catch_unwind)]
pub fn start_session(
    env: &Env,
    target: &External<Arc<Target>>,
    receiver: Unknown,
    resource: Object,
) -> Result<External<Session>> {
    // The thread may outlive a worker, and Windows would unload the code from under it.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    let mailbox = Mailbox::open(env, receiver, resource)?;
    let sender = mailbox.clone();
    let mut session = Session {
        client: None,
        mailbox,
    };
    let client = Client::start(Arc::clone(target), move |report| sender.post(report))?;
    session.client = Some(client);
    Ok(External::new(session))
}

#[napi(catch_unwind)]
pub fn submit(
    session: &External<Session>,
    numbers: &[f64],
    number_count: u32,
    keys: &[u8],
    key_bytes: u32,
) {
    let calls = read_batch(
        &numbers[..number_count as usize],
        &keys[..key_bytes as usize],
    );
    if let Some(client) = &session.client {
        client.submit(calls);
    }
}

/// Keeps the process alive while calls are pending, and lets it exit otherwise.
#[napi(catch_unwind)]
pub fn hold(env: &Env, session: &External<Session>, held: bool) -> Result<()> {
    session.mailbox.hold(env, held)
}

#[napi(catch_unwind)]
pub fn stop_session(session: &mut External<Session>) {
    session.stop();
}
