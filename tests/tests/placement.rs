//! Which pod runs which session.

use claw_protocol::capability::SESSION_SCOPED_EVENTS;
use claw_tests::*;
use futures_util::{StreamExt, stream};

/// Runs a turn in each session, through the pods in turn, and returns who called the model.
async fn holders(gateway: &Deployment, sessions: &[String]) -> Vec<String> {
    let mut clients = Vec::new();
    for pod in &gateway.pods {
        let url = pod.url();
        let client = Client::connect(&url, |it| it.caps = vec![SESSION_SCOPED_EVENTS]);
        clients.push(client.await.unwrap());
    }
    let turn = async |(key, client): (&String, &Client)| {
        let run = client.start(Run::answering(key, "here")).await;
        let caller = run.request(0).await.caller;
        client.idle(key).await;
        caller
    };
    let turns = stream::iter(sessions.iter().zip(clients.iter().cycle()));
    turns.map(turn).buffered(8).collect().await
}

/// Pods' ids are random, so each range spans five standard deviations either way.
#[tokio::test]
async fn sessions_spread_over_three_pods_and_a_fourth_takes_a_quarter() {
    let mut gateway = Plan::new(Shape::Cluster).start().await;
    let sessions: Vec<_> = (0..300).map(|index| format!("session-{index}")).collect();
    let before = holders(&gateway, &sessions).await;
    for pod in &gateway.pods {
        let share = before.iter().filter(|name| **name == pod.name).count();
        assert!((59..=141).contains(&share), "{share} of 300");
    }
    // Other spellings, through other pods.
    let respelt: Vec<_> = sessions[1..31]
        .iter()
        .map(|key| format!("Agent:main:{key}"))
        .collect();
    assert_eq!(holders(&gateway, &respelt).await, before[1..31]);

    let fourth = gateway.add_pod().name.clone();
    gateway.settled().await;
    let after = holders(&gateway, &sessions).await;
    let moved: Vec<_> = before
        .iter()
        .zip(&after)
        .filter(|(old, new)| old != new)
        .collect();
    assert!(moved.iter().all(|(_, new)| **new == fourth));
    assert!((37..=113).contains(&moved.len()), "{} of 300", moved.len());
}

#[tokio::test]
async fn a_new_pod_moves_no_running_run() {
    let mut gateway = Plan::new(Shape::Cluster).start().await;
    let [client] = gateway.clients().await;
    let mut runs = Vec::new();
    for _ in 0..30 {
        runs.push(client.hang(&new_session()).await);
    }
    gateway.add_pod();
    gateway.settled().await;
    for run in &runs {
        run.release();
        client.ends(run, "final", "partial rest").await;
        assert_eq!(run.requests().len(), 1);
    }
}

#[tokio::test]
async fn two_gateways_on_one_nats_keep_apart() {
    let nats = Nats::running().await;
    let start = || {
        Plan::new(Shape::Cluster)
            .variable("CLAW_NATS_URL", &nats.url())
            .start()
    };
    let (ours, theirs) = tokio::join!(start(), start());
    let ([us], [them]) = (ours.clients().await, theirs.clients().await);
    let spared = them.start(Run::hanging("main").keyed("same")).await;
    let stopped = us.start(Run::hanging("main").keyed("same")).await;
    us.sees(&stopped, "partial").await;
    us.abort(&stopped).await;
    us.ends(&stopped, "aborted", "partial").await;
    spared.release();
    them.ends(&spared, "final", "partial rest").await;
}
