//! Clients that hang up, and pods that die or shut down.

use super::*;

#[tokio::test]
async fn a_hang_up_aborts_the_run_on_whichever_pod_holds_it() {
    let gateway = cluster().await;
    // A session's runs go to one pod, so the others abort from afar.
    let (key, [ann]) = (new_session(), gateway.clients_with(["ann"]).await);
    for pod in &gateway.pods {
        let script = Script::new([Answer::hanging()]);
        let ask = Ask::of(&script).header(SESSION, &key);
        ask.stream(pod).await.shows("partial").await;
        script.disconnected(0).await;
        tokio::select! {
            _ = ask.send(pod) => panic!("the model has not finished"),
            _ = script.request(1) => {}
        }
        script.disconnected(1).await;
        assert_has!(ann.idle(&key).await, {"sessionInfo": {"status": "killed"}});
    }
}

#[tokio::test]
async fn a_repeat_that_hangs_up_leaves_the_run_and_an_abort_ends_the_stream() {
    let (gateway, script) = (
        cluster().await,
        Script::new([Answer::stream()
            .delta("a")
            .hold()
            .delta("b")
            .hold()
            .finish()]),
    );
    let ask = Ask::of(&script).header(KEY, &unique("key"));
    let mut events = ask.stream(gateway.any_pod()).await;
    events.shows("a").await;
    drop(ask.stream(gateway.any_pod()).await);
    let [ann] = gateway.clients_with(["ann"]).await;
    script.release();
    events.shows("ab").await;
    let aborted = ann
        .call("sessions.abort", json!({"runId": events.chunks()[0]["id"]}))
        .await;
    assert_eq!(aborted["abortedRunId"], events.chunks()[0]["id"]);
    assert_has!(json!(events.end().await), ["ab", {"error": {"code": "aborted"}}]);
}

/// Starts a stream in the session on a pod that does not hold its runs.
async fn stream_elsewhere(gateway: &Deployment, holder: &str, ask: &Ask) -> Events {
    let mut events = ask
        .stream(gateway.pods.iter().find(|it| it.name != holder).unwrap())
        .await;
    events.shows("partial").await;
    events
}

/// Two sessions whose runs go to one pod, and the script that has shown which.
async fn sessions_of_one_pod(gateway: &Deployment) -> ([String; 2], Script) {
    let (script, keys) = (counting(), [(); 4].map(|()| new_session()));
    for (index, key) in keys.iter().enumerate() {
        Ask::of(&script).header(SESSION, key).answer(gateway).await;
        let requests = script.requests();
        if let Some(other) = requests[..index]
            .iter()
            .position(|it| it.caller == requests[index].caller)
        {
            return ([keys[other].clone(), key.clone()], script);
        }
    }
    unreachable!("four sessions have three pods")
}

#[tokio::test]
async fn a_takeover_neither_doubles_nor_garbles_a_stream() {
    let mut gateway = Plan::new(Shape::Cluster).config(config()).start().await;
    let (keys, probe) = sessions_of_one_pod(&gateway).await;
    let holder = probe.requests().pop().unwrap().caller;
    let same = Script::new([
        Answer::hanging(),
        Answer::stream()
            .delta("par")
            .delta("tial and more")
            .finish(),
    ]);
    let other = Script::new([Answer::hanging(), Answer::text("something else")]);
    let ask = Ask::of(&other).header(SESSION, &keys[1]).header(KEY, "key");
    let continued =
        stream_elsewhere(&gateway, &holder, &Ask::of(&same).header(SESSION, &keys[0])).await;
    let restarted = stream_elsewhere(&gateway, &holder, &ask).await;
    gateway.take_holder(&probe).kill().await;

    assert_has!(json!(continued.end().await), ["partial and more", {"choices": [{"finish_reason": "stop"}]}]);
    assert_has!(json!(restarted.end().await), ["partial", {"error": {"code": "reply_restarted"}}]);
    assert_eq!(ask.answer(&gateway).await, "something else");
    assert_eq!(other.requests().len(), 2);
}

#[tokio::test]
async fn a_draining_pod_finishes_its_answers_and_takes_no_more() {
    let mut gateway = Plan::new(Shape::Cluster).config(config()).start().await;
    let (keys, probe) = sessions_of_one_pod(&gateway).await;
    let holder = probe.requests().pop().unwrap().caller;
    let index = gateway
        .pods
        .iter()
        .position(|it| it.name != holder)
        .unwrap();
    let scripts = [(); 2].map(|()| Script::new([Answer::hanging()]));
    let keyed = Ask::of(&scripts[1])
        .header(SESSION, &keys[1])
        .header(KEY, "key");
    let finished = stream_elsewhere(
        &gateway,
        &holder,
        &Ask::of(&scripts[0]).header(SESSION, &keys[0]),
    )
    .await;
    let cut = stream_elsewhere(&gateway, &holder, &keyed).await;
    let draining = gateway.pods.remove(index);
    draining.signal(Signal::SIGTERM);
    draining.probe_becomes("/readyz", 503).await;
    let refused = Ask::of(&probe).send(&draining).await;
    assert!(refused.status() == 503 && refused.headers()["x-should-retry"] == "true");
    scripts[0].release();
    assert_eq!(finished.end().await.0, "partial rest");

    // A second signal ends the grace period.
    draining.signal(Signal::SIGTERM);
    assert_has!(json!(cut.end().await), ["partial", {"error": {"type": "api_error"}}]);
    assert!(draining.exit_status().await.success());
    scripts[1].release();
    assert_eq!(keyed.answer(&gateway).await, "partial rest");
    assert_eq!(scripts[1].requests().len(), 1);
}
