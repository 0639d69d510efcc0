//! A synchronous standby is promoted while people chat.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use claw_tests::{
    model::{Answer, Script},
    postgres::Postgres,
    *,
};
use futures_util::future::join_all;
use serde_json::json;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug)]
enum OldPrimary {
    Crashes,
    /// As when its machine is lost, which closes no connection.
    FallsSilent,
    /// Its connections stay open, and the URL's one address now leads to the new primary.
    TurnsReadOnly,
}

/// Takes turns until `stop`, and returns the transcript that it was promised.
async fn chat(
    client: &Client,
    session: &str,
    turns: &AtomicUsize,
    stop: &CancellationToken,
) -> Vec<String> {
    let (script, mut promised) = (
        Script::new([Answer::stream().delta("a").pause(20).delta("b").finish()]),
        Vec::new(),
    );
    while !stop.is_cancelled() {
        let message = format!("{} {}", script.cue, promised.len());
        let send = json!({"sessionKey": session, "message": message, "idempotencyKey": message});
        eventually("an acknowledgement", async || {
            let answer = client.request("chat.send", send.clone()).await;
            answer
                .inspect_err(|it| assert!(it.retryable, "{it:?}"))
                .is_ok()
        })
        .await;
        assert_has!(client.ending(&message).await, {"state": "final"});
        promised.extend([message, "ab".to_owned()]);
        turns.fetch_add(1, Ordering::Relaxed);
    }
    promised
}

async fn fail_over(fate: OldPrimary) {
    let mut primary = Postgres::running().await;
    let standby = primary.synchronous_standby().await;
    let relay = Relay::to(&primary.address()).await;
    let url = match fate {
        OldPrimary::TurnsReadOnly => format!("postgres://claw@{}/postgres", relay.address()),
        _ => format!(
            "postgres://claw@{},{}/postgres?target_session_attrs=read-write",
            standby.address(),
            relay.address()
        ),
    };
    let config = json!({"gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann"}]}}});
    let gateway = Plan::new(Shape::Cluster)
        .config(config)
        .variable("CLAW_DATABASE_URL", &url)
        .start()
        .await;
    let clients = gateway.clients_with(["ann"; 6]).await;
    let (turns, stop) = ([const { AtomicUsize::new(0) }; 6], CancellationToken::new());
    let each_takes = async |more| {
        let goals = turns.each_ref().map(|it| it.load(Ordering::Relaxed) + more);
        let is_reached = async || {
            turns
                .iter()
                .zip(goals)
                .all(|(it, goal)| it.load(Ordering::Relaxed) >= goal)
        };
        eventually("further turns", is_reached).await;
    };
    let chatting =
        (0..6).map(async |it| chat(&clients[it], &format!("s{it}"), &turns[it], &stop).await);
    let failing = async {
        each_takes(3).await;
        match fate {
            OldPrimary::Crashes => primary.stop(),
            OldPrimary::FallsSilent => relay.silence(),
            OldPrimary::TurnsReadOnly => primary.set("default_transaction_read_only = on").await,
        }
        standby.execute("SELECT pg_promote()").await;
        if let OldPrimary::TurnsReadOnly = fate {
            relay.open(&standby.address());
        }
        let promoted = Instant::now();
        each_takes(2).await;
        println!(
            "{fate:?}: every session had ended two more turns {:.1?} after the promotion",
            promoted.elapsed()
        );
        stop.cancel();
    };
    let (promised, ()) = tokio::join!(join_all(chatting), failing);
    for (number, promised) in promised.iter().enumerate() {
        assert_eq!(
            texts(&clients[0].idle(&format!("s{number}")).await),
            *promised
        );
    }
}

#[tokio::test]
async fn nothing_is_lost_when_the_primary_crashes() {
    fail_over(OldPrimary::Crashes).await;
}

#[tokio::test]
async fn nothing_is_lost_when_the_primary_falls_silent() {
    fail_over(OldPrimary::FallsSilent).await;
}

#[tokio::test]
async fn pods_leave_a_server_that_has_turned_read_only() {
    fail_over(OldPrimary::TurnsReadOnly).await;
}
