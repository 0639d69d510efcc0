//! What each decision does, and who may make it.

use super::*;

on_both!(own:
    a_call_waits_on_no_pod_and_runs_once,
    only_its_starter_or_an_admin_sees_and_decides_it,
    openclaws_approvals_scope_gives_no_more_than_the_credential_has,
    each_call_of_a_reply_is_decided_by_itself,
    no_way_of_ending_a_run_runs_its_call,
    always_holds_for_one_user_until_it_is_taken_back,
    a_request_times_out_and_an_unattended_turn_ends,
);

async fn a_call_waits_on_no_pod_and_runs_once(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [a, b, c] = gateway.clients_with(["solo"; 3]).await;
    let (key, command) = (new_session(), counting("once"));
    let (run, request) = ask(&a, &key, &command).await;
    assert_has!(request, {"approvalKind": "exec", "request": {
        "command": command, "host": "gateway", "security": "full", "ask": "always", "agentId": "main", "sessionKey": key,
        "allowedDecisions": ["allow-once", "allow-always", "deny"],
    }});
    assert_eq!(
        request["expiresAtMs"].as_i64().unwrap() - request["createdAtMs"].as_i64().unwrap(),
        1_800_000
    );
    assert_eq!(requested(&b, &run, "c0").await, request);
    assert_eq!(pending(&c).await, std::slice::from_ref(&request));
    assert_has!(c.call("exec.approval.get", json!({"id": request["id"]})).await, {"commandText": command});
    eventually("no pod to work on it", async || {
        gateway.metric("claw_runs_active").await == 0.0
    })
    .await;
    let next = b
        .start(Run::answering(&key, "next").with("queueMode", "followup"))
        .await;
    assert_has!(c.history(&key).await, {"inFlightRun": {"runId": run.id}, "pendingInputs": {"total": 1}});
    assert_has!(c.refused("exec.approval.resolve", choice(&request, "yes")).await, {"code": "INVALID_REQUEST"});

    tokio::join!(
        decide(&a, &request, "allow-once"),
        decide(&b, &request, "allow-once"),
        decide(&c, &request, "allow-once")
    );
    assert_eq!(told(&a, &run).await, ["once ran 1"]);
    a.ends(&next, "final", "next").await;
    assert_eq!(run.requests().len(), 2);
    assert_has!(a.events(RESOLVED, json!({})).into_iter().collect::<Value>(), [{"id": request["id"], "decision": "allow-once", "resolvedBy": "solo"}]);
    assert_has!(b.refused("exec.approval.resolve", choice(&request, "deny")).await, {"details": {"reason": "APPROVAL_ALREADY_RESOLVED"}});
    assert!(pending(&b).await.is_empty());
    assert_eq!(allowed(&a, &command).await, "once ran 2");

    let (_, hiding) = ask(&a, &key, "echo \u{202e}a\r\u{1b}[2K\nb").await;
    assert_eq!(
        hiding["request"]["command"],
        "echo \\u{202e}a\\u{d}\\u{1b}[2K\nb"
    );
    let ignorable =
        "\u{3164}\u{115f}\u{34f}\u{fe0f}\u{e0100}\u{ffa0}\u{17b4}\u{1d173}\u{a0}\u{200b}\u{2028}";
    let (_, hiding) = ask(&a, &new_session(), &format!("echo é한{ignorable}a")).await;
    assert_eq!(
        hiding["request"]["command"],
        format!("echo é한{}a", ignorable.escape_unicode())
    );
    let large = start_calls(&a, &new_session(), &[exec(&"x".repeat(70_000))]).await;
    assert!(told(&a, &large).await[0].contains("at most 64 KiB"));
}

