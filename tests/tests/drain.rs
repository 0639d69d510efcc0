//! SIGTERM.

use claw_protocol::{capability::SESSION_SCOPED_EVENTS, client::Closed};
use claw_tests::{model::Answer, *};
use serde_json::json;

on_both!(own: a_draining_pod_lets_its_run_finish_and_then_says_goodbye);

async fn a_draining_pod_lets_its_run_finish_and_then_says_goodbye(plan: Plan) {
    let (mut gateway, key) = (plan.start().await, new_session());
    let [first] = gateway.clients().await;
    let run = first.hang(&key).await;
    let holder = gateway.take_holder(&run);
    let client = holder.connect().await;
    holder.signal(Signal::SIGTERM);
    holder.probe_becomes("/readyz", 503).await;
    assert_eq!(holder.probe("/healthz").await, 200);
    assert_has!(client.history(&key).await, {"inFlightRun": {"runId": run.id}});

    run.release();
    client.ends(&run, "final", "partial rest").await;
    client.event("shutdown", json!({})).await;
    assert!(matches!(
        client.closed().await,
        Closed::ByGateway { code: 1012, .. }
    ));
    assert!(holder.exit_status().await.success());
    assert_eq!(run.requests().len(), 1);
}

#[tokio::test]
async fn a_draining_pod_takes_no_new_runs() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let [first] = gateway.clients().await;
    let run = first.hang(&key).await;
    let holder = gateway.take_holder(&run);
    let ([elsewhere], client) = (gateway.clients().await, holder.connect().await);
    let queued = client.start(Run::answering(&key, "moved")).await;
    holder.signal(Signal::SIGTERM);
    gateway.settled().await;

    for _ in 0..10 {
        let new = client.turn(&new_session(), "served").await;
        assert_ne!(new.request(0).await.caller, holder.name);
    }
    run.release();
    elsewhere.ends(&queued, "final", "moved").await;
    assert_ne!(queued.request(0).await.caller, holder.name);
}

#[tokio::test]
async fn a_run_that_outlasts_the_grace_period_is_handed_back_and_spends_no_resume() {
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DRAIN_SECONDS", "1");
    let (mut gateway, key) = (plan.start().await, new_session());
    let mut answers = vec![Answer::hanging(); 3];
    answers.push(Answer::stream().delta("fourth attempt").hold().finish());
    let [first] = gateway.clients().await;
    let run = first.start(Run::new(&key, answers)).await;
    for attempt in 0..3 {
        run.request(attempt).await;
        let holder = gateway.take_holder(&run);
        gateway.add_pod().ready().await;
        holder.signal(Signal::SIGTERM);
        assert!(holder.exit_status().await.success());
        run.disconnected(attempt).await;
    }
    run.request(3).await;
    let [client] = gateway.clients().await;
    run.release();
    client.ends(&run, "final", "fourth attempt").await;
    assert_eq!(
        texts(&client.idle(&key).await),
        [&run.cue, "fourth attempt"]
    );
}

#[tokio::test]
async fn a_single_process_resumes_after_a_restart_what_it_handed_back() {
    let plan = Plan::new(Shape::Single).variable("CLAW_DRAIN_SECONDS", "0");
    let mut gateway = plan.start().await;
    let [client] = gateway.clients().await;
    let run = client
        .start(Run::new(
            "main",
            [Answer::hanging(), Answer::text("resumed")],
        ))
        .await;
    client.sees(&run, "partial").await;
    gateway.pods[0].signal(Signal::SIGTERM);
    assert!(gateway.pods[0].exit_status().await.success());

    gateway.restart().await;
    let [client] = gateway.clients().await;
    assert_eq!(texts(&client.idle("main").await), [&run.cue, "resumed"]);
}

/// Text for a follower who came late makes the pod read the database. The ending must not wait for that.
#[tokio::test]
async fn a_late_follower_gets_its_ending_from_a_draining_pod_whose_database_is_slow() {
    let postgres = claw_tests::postgres::Postgres::running().await;
    let relay = Relay::to(&postgres.address()).await;
    let url = format!("postgres://claw@{}/postgres", relay.address());
    let gateway = Plan::new(Shape::Single)
        .variable("CLAW_DATABASE_URL", &url)
        .start()
        .await;
    let pod = &gateway.pods[0];
    // The starter follows nothing, so the pod has no record of the session when the follower comes.
    let url = pod.url();
    let starter = Client::connect(&url, |it| it.caps = vec![SESSION_SCOPED_EVENTS]);
    let run = starter.await.unwrap().start(Run::hanging("main")).await;
    run.request(0).await;
    let client = pod.connect().await;
    pod.signal(Signal::SIGTERM);
    pod.probe_becomes("/readyz", 503).await;
    relay.add_round_trip(std::time::Duration::from_millis(600));
    run.release();
    client.closed().await;
    let endings = client.events("chat", json!({"runId": run.id, "state": "final"}));
    assert_eq!(endings.len(), 1);
}
