//! A waiting run outlives pods, and an approved call never starts twice.

use super::*;
use crate::tools::mcp_server::Mock;

on_both!(own:
    a_turn_waits_through_the_loss_of_every_pod_again_and_again,
    waiting_does_not_use_up_the_time_limit,
    a_file_named_before_a_wait_comes_with_the_last_reply,
    a_call_that_a_dead_pod_had_started_is_not_started_again,
    a_damaged_request_hides_no_other,
);

async fn a_turn_waits_through_the_loss_of_every_pod_again_and_again(plan: Plan) {
    let (mut gateway, _folder) = start(plan, json!({})).await;
    let [mut client] = gateway.clients_with(["solo"]).await;
    let asking = [(); 3].map(|()| calling(&[exec(&counting("kept"))]));
    let run = client
        .start(Run::new(
            "main",
            asking.into_iter().chain([Answer::text("done")]),
        ))
        .await;
    // That is one more loss than a running turn survives.
    for _ in 0..3 {
        let request = requested(&client, &run, "c0").await;
        gateway.restart().await;
        [client] = gateway.clients_with(["solo"]).await;
        assert_eq!(pending(&client).await, std::slice::from_ref(&request));
        decide(&client, &request, "allow-once").await;
    }
    assert_eq!(
        told(&client, &run).await,
        ["kept ran 1", "kept ran 2", "kept ran 3"]
    );
    assert_eq!(run.requests().len(), 4);
}

async fn waiting_does_not_use_up_the_time_limit(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let answers = [calling(&[exec("echo late")]), Answer::text("done")];
    let run = a
        .start(Run::new("main", answers).with("timeoutMs", 600_000))
        .await;
    let request = requested(&a, &run, "c0").await;
    // The run and its wait are made to have begun twenty minutes earlier.
    let mut database = gateway.database().await;
    let stored: String = sqlx::query_scalar("SELECT waits FROM runs")
        .fetch_one(&mut database)
        .await
        .unwrap();
    let mut waits: Value = serde_json::from_str(&stored).unwrap();
    waits["since"] = (waits["since"].as_i64().unwrap() - 1_200_000).into();
    let earlier = sqlx::query("UPDATE runs SET started_at = started_at - 1200000, waits = $1");
    earlier
        .bind(waits.to_string())
        .execute(&mut database)
        .await
        .unwrap();
    decide(&a, &request, "allow-once").await;
    assert_eq!(told(&a, &run).await, ["late"]);
}

async fn a_file_named_before_a_wait_comes_with_the_last_reply(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let naming =
        Answer::stream()
            .delta("MEDIA:chart.txt")
            .call("c0", "exec", json!({"command": "true"}));
    let naming = naming.call(
        "c1",
        "write",
        json!({"path": "chart.txt", "content": "a chart"}),
    );
    let run = a
        .start(Run::new("main", [naming.finish(), Answer::text("done")]))
        .await;
    decide(&a, &requested(&a, &run, "c0").await, "allow-once").await;
    assert_has!(a.ending(&run.id).await["message"]["content"][1], {"attachment": {"label": "chart.txt"}});
}

async fn a_call_that_a_dead_pod_had_started_is_not_started_again(plan: Plan) {
    let mock = Mock::http("old").await;
    let mut server = mock.settings();
    (server["ask"], server["tenants"]) = (json!("always"), json!(["*"]));
    let (mut gateway, _folder) = start(plan, json!({"mcp": {"servers": {"mock": server}}})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let run = start_calls(&a, "main", &[("mock__hang", json!({}))]).await;
    let request = requested(&a, &run, "c0").await;
    decide(&a, &request, "allow-once").await;
    mock.notes("call hang").await;
    gateway.restart().await;
    let [b] = gateway.clients_with(["solo"]).await;
    decide(&b, &request, "allow-once").await;
    assert!(results_in(&run.request(1).await)[0].contains("unknown"));
    b.idle("main").await;
    assert_eq!(mock.noted("call hang").len(), 1);
}

#[tokio::test]
async fn without_nats_a_request_and_its_answer_reach_every_pod() {
    let (mut gateway, _folder) = start(Plan::new(Shape::Cluster), json!({})).await;
    let clients = gateway.clients_with(["solo"; 3]).await;
    gateway.nats().stop();
    let (run, request) = ask(&clients[0], "main", "echo hi").await;
    decide(&clients[1], &request, "allow-once").await;
    for client in &clients {
        assert_eq!(told(client, &run).await, ["hi"]);
        assert_eq!(
            client.events(REQUESTED, json!({})),
            std::slice::from_ref(&request)
        );
        assert_eq!(
            client
                .events(RESOLVED, json!({"decision": "allow-once"}))
                .len(),
            1
        );
    }
}

async fn a_damaged_request_hides_no_other(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [ann, lead] = gateway.clients_with(["ann", "lead"]).await;
    let run = start_calls(&ann, "main", &[exec("echo a"), exec("echo b")]).await;
    let (damaged, whole) = (
        requested(&ann, &run, "c0").await,
        requested(&ann, &run, "c1").await,
    );
    sqlx::query("UPDATE approvals SET record = '{}' WHERE id = $1")
        .bind(damaged["id"].as_str().unwrap())
        .execute(&mut gateway.database().await)
        .await
        .unwrap();
    for client in [&ann, &lead] {
        assert_eq!(pending(client).await, std::slice::from_ref(&whole));
        assert!(
            client
                .command("main", "/approve")
                .await
                .contains(whole["id"].as_str().unwrap())
        );
    }
    assert_has!(ann.refused("exec.approval.resolve", choice(&damaged, "allow-once")).await, {"details": {"reason": "APPROVAL_NOT_FOUND"}});
}
