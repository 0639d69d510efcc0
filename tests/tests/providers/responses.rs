//! OpenAI's Responses API.

use super::*;
use crate::attachments::image;

on_both!(own: encrypted_reasoning_goes_back_in_its_place_also_after_a_restart);

async fn openai(plan: Plan) -> Office {
    let ids = ["gpt-5.6", "gpt-5.4", "gpt-5", "gpt-6-astra", "gpt-4o"];
    let mut provider = listing("", &ids);
    provider["api"] = Value::Null;
    Office::open(plan, json!({"openai": provider}), "openai/gpt-5.6").await
}

async fn encrypted_reasoning_goes_back_in_its_place_also_after_a_restart(plan: Plan) {
    let (mut office, key) = (openai(plan).await, new_session());
    let answer = Answer::stream()
        .reasoning("musing")
        .signature("sealed-1")
        .delta("Looking.")
        .signature("sealed-2");
    let run = reading(&key, answer)
        .with("thinking", "high")
        .with("attachments", image());
    let requests = office.play(run).await;
    assert_has!(requests[0], {"store": false, "reasoning": {"effort": "high"}});
    let mut expected = vec![
        json!({"role": "user", "content": [{"type": "input_text"}, {"type": "input_image"}]}),
        json!({"type": "reasoning", "id": "reasoning_0", "encrypted_content": "sealed-1", "summary": [{"text": "musing"}]}),
        json!({"role": "assistant", "content": "Looking.", "phase": "commentary"}),
        json!({"type": "reasoning", "encrypted_content": "sealed-2"}),
        json!({"type": "function_call", "call_id": "call_1", "name": "read"}),
        json!({"type": "function_call_output", "call_id": "call_1", "output": NOTE}),
    ];
    assert_has(&requests[1]["input"], json!(expected));

    office.restart().await;
    expected.extend([
        json!({"content": "ok", "phase": "final_answer"}),
        json!({"role": "user"}),
    ]);
    assert_has(&office.next_request(&key).await["input"], json!(expected));
    let history = office.history(&key).await;
    assert!(!holds(&history, "sealed") && !holds(&history, "musing"));
    assert_has!(history["messages"][3]["usage"], {"input": 11, "output": 3});

    office.choose(&key, "openai/gpt-4o").await;
    assert!(!holds(&office.next_request(&key).await, "sealed"));
}

#[tokio::test]
async fn each_level_becomes_an_effort_that_the_model_takes() {
    let (office, key) = (openai(Plan::new(Shape::Single)).await, new_session());
    for (model, efforts) in [
        ("gpt-5.6", json!(["none", "low", "xhigh", "max"])),
        ("gpt-5.4", json!(["none", "low", "xhigh", "xhigh"])),
        ("gpt-5", json!(["minimal", "minimal", "high", "high"])),
        ("gpt-6-astra", json!(["low", "low", "xhigh", "max"])),
        ("gpt-4o", json!([null, null, null, null])),
    ] {
        office.choose(&key, &format!("openai/{model}")).await;
        for (level, effort) in ["off", "minimal", "xhigh", "max"]
            .iter()
            .zip(items(&efforts))
        {
            let request = &office
                .play(Run::answering(&key, "ok").with("thinking", *level))
                .await[0];
            assert_eq!(
                &request["reasoning"]["effort"], effort,
                "{model} at {level}"
            );
        }
    }
}

#[tokio::test]
async fn failed_cut_and_reasoning_only_streams_are_told_apart() {
    let (office, key) = (openai(Plan::new(Shape::Single)).await, new_session());
    let event = |data: Value| {
        Answer::stream()
            .delta("so")
            .raw(&format!("data: {data}\n\n"))
    };
    let error = json!({"code": "invalid_prompt", "message": "the scripted reason"});
    for answer in [
        event(json!({"type": "response.failed", "response": {"error": error}})),
        event(json!({"type": "error", "code": "invalid_prompt", "message": "the scripted reason"})),
    ] {
        let (message, requests) = office.fail(Run::new(&new_session(), [answer])).await;
        assert!(
            message.contains("the scripted reason") && requests == 1,
            "{message}"
        );
    }
    let only_reasoning = Answer::stream()
        .reasoning("musing")
        .signature("sealed")
        .cut_off();
    let trailing = Answer::stream().delta("ok").signature("sealed").cut_off();
    let requests = office
        .play(Run::new(
            &key,
            [Answer::stream().delta("cut"), only_reasoning, trailing],
        ))
        .await;
    assert_has!(requests[2], {"reasoning": {"effort": "none"}});
    assert!(!holds(&office.next_request(&key).await, "sealed"));
}

#[tokio::test]
async fn a_server_without_it_is_asked_through_chat_completions() {
    let server = Server::chat();
    let providers = json!({"openai": {"baseUrl": server.url("/v1")}});
    let office = Office::open(Plan::new(Shape::Single), providers, "openai/gpt-5.6").await;
    let run = reading(&new_session(), Answer::stream()).with("thinking", "high");
    let requests = office.play(run).await;
    assert_has!(requests[1], {"reasoning_effort": "none"});
    assert!(holds(&requests[1]["messages"], NOTE));
}

#[tokio::test]
async fn a_model_that_takes_tools_only_there_is_asked_there() {
    let server = Server::serving(&["/v1/chat/completions", "/v1/responses"]).refusing(|body| {
        body.get("messages").and(refusal(
            "To use function tools with this model, use /v1/responses.",
        ))
    });
    let office =
        Office::with(json!({"baseUrl": server.url("/v1"), "models": [{"id": "gpt-6-astra"}]}))
            .await;
    let requests = office.play(reading(&new_session(), Answer::stream())).await;
    assert!(holds(&requests[1]["input"], NOTE) && server.refusals() == 1);
}

#[tokio::test]
async fn a_refused_summary_or_encrypted_item_is_left_out() {
    let server = Server::serving(&["/v1/responses"])
        .refusing(|body| {
            body["reasoning"].get("summary").and(refusal(
                "Your organization must be verified to generate reasoning summaries.",
            ))
        })
        .refusing(|body| {
            refusal("The encrypted content could not be verified.")
                .filter(|_| holds(body, "sealed"))
        });
    let provider = json!({"api": "openai-responses", "baseUrl": server.url("/v1"), "models": [{"id": "gpt-5.6"}]});
    let office = Office::with(provider).await;
    let requests = office
        .play(reading(
            &new_session(),
            Answer::stream().signature("sealed"),
        ))
        .await;
    assert_has!(requests[1]["input"], [{}, {"type": "function_call"}, {"output": NOTE}]);
    assert_eq!(server.refusals(), 2);
}