async fn only_its_starter_or_an_admin_sees_and_decides_it(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [ann, bob, lead, guest, solo, owner] = gateway
        .clients_with(["ann", "bob", "lead", "guest", "solo", TOKEN])
        .await;
    let (run, request) = ask(&ann, "main", &counting("secret")).await;
    let id = request["id"].as_str().unwrap();
    for other in [&bob, &solo, &owner] {
        assert!(pending(other).await.is_empty());
        for (method, params) in [
            ("exec.approval.get", json!({"id": id})),
            ("exec.approval.resolve", choice(&request, "allow-once")),
        ] {
            assert_has!(other.refused(method, params).await, {"details": {"reason": "APPROVAL_NOT_FOUND"}});
        }
        assert!(
            other
                .command("main", &format!("/approve {id} allow-once"))
                .await
                .starts_with("Nothing was decided")
        );
    }
    assert_has!(guest.refused("exec.approval.resolve", choice(&request, "allow-once")).await, {"code": "FORBIDDEN"});
    assert_eq!(pending(&lead).await, [requested(&lead, &run, "c0").await]);
    assert!(ann.command("main", "/approve").await.contains(id));
    assert!(
        ann.command("main", &format!("/approve {id} maybe"))
            .await
            .starts_with("Answer with")
    );

    assert!(
        lead.command("main", &format!("/approve {} DENY", &id[..8]))
            .await
            .contains("submitted")
    );
    assert_eq!(told(&ann, &run).await, [denial(&request, "user-denied")]);
    for witness in [&bob, &guest] {
        witness.ending(&run.id).await;
    }
    for other in [&bob, &guest, &solo, &owner] {
        assert!(
            other.events(REQUESTED, json!({})).is_empty()
                && other.events(RESOLVED, json!({})).is_empty()
        );
    }
    let audit = lead.call("audit.list", json!({})).await;
    assert_has!(audit["records"], [{"action": "approval", "actor": "lead", "details": {"approvalId": id, "runId": run.id, "tool": "exec", "decision": "deny"}}]);
    assert!(!audit.to_string().contains("secret"));
    assert_eq!(allowed(&ann, &counting("secret")).await, "secret ran 1");
}

async fn openclaws_approvals_scope_gives_no_more_than_the_credential_has(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let (run, request) = ask(&ann, "main", "echo hi").await;
    let granted = json!(["operator.approvals"]);
    for (token, scopes, answer) in [
        ("guest", json!([]), json!({"error": {"code": "FORBIDDEN"}})),
        (
            "bob",
            granted.clone(),
            json!({"error": {"details": {"reason": "APPROVAL_NOT_FOUND"}}}),
        ),
        ("lead", granted.clone(), json!({"ok": true})),
        ("ann", granted.clone(), json!({"ok": true})),
    ] {
        let (mut socket, mut params) = (
            Socket::open(&gateway.any_pod().url()).await,
            connect_params(),
        );
        (params["auth"], params["scopes"]) = (json!({"token": token}), granted.clone());
        assert_has!(socket.request("connect", params).await, {"payload": {"auth": {"scopes": scopes}}});
        assert_has!(socket.request("chat.history", json!({"sessionKey": "main"})).await, {"error": {"code": "FORBIDDEN"}});
        assert_has(
            &socket
                .request("exec.approval.resolve", choice(&request, "allow-once"))
                .await,
            answer,
        );
    }
    assert_eq!(told(&ann, &run).await, ["hi"]);
}

async fn each_call_of_a_reply_is_decided_by_itself(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [a, b] = gateway.clients_with(["solo"; 2]).await;
    let write = ("write", json!({"path": "note.txt", "content": "hi"}));
    // The name and the arguments of the last are repaired before it is shown.
    let calls = [
        exec(&counting("yes")),
        write,
        exec(&counting("no")),
        ("Exec", json!({"arguments": {"command": "echo late"}})),
    ];
    let run = start_calls(&a, "main", &calls).await;
    let [yes, no, late] = [
        requested(&a, &run, "c0").await,
        requested(&a, &run, "c2").await,
        requested(&a, &run, "c3").await,
    ];
    assert_eq!(pending(&b).await, [yes.clone(), no.clone(), late.clone()]);
    assert_eq!(late["request"]["command"], "echo late");
    b.call("agents.workspace.get", json!({"path": "note.txt"}))
        .await;
    decide(&b, &no, "deny").await;
    decide(&a, &yes, "allow-once").await;
    assert_eq!(pending(&b).await, std::slice::from_ref(&late));
    decide(&b, &late, "allow-once").await;
    let results = told(&a, &run).await;
    assert_eq!(
        [&results[0], &results[2], &results[3]],
        ["yes ran 1", &denial(&no, "user-denied"), "late"]
    );
    assert_eq!(allowed(&a, &counting("no")).await, "no ran 1");

    let many = start_calls(&a, &new_session(), &vec![exec("echo many"); 17]).await;
    a.event(REQUESTED, json!({"request": {"runId": many.id}}))
        .await;
    let requests = pending(&a).await;
    assert_eq!(requests.len(), 16);
    for request in &requests {
        decide(&a, request, "deny").await;
    }
    assert_eq!(
        told(&a, &many)
            .await
            .iter()
            .filter(|it| it.contains("at most 16 calls"))
            .count(),
        1
    );
}

