//! Asks Sentinels for the primary, and listens for failover announcements.

use super::connection::{Connection, ConnectionError};
use super::connector::{Connector, Progress};
use super::discovery::SlotMap;
use super::fault::Fault;
use super::resp::convert;
use super::target::{Access, Address, Topology};
use futures_util::stream::{BoxStream, StreamExt, unfold};
use redis::aio::{PubSub, PubSubStream};
use redis::{Msg, RedisConnectionInfo, RedisResult, cmd};
use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;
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
    let mut map = SlotMap::single(at, &host, port);
    map.peers = others.map(|it| it.iter().filter_map(address).collect());
    Ok(map)
}

/// The primaries that one Sentinel announces. It subscribes again whenever the connection is lost.
pub fn announcements(connector: Arc<Connector>, at: Address) -> BoxStream<'static, SlotMap> {
    let subscriptions = unfold((connector, at, false), async |(connector, at, is_retry)| {
        let Topology::Sentinel { primary, access } = &connector.target.topology else {
            return None;
        };
        if is_retry {
            sleep(RETRY_AFTER_LOSS).await;
        }
        let messages = subscribe_until_accepted(&connector, &at, access).await;
        let (source, primary) = (at.clone(), primary.clone());
        let maps = messages.filter_map(move |it| ready(announced_map(&it, &source, &primary)));
        Some((maps, (connector, at, true)))
    });
    subscriptions.flatten().boxed()
}

async fn subscribe_until_accepted(
    connector: &Connector,
    at: &Address,
    access: &Access,
) -> PubSubStream {
    let progress = Progress::default();
    let read = async |connection| Ok(subscribe(connection).await);
    loop {
        match connector.query(at, access, &[], &progress, read).await {
            Ok(Ok(subscription)) => return subscription.into_on_message(),
            Ok(Err(error)) if error.code().is_some() => sleep(RETRY_AFTER_REFUSAL).await,
            _ => sleep(RETRY_AFTER_LOSS).await,
        }
    }
}

/// Hands a socket that is already logged in to the `redis` crate.
async fn subscribe(connection: Connection) -> RedisResult<PubSub> {
    // By default it would send CLIENT SETINFO, which a minimal ACL forbids.
    let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
    let mut subscription = PubSub::new(&settings, connection.socket).await?;
    subscription.subscribe(CHANNELS).await?;
    Ok(subscription)
}

fn announced_map(message: &Msg, source: &Address, primary: &str) -> Option<SlotMap> {
    let text: String = message.get_payload().ok()?;
    let words: Vec<_> = text.split(' ').collect();
    match (message.get_channel_name(), &words[..]) {
        ("+switch-master", &[name, _, _, host, port])
        | ("+promoted-slave", &[_, _, host, port, "@", name, ..])
            if name == primary =>
        {
            Some(SlotMap::single(source, host, port.parse().ok()?))
        }
        _ => None,
    }
}
