//! Runs whose pod goes away, with a pod of the other release left.

use super::*;

/// Stops the pod of each release in mid-run, and checks that the other release finishes its work.
async fn hand_over_both_ways(signal: Signal, takeovers: f64) {
    for (from, to) in BOTH_WAYS {
        let plan = Plan::new(Shape::Cluster).variable("CLAW_DRAIN_SECONDS", "1");
        let mut gateway = start(plan, &[from, to]).await;
        let key = from.session(&gateway, TOKEN).await;
        let (sender, survivor) = (
            from.connect(&gateway, TOKEN).await,
            to.connect(&gateway, TOKEN).await,
        );
        let call = Answer::stream().call("call", "missing", "{}").finish();
        let answers = [call, Answer::hanging(), Answer::text("resumed")];
        let run = sender.start(Run::new(&key, answers)).await;
        survivor.sees(&run, "partial").await;
        let queued = sender.start(Run::answering(&key, "in its turn")).await;

        let holder = gateway.take_holder(&run);
        assert!(from.runs_on(&holder.name));
        holder.signal(signal);
        assert_eq!(
            holder.exit_status().await.success(),
            signal == Signal::SIGTERM
        );
        survivor.ends(&run, "final", "resumed").await;
        survivor.ends(&queued, "final", "in its turn").await;
        assert_has!(survivor.idle(&key).await["messages"], [
            {}, {}, {"content": run.cue}, {"role": "assistant"}, {"role": "toolResult"},
            {"content": [{"text": "resumed"}]}, {"content": queued.cue}, {"content": [{"text": "in its turn"}]},
        ]);
        assert_eq!([&run, &queued].map(|run| run.requests().len()), [3, 1]);
        assert_eq!(gateway.metric("claw_takeovers_total").await, takeovers);
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn each_release_takes_over_from_a_killed_pod_of_the_other() {
    hand_over_both_ways(Signal::SIGKILL, 1.0).await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn each_release_resumes_what_a_draining_pod_of_the_other_hands_back() {
    hand_over_both_ways(Signal::SIGTERM, 0.0).await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn an_old_pod_leaves_a_waiting_run_alone_and_can_abort_it() {
    let plan = Plan::new(Shape::Cluster).config(json!({"tools": {"alsoAllow": ["exec"]}}));
    let mut gateway = start(plan, &[New]).await;
    let new = New.connect(&gateway, TOKEN).await;
    new.call(
        "exec.approvals.set",
        json!({"file": {"version": 1, "defaults": {"ask": "always"}}}),
    )
    .await;
    let ask = async |key| {
        let run = start_calls(&new, key, &[exec("echo hi")]).await;
        let id = new
            .event(
                "exec.approval.requested",
                json!({"request": {"runId": run.id}}),
            )
            .await["id"]
            .take();
        (run, id)
    };
    let ((kept, id), (aborted, _), (reset, _)) =
        (ask("kept").await, ask("aborted").await, ask("reset").await);
    let orphan = new
        .start(Run::new(
            "orphan",
            [Answer::hanging(), Answer::text("resumed")],
        ))
        .await;
    new.sees(&orphan, "partial").await;
    Old.add_pod(&mut gateway).await;
    let old = Old.connect(&gateway, TOKEN).await;
    gateway.pods.remove(New.pod_index(&gateway)).kill().await;
    // Once it has taken this run over, its sweep has passed the waiting ones.
    old.ends(&orphan, "final", "resumed").await;
    let next = old
        .start(Run::answering("kept", "next").with("queueMode", "followup"))
        .await;
    assert_has!(old.history("kept").await, {"inFlightRun": {"runId": kept.id}, "pendingInputs": {"total": 1}});
    assert_has!(old.abort(&aborted).await, {"aborted": true});
    old.call("sessions.reset", json!({"key": "reset"})).await;
    assert_has!(old.ending(&reset.id).await, {"state": "aborted"});

    New.add_pod(&mut gateway).await;
    let new = New.connect(&gateway, TOKEN).await;
    assert_has!(new.call("exec.approval.list", json!({})).await, [{"id": id}]);
    assert_has!(old.ending(&aborted.id).await, {"state": "aborted"});
    new.call(
        "exec.approval.resolve",
        json!({"id": id, "decision": "allow-once"}),
    )
    .await;
    old.ends(&kept, "final", "done").await;
    old.ends(&next, "final", "next").await;
    assert_eq!(results_in(&kept.request(1).await), ["hi\n"]);
    assert_eq!(
        [&kept, &aborted, &reset].map(|run| run.requests().len()),
        [2, 1, 1]
    );
}
