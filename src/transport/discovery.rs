//! Asks Sentinels or cluster nodes which server holds which keys.

use super::command::SLOTS;
use super::connection::Connection;
use super::connector::{Connector, Progress};
use super::fault::{Fault, FaultKind};
use super::resp::convert;
use super::sentinel;
use super::target::{Address, Topology};
use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::{Value, cmd};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// Servers are asked this far apart, so a frozen one delays the answer only this long.
const STAGGER: Duration = Duration::from_millis(50);

/// Which primary owns which slots, according to `source`.
pub struct SlotMap {
    pub source: Address,
    /// Never empty.
    pub owners: Vec<(RangeInclusive<usize>, Address)>,
    /// Other servers to ask next time, if the source listed any.
    pub peers: Option<Vec<Address>>,
}

impl SlotMap {
    pub fn single(source: &Address, host: &str, port: u16) -> Self {
        Self {
            source: source.clone(),
            owners: vec![(0..=SLOTS - 1, source.announced(host, port))],
            peers: None,
        }
    }
}

/// One entry of CLUSTER SLOTS. The `redis` crate's parser for these is private.
fn slot_range(source: &Address, range: &Value) -> Option<(RangeInclusive<usize>, Address)> {
    let [first, last, primary, ..] = range.as_sequence()? else {
        return None;
    };
    let [endpoint, port, rest @ ..] = primary.as_sequence()? else {
        return None;
    };
    let mut host: String = convert(endpoint).unwrap_or_default();
    // "?" is a node that should go by its host name but has none. Its IP address may follow.
    if host == "?" {
        let metadata = rest.get(1).and_then(convert::<HashMap<String, String>>);
        host = metadata.and_then(|mut it| it.remove("ip")).unwrap_or(host);
    }
    let slots = convert(first)?..=convert::<usize>(last)?.min(SLOTS - 1);
    Some((slots, source.announced(&host, convert(port)?)))
}

async fn query_map(
    connector: &Connector,
    at: &Address,
    progress: &Progress,
) -> Result<SlotMap, Fault> {
    let target = &connector.target;
    if let Topology::Sentinel { primary, access } = &target.topology {
        return sentinel::query_primary(connector, at, access, primary, progress).await;
    }
    let commands = [cmd("CLUSTER").arg("SLOTS").take()];
    let read = async |mut connection: Connection| connection.reply().await;
    let reply = connector
        .query(at, &target.access, &commands, progress, read)
        .await?;
    let ranges = reply.as_sequence().unwrap_or_default().iter();
    let owners: Vec<_> = ranges.filter_map(|it| slot_range(at, it)).collect();
    if owners.is_empty() {
        return Err(Fault::rejected(at, "the cluster has no slots assigned"));
    }
    Ok(SlotMap {
        source: at.clone(),
        peers: Some(owners.iter().map(|(_, at)| at.clone()).collect()),
        owners,
    })
}

/// Returns the first map that a candidate gives. There must be at least one candidate.
pub async fn discover(
    connector: &Connector,
    candidates: &[Address],
    progress: &Progress,
) -> Result<SlotMap, Fault> {
    let query_in_turn = async |(address, turn)| {
        if turn > 0 {
            tokio::time::sleep(STAGGER * turn).await;
        }
        query_map(connector, address, progress).await
    };
    let mut answers = FuturesUnordered::from_iter(candidates.iter().zip(0..).map(query_in_turn));
    let mut faults = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(map) => return Ok(map),
            Err(fault) => faults.push(fault),
        }
    }
    // Prefer a refusal, which says more than a server that is down.
    let refusal = faults.iter().position(|it| it.kind == FaultKind::Rejected);
    Err(faults.swap_remove(refusal.unwrap_or(0)))
}
