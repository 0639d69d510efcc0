//! `monthlyBudget`, for a tenant, a member of a group and the gateway.

use jiff::{Timestamp, ToSpan, tz::TimeZone};

use super::*;

on_both!(own: budgets_hold_for_sends_rounds_and_queued_runs, a_member_gets_the_most_that_their_groups_allow);

fn next_send() -> Value {
    Run::answering(&new_session(), "too much").params
}

async fn budgets_hold_for_sends_rounds_and_queued_runs(plan: Plan) {
    let mut config = config();
    config["tenants"] = json!({
        "defaults": {"monthlyBudget": 0.4}, "entries": {"bob": {"monthlyBudget": 0.1}, "ops": {"monthlyBudget": 100}}, "total": {"monthlyBudget": 1.2},
    });
    let gateway = plan.config(config).start().await;
    let [ann, bob, tia, tom, ops] = gateway
        .clients_with(["ann", "bob", "tia", "tom", "ops"])
        .await;
    let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
    let renewal = now.date().first_of_month() + 1.month();
    let renews_at = renewal
        .to_zoned_datetime(TimeZone::UTC)
        .unwrap()
        .timestamp()
        .as_millisecond();

    // A long turn ends before its third call.
    let long = ann
        .start(Run::new("long", [tool_call(), tool_call(), tool_call()]))
        .await;
    let message = format!(
        "the tenant has used its monthlyBudget of 0.4, which is renewed on {renewal} at 00:00 UTC"
    );
    assert_eq!(error_of(&ann.ending(&long.id).await), message);
    assert_eq!(long.requests().len(), 2);
    ann.call("sessions.delete", json!({"key": "long"})).await;
    for pod in &gateway.pods {
        let error = pod
            .connect_with("ann")
            .await
            .refused("chat.send", next_send())
            .await;
        assert_has!(error, {"code": "UNAVAILABLE", "message": message, "details": {"limit": "monthlyBudget", "holder": "tenant"}});
        let retry_at = Timestamp::now().as_millisecond() + error["retryAfterMs"].as_i64().unwrap();
        assert!(retry_at >= renews_at - 1000, "{error}");
    }
    assert_has!(ann.call("usage.list", json!({})).await["monthlyBudgets"], [
        {"holder": "tenant", "spent": 0.4, "limit": 0.4, "usedPercent": 100, "renewsAt": renews_at},
        {"holder": "gateway", "spent": null, "limit": null, "usedPercent": 33},
    ]);

    // The call that has begun is finished, and the message behind it gets none.
    let first = bob.hang("main").await;
    let queued = bob
        .start(Run::answering("main", "never").with("queueMode", "followup"))
        .await;
    first.release();
    bob.ends(&first, "final", "partial rest").await;
    assert_has!(bob.ending(&queued.id).await, {"state": "error"});
    assert!(queued.requests().is_empty());

    // A team shares its budget.
    tia.turn("hers", "one").await;
    tom.turn("his", "two").await;
    assert_has!(tia.refused("chat.send", next_send()).await, {"details": {"holder": "tenant"}});

    ops.turn("main", "the last").await;
    ops.call("tenants.erase", json!({"tenant": "team"})).await;
    assert_has!(ops.refused("chat.send", next_send()).await, {"details": {"holder": "gateway"}});
    assert_has!(ops.call("usage.report", json!({})).await, {"cost": 1.2, "monthlyBudget": 1.2});
    let refusals = gateway
        .metric(r#"claw_limit_refusals_total{limit="monthlyBudget"}"#)
        .await;
    assert_eq!(refusals as usize, gateway.pods.len() + 4);
}

async fn a_member_gets_the_most_that_their_groups_allow(plan: Plan) {
    let mut config = config();
    let budget = |amount: f64| json!({"limits": {"monthlyBudget": amount}});
    config["gateway"] = json!({"trustedProxies": ["127.0.0.1"], "auth": {
        "mode": "trusted-proxy",
        "trustedProxy": {"userHeader": "x-user", "groupsHeader": "x-groups", "allowLoopback": true},
        "identityTenants": {"ann": "team", "bob": "team"},
        "groups": {"staff": budget(0.2), "research": budget(0.4), "platform": {"scopes": ["operator.write"]}, "*": budget(0.0)},
    }});
    let gateway = plan.config(config).start().await;
    for (user, groups, allowed) in [
        ("ann", "staff", 1),
        ("bob", "staff,research", 2),
        ("cy", "staff,platform", 3),
        ("di", "guests", 0),
    ] {
        let mut answered = 0;
        for _ in 0..3 {
            let headers = [("x-user", user), ("x-groups", groups)];
            let mut socket = Socket::try_open_with(&gateway.any_pod().url(), &headers)
                .await
                .unwrap();
            let mut params = connect_params();
            params["auth"] = json!({});
            assert_has!(socket.request("connect", params).await, {"ok": true});
            let run = Run::answering(&new_session(), "ok");
            let response = socket.request("chat.send", run.params.clone()).await;
            if response["ok"] == true {
                socket
                    .frame(json!({"event": "chat", "payload": {"runId": run.id, "state": "final"}}))
                    .await;
                answered += 1;
            } else {
                assert_has!(response["error"], {"details": {"limit": "monthlyBudget", "holder": "member"}});
            }
        }
        assert_eq!(answered, allowed, "{user}");
    }
}

#[tokio::test]
async fn a_summary_that_uses_up_the_budget_ends_its_turn() {
    let mut config = config();
    config["tenants"] = json!({"defaults": {"monthlyBudget": 1270.4}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    // The second reply nearly fills the window, for 1270.09.
    for input in [11, 127_000] {
        let reply = Answer::stream()
            .delta("ok")
            .finish_with_usage(Some((input, 3)));
        let run = ann
            .start(Run::new("main", [reply, Answer::text("sum")]))
            .await;
        ann.ends(&run, "final", "ok").await;
    }
    let run = ann.start(Run::answering("main", "never")).await;
    let ending = ann.ending(&run.id).await;
    assert!(
        ending["errorMessage"].to_string().contains("monthlyBudget"),
        "{ending}"
    );
    assert_has!(today(&ann).await, {"cost": 1270.49, "models": [{"calls": 3}]});
}

#[tokio::test]
async fn a_turn_does_not_wait_for_the_rows_that_another_tenants_turn_writes() {
    let mut config = config();
    config["tenants"] = json!({"total": {"monthlyBudget": 100}});
    let gateway = Plan::new(Shape::Cluster).config(config).start().await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    ann.turn("main", "one").await;
    let mut database = gateway.database().await;
    let lock =
        "BEGIN; SELECT 1 FROM token_usage, monthly_spend, gateway_usage, gateway_spend FOR UPDATE";
    assert_eq!(
        sqlx::raw_sql(lock)
            .fetch_all(&mut database)
            .await
            .unwrap()
            .len(),
        1
    );
    bob.turn("main", "two").await;
    assert_has!(today(&bob).await, {"cost": 0.2});
}
