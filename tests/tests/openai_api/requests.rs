//! One request: who may make it, what reaches the model, and what is refused.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn the_api_is_off_unless_it_is_turned_on() {
    let gateway = Deployment::shared(Shape::Single).await;
    let ask = Ask::new([user("hi")]).by(TOKEN);
    ask.is_refused(&gateway, 404, "chatCompletions.enabled")
        .await;
    assert_eq!(gateway.any_pod().probe("/v1/models").await, 404);
}

#[tokio::test]
async fn a_request_needs_a_credential_and_names_an_agent() {
    let (gateway, script) = (cluster().await, counting());
    let ask = || Ask::of(&script);
    ask()
        .by("wrong")
        .is_refused(gateway, 401, "unauthorized")
        .await;
    ask()
        .by("guest")
        .is_refused(gateway, 403, "operator.write")
        .await;
    ask()
        .with("model", "gpt-4o")
        .is_refused(gateway, 400, "/v1/models")
        .await;
    ask()
        .with("model", "openclaw/nobody")
        .is_refused(gateway, 400, "unknown agent")
        .await;
    ask()
        .header(SESSION, "cron:1")
        .is_refused(gateway, 400, "cron:")
        .await;
    ask()
        .header("x-openclaw-model", "claude/m")
        .is_refused(gateway, 403, "operator.admin")
        .await;
    let other = request(gateway.any_pod(), Method::POST, "embeddings", "ann")
        .send()
        .await
        .unwrap();
    assert_has!(json!(read(other).await), [404, {"error": {"type": "invalid_request_error"}}]);
    assert!(script.requests().is_empty());

    for ask in [
        ask().with("model", " OpenClaw/Messages"),
        ask().header("x-openclaw-agent-id", "messages"),
        ask().header(SESSION, &unique("agent:messages:api")),
        ask().by(TOKEN).header("x-openclaw-model", "claude/m"),
    ] {
        ask.answer(gateway).await;
        assert!(
            script
                .requests()
                .pop()
                .unwrap()
                .headers
                .contains_key("anthropic-version")
        );
    }
}

#[tokio::test]
async fn settings_reach_each_kind_of_provider_or_are_refused() {
    let (gateway, script) = (cluster().await, counting());
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}}});
    let ask = Ask::new([
        json!({"role": "developer", "content": "Speak Welsh."}),
        user(&script.cue),
    ])
    .with("temperature", 0.5)
    .with("max_tokens", 77)
    .with("presence_penalty", 0)
    .with("tools", weather_tool())
    .with("tool_choice", "none")
    .with(
        "response_format",
        json!({"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}),
    );
    let sent = async |ask: Ask| {
        ask.answer(gateway).await;
        let body = script.requests().pop().unwrap().body;
        assert!(body.to_string().contains("Speak Welsh."));
        body
    };
    let chat = sent(
        ask.clone()
            .with("stop", "END")
            .with("seed", 7)
            .with("top_p", 0.9)
            .with("frequency_penalty", 0.25),
    )
    .await;
    assert_has!(&chat, {"temperature": 0.5, "top_p": 0.9, "frequency_penalty": 0.25, "seed": 7, "stop": ["END"], "tool_choice": "none",
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}});
    assert_eq!(
        chat["max_tokens"]
            .as_u64()
            .or(chat["max_completion_tokens"].as_u64()),
        Some(77)
    );

    let (messages, responses) = (
        ask.clone().with("model", "openclaw/messages"),
        ask.with("model", "openclaw/responses"),
    );
    assert_has!(sent(messages.clone().with("stop", ["END"])).await, {"temperature": 0.5, "max_tokens": 77, "stop_sequences": ["END"],
        "tool_choice": {"type": "none"}, "output_config": {"format": {"type": "json_schema", "schema": schema}}});
    assert_has!(sent(responses.clone()).await, {"temperature": 0.5, "max_output_tokens": 77, "tool_choice": "none",
        "text": {"format": {"type": "json_schema", "name": "n", "schema": schema}}});
    messages
        .with("seed", 7)
        .is_refused(gateway, 400, "does not take seed")
        .await;
    responses
        .with("stop", "END")
        .is_refused(gateway, 400, "does not take stop")
        .await;
    assert_eq!(script.requests().len(), 3);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let (gateway, script) = (cluster().await, counting());
    let image = |url: &str| json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]);
    let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": "{}"}}]});
    for (field, value, status, words) in [
        ("messages", json!([]), 400, "must end with"),
        (
            "messages",
            json!([user("a"), assistant("b")]),
            400,
            "must end with",
        ),
        (
            "messages",
            json!([{"role": "wizard"}]),
            400,
            "messages[0].role",
        ),
        (
            "messages",
            json!([user("a"), call, user("b")]),
            400,
            "role tool",
        ),
        (
            "messages",
            json!([{"role": "tool", "tool_call_id": "c", "content": "x"}]),
            400,
            "no open call",
        ),
        (
            "messages",
            json!(vec![user("a"); 10_001]),
            400,
            "more than 10000",
        ),
        (
            "messages",
            image("http://images.invalid/a.png"),
            400,
            "data: URL",
        ),
        ("messages", image("data:image/png;base64,!"), 400, "base64"),
        (
            "messages",
            json!([{"role": "system", "content": "x".repeat(2 << 20)}, user("a")]),
            413,
            "1 MiB",
        ),
        ("metadata", json!("x".repeat(21 << 20)), 413, "20 MiB"),
        ("n", json!(2), 400, "n above 1"),
        ("logprobs", json!(true), 400, "logprobs"),
        ("temperature", json!(3), 400, "temperature"),
        ("user", json!("a\u{0}b"), 400, "control characters"),
        ("tool_choice", json!("required"), 400, "tool_choice"),
        (
            "tools",
            json!([{"type": "function", "function": {"name": "read"}}]),
            400,
            "agent's own",
        ),
    ] {
        Ask::of(&script)
            .with(field, value)
            .is_refused(gateway, status, words)
            .await;
    }
    assert!(script.requests().is_empty());

    // With a byte order mark, half of an emoji, and null for what is not set.
    let body = format!(
        "\u{feff}{{\"messages\":[{{\"role\":\"user\",\"content\":\"{} \\ud83d\"}}],\"tools\":null,\"stop\":null}}\r\n",
        script.cue
    );
    let response = request(gateway.any_pod(), Method::POST, "chat/completions", "ann")
        .body(body)
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(last_prompt(&script), [format!("{} \u{fffd}", script.cue)]);
}