async fn no_way_of_ending_a_run_runs_its_call(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [a, b] = gateway.clients_with(["solo"; 2]).await;
    let command = counting("ended");
    for way in [
        "chat.abort",
        "/stop",
        "interrupt",
        "sessions.reset",
        "sessions.delete",
    ] {
        let key = new_session();
        let run = start_calls(&a, &key, &[exec(&command), exec(&command)]).await;
        let (first, second) = (
            requested(&a, &run, "c0").await,
            requested(&a, &run, "c1").await,
        );
        decide(&b, &first, "allow-once").await;
        let next = Run::answering(&key, "done");
        match way {
            "chat.abort" => assert_has!(b.abort(&run).await, {"aborted": true}),
            "/stop" => _ = b.send(&Run::answering(&key, "").with("message", way)).await,
            "interrupt" => {
                let mut params = next.params.clone();
                params["queueMode"] = way.into();
                b.call("chat.send", params).await;
            }
            _ => _ = b.call(way, json!({"key": key})).await,
        }
        a.ends(&run, "aborted", "").await;
        assert_has!(a.event(RESOLVED, json!({"id": second["id"]})).await, {"decision": "deny", "reason": "run-aborted"});
        assert_has!(a.refused("exec.approval.resolve", choice(&second, "allow-once")).await, {"code": "INVALID_REQUEST"});
        assert!(pending(&a).await.is_empty(), "{way}");
        a.send(&next).await;
        let expected = match way.starts_with("sessions.") {
            true => Vec::new(),
            false => vec![
                denial(&first, "run-aborted"),
                denial(&second, "run-aborted"),
            ],
        };
        assert_eq!(told(&a, &next).await, expected, "{way}");
        assert_eq!(run.requests().len(), 1);
    }
    assert_eq!(allowed(&a, &command).await, "ended ran 1");

    ask(&a, "forgotten", "echo a-forgotten-command").await;
    a.call("sessions.delete", json!({"key": "forgotten"})).await;
    eventually("the command to be erased", async || {
        !gateway.stores("a-forgotten-command").await
    })
    .await;
}

async fn always_holds_for_one_user_until_it_is_taken_back(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [ann, again, bob, lead] = gateway.clients_with(["ann", "ann", "bob", "lead"]).await;
    let grants = async |client: &Client| {
        client.call("exec.approval.grants.list", json!({})).await["grants"].take()
    };
    let (run, request) = ask(&ann, &new_session(), "echo hi").await;
    decide(&ann, &request, "allow-always").await;
    assert_eq!(told(&ann, &run).await, ["hi"]);

    let unasked = start_calls(&again, &new_session(), &[exec("echo hi")]).await;
    assert_eq!(told(&again, &unasked).await, ["hi"]);
    ask(&ann, &new_session(), "echo hi; echo more").await;
    let in_background = start_calls(
        &ann,
        &new_session(),
        &[("exec", json!({"command": "echo hi", "background": true}))],
    )
    .await;
    assert_has!(requested(&ann, &in_background, "c0").await, {"request": {"background": true}});
    // An admin's "always" is the admin's own.
    let (_, of_bob) = ask(&bob, &new_session(), "echo hi").await;
    decide(&lead, &of_bob, "allow-always").await;
    ask(&bob, &new_session(), "echo hi").await;
    assert_eq!(grants(&bob).await, json!([]));

    assert_has!(grants(&again).await, [{"grantId": request["id"], "command": "echo hi", "agentId": "main", "useCount": 1}]);
    let grant = json!({"grantId": request["id"]});
    for (client, outcome) in [
        (&bob, "not-found"),
        (&again, "revoked"),
        (&ann, "not-found"),
    ] {
        assert_has!(client.call("exec.approval.grants.revoke", grant.clone()).await, {"outcome": outcome});
    }
    assert_has!(lead.call("audit.list", json!({"limit": 1})).await["records"], [{"action": "approval.revoke", "actor": "ann"}]);
    ask(&ann, &new_session(), "echo hi").await;
}

async fn a_request_times_out_and_an_unattended_turn_ends(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({"tools": {"approvalTimeoutSeconds": 1}})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let run = a
        .start(Run::new(
            "main",
            [(); 4].map(|()| calling(&[exec("echo never")])),
        ))
        .await;
    let request = requested(&a, &run, "c0").await;
    assert_has!(a.event(RESOLVED, json!({"id": request["id"]})).await, {"decision": "deny", "reason": "approval-timeout"});
    assert_has!(a.refused("exec.approval.resolve", choice(&request, "allow-once")).await, {"details": {"reason": "APPROVAL_NOT_FOUND"}});
    assert_eq!(
        results_in(&run.request(1).await),
        [denial(&request, "approval-timeout")]
    );
    assert_has!(a.ending(&run.id).await, {"state": "error", "errorMessage": "nobody answered 3 requests for approval, so the turn was stopped"});
    assert_eq!(a.events(REQUESTED, json!({})).len(), 3);
    let next = a.start(Run::answering("main", "done")).await;
    let results = told(&a, &next).await;
    assert_eq!(results.len(), 4);
    assert!(results[3].starts_with("Nothing was done"), "{results:?}");
}
