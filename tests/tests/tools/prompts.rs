//! Whatever happens around a call, the next prompt is one that a strict provider takes.

use super::*;

fn status_call(id: &str) -> Answer {
    Answer::stream().call(id, "session_status", "{}")
}

async fn choose(client: &Client, session: &str, model: &str) {
    let patch = json!({"key": session, "model": model});
    client.call("sessions.patch", patch).await;
}

#[tokio::test]
async fn a_half_streamed_call_is_neither_run_nor_replayed() {
    let [a, b] = cluster().await.clients().await;
    for model in ["gpt/m", "claude/m"] {
        let key = new_session();
        choose(&a, &key, model).await;
        let half = Answer::stream().call("c1", "exec", r#"{"q":"ab"#);
        let answer = half.delta("partial").hold().finish();
        let run = a.start(Run::new(&key, [answer])).await;
        a.sees(&run, "partial").await;
        b.abort(&run).await;
        run.disconnected(0).await;
        let request = b.turn(&key, "fine").await.request(0).await;
        assert!(!request.body["messages"].to_string().contains(r#""c1""#));
    }
}

#[tokio::test]
async fn after_a_crash_a_result_is_kept_and_an_open_call_is_not_run_again() {
    let mut gateway = Plan::new(Shape::Cluster).config(config()).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let open = Stubborn::new();
    let run = start_calls(&client, &key, &[exec(&open.command()), exec("echo kept")]).await;
    open.started().await;
    let is_stored = async || {
        texts(&client.history(&key).await)
            .iter()
            .any(|it| it.trim() == "kept")
    };
    eventually("the first result", is_stored).await;

    gateway.take_holder(&run).kill().await;
    open.ended().await;
    let results = results_in(&run.request(1).await);
    assert!(results[0].contains("unknown"), "{results:?}");
    assert_eq!(results[1], "kept\n");
    let history = gateway.any_pod().connect().await.idle(&key).await;
    assert_eq!(texts(&history).pop().unwrap(), "done");
    assert_eq!(open.pids().len(), 1);
}

#[tokio::test]
async fn compaction_keeps_a_call_with_its_result_at_any_budget() {
    let mut config = config();
    let budgets = [1, 10, 25, 40, 80, 120];
    for budget in budgets {
        config["agents"]["entries"][format!("a{budget}")] =
            json!({"compaction": {"keepRecentTokens": budget}});
    }
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    for budget in budgets {
        let key = format!("agent:a{budget}:main");
        client.turn(&key, &"long".repeat(600)).await;
        let [_] = results(&client, &key, [("session_status", json!({}))]).await;
        client.turn(&key, "last").await;
        let compacted = client.call("sessions.compact", json!({"key": key})).await;
        assert_has!(compacted, {"compacted": true});
        client.turn(&key, "valid").await;
    }
}

#[tokio::test]
async fn foreign_and_repeated_ids_keep_their_own_results() {
    let ([client], key) = (cluster().await.clients().await, new_session());
    for word in ["first", "second"] {
        let call = Answer::stream().call("fn.look:0", "exec", exec(&format!("printf {word}")).1);
        let run = Run::new(&key, [call.finish(), Answer::text("done")]);
        client.ends(&client.start(run).await, "final", "done").await;
    }
    choose(&client, &key, "claude/m").await;
    let request = client.turn(&key, "switched").await.request(0).await;
    let blocks = items(&request.body["messages"]).iter();
    let blocks = blocks.flat_map(|message| items(&message["content"]));
    let results = blocks.filter(|block| block["type"] == "tool_result");
    assert_eq!(Vec::from_iter(results.map(text_of)), ["first", "second"]);
}

#[tokio::test]
async fn reasoning_goes_back_with_its_call_and_is_never_shown() {
    let mut gateway = Plan::new(Shape::Single).config(config()).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let answer = Answer::stream().reasoning("pondering");
    let answer = answer.call("c", "session_status", "{}").finish();
    let run = client
        .start(Run::new(&key, [answer, Answer::text("done")]))
        .await;
    client.ends(&run, "final", "done").await;

    gateway.restart().await;
    let [client] = gateway.clients().await;
    let later = client.turn(&key, "later").await;
    for request in [run.request(1).await, later.request(0).await] {
        assert_has!(request.body["messages"][2], {"reasoning_content": "pondering"});
    }
    assert!(!client.history(&key).await.to_string().contains("pondering"));
}

#[tokio::test]
async fn only_signed_thinking_returns_and_a_refused_signature_is_dropped() {
    let ([client], key) = (cluster().await.clients().await, new_session());
    choose(&client, &key, "claude/m").await;
    let thought = Answer::stream().signature("signed").reasoning("unsigned");
    let answers = [
        thought.call("c", "session_status", "{}").finish(),
        Answer::failure(400, "Invalid `signature` in `thinking` block"),
        Answer::text("done"),
    ];
    let run = client.start(Run::new(&key, answers)).await;
    client.ends(&run, "final", "done").await;
    let replayed = async |index| run.request(index).await.body["messages"][1]["content"].clone();
    assert_has!(replayed(1).await, [{"thinking": "", "signature": "signed"}, {"type": "tool_use"}]);
    assert_has!(replayed(2).await, [{"type": "tool_use"}]);
}

#[tokio::test]
async fn each_whole_call_runs_once_whatever_the_stream_looks_like() {
    let [client] = cluster().await.clients().await;
    let chunk = |calls: &[(u8, &str, &str)]| {
        let calls = calls.iter().map(|&(index, id, arguments)| match id {
            "" => json!({"index": index, "function": {"arguments": arguments}}),
            _ => json!({"index": index, "id": id, "function": {"name": "exec", "arguments": arguments}}),
        });
        let delta = json!({"tool_calls": calls.collect::<Value>()});
        format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
    };
    let (start, a, b) = (r#"{"command":"#, r#""printf a"}"#, r#""printf b"}"#);
    let (whole_a, whole_b) = (&format!("{start}{a}"), &format!("{start}{b}"));
    let streams = [
        chunk(&[(0, "x", whole_a), (1, "y", whole_b)]),
        chunk(&[(0, "x", start), (1, "y", start)]) + &chunk(&[(1, "", b), (0, "", a)]),
        chunk(&[(0, "x", whole_a)]) + &chunk(&[(0, "y", whole_b)]),
    ];
    for stream in streams {
        let answer = Answer::stream().raw(&stream).raw("data: [DONE]\n\n");
        let run = Run::new(&new_session(), [answer, Answer::text("done")]);
        let run = client.start(run).await;
        client.ends(&run, "final", "done").await;
        assert_eq!(results_in(&run.request(1).await), ["a", "b"]);
    }
}

#[tokio::test]
async fn an_abort_between_two_rounds_stops_the_model_and_the_next_tool() {
    let (gateway, key) = (cluster().await, new_session());
    let ([client], never) = (gateway.clients().await, Stubborn::new());
    let second = Answer::stream().call("d", "exec", exec(&never.command()).1);
    let answers = [status_call("c").finish(), second.hold().finish()];
    let run = client.start(Run::new(&key, answers)).await;
    run.request(1).await;
    assert_has!(elsewhere(gateway, &run).await.abort(&run).await, {"aborted": true});
    run.disconnected(1).await;
    run.release();
    client.turn(&key, "next").await;
    assert_eq!((run.requests().len(), never.pids().len()), (2, 0));
}
