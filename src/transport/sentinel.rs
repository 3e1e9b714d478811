//! Asks Sentinels for the primary, and listens for failover announcements.

use super::connection::{Connection, ConnectionError};
use super::connector::{Connector, Progress};
use super::discovery::SlotMap;
use super::fault::Fault;
use super::resp::convert;
use super::target::{Access, Address, Topology};
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::StreamExt;
use redis::aio::PubSub;
use redis::{Msg, RedisConnectionInfo, RedisResult, cmd};
use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep;

/// `+promoted-slave` names the new primary first. `+switch-master` comes only after every replica
/// has followed it.
const CHANNELS: &[&str] = &["+switch-master", "+promoted-slave"];
const RETRY_AFTER_LOSS: Duration = Duration::from_secs(1);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(60);

pub async fn query_primary(
    connector: &Connector,
    at: &Address,
    access: &Access,
    primary: &str,
    progress: &Progress,
) -> Result<SlotMap, Fault> {
    let commands = ["get-master-addr-by-name", "sentinels"]
        .map(|name| cmd("SENTINEL").arg(name).arg(primary).take());
    let read = async |mut connection: Connection| {
        let named = convert::<(String, u16)>(&connection.reply().await?);
        match connection.reply().await {
            // An ACL may withhold the list of Sentinels.
            Err(ConnectionError::Refused(_)) => Ok((named, None)),
            others => Ok((named, convert::<Vec<HashMap<String, String>>>(&others?))),
        }
    };
    let (named, others) = connector
        .query(at, access, &commands, progress, read)
        .await?;
    let Some((host, port)) = named else {
        let cause = format!("the Sentinel knows no primary named {primary:?}");
        return Err(Fault::rejected(at, cause));
    };
    let address = |fields: &HashMap<String, String>| {
        Some(at.announced(fields.get("ip")?, fields.get("port")?.parse().ok()?))
    };
    let mut map = SlotMap::single(at.clone(), at.announced(&host, port));
    map.peers = others.map(|it| it.iter().filter_map(address).collect());
    Ok(map)
}

/// A subscription to each known Sentinel, since any of them may lead a failover.
pub struct Subscriptions {
    listeners: Vec<(Address, BoxFuture<'static, ()>)>,
    sender: UnboundedSender<SlotMap>,
    announcements: UnboundedReceiver<SlotMap>,
}

impl Subscriptions {
    pub fn new() -> Self {
        let (sender, announcements) = unbounded_channel();
        Self {
            listeners: Vec::new(),
            sender,
            announcements,
        }
    }

    pub fn subscribe_to(&mut self, sentinels: &[Address], connector: &Arc<Connector>) {
        self.listeners.retain(|(at, _)| sentinels.contains(at));
        for at in sentinels {
            if !self.listeners.iter().any(|(known, _)| known == at) {
                let listener = listen(connector.clone(), at.clone(), self.sender.clone());
                self.listeners.push((at.clone(), listener.boxed()));
            }
        }
    }

    pub fn poll(&mut self, cx: &mut Context) -> Option<SlotMap> {
        self.listeners
            .retain_mut(|(_, listener)| listener.poll_unpin(cx).is_pending());
        match self.announcements.poll_recv(cx) {
            Poll::Ready(map) => map,
            Poll::Pending => None,
        }
    }
}

async fn listen(connector: Arc<Connector>, at: Address, announcements: UnboundedSender<SlotMap>) {
    let Topology::Sentinel { primary, access } = &connector.target.topology else {
        return;
    };
    let progress = Progress::default();
    let read = async |connection| Ok(subscribe(connection).await);
    loop {
        match connector.query(&at, access, &[], &progress, read).await {
            Ok(Ok(mut subscription)) => {
                while let Some(message) = subscription.on_message().next().await {
                    if let Some(address) = announced_primary(&message, &at, primary) {
                        _ = announcements.send(SlotMap::single(at.clone(), address));
                    }
                }
            }
            Ok(Err(error)) if error.code().is_some() => {
                sleep(RETRY_AFTER_REFUSAL).await;
                continue;
            }
            _ => {}
        }
        sleep(RETRY_AFTER_LOSS).await;
    }
}

/// Hands a socket that is already logged in to the `redis` crate.
async fn subscribe(connection: Connection) -> RedisResult<PubSub> {
    // By default it would send CLIENT SETINFO, which a minimal ACL forbids.
    let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
    let mut subscription = PubSub::new(&settings, connection.into_socket()).await?;
    subscription.subscribe(CHANNELS).await?;
    Ok(subscription)
}

fn announced_primary(message: &Msg, source: &Address, primary: &str) -> Option<Address> {
    let text: String = message.get_payload().ok()?;
    let words: Vec<_> = text.split(' ').collect();
    match (message.get_channel_name(), &words[..]) {
        ("+switch-master", &[name, _, _, host, port])
        | ("+promoted-slave", &[_, _, host, port, "@", name, ..])
            if name == primary =>
        {
            Some(source.announced(host, port.parse().ok()?))
        }
        _ => None,
    }
}