#[tokio::test]
async fn a_limit_says_when_to_come_back() {
    let (gateway, script) = (cluster().await, Script::new([Answer::hanging()]));
    let ask = Ask::of(&script).by("busy");
    let mut first = ask.stream(gateway.any_pod()).await;
    first.shows("partial").await;
    let headers = ask.is_refused(gateway, 429, "maxConcurrentRuns").await;
    assert!(headers["retry-after"] == "1" && headers["x-should-retry"] == "true");
    script.release();
    first.end().await;

    let ask = ask.by("poor");
    ask.answer(gateway).await;
    let headers = ask.is_refused(gateway, 429, "dailyTokenBudget").await;
    assert!(headers.contains_key("retry-after") && headers["x-should-retry"] == "false");
}

#[tokio::test]
async fn a_stream_has_openais_chunks_and_a_slow_reader_gets_all_of_it() {
    let long = "wörd ".repeat(60_000) + "end";
    let script = Script::new([Answer::stream()
        .delta("partial")
        .hold()
        .delta(&long)
        .cut_off()]);
    let ask = Ask::of(&script).with("stream_options", json!({"include_usage": true}));
    let mut events = ask.stream(cluster().await.any_pod()).await;
    events.shows("partial").await;
    script.release();
    eventually("the model to finish", async || {
        script.requests()[0].ended.is_some()
    })
    .await;
    events
        .until(|it| it.received.ends_with(b"data: [DONE]\n\n"))
        .await;
    let chunks = events.chunks();
    assert!(events.text() == format!("partial{long}"));
    assert_has!(&chunks[0], {"object": "chat.completion.chunk", "model": "openclaw", "choices": [{"delta": {"role": "assistant"}}]});
    assert_has!(json!(chunks[chunks.len() - 2..]), [
        {"choices": [{"finish_reason": "length"}]},
        {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}},
    ]);
}

#[tokio::test]
async fn a_silent_stream_is_kept_alive() {
    let script = Script::new([Answer::stream().hold().delta("late").finish()]);
    let mut events = Ask::of(&script).stream(cluster().await.any_pod()).await;
    events
        .until(|it| it.received.ends_with(b": keep-alive\n\n"))
        .await;
    script.release();
    assert_eq!(events.end().await.0, "late");
}

#[tokio::test]
async fn reasoning_that_only_its_end_marks_does_not_fail_a_stream() {
    let script = Script::new([Answer::stream()
        .delta("musing")
        .hold()
        .delta("</think>Answer")
        .finish()]);
    let mut events = Ask::of(&script).stream(cluster().await.any_pod()).await;
    events.shows("musing").await;
    script.release();
    assert_has!(json!(events.end().await), ["musing\n\nAnswer", {"choices": [{"finish_reason": "stop"}]}]);
}

#[tokio::test]
async fn a_member_gets_only_the_agents_of_their_groups() {
    let (mut config, script) = (config(), counting());
    config["gateway"]["trustedProxies"] = json!(["127.0.0.1"]);
    let auth = &mut config["gateway"]["auth"];
    auth["mode"] = "trusted-proxy".into();
    auth["trustedProxy"] =
        json!({"userHeader": "x-user", "groupsHeader": "x-groups", "allowLoopback": true});
    auth["groups"] = json!({"staff": {"agents": ["messages"]}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let listing = request(gateway.any_pod(), Method::GET, "models", "");
    let listing = listing
        .header("x-user", "eve")
        .header("x-groups", "staff")
        .send();
    assert_has!(read(listing.await.unwrap()).await.1, {"data": [{"id": "openclaw"}, {"id": "openclaw/default"}, {"id": "openclaw/messages"}]});

    let ask = Ask::of(&script)
        .by("")
        .header("x-user", "eve")
        .header("x-groups", "staff");
    ask.answer(&gateway).await;
    assert!(
        script
            .request(0)
            .await
            .headers
            .contains_key("anthropic-version")
    );
    ask.with("model", "openclaw/main")
        .is_refused(&gateway, 403, "groups")
        .await;
}
