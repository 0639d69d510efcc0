//! Any history is made valid for the model that now gets it.

use claw_tests::model::THOUGHT_SIGNATURE;

use super::*;
use crate::attachments::image;

on_both!(own: a_thought_signature_goes_back_also_after_a_restart);

async fn a_thought_signature_goes_back_also_after_a_restart(plan: Plan) {
    let providers = json!({"p": listing("openai-completions", &["gemini-3-pro"])});
    let (mut office, key) = (
        Office::open(plan, providers, "p/gemini-3-pro").await,
        new_session(),
    );
    let requests = office
        .play(reading(
            &key,
            Answer::stream().call("call_0", "session_status", "{}"),
        ))
        .await;
    let calls = json!([{"extra_content": {"google": {"thought_signature": THOUGHT_SIGNATURE}}}, {"extra_content": null}]);
    assert_has(&requests[1]["messages"][2]["tool_calls"], calls.clone());
    office.restart().await;
    assert_has(
        &office.next_request(&key).await["messages"][2]["tool_calls"],
        calls,
    );
    assert!(!holds(&office.history(&key).await, THOUGHT_SIGNATURE));
}

#[tokio::test]
async fn openrouters_reasoning_details_go_back_joined() {
    let office = Office::with(listing("openai-completions", &["m"])).await;
    let detail = |answer: Answer, detail: Value| {
        answer.raw(&format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"reasoning_details": [detail]}}]})
        ))
    };
    let sealed = json!({"type": "reasoning.encrypted", "data": "sealed", "index": 1});
    let pieces = [
        json!({"type": "reasoning.text", "text": "mus", "index": 0}),
        json!({"type": "reasoning.text", "text": "ing", "signature": "s", "index": 0}),
        sealed.clone(),
    ];
    let requests = office
        .play(reading(
            &new_session(),
            pieces.into_iter().fold(Answer::stream(), detail),
        ))
        .await;
    assert_has!(requests[1]["messages"][2]["reasoning_details"], [{"text": "musing", "signature": "s"}, sealed]);
}

/// Leaves a session whose last entry is a tool's result.
pub async fn abort_after_a_result(office: &Office, key: &str) {
    let call = Answer::stream().reasoning("musing").signature("signed");
    let call = call
        .call("fn.read:0", "read", json!({"path": "note.txt"}))
        .finish();
    let run = office.start(Run::new(key, [call, Answer::silent()])).await;
    run.request(1).await;
    office.abort(&run).await;
    office.idle(key).await;
}

/// The stand-ins fail the test over anything that the real model would refuse.
#[tokio::test]
async fn every_model_can_continue_what_any_other_left_unfinished() {
    let models = [
        ("openai-completions", "gemini-3-pro"),
        ("openai-completions", "mistral-large"),
        ("openai-completions", "deepseek-v4"),
        ("openai-responses", "gpt-5.6"),
        ("anthropic-messages", "claude-sonnet-5"),
    ];
    let providers = Value::from_iter(models.map(|(api, id)| (id, listing(api, &[id]))));
    let office = Office::open(Plan::new(Shape::Single), providers, "gpt-5.6").await;
    for (_, writer) in models {
        let key = new_session();
        office.choose(&key, writer).await;
        abort_after_a_result(&office, &key).await;
        for (_, reader) in models {
            office.choose(&key, reader).await;
            let requests = office.play(Run::answering(&key, "ok")).await;
            assert!(
                requests.len() == 1 && holds(&requests[0], NOTE),
                "{writer}, then {reader}"
            );
        }
    }
}

#[tokio::test]
async fn an_unknown_servers_objection_is_met_and_the_context_kept() {
    // A change is kept only once a request succeeds with it, and never if it is about one history.
    type Offends = fn(&Value) -> bool;
    fn any_message(body: &Value, test: fn(&Value) -> bool) -> bool {
        items(&body["messages"]).iter().any(test)
    }
    let cases: [(&str, Offends, usize); 7] = [
        (
            "Unexpected role 'user' after role 'tool'",
            |body| {
                items(&body["messages"])
                    .windows(2)
                    .any(|it| it[0]["role"] == "tool" && it[1]["role"] == "user")
            },
            0,
        ),
        (
            "Tool call id was fn_read_0 but must be a-z, A-Z, 0-9, with a length of 9.",
            |body| holds(body, "fn_read_0"),
            2,
        ),
        (
            "Unrecognized request argument supplied: stream_options",
            |body| body["stream_options"].is_object(),
            1,
        ),
        (
            "System role not supported",
            |body| any_message(body, |it| it["role"] == "system"),
            1,
        ),
        (
            "The reasoning_content in the thinking mode must be passed back to the API.",
            |body| {
                any_message(body, |it| {
                    it["role"] == "assistant" && it["reasoning_content"].is_null()
                })
            },
            1,
        ),
        (
            "property 'reasoning_content' is unsupported",
            |body| holds(body, "reasoning_content"),
            3,
        ),
        (
            "Bad request",
            |body| any_message(body, |it| it["role"] == "tool"),
            3,
        ),
    ];
    for (message, offends, refusals) in cases {
        let server =
            Server::chat().refusing(move |body| refusal(message).filter(|_| offends(body)));
        let (office, key) = (Office::at(&server).await, new_session());
        abort_after_a_result(&office, &key).await;
        for _ in 0..2 {
            assert!(holds(&office.next_request(&key).await, NOTE), "{message}");
        }
        assert_eq!(server.refusals(), refusals, "{message}");
    }
}

