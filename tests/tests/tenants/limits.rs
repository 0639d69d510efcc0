//! Runs at once, by tenant and by pod, and tokens a day.

use futures_util::future::join_all;

use super::*;

on_both!(own: a_tenants_limits_hold_across_pods_and_spare_the_others);

async fn a_tenants_limits_hold_across_pods_and_spare_the_others(plan: Plan) {
    let entries = json!({"ann": {"maxConcurrentRuns": 2}, "bob": {"dailyTokenBudget": 20}});
    let gateway = start(plan, json!({"tenants": {"entries": entries}})).await;
    let anns = gateway.clients_with(["ann"; 6]).await;
    let runs: Vec<_> = anns.iter().map(|_| Run::hanging(&new_session())).collect();
    let sends = anns
        .iter()
        .zip(&runs)
        .map(|(ann, run)| ann.request("chat.send", run.params.clone()));
    let (mut started, mut refused) = (Vec::new(), Vec::new());
    for (run, answer) in runs.iter().zip(join_all(sends).await) {
        match answer {
            Ok(_) => started.push(run),
            Err(error) => {
                assert_has!(json!(error), {"retryAfterMs": 1000, "details": {"limit": "maxConcurrentRuns"}});
                refused.push(run);
            }
        }
    }
    assert_eq!(started.len(), 2);

    // A turn uses 14 tokens.
    let [bob, elsewhere] = gateway.clients_with(["bob", "bob"]).await;
    bob.turn("one", "ok").await;
    elsewhere.turn("two", "ok").await;
    for (method, params) in [
        ("chat.send", Run::answering("three", "ok").params),
        (
            "chat.inject",
            json!({"sessionKey": "three", "content": "go"}),
        ),
    ] {
        let error = bob.refused(method, params).await;
        assert_has!(error, {"code": "UNAVAILABLE", "details": {"limit": "dailyTokenBudget"}});
        assert!(matches!(
            error["retryAfterMs"].as_u64(),
            Some(1..=86_400_000)
        ));
    }
    let day = json!({"totalTokens": 28, "models": [{"calls": 2, "input": 22, "output": 6}]});
    assert_has!(bob.call("usage.list", json!({})).await, {"days": [day], "dailyTokenBudget": 20});

    for (limit, count) in [("maxConcurrentRuns", 4.0), ("dailyTokenBudget", 2.0)] {
        let series = format!(r#"claw_limit_refusals_total{{limit="{limit}"}}"#);
        assert_eq!(gateway.metric(&series).await, count, "{limit}");
    }

    anns[0].abort(started[0]).await;
    anns[0].ending(&started[0].id).await;
    assert_has!(anns[1].send(refused[0]).await, {"status": "started"});
}

#[tokio::test]
async fn runs_past_a_pods_limit_wait() {
    let config = json!({"agents": {"defaults": {"maxConcurrent": 1}}});
    let gateway = start(Plan::new(Shape::Single), config).await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let first = ann.hang("main").await;
    let (dropped, second) = (
        bob.start(Run::hanging("other")).await,
        bob.start(Run::answering("main", "ok")).await,
    );
    bob.abort(&dropped).await;
    assert_has!(bob.ending(&dropped.id).await, {"state": "aborted"});
    assert!(second.requests().is_empty() && dropped.requests().is_empty());
    first.release();
    bob.ends(&second, "final", "ok").await;
}

on_both!(own: a_client_can_lower_the_time_limit_but_not_raise_it);

async fn a_client_can_lower_the_time_limit_but_not_raise_it(plan: Plan) {
    let gateway = start(plan, json!({"agents": {"defaults": {"timeoutSeconds": 2}}})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for (asked, limit) in [(3_600_000, "2s"), (500, "500ms")] {
        let run = ann
            .start(Run::hanging("main").with("timeoutMs", asked))
            .await;
        let message = format!("the run timed out at its limit of {limit}");
        let ending = ann.ending(&run.id).await;
        assert_has!(ending, {"errorKind": "timeout"});
        assert_eq!(error_of(&ending), message);
    }
}
