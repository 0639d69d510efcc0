//! Commands that outlive their turn.

use super::*;

/// Returns the background run's id, once its turn is over.
async fn start_job(client: &Client, session: &str, command: &str) -> String {
    let call = ("exec", json!({"command": command, "background": true}));
    let [started] = results(client, session, [call]).await;
    let started: Value = serde_json::from_str(&started.unwrap()).unwrap();
    started["runId"].as_str().unwrap().to_owned()
}

async fn process(client: &Client, session: &str, action: &str, run_id: &str) -> String {
    let call = ("process", json!({"action": action, "runId": run_id}));
    let [result] = results(client, session, [call]).await;
    result.unwrap()
}

#[tokio::test]
async fn a_background_and_a_foreground_command_stop_each_alone_or_both() {
    let gateway = cluster().await;
    let [client] = gateway.clients().await;
    for (stops_job, stops_turn) in [(true, false), (false, true), (true, true)] {
        let (key, job, work) = (new_session(), Stubborn::new(), Stubborn::new());
        let job_id = start_job(&client, &key, &job.command()).await;
        let run = start_calls(&client, &key, &[exec(&work.command())]).await;
        job.started().await;
        work.started().await;
        let other = elsewhere(gateway, &run).await;
        let active = other.history(&key).await["sessionInfo"]["activeRunIds"].clone();
        assert!(items(&active).contains(&json!(job_id)), "{active}");

        let params = match (stops_job, stops_turn) {
            (true, true) => json!({"sessionKey": key}),
            (true, false) => json!({"runId": job_id}),
            _ => json!({"runId": run.id}),
        };
        assert_has!(other.call("chat.abort", params).await, {"aborted": true});
        let expected = [(&job, stops_job), (&work, stops_turn)];
        for (command, _) in expected.iter().filter(|(_, stops)| *stops) {
            command.ended().await;
        }
        for (command, stops) in expected {
            assert_eq!(command.is_running(), !stops);
        }
        other.call("chat.abort", json!({"sessionKey": key})).await;
        job.ended().await;
        work.ended().await;
    }
}

#[tokio::test]
async fn process_lists_reads_and_stops_from_another_pod() {
    let plan = Plan::new(Shape::Cluster).config(config());
    let mut gateway = plan.prepare().await;
    gateway.add_pod().ready().await;
    let (client, job) = (gateway.pods[0].connect().await, Stubborn::new());
    let keys: [_; 12] = std::array::from_fn(|_| new_session());
    let mut ids = Vec::new();
    for key in &keys {
        ids.push(start_job(&client, key, &job.command()).await);
    }
    // The commands stay on the first pod, and most of the sessions move.
    gateway.add_pod();
    gateway.add_pod();
    gateway.settled().await;
    for (key, id) in keys.iter().zip(&ids) {
        if client.turn(key, "where").await.request(0).await.caller == gateway.pods[0].name {
            continue;
        }
        assert!(process(&client, key, "list", "").await.contains(id));
        let read = process(&client, key, "read", id).await;
        assert!(
            read.contains("running") && read.trim().ends_with("started"),
            "{read}"
        );
        let foreign = ("process", json!({"action": "stop", "runId": id}));
        let [refused] = results(&client, &new_session(), [foreign]).await;
        assert_fails(&refused, "no background run");

        process(&client, key, "stop", id).await;
        let alive = || job.pids().iter().filter(|pid| is_alive(pid)).count();
        eventually("one command to end", async || alive() == keys.len() - 1).await;
        assert!(process(&client, key, "read", id).await.contains("stopped"));
        return;
    }
    panic!("no session moved");
}

#[tokio::test]
async fn a_finished_command_keeps_its_status_and_output() {
    let ([client], key) = (cluster().await.clients().await, new_session());
    let id = start_job(&client, &key, "echo last words; exit 4").await;
    let has_failed = async || {
        process(&client, &key, "list", "")
            .await
            .contains("exit status 4")
    };
    eventually("the command to fail", has_failed).await;
    let read = process(&client, &key, "read", &id).await;
    assert!(read.trim().ends_with("\nlast words"), "{read}");
}

on_both!(own: a_client_follows_a_commands_output_and_outcome);

async fn a_client_follows_a_commands_output_and_outcome(plan: Plan) {
    let mut config = config();
    config["tools"]["exec"]["tenants"] = json!(["ann"]);
    config["gateway"]["auth"]["tokens"] =
        json!(["ann", "bob"].map(|name| json!({"name": name, "token": name})));
    let gateway = plan.config(config).start().await;
    let clients = gateway.clients_with(["ann"; 3]).await;
    let [ann, ..] = &clients;
    let becomes = async |id: &str, expected: Value| {
        for client in &clients {
            let params = json!({"sessionKey": "main", "runId": id});
            let is_so = async || {
                has(
                    &client.call("chat.background.get", params.clone()).await,
                    &expected,
                )
            };
            eventually(&format!("the command to be {expected}"), is_so).await;
        }
    };
    let job = Stubborn::new();
    let id = start_job(ann, "main", &job.command()).await;
    becomes(
        &id,
        json!({"ok": true, "state": "running", "output": "started\n"}),
    )
    .await;

    let [bob] = gateway.clients_with(["bob"]).await;
    let turn = bob.turn("main", "no command").await;
    for run_id in [&id, &turn.id] {
        let answer = bob
            .call(
                "chat.background.get",
                json!({"sessionKey": "main", "runId": run_id}),
            )
            .await;
        assert_has!(answer, {"ok": false, "unavailableReason": "not_found"});
    }
    ann.call("chat.abort", json!({"runId": id})).await;
    becomes(&id, json!({"state": "aborted"})).await;

    let id = start_job(ann, "main", "echo fine").await;
    becomes(
        &id,
        json!({"state": "final", "output": "fine\n", "errorMessage": null}),
    )
    .await;
    let id = start_job(ann, "main", "echo last words; exit 4").await;
    becomes(&id, json!({"state": "error", "output": "last words\n"})).await;
    let failed = ann
        .call(
            "chat.background.get",
            json!({"sessionKey": "main", "runId": id}),
        )
        .await;
    assert!(
        failed["errorMessage"].to_string().contains("exit status 4"),
        "{failed}"
    );
}
