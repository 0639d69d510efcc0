//! What a call costs.

use super::*;

on_both!(own: every_call_is_priced_as_it_was_when_it_was_made);

fn event(json: Value) -> String {
    format!("data: {json}\n\n")
}

#[tokio::test]
async fn cached_and_reasoning_tokens_are_priced_once_in_each_format() {
    let chat = |usage: Value| {
        let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
        Answer::stream()
            .delta("ok")
            .raw(&(event(end) + "data: [DONE]\n\n"))
    };
    let responses = |usage: Value| {
        let end = json!({"type": "response.completed", "response": {"usage": usage}});
        Answer::stream().delta("ok").raw(&event(end))
    };
    let cached = json!({"cached_tokens": 7, "cache_write_tokens": 5});
    let reasoning = json!({"reasoning_tokens": 2});
    // Each is 11 tokens of plain input, 3 of output, 7 read from the cache and 5 written to it.
    let cases = [
        (
            "openai",
            "openai-completions",
            chat(json!({
                "prompt_tokens": 23, "completion_tokens": 3, "total_tokens": 26,
                "prompt_tokens_details": cached, "completion_tokens_details": reasoning,
            })),
        ),
        (
            "xai",
            "openai-completions",
            chat(json!({
                "prompt_tokens": 23, "completion_tokens": 1, "total_tokens": 26,
                "prompt_tokens_details": cached, "completion_tokens_details": reasoning,
            })),
        ),
        (
            "google",
            "openai-completions",
            chat(json!({
                "prompt_tokens": 23, "completion_tokens": 1, "total_tokens": 26, "prompt_tokens_details": cached,
            })),
        ),
        (
            "relay",
            "openai-completions",
            chat(json!({
                "prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 26,
                "prompt_tokens_details": {"cached_tokens": 7}, "cache_creation_input_tokens": 5,
            })),
        ),
        (
            "responses",
            "openai-responses",
            responses(json!({
                "input_tokens": 23, "output_tokens": 3, "total_tokens": 26,
                "input_tokens_details": cached, "output_tokens_details": reasoning,
            })),
        ),
        ("messages", "anthropic-messages", Answer::text("ok")),
    ];
    let cost = json!({"input": 3, "output": "15", "cacheRead": 0.3, "cacheWrite": 3.75});
    let mut models = Vec::from_iter(
        cases
            .iter()
            .map(|(id, api, _)| json!({"id": format!("as-{id}"), "api": api, "cost": cost})),
    );
    models.push(json!({"id": "main", "cost": {"input": -1_000_000, "output": -1_000_000}}));
    let mut config = config();
    config["models"]["providers"]["lab"]["models"] = models.into();
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for (id, _, answer) in cases {
        let (key, model) = (new_session(), format!("lab/as-{id}"));
        ann.call("sessions.patch", json!({"key": key, "model": model}))
            .await;
        let run = ann.start(Run::new(&key, [answer])).await;
        ann.ends(&run, "final", "ok").await;
        let day = today(&ann).await;
        let used = items(&day["models"])
            .iter()
            .find(|it| it["model"] == model)
            .unwrap();
        assert_has!(used, {"input": 11, "output": 3, "cacheRead": 7, "cacheWrite": 5, "cost": 0.000_098_85});
        let metric = gateway
            .metric(&format!("claw_spend_total{{model=\"{model}\"}}"))
            .await;
        assert_eq!(metric, 0.000_098_85);
    }
    ann.turn("main", "with no price").await;
    let totals = json!({
        "input": 77, "output": 21, "cacheRead": 42, "cacheWrite": 30, "totalTokens": 170, "missingCostEntries": 1,
        "inputCost": 0.000_198, "outputCost": 0.000_27, "cacheReadCost": 0.000_012_6, "cacheWriteCost": 0.000_112_5, "totalCost": 0.000_593_1,
    });
    assert_has!(ann.call("usage.cost", json!({"days": 2})).await, {"days": 2, "totals": totals, "daily": [{"totalCost": 0.0}, totals]});
}

