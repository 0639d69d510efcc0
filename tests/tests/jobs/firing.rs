//! A job runs once, whatever is in its way.

use super::*;

on_both!(own: a_job_runs_reports_and_is_paused_after_failures, an_outage_or_a_crash_gives_one_run);

async fn a_job_runs_reports_and_is_paused_after_failures(plan: Plan) {
    let settings = json!({
        "cron": {"minIntervalSeconds": 1, "pauseAfterFailures": 2},
        "tenants": {"entries": {"ann": {"maxConcurrentRuns": 1}}},
    });
    let gateway = plan.config(config(settings)).start().await;
    let [ann, bob, cat, admin] = gateway.clients_with(["ann", "bob", "cat", TOKEN]).await;
    tokio::join!(
        waits_at_the_run_limit(&gateway, &ann),
        never_overlaps(&bob),
        is_paused(&cat),
        a_refusal_is_told(&admin),
    );
}

async fn waits_at_the_run_limit(gateway: &Deployment, ann: &Client) {
    let (busy, script) = (
        ann.hang("main").await,
        Script::new([Answer::text("Call Bob")]),
    );
    let made = ann.call("cron.add", job(&script.cue, soon())).await;
    let refusals = async || {
        gateway
            .metric(r#"claw_limit_refusals_total{limit="maxConcurrentRuns"}"#)
            .await
    };
    eventually("two refusals", async || refusals().await >= 2.0).await;
    busy.release();
    assert_has!(json!(runs_of(ann, &made, 1).await), [{"action": "finished", "status": "ok", "summary": "Call Bob"}]);
    assert_eq!(script.requests().len(), 1);
    for action in ["started", "finished", "removed"] {
        ann.event("cron", json!({"action": action, "jobId": made["id"]}))
            .await;
    }
    assert_has!(ann.call("cron.status", json!({})).await, {"jobs": 0});
    let key = &made["sessionKey"];
    assert_has!(row_of(ann, key).await, {"unread": true, "displayName": "Tickets"});
    ann.call("sessions.patch", json!({"key": key, "unread": false}))
        .await;
    assert_eq!(row_of(ann, key).await["unread"], Value::Null);
}

async fn never_overlaps(bob: &Client) {
    let (slow, clock) = (
        Script::new([Answer::hanging()]),
        Script::new([Answer::text("tick")]),
    );
    let each_second = json!({"kind": "every", "everyMs": 1000});
    let made = bob
        .call("cron.add", job(&slow.cue, each_second.clone()))
        .await;
    slow.request(0).await;
    let ticking = bob.call("cron.add", job(&clock.cue, each_second)).await;
    let second = clock.request(1).await;
    bob.call("cron.remove", json!({"id": ticking["id"]})).await;
    assert!(
        !second.body["messages"].to_string().contains("tick"),
        "an isolated run saw an earlier one"
    );
    assert_has!(bob.call("cron.run", json!({"id": made["id"]})).await, {"ran": false, "reason": "already-running"});
    bob.call(
        "cron.update",
        json!({"id": made["id"], "patch": {"enabled": false}}),
    )
    .await;
    slow.release();
    runs_of(bob, &made, 1).await;
    assert_eq!(
        texts(&bob.idle(made["sessionKey"].as_str().unwrap()).await).len(),
        2
    );
    assert_eq!(slow.requests().len(), 1);
}

async fn is_paused(cat: &Client) {
    let script = Script::new([Answer::failure(400, "it is broken")]);
    let made = cat.call("cron.add", job(&script.cue, yearly())).await;
    let id = json!({"id": made["id"]});
    for count in 1..=2 {
        assert_has!(cat.call("cron.get", id.clone()).await, {"enabled": true});
        assert_has!(cat.call("cron.run", id.clone()).await, {"enqueued": true});
        assert_has!(runs_of(cat, &made, count).await[0], {"status": "error"});
    }
    assert_has!(cat.call("cron.get", id).await, {"enabled": false, "state": {"consecutiveErrors": 2}});
    let notice = texts(&cat.history(made["sessionKey"].as_str().unwrap()).await)
        .pop()
        .unwrap();
    assert!(
        notice.contains("is paused") && notice.contains("it is broken"),
        "{notice}"
    );
    assert_has!(row_of(cat, &made["sessionKey"]).await, {"unreadBy": ["token:cat"]});
    let resumed = cat
        .call(
            "cron.update",
            json!({"id": made["id"], "patch": {"enabled": true}}),
        )
        .await;
    assert_has!(resumed["state"], {"consecutiveErrors": 0, "nextRunAtMs": made["state"]["nextRunAtMs"]});
}

async fn a_refusal_is_told(admin: &Client) {
    admin
        .call(
            "sessions.patch",
            json!({"key": "main", "sendPolicy": "deny"}),
        )
        .await;
    let made = admin
        .call(
            "cron.add",
            json!({"schedule": soon(), "payload": {"kind": "systemEvent", "text": "hi"}}),
        )
        .await;
    runs_of(admin, &made, 1).await;
    assert_eq!(
        texts(&admin.history("main").await),
        ["The scheduled job “hi” could not start: send blocked by session policy"]
    );
    let kept = admin.call("cron.get", json!({"id": made["id"]})).await;
    assert!(kept["state"]["nextRunAtMs"].as_i64() > made["state"]["nextRunAtMs"].as_i64());
}

/// Gives the job the state that it would have if it had been due since a day ago, and no pod had saved it since.
async fn set_back(gateway: &Deployment, job: &Value) {
    use sqlx::Row;
    let due = job["createdAtMs"].as_i64().unwrap() - 86_400_000;
    let mut database = gateway.database().await;
    let select =
        sqlx::query("SELECT body FROM jobs WHERE id = $1").bind(job["id"].as_str().unwrap());
    let mut body: Value =
        serde_json::from_str(select.fetch_one(&mut database).await.unwrap().get(0)).unwrap();
    (body["nextAt"], body["firing"]) = (due.into(), Value::Null);
    let update = sqlx::query(
        "UPDATE jobs SET body = $1, wake_at = $2, open_run = NULL, rev = rev + 1 WHERE id = $3",
    );
    let update = update
        .bind(body.to_string())
        .bind(due)
        .bind(job["id"].as_str().unwrap());
    update.execute(&mut database).await.unwrap();
}

async fn an_outage_or_a_crash_gives_one_run(plan: Plan) {
    let gateway = plan.config(config(json!({}))).start().await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let script = Script::new([Answer::text("done")]);
    let hourly = job(&script.cue, json!({"kind": "every", "everyMs": 3_600_000}));
    let made = ann.call("cron.add", hourly.clone()).await;
    let orphan = bob.call("cron.add", hourly).await;
    let forget = sqlx::query("DELETE FROM users WHERE name = 'bob'");
    forget.execute(&mut gateway.database().await).await.unwrap();
    tokio::join!(set_back(&gateway, &made), set_back(&gateway, &orphan));
    runs_of(&ann, &made, 1).await;
    let state = ann.call("cron.get", json!({"id": made["id"]})).await["state"].take();
    assert_eq!(state["nextRunAtMs"], made["state"]["nextRunAtMs"]);
    assert!(
        runs_of(&bob, &orphan, 1).await[0]["error"]
            .to_string()
            .contains("no longer log in")
    );

    // This is a crash between the send and the save, after which the user edits the job.
    set_back(&gateway, &made).await;
    let patch = json!({"name": "Renamed", "sessionTarget": "main"});
    ann.call("cron.update", json!({"id": made["id"], "patch": patch}))
        .await;
    let runs = runs_of(&ann, &made, 2).await;
    assert_eq!(runs[0]["runId"], runs[1]["runId"]);
    assert_eq!(script.requests().len(), 1);
}
