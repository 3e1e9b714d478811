//! Logins that come from the app's `credentials` function, which only JavaScript can call.

use super::target::Login;
use std::sync::Mutex;
use tokio::sync::oneshot::{Sender, channel};

/// A login, or why there is none.
pub type Answer = Result<Login, String>;

pub struct Credentials {
    ask: Box<dyn Fn() + Send + Sync>,
    waiters: Mutex<Vec<Sender<Answer>>>,
}

impl Credentials {
    /// Each call to `ask` must be answered by a call to `provide`.
    pub fn new(ask: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            ask: Box::new(ask),
            waiters: Mutex::default(),
        }
    }

    /// Connections that start together share one answer.
    pub async fn get(&self) -> Answer {
        let (sender, answer) = channel();
        {
            let mut waiters = self.waiters.lock().expect("no holder panics");
            if waiters.is_empty() {
                (self.ask)();
            }
            waiters.push(sender);
        }
        answer.await.expect("a waiter is dropped only by `provide`")
    }

    pub fn provide(&self, answer: &Answer) {
        for waiter in self.waiters.lock().expect("no holder panics").drain(..) {
            _ = waiter.send(answer.clone());
        }
    }
}
