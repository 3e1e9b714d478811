//! Asks Sentinels or cluster nodes which server holds which keys.

use super::connection::Connection;
use super::connector::{Connector, Stage};
use super::fault::{Fault, FaultKind};
use super::resp::convert;
use super::sentinel;
use super::target::{Address, Topology};
use crate::slot::SLOTS;
use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::{Value, cmd};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The head start that each server gets on the next, so that a frozen one costs little.
const STAGGER: Duration = Duration::from_millis(50);

/// One server's account of where the keys are.
pub struct Layout {
    pub source: Address,
    /// Never empty.
    pub owners: Vec<(RangeInclusive<usize>, Address)>,
    /// Other servers to ask next time, if the source listed any.
    pub peers: Option<Vec<Address>>,
}

impl Layout {
    pub fn single(source: Address, primary: Address) -> Self {
        Self {
            source,
            owners: vec![(0..=SLOTS - 1, primary)],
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
    Some((slots, source.neighbour(&host, convert(port)?)))
}

async fn ask(connector: &Connector, at: &Address, stage: &Stage) -> Result<Layout, Fault> {
    let target = &connector.target;
    if let Topology::Sentinel { primary, access } = &target.topology {
        return sentinel::ask(connector, at, access, primary, stage).await;
    }
    let commands = [cmd("CLUSTER").arg("SLOTS").take()];
    let read = async |mut connection: Connection| connection.reply().await;
    let reply = connector
        .query(at, &target.access, &commands, stage, read)
        .await?;
    let ranges = reply.as_sequence().unwrap_or_default().iter();
    let owners: Vec<_> = ranges.filter_map(|it| slot_range(at, it)).collect();
    if owners.is_empty() {
        return Err(Fault::rejected(at, "the cluster has no slots assigned"));
    }
    Ok(Layout {
        source: at.clone(),
        peers: Some(owners.iter().map(|(_, at)| at.clone()).collect()),
        owners,
    })
}

/// The first answer from `candidates`, which is not empty.
pub async fn discover(
    connector: &Connector,
    candidates: &[Address],
    stage: &Stage,
) -> Result<Layout, Fault> {
    let ask_in_turn = async |(address, turn)| {
        if turn > 0 {
            tokio::time::sleep(STAGGER * turn).await;
        }
        ask(connector, address, stage).await
    };
    let mut answers = FuturesUnordered::new();
    for candidate in candidates.iter().zip(0..) {
        answers.push(ask_in_turn(candidate));
    }
    let mut faults = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(layout) => return Ok(layout),
            Err(fault) => faults.push(fault),
        }
    }
    // A server that is down must not hide another's reason for refusing.
    let telling = faults.iter().position(|it| it.kind == FaultKind::Rejected);
    Err(faults.swap_remove(telling.unwrap_or(0)))
}
