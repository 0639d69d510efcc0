//! Claude 5: thinking by default, thinking bound to its prompt, and the limits on images.

use claw_tests::model::BOUND_SIGNATURE;

use super::*;
use crate::attachments::file;

on_both!(own: bound_thinking_survives_a_compaction_and_an_edit);

async fn claude(plan: Plan, ids: &[&str]) -> Office {
    let providers = json!({"anthropic": listing("anthropic-messages", ids)});
    Office::open(plan, providers, &format!("anthropic/{}", ids[0])).await
}

fn thoughtful() -> Answer {
    Answer::stream().signature(BOUND_SIGNATURE)
}

fn thinking_blocks(request: &Value) -> usize {
    request.to_string().matches(BOUND_SIGNATURE).count()
}

#[tokio::test]
async fn each_level_is_sent_as_the_model_takes_it() {
    let cases = [
        (
            "claude-sonnet-5",
            "off",
            json!({"thinking": {"type": "disabled"}, "output_config": null}),
        ),
        (
            "claude-sonnet-5",
            "xhigh",
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}, "max_tokens": 64_000}),
        ),
        (
            "claude-sonnet-5",
            "max",
            json!({"output_config": {"effort": "max"}}),
        ),
        (
            "claude-sonnet-5-5",
            "off",
            json!({"thinking": {"type": "between_tools"}}),
        ),
        (
            "claude-sonnet-5-6",
            "off",
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}, "max_tokens": 64_000}),
        ),
        (
            "claude-fable-5",
            "off",
            json!({"output_config": {"effort": "low"}}),
        ),
        (
            "claude-opus-4-6",
            "off",
            json!({"thinking": null, "max_tokens": 8192}),
        ),
        (
            "claude-opus-4-6",
            "xhigh",
            json!({"output_config": {"effort": "high"}}),
        ),
        (
            "claude-sonnet-4-5",
            "max",
            json!({"thinking": {"type": "enabled"}, "output_config": null}),
        ),
    ];
    let (office, key) = (
        claude(Plan::new(Shape::Single), &cases.each_ref().map(|it| it.0)).await,
        new_session(),
    );
    assert_has!(office.next_request(&key).await, {"thinking": null, "max_tokens": 64_000});
    let info = &office.history(&key).await["sessionInfo"];
    assert!(
        info["thinkingDefault"] == "adaptive" && holds(&info["thinkingLevels"], "xhigh"),
        "{info}"
    );
    for (model, level, expected) in cases {
        office.choose(&key, &format!("anthropic/{model}")).await;
        assert_has(
            &office
                .play(Run::answering(&key, "ok").with("thinking", level))
                .await[0],
            expected,
        );
    }
}

