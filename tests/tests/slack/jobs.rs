//! Jobs that are made in Slack.

use super::*;

/// The turn that makes a job, and the turn that the job starts.
fn reminder(schedule: Value) -> (Script, Script) {
    let reminded = answering("Call Bob");
    // The tool repeats only the start of a message, so the cue does not take over the first turn.
    let message = "Remind me to call Bob. ".repeat(6) + &reminded.cue;
    let add = json!({"action": "add", "schedule": schedule, "message": message});
    (
        Script::new([calling(&[("automations", add)]), Answer::text("I will")]),
        reminded,
    )
}

#[tokio::test]
async fn a_result_goes_to_the_conversation_that_made_the_job() {
    let (slack, gateway) = &start(Plan::new(Shape::Cluster), false).await;
    let (asked, _reminded) = reminder(json!({"at": "2s"}));
    slack.tell(gateway, "ann", &asked.cue).await;
    assert_eq!(
        slack.texts_until("dm ann", TOP, "Call Bob").await,
        ["I will", "Call Bob"]
    );

    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call(
        "agents.workspace.set",
        json!({"path": "MEMORY.md", "content": "private words"}),
    )
    .await;
    let (asked, reminded) = reminder(json!({"at": "2s"}));
    let event = slack
        .write("ann", "team", TOP, &format!("@claw {}", asked.cue))
        .await;
    slack.announce(gateway, &event).await;
    assert_eq!(
        slack.texts_until("team", &event["ts"], "Call Bob").await,
        ["I will", "Call Bob"]
    );
    assert!(
        !reminded
            .request(0)
            .await
            .body
            .to_string()
            .contains("private words")
    );
    slack.assert_no_faults();
}

#[tokio::test]
async fn a_disabled_users_job_is_skipped_in_silence_and_goes_on_when_they_are_back() {
    let (slack, gateway) = &start(Plan::new(Shape::Single), false).await;
    let (hello, reminded) = (answering("hello"), answering("Call Bob"));
    slack.tell(gateway, "ann", &hello.cue).await;
    slack.texts_until("dm ann", TOP, "hello").await;
    let [ann, ops] = gateway.clients_with(["ann", "ops"]).await;
    let job = json!({
        "sessionKey": format!("slack:direct:{}", slack.id("ann")), "schedule": {"kind": "cron", "expr": "0 4 29 2 *"},
        "payload": {"kind": "agentTurn", "message": reminded.cue}, "sessionTarget": "current",
    });
    let id = json!({"id": ann.call("cron.add", job).await["id"]});
    ops.call("users.disable", json!({"name": "ann@example.com"}))
        .await;
    let due = "UPDATE jobs SET wake_at = 1, body = json_set(body, '$.nextAt', 1)";
    sqlx::query(due)
        .execute(&mut gateway.database().await)
        .await
        .unwrap();
    gateway.pods[0]
        .metric_becomes(r#"claw_job_runs_total{status="skipped"}"#, 1.0)
        .await;

    ops.call("users.enable", json!({"name": "ann@example.com"}))
        .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    assert_has!(ann.call("cron.get", id.clone()).await, {"enabled": true, "state": {"consecutiveErrors": 0}});
    ann.call("cron.run", id).await;
    assert_eq!(
        slack.texts_until("dm ann", TOP, "Call Bob").await,
        ["hello", "Call Bob"]
    );
}

#[tokio::test]
async fn a_job_is_skipped_while_the_agent_is_turned_off_in_its_channel() {
    let (slack, gateway) = &start(Plan::new(Shape::Single), false).await;
    let (asked, reminded) = reminder(json!({"expr": "0 4 29 2 *"}));
    let thread = slack
        .say(gateway, "ann", "team", TOP, &format!("@claw {}", asked.cue))
        .await;
    slack.texts_until("team", &thread, "I will").await;
    let make_due = async || {
        let due = sqlx::query("UPDATE jobs SET wake_at = 1, body = json_set(body, '$.nextAt', 1)");
        assert_eq!(
            due.execute(&mut gateway.database().await)
                .await
                .unwrap()
                .rows_affected(),
            1
        );
    };

    let mut without = config(slack);
    without["channels"]["slack"]["channels"][slack.id("team")]["enabled"] = false.into();
    gateway.reconfigure(&without).await;
    make_due().await;
    gateway.pods[0]
        .metric_becomes(r#"claw_job_runs_total{status="skipped"}"#, 1.0)
        .await;
    assert!(reminded.requests().is_empty());

    gateway.reconfigure(&config(slack)).await;
    make_due().await;
    assert_eq!(
        slack.texts_until("team", &thread, "Call Bob").await,
        ["I will", "Call Bob"]
    );
}
