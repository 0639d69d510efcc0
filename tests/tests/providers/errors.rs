//! Errors wherever a provider puts them, and replies that show nothing.

use super::*;

#[tokio::test]
async fn the_cause_is_shown_wherever_it_comes_under_http_200() {
    let providers = json!({
        "chat": listing("openai-completions", &["m"]),
        "responses": listing("openai-responses", &["m"]),
        "messages": listing("anthropic-messages", &["m"]),
    });
    let office = Office::open(Plan::new(Shape::Single), providers, "chat/m").await;
    let cause = "insufficient balance";
    let bodies = [
        json!({"base_resp": {"status_code": 1008, "status_msg": cause}}),
        json!({"id": "1", "choices": null, "base_resp": {"status_code": 1008, "status_msg": cause}}),
        json!({"code": 1113, "msg": cause, "success": false}),
        json!({"detail": cause}),
        json!({"error": cause}),
        json!({"errors": [{"code": 7, "message": cause}], "result": null}),
        json!([{"error": {"status": "FAILED_PRECONDITION", "message": cause}}]),
        json!({"error": {"message": "Provider returned error", "metadata": {"raw": json!({"message": cause}).to_string()}}}),
        json!({"Response": {"Error": {"Code": "Arrears", "Message": cause}}}),
        json!(cause),
    ];
    for model in ["chat/m", "responses/m", "messages/m"] {
        for body in &bodies {
            let text = body.as_str().map_or(body.to_string(), str::to_owned);
            for answer in [
                Answer::head(200, &[("content-type", "application/json")]).raw(&text),
                Answer::stream().raw(&text),
                Answer::stream().raw(&format!("event: error\ndata: {text}\n\n")),
                Answer::stream()
                    .delta("so")
                    .raw(&format!("data: {text}\n\n")),
            ] {
                let key = new_session();
                office.choose(&key, model).await;
                let (message, requests) = office.fail(Run::new(&key, [answer])).await;
                assert!(
                    message.ends_with(cause) && requests == 1,
                    "{model}, {body}: {message}"
                );
            }
        }
    }
    let fine = json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "error": null, "base_resp": {"status_code": 0, "status_msg": "success"}});
    let answer = Answer::stream().raw(&format!(
        "data: {{\"message\": \"queued\"}}\n\ndata: {fine}\n\n"
    ));
    office.play(Run::new(&new_session(), [answer])).await;
}

#[tokio::test]
async fn a_reply_that_shows_nothing_is_tried_again_and_then_an_error() {
    let office = Office::with(listing("openai-completions", &["m"])).await;
    for nothing in [
        Answer::stream().finish(),
        Answer::text(" \n"),
        Answer::stream().reasoning("musing").finish(),
        Answer::text("<think>is NO_REPLY right?</think>"),
        Answer::text("<think>never closed"),
        Answer::text(r#"<tool_call>{"name": "read"}</tool_call>"#),
    ] {
        let key = new_session();
        office
            .play(Run::new(&key, [nothing.clone(), Answer::text("ok")]))
            .await;
        let call = Answer::stream()
            .call("call_1", "session_status", "{}")
            .finish();
        let (message, requests) = office.fail(Run::new(&key, [call, nothing])).await;
        assert!(
            message.contains("wrote no answer") && requests == 3,
            "{message}"
        );
    }
    let send = Answer::stream()
        .call("call_1", "message", json!({"message": "said"}))
        .finish();
    for meant in [
        vec![Answer::text("<think>no need</think>NO_REPLY")],
        vec![send, Answer::stream().finish()],
    ] {
        let run = office.start(Run::new(&new_session(), meant.clone())).await;
        assert_has!(office.ending(&run.id).await, {"state": "final"});
        assert_eq!(run.requests().len(), meant.len());
    }
}
