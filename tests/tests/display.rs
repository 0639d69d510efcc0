//! What clients are shown of a reply: the same in every view.

use claw_tests::{model::Answer, *};
use serde_json::json;

on_both!(shared:
    markup_is_absent_from_every_view,
    a_tag_split_anywhere_is_absent_from_a_reply_and_from_an_aborted_one,
    reasoning_that_the_template_opened_is_taken_back,
    code_is_literal_and_keeps_streaming,
    the_silent_token_shows_nothing_and_still_ends_the_run,
    reasoning_goes_back_to_its_provider_and_to_no_client,
    a_users_envelope_is_hidden_and_their_tags_are_not,
);

/// Streams a character at a time.
fn spelt(text: &str) -> Answer {
    text.chars().fold(Answer::stream(), |answer, letter| {
        answer.delta(&letter.to_string())
    })
}

/// No delta, agent event, ending, history page or fetched message holds more than `shown`.
async fn assert_views(client: &Client, key: &str, run: &Run, state: &str, shown: &str) {
    let ending = client.ends(run, state, shown).await;
    assert_eq!(client.streamed(run), shown);
    for delta in client.events("chat", json!({"runId": run.id, "state": "delta"})) {
        assert!(shown.starts_with(&text_of(&delta["message"])), "{delta}");
    }
    for event in client.events("agent", json!({"runId": run.id, "stream": "assistant"})) {
        assert!(
            shown.starts_with(event["data"]["text"].as_str().unwrap()),
            "{event}"
        );
    }
    assert_eq!(texts(&client.history(key).await).last().unwrap(), shown);
    let params = json!({"sessionKey": key, "messageId": id_of(&ending["message"])});
    assert_eq!(
        text_of(&client.call("chat.message.get", params).await["message"]),
        shown
    );
}

async fn markup_is_absent_from_every_view(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    for (raw, shown) in [
        ("A [[reply_to:x]] B[[ Audio_As_Voice ]]", "A B"),
        (r#"A<tool_call>{"name":"x"}</tool_call>B"#, "AB"),
        (
            r#"A<function_calls><function_call>{"a":1}</function_call></function_calls>B"#,
            "AB",
        ),
        (r#"A <tool_calls>[{"name":"cut sh"#, "A"),
        ("<|im_start|>A<｜end▁of▁sentence｜>", "A"),
        ("<think>never closed, or is it</think>A", "A"),
        (
            "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nhidden\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>\nA",
            "A",
        ),
        ("Done. NO_REPLY", "Done."),
        ("1 < 2 and [[wiki]]", "1 < 2 and [[wiki]]"),
    ] {
        let run = a.start(Run::new(&key, [spelt(raw).finish()])).await;
        assert_views(&b, &key, &run, "final", shown).await;
    }
}

async fn a_tag_split_anywhere_is_absent_from_a_reply_and_from_an_aborted_one(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let raw = "[[reply_to_current]]<think>x</think>Hi";
    let run = a.start(Run::new(&key, [spelt(raw).finish()])).await;
    assert_views(&b, &key, &run, "final", "Hi").await;
    for unfinished in [
        "",
        " [[reply_to_cur",
        " <thin",
        " <think>more",
        " <|im_",
        " <tool_call>{",
    ] {
        let answer = Answer::stream()
            .delta(&format!("{raw}{unfinished}"))
            .hold()
            .finish();
        let run = a.start(Run::new(&key, [answer])).await;
        b.sees(&run, "Hi").await;
        b.abort(&run).await;
        assert_views(&b, &key, &run, "aborted", "Hi").await;
    }
}

async fn reasoning_that_the_template_opened_is_taken_back(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    for rest in [["</think>Hello!", ""], ["</thi", "nk>\n\nHello!"]] {
        let answer = Answer::stream()
            .delta("weighing it up")
            .hold()
            .delta(rest[0])
            .delta(rest[1]);
        let run = a.start(Run::new(&key, [answer.hold().finish()])).await;
        b.sees(&run, "weighing it up").await;
        run.release();
        b.sees(&run, "Hello!").await;
        run.release();
        b.ends(&run, "final", "Hello!").await;
        assert_eq!(texts(&b.history(&key).await).last().unwrap(), "Hello!");
    }
}

async fn code_is_literal_and_keeps_streaming(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let open = format!(
        "Use `[[reply_to:7]]`:\n```xml\n{}end",
        "<think><|x|></think>\n".repeat(20)
    );
    let run = a
        .start(Run::new(
            &key,
            [spelt(&open).hold().delta("\n```").finish()],
        ))
        .await;
    b.sees(&run, &open).await;
    run.release();
    assert_views(&b, &key, &run, "final", &format!("{open}\n```")).await;
}

async fn the_silent_token_shows_nothing_and_still_ends_the_run(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let paced = |pieces: &[&str]| {
        pieces
            .iter()
            .fold(Answer::stream(), |answer, piece| {
                answer.delta(piece).pause(100)
            })
            .finish()
    };
    for pieces in [["NO", "_RE", "PLY"], [" no", "_Reply", "\n"]] {
        let run = a.start(Run::new(&key, [paced(&pieces)])).await;
        assert_has!(b.ending(&run.id).await, {"state": "final", "message": null});
        assert!(
            b.events("chat", json!({"runId": run.id, "state": "delta"}))
                .is_empty()
        );
        assert_eq!(texts(&b.history(&key).await).last(), Some(&run.cue));
        assert_eq!(run.requests().len(), 1);
    }
    for pieces in [&["No"][..], &["NO", "TE: x"]] {
        let run = a.start(Run::new(&key, [paced(pieces)])).await;
        assert_views(&b, &key, &run, "final", &pieces.concat()).await;
    }
}

async fn reasoning_goes_back_to_its_provider_and_to_no_client(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    b.call("sessions.messages.subscribe", json!({"key": key}))
        .await;
    let flagged = json!({"choices": [{"delta": {"content": [{"type": "text", "text": "musing too", "isReasoning": true}]}}]});
    let answers = [
        Answer::stream()
            .reasoning("musing")
            .call("c1", "look", "{}")
            .finish(),
        Answer::stream()
            .raw(&format!("data: {flagged}\n\n"))
            .delta("Seen")
            .finish(),
    ];
    let run = a.start(Run::new(&key, answers)).await;
    assert_views(&b, &key, &run, "final", "Seen").await;
    let later = b.turn(&key, "Later").await;
    for request in [run.request(1).await, later.request(0).await] {
        assert_has!(request.body["messages"][2], {"reasoning_content": "musing"});
    }
    let events =
        ["chat", "agent", "session.message"].map(|name| b.events(name, json!({"sessionKey": key})));
    assert!(
        !json!([events, b.history(&key).await])
            .to_string()
            .contains("musing")
    );
}

async fn a_users_envelope_is_hidden_and_their_tags_are_not(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let own = "What is <think> or NO_REPLY?";
    let message = format!("[WebChat 2026-01-02 03:04] {own}\n[message_id: 7]");
    let run = client
        .start(Run::answering(&key, "").with("message", message))
        .await;
    client.ending(&run.id).await;
    let history = client.history(&key).await;
    assert_eq!(texts(&history)[0], own);
    assert_has!(history["sessionInfo"], {"derivedTitle": own});
}
