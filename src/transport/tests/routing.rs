use super::simulation::*;
use crate::transport::FaultKind::{Rejected, Timeout};
use crate::transport::report::Event::{Cluster, Down, Up};
use crate::transport::{Access, Topology};

/// Keys in slots 3300 and 15495.
const LOW: &str = "b";
const HIGH: &str = "a";

/// CLUSTER SLOTS, with the lower and the upper half of the slots on these endpoints.
fn slots(owners: [(&str, u16); 2]) -> Act {
    let ranges = owners.iter().zip([0, 8192]).map(|((host, port), first)| {
        let (last, length) = (first + 8191, host.len());
        format!("*3\r\n:{first}\r\n:{last}\r\n*2\r\n${length}\r\n{host}\r\n:{port}\r\n")
    });
    Act::Reply(format!("*2\r\n{}", String::from_iter(ranges)))
}

/// A node that reports these slot owners, and gives every script call `answer`. `None` freezes it.
fn node(rig: &Rig, port: u16, [low, high]: [u16; 2], answer: Option<&'static str>) {
    rig.net.serve(port, move |line| match line {
        "CLUSTER SLOTS" => Some(slots([("", low), ("", high)])),
        "PING" | "ASKING" if answer.is_some() => None,
        _ => Some(answer.map_or(Act::Freeze, reply)),
    });
}

async fn cluster() -> Rig {
    let mut rig = Rig::new(target(Topology::Cluster, "127.0.0.1", &[1]));
    node(&rig, 1, [1, 2], Some(":1"));
    node(&rig, 2, [1, 2], Some(":2"));
    rig.pass(1000).await;
    rig
}

