//! Anthropic's Messages, and a session that moves between providers.

use claw_tests::{
    model::{Answer, CACHE_USAGE},
    *,
};
use serde_json::{Value, json};

use crate::attachments::image;

on_both!(own: a_session_on_anthropic_survives_whatever_its_history_holds);

async fn a_session_on_anthropic_survives_whatever_its_history_holds(plan: Plan) {
    let config = json!({
        "models": {"providers": {
            "anthropic": {"baseUrl": "${MODEL_URL}", "apiKey": "key"},
            "other": {"baseUrl": "${MODEL_URL}", "models": [{"id": "m"}]},
        }},
        "agents": {"defaults": {"model": "anthropic/claude-sonnet-4-5", "thinkingDefault": "low"}},
    });
    let gateway = plan.config(config).start().await;
    let [client] = gateway.clients().await;
    the_prompt_is_marked_for_the_cache(&client).await;
    signed_thinking_returns_unchanged_and_unsigned_thinking_does_not(&client).await;
    a_refused_signature_gets_one_retry_without_thinking(&client).await;
    an_overflow_is_compacted(&client).await;
    the_provider_changes_midway(&client).await;
}

/// Plays a turn that ends in "ok", and returns its requests.
async fn play<const N: usize>(client: &Client, key: &str, answers: [Answer; N]) -> Vec<Value> {
    let run = client.start(Run::new(key, answers)).await;
    client.ends(&run, "final", "ok").await;
    run.requests()
        .into_iter()
        .map(|request| request.body)
        .collect()
}

async fn next_request(client: &Client, key: &str) -> Value {
    play(client, key, [Answer::text("ok")]).await.remove(0)
}

fn thoughtful() -> Answer {
    Answer::stream().reasoning("musing").signature("sig/1+=")
}

async fn the_prompt_is_marked_for_the_cache(client: &Client) {
    let (key, mark) = (new_session(), json!({"type": "ephemeral"}));
    client.seed(&key, &["A note comes first"]).await;
    let run = client
        .start(Run::answering(&key, "ok").with("attachments", image()))
        .await;
    let usage =
        json!({"input": 11, "output": 3, "cacheRead": CACHE_USAGE.0, "cacheWrite": CACHE_USAGE.1});
    assert_has!(client.ends(&run, "final", "ok").await, {"usage": usage});
    let (first, second) = (run.request(0).await.body, next_request(client, &key).await);
    assert_has!(first, {"system": [{"cache_control": mark}], "thinking": {"type": "enabled"}});
    assert_has!(first["messages"][2]["content"], [{"text": run.cue}, {"source": {"media_type": "image/png"}, "cache_control": mark}]);
    assert_eq!(
        (&first["system"], &first["messages"][2]),
        (&second["system"], &second["messages"][2])
    );
    assert_has!(second["messages"][4]["content"], [{"cache_control": mark}]);
}

async fn signed_thinking_returns_unchanged_and_unsigned_thinking_does_not(client: &Client) {
    let key = new_session();
    play(
        client,
        &key,
        [thoughtful().signature("of nothing").delta("ok").finish()],
    )
    .await;
    let cut = Answer::stream().reasoning("musing, cut");
    play(
        client,
        &key,
        [
            cut,
            Answer::stream()
                .reasoning("musing, unsigned")
                .delta("ok")
                .finish(),
        ],
    )
    .await;
    let aborted = client
        .start(Run::new(
            &key,
            [Answer::stream()
                .reasoning("musing on")
                .delta("so")
                .hold()
                .finish()],
        ))
        .await;
    client.sees(&aborted, "so").await;
    client.abort(&aborted).await;

    let messages = &next_request(client, &key).await["messages"];
    assert_has!(messages[1]["content"], [
        {"thinking": "musing", "signature": "sig/1+="}, {"thinking": "", "signature": "of nothing"}, {"text": "ok"},
    ]);
    assert_has!(messages[3]["content"], [{"text": "ok"}]);
    assert_has!(messages[5]["content"], [{"text": "so"}]);
    let shown = json!([
        client.history(&key).await,
        client.events("chat", json!({})),
        client.events("agent", json!({}))
    ]);
    assert!(!shown.to_string().contains("musing") && !shown.to_string().contains("sig/1"));
}

async fn a_refused_signature_gets_one_retry_without_thinking(client: &Client) {
    let (key, refusal) = (
        new_session(),
        Answer::failure(
            400,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
        ),
    );
    play(client, &key, [thoughtful().delta("ok").finish()]).await;
    let requests = play(client, &key, [refusal.clone(), Answer::text("ok")]).await;
    let is_signed: Vec<_> = requests
        .iter()
        .map(|body| body.to_string().contains("sig/1"))
        .collect();
    assert_eq!(is_signed, [true, false]);
    let run = client.start(Run::new(&key, [refusal])).await;
    assert_has!(client.ending(&run.id).await, {"state": "error"});
    assert_eq!(run.requests().len(), 2);
}

async fn an_overflow_is_compacted(client: &Client) {
    let key = new_session();
    client.seed(&key, &["old ".repeat(100)]).await;
    let overflow = Answer::failure(400, "prompt is too long: 200001 tokens > 200000 maximum");
    let requests = play(client, &key, [overflow, Answer::text("ok")]).await;
    assert!(texts(&requests[1])[0].contains(model::UNSCRIPTED));
    assert!(!requests[1].to_string().contains("old old"));
}

async fn the_provider_changes_midway(client: &Client) {
    let key = new_session();
    let choose = async |model: Value| {
        client
            .call("sessions.patch", json!({"key": key, "model": model}))
            .await
    };
    play(
        client,
        &key,
        [
            thoughtful().call("toolu_1", "look", "{}").finish(),
            Answer::text("ok"),
        ],
    )
    .await;
    choose(json!("other/m")).await;
    let call = Answer::stream()
        .reasoning("foreign")
        .call("fn.look:0", "look", "{")
        .finish();
    let requests = play(client, &key, [call.clone(), call, Answer::text("ok")]).await;
    assert_has!(requests[0], {"model": "m"});
    assert!(!requests[0].to_string().contains("musing"));
    choose(Value::Null).await;
    let request = next_request(client, &key).await.to_string();
    assert_eq!(request.matches("\"tool_use_id\"").count(), 3);
    assert!(request.contains("sig/1") && !request.contains("foreign"));
}