#[tokio::test]
async fn a_message_or_image_that_is_refused_does_not_fail_later_turns() {
    let server = Server::chat()
        .refusing(|body| refusal("Content Exists Risk").filter(|_| holds(body, "poison")))
        .refusing(|body| {
            refusal("At most 1 image(s) may be provided")
                .filter(|_| body.to_string().matches("data:image").count() > 1)
        });
    let provider =
        json!({"baseUrl": server.url("/v1"), "models": [{"id": "m", "input": ["text", "image"]}]});
    let (office, key) = (Office::with(provider).await, new_session());
    let with_image = || Run::answering(&key, "ok").with("attachments", image());
    office.play(saying(with_image(), "remember me")).await;
    assert!(holds(&office.play(with_image()).await[0], "data:image"));
    let (message, _) = office
        .fail(saying(Run::answering(&key, "never"), "poison"))
        .await;
    assert!(message.contains("Content Exists Risk"), "{message}");
    assert!(holds(&office.next_request(&key).await, "remember me"));

    // Here nothing shows which message is the cause.
    let key = new_session();
    office.turn(&key, "poison").await;
    let (message, _) = office.fail(Run::answering(&key, "never")).await;
    assert!(
        message.contains("/compact") && message.contains("/new"),
        "{message}"
    );
}

#[tokio::test]
async fn compat_keys_override_what_is_assumed() {
    let cases = [
        (
            json!({"supportsUsageInStreaming": false}),
            json!({"stream_options": null}),
        ),
        (
            json!({"maxTokensField": "max_completion_tokens"}),
            json!({"max_tokens": null, "max_completion_tokens": 99}),
        ),
        (
            json!({"supportsReasoningEffort": false}),
            json!({"reasoning_effort": null}),
        ),
        (
            json!({"supportedReasoningEfforts": ["low", "xhigh"]}),
            json!({"reasoning_effort": "xhigh"}),
        ),
        (
            json!({"reasoningEffortMap": {"max": "deep"}}),
            json!({"reasoning_effort": "deep"}),
        ),
        (
            json!({"thinkingFormat": "qwen"}),
            json!({"enable_thinking": true, "reasoning_effort": null}),
        ),
        (
            json!({"thinkingFormat": "qwen-chat-template"}),
            json!({"chat_template_kwargs": {"enable_thinking": true}}),
        ),
        (
            json!({"thinkingFormat": "zai"}),
            json!({"thinking": {"type": "enabled"}}),
        ),
        (
            json!({"thinkingFormat": "openrouter"}),
            json!({"reasoning": {"effort": "high"}}),
        ),
        (
            json!({"supportsTools": false}),
            json!({"tools": null, "messages": [{}, {}, {"tool_calls": null}, {"role": "user"}, {}]}),
        ),
        (
            json!({"strictMessageKeys": true}),
            json!({"messages": [{}, {}, {"tool_calls": null, "reasoning_content": null}, {"role": "user"}, {}]}),
        ),
        (
            json!({"requiresAssistantAfterToolResult": false, "requiresToolResultName": true, "requiresThinkingAsText": true}),
            json!({"messages": [{}, {}, {"content": "<thinking>\nmusing\n</thinking>"}, {"name": "read"}, {"role": "user"}]}),
        ),
    ];
    let models = cases.iter().enumerate().map(|(at, (compat, _))| json!({"id": format!("m{at}"), "reasoning": true, "maxTokens": 99, "compat": compat}));
    let office =
        Office::with(json!({"baseUrl": "${MODEL_URL}", "models": models.collect::<Value>()})).await;
    for (at, (_, expected)) in cases.into_iter().enumerate() {
        let key = new_session();
        abort_after_a_result(&office, &key).await;
        office.choose(&key, &format!("m{at}")).await;
        assert_has(
            &office
                .play(Run::answering(&key, "ok").with("thinking", "max"))
                .await[0],
            expected,
        );
    }
}