async fn every_call_is_priced_as_it_was_when_it_was_made(plan: Plan) {
    let mut config = config();
    let spare = json!({"id": "spare", "cost": {"input": "${PRICE}", "output": 0}});
    config["models"]["providers"]["lab"]["models"]
        .as_array_mut()
        .unwrap()
        .push(spare);
    config["agents"]["defaults"]["model"] =
        json!({"primary": "lab/main", "fallbacks": ["lab/spare"]});
    let mut gateway = plan
        .config(config)
        .variable("PRICE", "100000")
        .start()
        .await;
    let [ann, bob, tia, tom] = gateway.clients_with(["ann", "bob", "tia", "tom"]).await;

    // Two empty replies of the first model, and the fallback's reply.
    let run = ann
        .start(Run::new(
            "main",
            [Answer::text(""), Answer::text(""), Answer::text("ok")],
        ))
        .await;
    ann.ends(&run, "final", "ok").await;
    assert_has!(today(&ann).await, {"cost": 1.5, "models": [{"calls": 2, "cost": 0.4}, {"model": "lab/spare", "cost": 1.1}]});

    // Two turns and their summary.
    let first = tia
        .start(Run::new("main", [Answer::text("one"), Answer::text("sum")]))
        .await;
    tia.ends(&first, "final", "one").await;
    let _second = tia.turn("main", "two").await;
    tia.call("sessions.compact", json!({"key": "main"})).await;
    tom.turn("main", "three").await;
    assert_has!(today(&tia).await, {"cost": 0.6});
    assert_has!(tom.call("usage.cost", json!({})).await, {"totals": {"totalCost": 0.2}});
    assert_has!(tom.refused("usage.list", json!({})).await, {"details": {"missingScope": "operator.admin"}});

    // The prompt is estimated at the price of input, and the 2 tokens of "partial" at that of output.
    let run = bob.hang("gone").await;
    bob.call("sessions.delete", json!({"key": "gone"})).await;
    bob.ending(&run.id).await;
    eventually("the call's record", async || !today(&bob).await.is_null()).await;
    let used = bob.call("usage.list", json!({})).await["days"][0].take();
    let hundredths = used["totalTokens"].as_f64().unwrap() - 2.0 + 2.0 * 3.0;
    assert_has!(used, {"cost": hundredths / 100.0, "models": [{"input": 0}]});

    // A new price holds for new calls only.
    gateway.pods.clear();
    let pod = Pod::spawn("dearer", gateway.serve("dearer").env("PRICE", "200000"));
    pod.ready().await;
    let ann = pod.connect_with("ann").await;
    ann.call(
        "sessions.patch",
        json!({"key": "dear", "model": "lab/spare"}),
    )
    .await;
    ann.turn("dear", "ok").await;
    assert_has!(today(&ann).await["models"][1], {"calls": 2, "cost": 3.3});
}

/// What `check-config` says against the file, if it refuses it.
async fn fault_in(text: &str) -> Option<String> {
    let home = scratch_dir();
    std::fs::write(home.path().join("c.yaml"), text).unwrap();
    let mut command = claw_gateway(home.path());
    let process = Process::spawn(
        command
            .args(["check-config", "c.yaml"])
            .env("OPENAI_API_KEY", "key"),
    );
    (!process.exit_status().await.success()).then(|| process.stderr())
}

#[tokio::test]
async fn a_budget_needs_a_price_for_every_model() {
    let total = "tenants: {total: {monthlyBudget: 12.5}}";
    let group = "gateway: {trustedProxies: [10.0.0.1], auth: {mode: trusted-proxy, trustedProxy: {userHeader: u, groupsHeader: g},
  groups: {staff: {limits: {monthlyBudget: 0}}}}}";
    let built_in = "agents: {defaults: {model: openai/gpt-5}}";
    let priced = |cost: &str| {
        format!(
            "{built_in}\nmodels: {{providers: {{openai: {{models: [{{id: gpt-5, cost: {cost}}}]}}}}}}"
        )
    };
    let (free, half) = (priced("{input: 0, output: 0}"), priced("{input: 1}"));
    let fallback = free.replace(
        "model: openai/gpt-5",
        "model: {primary: openai/gpt-5, fallbacks: [ollama/qwen]}",
    );
    for (budget, models, words) in [
        (
            total,
            built_in,
            "tenants.total.monthlyBudget: needs a price for every model, and there is none for openai/gpt-5",
        ),
        (
            group,
            built_in,
            "groups.staff.limits.monthlyBudget: needs a price",
        ),
        (
            "tenants: {defaults: {monthlyBudget: 1}}",
            &half,
            "none for openai/gpt-5",
        ),
        (
            "tenants: {entries: {default: {monthlyBudget: 1}}}",
            &fallback,
            "none for ollama/qwen",
        ),
        (
            "tenants: {total: {monthlyBudget: $50}}",
            &free,
            "no currency sign",
        ),
        (
            "tenants: {total: {monthlyBudget: '1,500'}}",
            &free,
            "no comma",
        ),
        (
            "tenants: {total: {monthlyBudget: -1}}",
            &free,
            "must be a number from 0",
        ),
    ] {
        let fault = fault_in(&format!("{budget}\n{models}"))
            .await
            .unwrap_or_default();
        assert!(fault.contains(words), "no {words:?} in {fault:?}");
    }
    for text in [
        format!("{total}\n{free}"),
        total.to_owned(),
        built_in.to_owned(),
    ] {
        assert_eq!(fault_in(&text).await, None);
    }
}