fn array(words: &[&str]) -> String {
    String::from_utf8(pack(words)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn each_command_of_a_batch_goes_to_its_slot_s_owner() {
    let mut rig = cluster().await;
    let batch = rig.send(&[HIGH, LOW, "x{a}", "{b}x"]);
    rig.pass(1).await;
    let texts = [0, 1, 2, 3].map(|index| &rig.ended[&(batch, index)].text);
    assert_eq!(texts, [":2", ":1", ":2", ":1"]);
}

#[tokio::test(start_paused = true)]
async fn moved_changes_the_map_and_makes_a_single_address_a_cluster() {
    let mut rig = Rig::single();
    node(&rig, 1, [1, 2], Some("-MOVED 15495 :2"));
    node(&rig, 2, [1, 2], Some(":2"));
    for key in [HIGH, HIGH, "d"] {
        assert_eq!(rig.call(key).await.text, ":2");
    }
    assert_eq!(rig.net.received(1, "EVAL").len(), 1);
    assert_eq!(rig.events, [Up, Cluster]);
}

#[tokio::test(start_paused = true)]
async fn ask_is_followed_once_and_leaves_the_map() {
    let mut rig = cluster().await;
    node(&rig, 1, [1, 2], Some("-ASK 3300 127.0.0.1:2"));
    for _ in 0..2 {
        assert_eq!(rig.call(LOW).await.text, ":2");
    }
    assert_eq!(rig.net.received(1, "EVAL").len(), 2);
    assert_eq!(
        rig.net.received(2, "")[1..],
        ["ASKING", "EVALSHA f 1 b"].repeat(2)
    );
}

#[tokio::test(start_paused = true)]
async fn redirects_in_a_circle_end_as_a_reply() {
    let mut rig = cluster().await;
    node(&rig, 1, [1, 2], Some("-MOVED 3300 :2"));
    node(&rig, 2, [1, 2], Some("-MOVED 3300 :1"));
    assert!(rig.call(LOW).await.text.starts_with("-MOVED"));
}

#[tokio::test(start_paused = true)]
async fn a_frozen_shard_fails_only_its_own_commands_until_it_is_replaced() {
    let mut rig = cluster().await;
    rig.net.serve(1, |_| Some(Act::Freeze));
    assert_eq!(rig.call(LOW).await.fault, Some((Timeout, true)));
    assert_eq!(rig.call(HIGH).await.text, ":2");
    node(&rig, 2, [3, 2], Some(":2"));
    node(&rig, 3, [3, 2], Some(":3"));
    rig.pass(400).await;
    assert_eq!(rig.call(LOW).await.text, ":3");
    assert_eq!(rig.events, [Up, Down, Up]);
    let dials = rig.net.state().dials.len();
    rig.pass(60_000).await;
    assert_eq!(rig.net.state().dials.len(), dials);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_left_is_replaced_though_it_is_the_only_one_given() {
    let mut rig = cluster().await;
    rig.net.serve(1, |line| match line {
        "CLUSTER SLOTS" => Some(reply("*0")),
        _ => Some(reply("-CLUSTERDOWN Hash slot not served")),
    });
    node(&rig, 2, [2, 2], Some(":2"));
    assert!(rig.call(LOW).await.text.starts_with("-CLUSTERDOWN"));
    rig.pass(100).await;
    assert_eq!(rig.call(LOW).await.text, ":2");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_endpoint_is_not_taken_for_the_same_host() {
    let mut rig = Rig::new(target(Topology::Cluster, "127.0.0.1", &[1]));
    rig.net.serve(1, |line| {
        (line == "CLUSTER SLOTS").then(|| slots([("", 1), ("?", 2)]))
    });
    assert_eq!(rig.call(HIGH).await.fault, Some((Rejected, false)));
    assert_eq!(rig.call(LOW).await.text, "+OK");
    assert!(rig.net.state().dials.iter().all(|(_, port)| *port == 1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_seed_does_not_hide_another_s_refusal() {
    let mut rig = Rig::new(target(Topology::Cluster, "127.0.0.1", &[1, 2, 3]));
    rig.net.serve(2, |_| Some(reply("-NOAUTH")));
    assert_eq!(rig.call(LOW).await.text, "Redis at 127.0.0.1:2: NOAUTH");
}

/// A Sentinel on port 9 that names `primary`, and treats a subscription like this.
fn sentinel(rig: &Rig, primary: &'static str, on_subscribe: fn() -> Act) {
    rig.net.serve(9, move |line| {
        Some(match line {
            "SENTINEL get-master-addr-by-name main" => Act::Reply(array(&["127.0.0.1", primary])),
            "SENTINEL sentinels main" => reply("-NOPERM"),
            _ => on_subscribe(),
        })
    });
}

fn under_sentinel(roles: [&'static str; 2]) -> Rig {
    let (primary, access) = ("main".into(), Access::default());
    let rig = Rig::new(target(
        Topology::Sentinel { primary, access },
        "127.0.0.1",
        &[9],
    ));
    for (port, role) in (1..).zip(roles) {
        rig.net.serve(port, move |line| match line {
            "ROLE" => Some(Act::Reply(array(&[role]))),
            _ => Some(reply(&format!(":{port}"))),
        });
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn an_announcement_is_followed_at_once_if_it_is_about_our_primary() {
    let mut rig = under_sentinel(["master", "master"]);
    sentinel(&rig, "1", || {
        let confirmations = "*3\r\n$9\r\nsubscribe\r\n$1\r\n+\r\n:1\r\n".repeat(2);
        let messages = [
            ["message", "+switch-master", "main 127.0.0.1 1 127.0.0.1 2"],
            ["message", "+switch-master", "other 127.0.0.1 2 127.0.0.1 1"],
        ];
        Act::ReplyAfter(
            1000,
            confirmations + &messages.map(|it| array(&it)).concat(),
        )
    });
    assert_eq!(rig.call("a").await.text, ":1");
    rig.pass(1001).await;
    assert_eq!(rig.call("a").await.text, ":2");
    assert_eq!(rig.events, [Up]);
}

#[tokio::test(start_paused = true)]
async fn where_subscribing_is_forbidden_a_busy_client_asks() {
    let mut rig = under_sentinel(["master", "master"]);
    sentinel(&rig, "1", || reply("-NOPERM"));
    assert_eq!(rig.call("a").await.text, ":1");
    sentinel(&rig, "2", || reply("-NOPERM"));
    rig.pass(2001).await;
    rig.call("a").await;
    assert_eq!(rig.call("a").await.text, ":2");
    assert_eq!(rig.net.received(9, "SUBSCRIBE").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_a_stale_sentinel_names_gets_no_command() {
    let mut rig = under_sentinel(["slave", "master"]);
    sentinel(&rig, "1", || reply("-NOPERM"));
    assert!(rig.call("a").await.text.contains("ROLE"));
    sentinel(&rig, "2", || reply("-NOPERM"));
    rig.pass(300).await;
    assert_eq!(rig.call("a").await.text, ":2");
    assert!(rig.net.received(1, "EVAL").is_empty());
}
