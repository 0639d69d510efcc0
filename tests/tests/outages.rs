//! NATS or Postgres goes away under a running cluster.

use claw_tests::{postgres::Postgres, *};
use serde_json::json;

async fn without_nats() -> Deployment {
    let mut gateway = Plan::new(Shape::Cluster).start().await;
    gateway.nats().stop();
    for pod in &gateway.pods {
        pod.metric_becomes("claw_nats_up", 0.0).await;
    }
    gateway
}

#[tokio::test]
async fn without_nats_every_follower_still_gets_endings_and_notes() {
    let (mut gateway, key) = (without_nats().await, new_session());
    let clients = gateway.clients::<3>().await;
    for (pod, client) in gateway.pods.iter().zip(&clients) {
        assert_eq!(pod.probe("/readyz").await, 200);
        client
            .call("sessions.messages.subscribe", json!({"key": key}))
            .await;
    }
    for sender in &clients {
        let run = sender.turn(&key, "slower").await;
        let ids = sender.seed(&key, &["a note"]).await;
        for client in &clients {
            client.ends(&run, "final", "slower").await;
            client
                .event("session.message", json!({"messageId": ids[0]}))
                .await;
        }
    }

    gateway.nats().start().await;
    gateway.settled().await;
    let run = clients[0].hang(&key).await;
    for client in &clients {
        client.sees(&run, "partial").await;
        assert_eq!(
            client
                .events("session.message", json!({"messageSeq": 9}))
                .len(),
            1
        );
    }
}

#[tokio::test]
async fn without_nats_a_sender_gets_its_ending_on_any_pod() {
    let (gateway, key) = (without_nats().await, new_session());
    for sender in &gateway.clients::<3>().await {
        sender.turn(&key, "not subscribed").await;
    }
}

#[tokio::test]
async fn without_nats_a_pod_that_is_behind_sends_on_top_of_the_others_changes() {
    let (gateway, key) = (without_nats().await, new_session());
    let [behind, other] = gateway.clients().await;
    let first = behind.turn(&key, "one").await;
    other.seed(&key, &["a note"]).await;
    let second = behind.turn(&key, "two").await;
    let expected = [&first.cue, "one", "a note", &second.cue, "two"];
    assert_eq!(texts(&behind.idle(&key).await), expected);

    other.call("sessions.reset", json!({"key": key})).await;
    let third = behind.turn(&key, "three").await;
    let prompt = texts(&third.request(0).await.body);
    assert!(prompt.ends_with(std::slice::from_ref(&third.cue)) && !prompt.contains(&second.cue));
}

#[tokio::test]
async fn without_nats_a_commit_that_took_seconds_still_reaches_its_followers() {
    let (gateway, key) = (without_nats().await, new_session());
    let [writer, follower] = gateway.clients().await;
    writer.seed(&key, &["quick"]).await;
    follower
        .call("sessions.messages.subscribe", json!({"key": key}))
        .await;
    let slow_commits = "
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON entries INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()";
    let mut database = gateway.database().await;
    sqlx::raw_sql(slow_commits)
        .execute(&mut database)
        .await
        .unwrap();
    let ids = writer.seed(&key, &["slow"]).await;
    follower
        .event("session.message", json!({"messageId": ids[0]}))
        .await;
}

#[tokio::test]
async fn without_nats_an_abort_still_reaches_the_holder() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let clients = gateway.clients::<3>().await;
    let run = clients[0].hang(&key).await;
    for client in &clients {
        client.sees(&run, "partial").await;
    }
    let _holder = gateway.take_holder(&run);
    gateway.nats().stop();
    let [stopper] = gateway.clients().await;
    assert_has!(stopper.abort(&run).await, {"aborted": true, "runIds": [run.id]});
    run.disconnected(0).await;
    for client in &clients {
        client.ends(&run, "aborted", "partial").await;
    }
    stopper.turn(&key, "next").await;
    assert_eq!(run.requests().len(), 1);
}

#[tokio::test]
async fn without_postgres_requests_are_retryable_and_replies_are_kept() {
    let mut postgres = Postgres::running().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &postgres.url());
    let (gateway, key) = (plan.start().await, new_session());
    let [a, b] = gateway.clients().await;
    let (finishing, lasting) = (a.hang(&key).await, a.hang(&new_session()).await);
    let refused = Run::answering(&key, "later");

    postgres.stop();
    finishing.release();
    for pod in &gateway.pods {
        pod.probe_becomes("/readyz", 503).await;
        pod.metric_becomes("claw_database_up", 0.0).await;
        assert_eq!(pod.probe("/healthz").await, 200);
    }
    let errors = tokio::join!(
        b.refused("chat.send", refused.params.clone()),
        b.refused("chat.history", json!({"sessionKey": key})),
        b.refused("chat.inject", json!({"sessionKey": key, "message": "lost"})),
    );
    for error in <[_; 3]>::from(errors) {
        assert_has!(error, {"code": "UNAVAILABLE", "retryable": true});
    }
    assert!(a.events("chat", json!({"state": "final"})).is_empty());

    postgres.start().await;
    gateway.settled().await;
    b.ends(&finishing, "final", "partial rest").await;
    let accepted = b.start(refused).await;
    b.ends(&accepted, "final", "later").await;
    assert_eq!(
        texts(&b.idle(&key).await),
        [&finishing.cue, "partial rest", &accepted.cue, "later"]
    );

    lasting.release();
    a.ends(&lasting, "final", "partial rest").await;
    assert_eq!(
        (finishing.requests().len(), lasting.requests().len()),
        (1, 1)
    );
    assert_eq!(gateway.metric("claw_takeovers_total").await, 0.0);
}

#[tokio::test]
async fn without_postgres_an_abort_still_stops_the_model() {
    let mut postgres = Postgres::running().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &postgres.url());
    let (mut gateway, key) = (plan.start().await, new_session());
    let [sender] = gateway.clients().await;
    let run = sender.hang(&key).await;
    let _holder = gateway.take_holder(&run);
    let [stopper] = gateway.clients().await;

    postgres.stop();
    let error = stopper
        .refused("chat.abort", json!({"sessionKey": key}))
        .await;
    assert_has!(error, {"code": "UNAVAILABLE", "retryable": true});
    run.disconnected(0).await;

    postgres.start().await;
    sender.ends(&run, "aborted", "partial").await;
    assert_eq!(run.requests().len(), 1);
}

#[tokio::test]
async fn without_nats_a_delete_that_took_very_long_still_reaches_its_followers() {
    let (gateway, key) = (without_nats().await, new_session());
    let [writer, follower] = gateway.clients().await;
    writer.seed(&key, &["a note"]).await;
    follower.call("sessions.subscribe", json!({})).await;
    let slow_deletes = "
        CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(15); RETURN OLD; END';
        CREATE TRIGGER delay BEFORE DELETE ON entries FOR EACH ROW EXECUTE FUNCTION delay()";
    let mut database = gateway.database().await;
    sqlx::raw_sql(slow_deletes)
        .execute(&mut database)
        .await
        .unwrap();
    writer.call("sessions.delete", json!({"key": key})).await;
    follower
        .event("sessions.changed", json!({"reason": "delete"}))
        .await;
}
