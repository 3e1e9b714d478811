//! Asks Sentinels or cluster nodes which server holds which keys.

use super::connection::Connection;
use super::fault::Fault;
use super::target::{Address, Target, Topology};
use futures_util::future::{FutureExt, select_ok};
use redis::{Value, cmd, from_redis_value_ref};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

pub const SLOTS: usize = 16384;
/// The head start that each server gets on the next, so that a frozen one costs little.
const STAGGER: Duration = Duration::from_millis(50);

pub type Owners = Vec<(RangeInclusive<usize>, Address)>;

/// A key's cluster slot, which hashes only the part in braces if there is one.
pub fn slot_of(key: &[u8]) -> usize {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?])
    });
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    usize::from(crc16::State::<crc16::XMODEM>::calculate(hashed)) % SLOTS
}

fn slot_range(asked: &Address, range: &Value) -> Option<(RangeInclusive<usize>, Address)> {
    let [Value::Int(first), Value::Int(last), primary, ..] = range.as_sequence()? else {
        return None;
    };
    let [host, Value::Int(port), ..] = primary.as_sequence()? else {
        return None;
    };
    let host: String = from_redis_value_ref(host).unwrap_or_default();
    let slots = *first as usize..=(*last as usize).min(SLOTS - 1);
    Some((slots, asked.neighbour(&host, *port as u16)))
}

async fn ask(target: &Target, address: &Address) -> Result<Owners, Fault> {
    if let Topology::Sentinel { primary, access } = &target.topology {
        let mut question = cmd("SENTINEL");
        question.arg("get-master-addr-by-name").arg(primary);
        let (_, reply) = Connection::open(address, access, question).await?;
        let (host, port): (String, u16) = from_redis_value_ref(&reply).map_err(|_| {
            Fault::unavailable(
                address,
                format!("the Sentinel knows no primary named {primary:?}"),
            )
        })?;
        return Ok(vec![(0..=SLOTS - 1, address.neighbour(&host, port))]);
    }
    let question = cmd("CLUSTER").arg("SLOTS").take();
    let (_, reply) = Connection::open(address, &target.access, question).await?;
    let ranges = reply.as_sequence().unwrap_or_default().iter();
    let owners: Owners = ranges.filter_map(|it| slot_range(address, it)).collect();
    if owners.is_empty() {
        return Err(Fault::unavailable(
            address,
            "the cluster has no slots assigned",
        ));
    }
    Ok(owners)
}

/// The first answer from `candidates`, which is not empty.
pub async fn discover(target: Arc<Target>, candidates: Vec<Address>) -> Result<Owners, Fault> {
    let target = &target;
    let questions = candidates.iter().zip(0..).map(|(address, turn)| {
        async move {
            if turn > 0 {
                tokio::time::sleep(STAGGER * turn).await;
            }
            ask(target, address).await
        }
        .boxed()
    });
    select_ok(questions).await.map(|(owners, _)| owners)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_follow_the_cluster_specification() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        assert_eq!(slot_of(b"a{user1}b{c}"), slot_of(b"user1"));
        assert_eq!(slot_of(b"foo{{bar}}zap"), slot_of(b"{bar"));
        assert_ne!(slot_of(b"foo{}{bar}"), slot_of(b"bar"));
    }
}