#[tokio::test]
async fn what_the_server_tells_of_a_model_beats_its_name() {
    let (yes, no) = (json!({"supported": true}), json!({"supported": false}));
    let info = json!({"max_input_tokens": 500_000, "max_tokens": 20_000, "capabilities": {
        "thinking": {"supported": true, "types": {"adaptive": yes, "enabled": no, "disabled": no, "between_tools": yes}},
        "effort": {"supported": true, "low": yes, "medium": yes, "high": yes, "xhigh": yes, "max": no},
    }});
    let server =
        Server::serving(&["/v1/messages"]).answering("GET /v1/models/novel", move |_| info.clone());
    let provider = json!({"api": "anthropic-messages", "baseUrl": server.url(""), "models": [{"id": "novel"}]});
    let (office, key) = (Office::with(provider).await, new_session());
    let at = async |level| {
        office
            .play(Run::answering(&key, "ok").with("thinking", level))
            .await
            .remove(0)
    };
    assert_has!(at("max").await, {"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}, "max_tokens": 20_000});
    assert_has!(at("off").await, {"thinking": {"type": "between_tools"}});
    assert_eq!(office.window(&key).await, 500_000);
}

#[tokio::test]
async fn pings_are_not_silence_and_the_runs_limit_still_holds() {
    let mut provider = listing("anthropic-messages", &["claude-sonnet-5"]);
    provider["timeoutSeconds"] = 2.into();
    let office = Office::with(provider).await;
    let ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n";
    let pinging = |times| {
        (0..times).fold(Answer::stream().reasoning(""), |it, _| {
            it.raw(ping).pause(200)
        })
    };
    let endless = office
        .start(Run::new(&new_session(), [pinging(1000)]).with("timeoutMs", 3000))
        .await;
    let requests = office
        .play(Run::new(&new_session(), [pinging(15).delta("ok").finish()]))
        .await;
    assert_eq!(requests.len(), 1);
    assert_has!(office.ending(&endless.id).await, {"state": "error", "errorKind": "timeout"});
}

#[tokio::test]
async fn thinking_that_uses_up_the_cap_is_no_empty_success() {
    let office = claude(Plan::new(Shape::Single), &["claude-sonnet-5"]).await;
    let requests = office
        .play(Run::new(
            &new_session(),
            [thoughtful().cut_off(), Answer::text("ok")],
        ))
        .await;
    assert_has!(requests[1], {"thinking": {"type": "disabled"}});
    let (message, requests) = office
        .fail(Run::new(&new_session(), [thoughtful().cut_off()]))
        .await;
    assert!(
        message.contains("limit of tokens") && requests == 2,
        "{message}"
    );
}

/// The stand-in fails the test over any block that is sent after another prompt than its own.
async fn bound_thinking_survives_a_compaction_and_an_edit(plan: Plan) {
    let (mut office, key) = (claude(plan, &["claude-sonnet-5-6"]).await, new_session());
    let answering = || Run::new(&key, [thoughtful().delta("ok").finish()]);
    let interleaved = thoughtful()
        .call("call_0", "session_status", "{}")
        .signature(BOUND_SIGNATURE);
    let requests = office
        .play(saying(reading(&key, interleaved), &"old ".repeat(100)))
        .await;
    assert_has!(requests[1]["messages"][1]["content"], [
        {"type": "thinking", "thinking": ""}, {"type": "tool_use"}, {"type": "thinking"}, {"type": "tool_use"},
    ]);
    office.play(answering()).await;
    office.restart().await;
    assert_eq!(thinking_blocks(&office.play(answering()).await[0]), 3);

    assert_has!(office.call("sessions.compact", json!({"key": key})).await, {"compacted": true});
    assert_eq!(thinking_blocks(&office.play(answering()).await[0]), 0);
    assert_eq!(thinking_blocks(&office.play(answering()).await[0]), 1);

    std::fs::write(office.workspace.path().join("AGENTS.md"), "Be brief.").unwrap();
    let request = &office.play(answering()).await[0];
    assert!(holds(&request["system"], "Be brief.") && thinking_blocks(request) == 0);
    assert_eq!(thinking_blocks(&office.next_request(&key).await), 1);
}

/// The start of a PNG of this width, and then `padding` bytes.
fn png(width: u32, padding: usize) -> Value {
    let head = [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(),
        &width.to_be_bytes(),
        &[0, 0, 0, 9],
    ];
    file("image/png", &[head.concat(), vec![0; padding]].concat())[0].take()
}

#[tokio::test]
async fn a_request_keeps_to_the_limits_on_images_and_the_newest_stay() {
    let office = claude(Plan::new(Shape::Single), &["claude-sonnet-5"]).await;
    let send = async |key: &str, images: Vec<Value>| {
        let request = office
            .play(Run::answering(key, "ok").with("attachments", images))
            .await
            .remove(0);
        let count = |message: &Value| message.to_string().matches("image/png").count();
        Vec::from_iter(items(&request["messages"]).iter().step_by(2).map(count))
    };
    let (large, small, odd) = (new_session(), new_session(), new_session());
    send(&large, vec![png(3000, 0); 15]).await;
    assert_eq!(send(&large, vec![png(3000, 0); 10]).await, [10, 10]);
    send(&small, vec![png(2000, 0); 50]).await;
    assert_eq!(send(&small, vec![png(2000, 0); 50]).await, [50, 50]);
    assert_eq!(send(&small, vec![png(2000, 0); 5]).await, [45, 50, 5]);
    assert_eq!(
        send(&odd, vec![png(9000, 0), png(10, 4 << 20), png(10, 0)]).await,
        [1]
    );
    assert!(holds(
        &office.next_request(&odd).await,
        "too large for this model"
    ));
}
