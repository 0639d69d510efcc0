//! Pods that die, freeze or panic while they hold a run.

use std::time::Duration;

use claw_tests::{model::Answer, *};
use serde_json::json;

on_both!(own:
    what_was_acknowledged_survives_the_loss_of_every_pod,
    a_panic_in_one_run_ends_only_that_run,
);

/// Hangs after "partial" on the first attempt, and answers at once on the next.
fn resumable(key: &str) -> Run {
    Run::new(key, [Answer::hanging(), Answer::text("resumed")])
}

/// Long enough for the partial text to be checkpointed, which cannot be seen from outside.
async fn outlast_a_checkpoint() {
    tokio::time::sleep(Duration::from_secs(3)).await;
}

async fn what_was_acknowledged_survives_the_loss_of_every_pod(plan: Plan) {
    let (mut gateway, key) = (plan.start().await, new_session());
    let [client] = gateway.clients().await;
    let finished = client.turn(&key, "kept").await;
    client.seed(&key, &["a note"]).await;
    let running = client.start(resumable(&key)).await;
    client.sees(&running, "partial").await;
    let queued = client.start(Run::answering(&key, "in its turn")).await;

    gateway.restart().await;
    let [client] = gateway.clients().await;
    assert_eq!(
        texts(&client.idle(&key).await),
        [
            &finished.cue,
            "kept",
            "a note",
            &running.cue,
            "resumed",
            &queued.cue,
            "in its turn"
        ]
    );
    assert_has!(client.send(&running).await, {"status": "ok"});
    assert_eq!(
        [&finished, &running, &queued].map(|run| run.requests().len()),
        [1, 2, 1]
    );
}

#[tokio::test]
async fn a_dead_pods_run_resumes_elsewhere_and_a_new_message_waits_for_it() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let clients = gateway.clients::<3>().await;
    let run = clients[0].start(resumable(&key)).await;
    for client in &clients {
        client.sees(&run, "partial").await;
    }
    let holder = gateway.take_holder(&run);
    holder.kill().await;
    let [sender] = gateway.clients().await;
    let next = sender.start(Run::answering(&key, "next")).await;
    sender.ends(&next, "final", "next").await;

    let mut survivors = 0;
    for client in &clients {
        tokio::select! {
            _ = client.closed() => continue,
            _ = client.ends(&run, "final", "resumed") => survivors += 1,
        }
        assert_eq!(client.streamed(&run), "resumed");
        let events = client.events("chat", json!({"runId": run.id}));
        assert!(events.iter().map(|event| event["seq"].as_u64()).is_sorted());
    }
    assert_eq!(survivors, 2);
    assert_eq!(
        texts(&sender.idle(&key).await),
        [&run.cue, "resumed", &next.cue, "next"]
    );
    assert_eq!(run.request(1).await.body, run.request(0).await.body);
    assert_eq!(gateway.metric("claw_takeovers_total").await, 1.0);
}

#[tokio::test]
async fn a_run_aborted_as_its_pod_dies_ends_aborted_and_frees_the_session() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let [first] = gateway.clients().await;
    let run = first.hang(&key).await;
    outlast_a_checkpoint().await;
    let holder = gateway.take_holder(&run);
    let [client] = gateway.clients().await;
    holder.signal(Signal::SIGSTOP);
    assert_has!(client.abort(&run).await, {"aborted": true});
    holder.kill().await;

    let next = client.start(Run::answering(&key, "next")).await;
    client.ends(&run, "aborted", "partial").await;
    client.ends(&next, "final", "next").await;
    assert_eq!(run.requests().len(), 1);
    let expected = [run.cue.clone(), "partial".into(), next.cue.clone()];
    assert!(texts(&next.request(0).await.body).ends_with(&expected));
}

#[tokio::test]
async fn a_pod_frozen_past_its_lease_can_no_longer_write() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let [first] = gateway.clients().await;
    let second_attempt = Answer::stream().delta("resumed").hold().hold().finish();
    let run = first
        .start(Run::new(&key, [Answer::hanging(), second_attempt]))
        .await;
    first.sees(&run, "partial").await;
    let frozen = gateway.take_holder(&run);
    let ([client], behind_frozen) = (gateway.clients().await, frozen.connect().await);
    frozen.signal(Signal::SIGSTOP);
    client.sees(&run, "resumed").await;

    // The frozen pod wakes to a whole reply, while the run is still open on its new holder.
    run.release();
    frozen.signal(Signal::SIGCONT);
    frozen.metric_becomes("claw_runs_active", 0.0).await;
    assert_has!(client.history(&key).await, {"totalMessages": 1, "inFlightRun": {"text": "resumed"}});
    run.release();
    for client in [&client, &behind_frozen] {
        client.ends(&run, "final", "resumed").await;
    }
    assert_eq!(client.streamed(&run), "resumed");

    gateway.pods.push(frozen);
    gateway.settled().await;
    let next = behind_frozen.turn(&key, "next").await;
    assert_eq!(
        texts(&client.idle(&key).await),
        [&run.cue, "resumed", &next.cue, "next"]
    );
}

#[tokio::test]
async fn a_run_resumes_twice_and_then_ends_with_its_text_kept() {
    let (mut gateway, key) = (Plan::new(Shape::Single).start().await, new_session());
    let [client] = gateway.clients().await;
    let run = client.hang(&key).await;
    for attempt in 0..3 {
        run.request(attempt).await;
        if attempt == 2 {
            outlast_a_checkpoint().await;
        }
        gateway.restart().await;
    }
    let [client] = gateway.clients().await;
    assert_has!(client.idle(&key).await["messages"], [
        {"content": run.cue},
        {"content": [{"text": "partial"}], "stopReason": "error"},
    ]);
    assert_eq!(run.requests().len(), 3);
    client.turn(&key, "the session is free").await;
}

async fn a_panic_in_one_run_ends_only_that_run(plan: Plan) {
    if !cfg!(debug_assertions) {
        return eprintln!("skipped: only a debug build can be made to panic");
    }
    let gateway = plan
        .variable("CLAW_TEST_PANIC_ON", "panic now")
        .start()
        .await;
    let ([a, b], key) = (gateway.clients().await, new_session());
    let bystander = a.hang(&new_session()).await;
    let doomed = a
        .start(Run::answering(&key, "").with("message", "panic now"))
        .await;
    let next = b.start(Run::answering(&key, "next")).await;
    assert_has!(b.ending(&doomed.id).await, {"state": "error"});
    b.ends(&next, "final", "next").await;
    bystander.release();
    a.ends(&bystander, "final", "partial rest").await;
}

#[tokio::test]
async fn a_silent_run_with_a_note_after_it_ends_when_it_is_aborted_and_its_pod_dies() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let [first] = gateway.clients().await;
    let run = first
        .start(Run::new(&key, [Answer::stream().hold().finish()]))
        .await;
    run.request(0).await;
    first.seed(&key, &["a note"]).await;
    let holder = gateway.take_holder(&run);
    let [client] = gateway.clients().await;

    holder.signal(Signal::SIGSTOP);
    assert_has!(client.abort(&run).await, {"aborted": true});
    holder.kill().await;
    assert_has!(client.ending(&run.id).await, {"state": "aborted"});
    assert_eq!(texts(&client.idle(&key).await), [&run.cue, "a note"]);
}
