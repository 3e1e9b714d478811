use super::simulation::*;
use crate::transport::FaultKind::{Overdue, Rejected, Timeout, Unreachable};
use crate::transport::pipeline::MAX_CHUNKS;
use crate::transport::report::Event::{Connected, Disconnected, Down, LoginWanted, Up};
use crate::transport::{Login, Request, Topology};
use tokio::time::Instant;

/// A server that answers PING as usual, and each script call with `act`.
fn on_scripts(act: impl Fn() -> Act + Send + Sync + 'static) -> Rig {
    let rig = Rig::single();
    rig.net
        .serve(1, move |line| line.starts_with("EVAL").then(&act));
    rig
}

fn pauses(rig: &Rig) -> Vec<u128> {
    let state = rig.net.state();
    let pairs = state.dials.windows(2);
    pairs.map(|it| (it[1].0 - it[0].0).as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn silence_fails_everything_at_the_timeout_and_only_max_chunks_were_sent() {
    let mut rig = on_scripts(|| Act::Freeze);
    let start = Instant::now();
    for _ in 0..100 {
        rig.send(&["a", "b"]);
    }
    rig.pass(TIMEOUT_MS - 1).await;
    assert!(rig.ended.is_empty());
    rig.pass(100).await;
    assert_eq!(rig.count(Some((Timeout, true))), 2 * MAX_CHUNKS);
    assert_eq!(rig.count(Some((Timeout, false))), 200 - 2 * MAX_CHUNKS);
    assert!(
        rig.ended
            .values()
            .all(|it| it.at - start < ms(TIMEOUT_MS + 5))
    );
    assert_eq!(
        rig.ended[&(1, 0)].text,
        "Redis at 127.0.0.1:1: no answer within 500 ms"
    );
    assert_eq!(rig.net.received(1, "EVAL").len(), 2 * MAX_CHUNKS);
}

#[tokio::test(start_paused = true)]
async fn while_a_server_is_down_commands_fail_at_once_and_it_recovers_unprompted() {
    let mut rig = Rig::single();
    rig.net.serve(1, |_| Some(Act::Freeze));
    assert_eq!(rig.call("a").await.fault, Some((Timeout, false)));
    let start = Instant::now();
    assert_eq!(rig.call("b").await.at, start);
    rig.net.serve(1, |_| None);
    rig.pass(2000).await;
    assert_eq!(rig.events, [Down, Up]);
    assert!(rig.net.received(1, "EVAL").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_the_server_works_through_is_no_outage() {
    let mut rig = on_scripts(|| Act::ReplyAfter(TIMEOUT_MS - 10, "+OK\r\n".into()));
    for _ in 0..100 {
        rig.send(&["a"]);
    }
    rig.pass(100 * TIMEOUT_MS).await;
    assert_eq!((rig.count(None), &rig.events[..]), (100, &[Up][..]));
}

#[tokio::test(start_paused = true)]
async fn an_overdue_command_is_never_sent_and_is_no_outage() {
    let mut rig = on_scripts(|| Act::ReplyAfter(400, "+OK\r\n".into()));
    let start = Instant::now();
    for _ in 0..MAX_CHUNKS {
        rig.send_within(&["sent"], Some(100));
    }
    rig.send(&["patient"]);
    let hasty = rig.send_within(&["hasty"], Some(100));
    rig.pass(20_000).await;
    assert_eq!(rig.ended[&(hasty, 0)].fault, Some((Overdue, false)));
    assert!(rig.ended[&(hasty, 0)].at - start < ms(130));
    assert!(rig.net.received(1, "EVALSHA f 1 hasty").is_empty());
    assert_eq!(
        (rig.count(None), &rig.events[..]),
        (MAX_CHUNKS + 1, &[Up][..])
    );
}

#[tokio::test(start_paused = true)]
async fn lone_commands_that_had_to_wait_share_a_chunk() {
    let mut rig = Rig::single();
    rig.net
        .serve(1, |line| line.ends_with("stuck").then_some(Act::Freeze));
    rig.send(&["first"]);
    for _ in 0..1000 {
        rig.send(&["stuck"]);
    }
    rig.pass(100).await;
    let sent = rig.net.received(1, "EVAL").len();
    assert!(
        (MAX_CHUNKS + 50..MAX_CHUNKS + 128).contains(&sent),
        "{sent}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_whose_reply_is_lost_is_not_repeated_and_unsent_ones_go_on() {
    let mut rig = Rig::single();
    rig.net
        .serve(1, |line| line.ends_with("lost").then_some(Act::HangUp));
    rig.send(&["lost"]);
    for _ in 0..MAX_CHUNKS + 9 {
        rig.send(&["a"]);
    }
    rig.pass(100).await;
    assert_eq!(
        (rig.count(Some((Unreachable, true))), rig.count(None)),
        (MAX_CHUNKS, 10)
    );
    assert_eq!(rig.net.received(1, "EVALSHA f 1 lost").len(), 1);
    assert_eq!(rig.events.last(), Some(&Up));
}

#[tokio::test(start_paused = true)]
async fn an_idle_close_is_no_outage() {
    let mut rig = on_scripts(|| Act::ReplyAndHangUp("+OK\r\n".into()));
    for round in 1..5 {
        assert_eq!(rig.call("a").await.text, "+OK");
        rig.pass(60_000).await;
        assert_eq!(rig.net.state().dials.len(), round);
    }
    assert_eq!(rig.events, [Up]);
}

#[tokio::test(start_paused = true)]
async fn reopening_tries_once_and_its_failure_is_no_outage() {
    let mut rig = on_scripts(|| Act::ReplyAndHangUp("+OK\r\n".into()));
    rig.call("a").await;
    rig.net.stop(1);
    rig.driver.accept(Request::Reopen);
    rig.pass(60_000).await;
    assert_eq!(rig.net.state().dials.len(), 2);
    assert_eq!(rig.sockets, [Connected, Disconnected, Disconnected]);

    rig.net.serve(1, |_| None);
    rig.driver.accept(Request::Reopen);
    rig.pass(1).await;
    assert_eq!(rig.sockets[3..], [Connected]);
    assert_eq!(rig.events, [Up]);
}

#[tokio::test(start_paused = true)]
async fn pauses_between_attempts_grow_and_level_off() {
    let mut rig = Rig::single();
    assert_eq!(rig.call("a").await.fault, Some((Unreachable, false)));
    rig.pass(1300).await;
    assert_eq!(pauses(&rig), [25, 50, 100, 200, 400, 400]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_answers_and_is_disconnected_each_time_is_not_hammered() {
    let mut rig = on_scripts(|| reply("-READONLY"));
    let end = Instant::now() + ms(1300);
    while Instant::now() < end {
        if rig.call("a").await.fault.is_none() {
            let (server, cause) = ("127.0.0.1:1".into(), "READONLY".into());
            rig.driver.accept(Request::Reconnect { server, cause });
            assert_eq!(rig.call("a").await.text, "Redis at 127.0.0.1:1: READONLY");
        }
    }
    assert_eq!(pauses(&rig).len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_reply_out_of_step_drops_the_connection() {
    for (bytes, fault) in [
        ("+OK\r\n+OK\r\n", None),
        ("+OK\r\n$5\r\nab", None),
        ("?what\r\n", Some((Rejected, true))),
        ("$1\r\nlonger\r\n", Some((Rejected, true))),
        ("$999\r\nshorter\r\n", Some((Timeout, true))),
    ] {
        let mut rig = on_scripts(move || Act::Reply(bytes.into()));
        assert_eq!(rig.call("a").await.fault, fault, "{bytes}");
        rig.net.serve(1, |_| Some(reply("+fresh")));
        rig.pass(100).await;
        assert_eq!(rig.call("b").await.text, "+fresh");
        assert_eq!(rig.net.state().dials.len(), 2);
        assert!(rig.events.ends_with(&[Down, Up]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_look_up_is_named_and_goes_on_in_the_background() {
    let mut rig = Rig::new(target(Topology::Single, "redis.test", &[1]));
    rig.net.serve(1, |_| None);
    rig.net.state().look_up_ms = 5000;
    assert!(rig.call("a").await.text.contains("look-up of its name"));
    rig.pass(5000).await;
    assert_eq!(rig.call("a").await.text, "+OK");
    assert_eq!(rig.net.state().look_ups, 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_login_is_sent_on_the_open_connection_and_an_equal_one_is_not() {
    let mut target = target(Topology::Single, "127.0.0.1", &[1]);
    target.access.asks_for_login = true;
    let mut rig = Rig::new(target);
    rig.net
        .serve(1, |line| (line == "AUTH bad").then(|| reply("-WRONGPASS")));
    rig.pass(1).await;
    for password in ["one", "one", "two", "bad"] {
        let (username, password) = (None, password.into());
        rig.driver
            .accept(Request::Login(Ok(Login { username, password })));
        rig.pass(100).await;
    }
    assert_eq!(
        rig.net.received(1, "AUTH"),
        ["AUTH one", "AUTH two", "AUTH bad"]
    );
    assert_eq!(rig.events, [LoginWanted, Up, Down, LoginWanted]);
}
