//! The loop, and the tools that need no more than the session.

use super::*;

#[tokio::test]
async fn parallel_calls_are_answered_in_both_formats_and_offered_alike() {
    let [client] = cluster().await.clients().await;
    for model in ["gpt/m", "claude/m"] {
        let (key, folder) = (new_session(), open_dir());
        let patch = json!({"key": key, "model": model});
        client.call("sessions.patch", patch).await;
        // Each command waits for the other, so they end only if they run at once.
        let meet = |own, other| {
            let folder = folder.path().display();
            exec(&format!(
                "cd {folder}; touch {own}; until [ -e {other} ]; do sleep 0.05; done; echo {own}"
            ))
        };
        let calls = [
            meet("a", "b"),
            meet("b", "a"),
            ("session_status", json!({})),
        ];
        let [a, b, status] = results(&client, &key, calls).await;
        assert_eq!([a.unwrap().trim(), b.unwrap().trim()], ["a", "b"]);
        let status: Value = serde_json::from_str(&status.unwrap()).unwrap();
        assert_has!(status, {"sessionKey": key, "model": model});

        let mut specs = Vec::new();
        for _ in 0..2 {
            let request = client.turn(&key, "again").await.request(0).await;
            assert_eq!(offered(&request), listed(&effective(&client, &key).await));
            specs.push(request.body["tools"].to_string());
        }
        assert_eq!(specs[0], specs[1]);
    }
}

#[tokio::test]
async fn bad_calls_become_errors_for_the_model() {
    let ([client], key) = (cluster().await.clients().await, new_session());
    let answer = Answer::stream()
        .call("a", "no_such_tool", "{}")
        .call("b", "session_status", r#"{"q":"ab"#)
        .call("c", "exec", r#"{"command": 7}"#)
        .call("d", "exec", r#"{"command": "pwd", "workdir": "/"}"#)
        .call("e", "exec", r#"{"command": "pwd", "host": "nowhere"}"#)
        .call("f", "exec", r#"{"command": "a\u0000b"}"#);
    let answers = [answer.finish(), Answer::text("sorry")];
    let run = client.start(Run::new(&key, answers)).await;
    client.ends(&run, "final", "sorry").await;
    let causes = [
        "no tool named",
        "no JSON object",
        "command",
        "workdir",
        "Nothing was run",
        "could not be run",
    ];
    let results = results_in(&run.request(1).await);
    assert_eq!(results.len(), causes.len());
    for (result, cause) in results.iter().zip(causes) {
        assert!(result.contains(cause), "{result}");
    }
}

#[tokio::test]
async fn endless_calls_are_stopped_and_paging_still_reaches_the_question() {
    let gateway = Plan::new(Shape::Single).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let answers = (0..200).map(|round| calling(&[("session_status", json!({"round": round}))]));
    let run = client.start(Run::new(&key, answers)).await;
    for round in (0..200).step_by(20) {
        run.request(round).await;
    }
    let ending = client.ending(&run.id).await;
    assert!(ending["errorMessage"].to_string().contains("200 rounds"));
    assert_eq!(run.requests().len(), 200);

    let (mut seen, mut params) = (Vec::new(), json!({"limit": 20}));
    loop {
        let page = client.page(&key, params.clone()).await;
        seen.splice(..0, items(&page["messages"]).iter().cloned());
        if page["hasMore"] != true {
            break;
        }
        assert_eq!(items(&page["messages"]).len(), 20);
        params["beforeSeq"] = seen[0]["__openclaw"]["seq"].clone();
        client.seed(&key, &["meanwhile"]).await;
    }
    assert_eq!(text_of(&seen[0]), run.cue);
    let positions = seen.iter().map(|it| it["__openclaw"]["seq"].as_u64());
    assert!(positions.eq((1..=402).map(Some)));
}

#[tokio::test]
async fn messages_show_once_in_order_and_go_nowhere_else() {
    let ([client, other], key) = (cluster().await.clients().await, new_session());
    let send = |text| ("message", json!({"action": "send", "message": text}));
    let calls = [
        send("one"),
        send("two"),
        ("message", json!({"message": "leak", "target": "+15550100"})),
        ("message", json!({"message": "leak", "channel": "telegram"})),
    ];
    let run = Run::new(&key, [calling(&calls), Answer::text("two")]);
    let run = run.with("originatingChannel", "telegram");
    let run = client.start(run.with("originatingTo", "+15550100")).await;
    assert_has!(client.ending(&run.id).await, {"state": "final"});

    let history = other.history(&key).await;
    let messages = items(&history["messages"]).iter();
    let said = messages.filter(|it| it["role"] == "assistant").map(text_of);
    assert_eq!(
        Vec::from_iter(said.filter(|it| !it.is_empty())),
        ["one", "two"]
    );
    for refusal in &results_in(&run.request(1).await)[2..] {
        assert!(refusal.contains("no outbound channel"), "{refusal}");
    }
}
