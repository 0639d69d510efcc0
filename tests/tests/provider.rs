//! An OpenAI-compatible server, well and badly behaved.

use std::time::Duration;

use claw_tests::{model::Answer, *};
use serde_json::json;

/// "Few" attempts.
const MOST_ATTEMPTS: usize = 5;

on_both!(shared:
    usage_is_read_past_the_finish_and_is_unknown_when_absent,
    a_refusal_is_one_error_that_says_why_and_disables_nothing,
    a_cut_stream_is_tried_again_and_the_screen_is_reset,
    nul_in_a_reply_is_stored,
);

async fn usage_is_read_past_the_finish_and_is_unknown_when_absent(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    client.turn(&key, "counted").await;
    let uncounted = Answer::stream()
        .delta("not counted")
        .finish_with_usage(None);
    client
        .start(Run::new(&key, [uncounted]))
        .await
        .request(0)
        .await;
    let history = client.idle(&key).await;
    assert_has!(history["messages"][1], {"model": "scripted", "usage": {"input": 11, "output": 3}});
    assert_has!(history["messages"][3], {"stopReason": "stop", "usage": null});
}

async fn a_refusal_is_one_error_that_says_why_and_disables_nothing(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    for status in [400, 401, 404] {
        let run = a
            .start(Run::new(
                &key,
                [Answer::failure(status, "the scripted reason")],
            ))
            .await;
        let ending = b.ending(&run.id).await;
        assert_has!(ending, {"state": "error"});
        assert!(
            ending["errorMessage"]
                .as_str()
                .unwrap()
                .contains("the scripted reason"),
            "{ending}"
        );
        assert_has!(b.refused("chat.send", run.params.clone()).await, {"code": "UNAVAILABLE", "retryable": null});
        assert_eq!(run.requests().len(), 1);
        let next = b.turn(&key, "back").await;
        assert!(
            !next
                .request(0)
                .await
                .body
                .to_string()
                .contains("the scripted reason")
        );
    }
}

async fn a_cut_stream_is_tried_again_and_the_screen_is_reset(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let broken = Answer::stream().delta("a false start").hold();
    // A broken connection, and a clean end of the body without a finish.
    for broken in [broken.clone().cut(), broken] {
        let run = a
            .start(Run::new(&key, [broken, Answer::text("whole")]))
            .await;
        b.sees(&run, "a false start").await;
        run.release();
        b.ends(&run, "final", "whole").await;
        assert_eq!(b.streamed(&run), "whole");
        assert!(texts(&b.idle(&key).await).ends_with(&[run.cue.clone(), "whole".into()]));
    }
}

async fn nul_in_a_reply_is_stored(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    // The pause lets the partial text be checkpointed too.
    let answer = Answer::stream().delta("a\0b").pause(1500).finish();
    let run = a.start(Run::new(&key, [answer])).await;
    b.ends(&run, "final", "a\0b").await;
    assert_eq!(texts(&b.idle(&key).await), [&run.cue, "a\0b"]);
}

#[tokio::test]
async fn comments_split_lines_and_null_choices_are_understood() {
    let gateway = Deployment::shared(Shape::Single).await;
    let ([client], key) = (gateway.clients().await, new_session());
    let answer = Answer::stream()
        .raw(": keep-alive\r\n\r\ndata: {\"choices\":\r\ndata: [{\"delta\":{\"cont")
        .pause(20)
        .raw("ent\":\"odd\"}}]}\r\n\r\n")
        .raw("data: {\"choices\":null,\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":1}}\n\n")
        .raw("data: [DONE]\n\n");
    let run = client.start(Run::new(&key, [answer])).await;
    client.ends(&run, "final", "odd").await;
    assert_has!(client.idle(&key).await["messages"][1]["usage"], {"input": 5, "output": 1});
}

#[tokio::test]
async fn a_server_that_keeps_failing_gets_few_spaced_attempts_and_one_error() {
    let gateway = Deployment::shared(Shape::Single).await;
    let [client] = gateway.clients().await;
    let in_stream = "data: {\"error\":{\"message\":\"overloaded inside\",\"code\":503}}\n\n";
    let mut runs = Vec::new();
    for (answer, reason) in [
        (
            Answer::head(429, &[("content-type", "text/plain")]).raw("slow down"),
            "slow down",
        ),
        (Answer::failure(500, "it broke"), "it broke"),
        (Answer::stream().raw(in_stream), "overloaded inside"),
    ] {
        runs.push((
            client.start(Run::new(&new_session(), [answer])).await,
            reason,
        ));
    }
    for (run, reason) in &runs {
        let ending = client.ending(&run.id).await;
        assert_has!(ending, {"state": "error"});
        assert!(
            ending["errorMessage"].as_str().unwrap().contains(reason),
            "{ending}"
        );
        let requests = run.requests();
        assert!(
            (2..=MOST_ATTEMPTS).contains(&requests.len()),
            "{}",
            requests.len()
        );
        let spaced =
            |pair: &[model::Request]| pair[1].at - pair[0].at >= Duration::from_millis(200);
        assert!(requests.windows(2).all(spaced));
    }
}

#[tokio::test]
async fn retry_after_is_obeyed() {
    let gateway = Deployment::shared(Shape::Single).await;
    let [client] = gateway.clients().await;
    let answers = [
        Answer::head(429, &[("retry-after", "2")]),
        Answer::text("now"),
    ];
    let run = client.start(Run::new(&new_session(), answers)).await;
    client.ends(&run, "final", "now").await;
    assert!(run.request(1).await.at - run.request(0).await.at >= Duration::from_secs(2));
}

#[tokio::test]
async fn silence_ends_the_run_at_the_idle_limit_but_slow_progress_does_not() {
    let provider = json!({"baseUrl": "${MODEL_URL}", "timeoutSeconds": 2, "models": [{"id": "m"}]});
    let config =
        json!({"models": {"providers": {"p": provider}}, "agents": {"defaults": {"model": "p/m"}}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let start = async |answer| client.start(Run::new(&new_session(), [answer])).await;
    let repeat = |step: fn(Answer) -> Answer, times| {
        (0..times).fold(Answer::stream(), |it, _| step(it).pause(200))
    };

    let slow = start(repeat(|it| it.delta("x"), 15).finish()).await;
    let stalled_key = new_session();
    let stalled = client.start(Run::hanging(&stalled_key)).await;
    let only_comments = start(repeat(|it| it.raw(": alive\n\n"), 1000)).await;
    for run in [&start(Answer::silent()).await, &stalled, &only_comments] {
        assert_has!(client.ending(&run.id).await, {"state": "error"});
        assert!(run.requests().len() <= MOST_ATTEMPTS);
        run.disconnected(run.requests().len() - 1).await;
    }
    assert_eq!(
        texts(&client.idle(&stalled_key).await),
        [&stalled.cue, "partial"]
    );
    client.ends(&slow, "final", &"x".repeat(15)).await;
}

#[tokio::test]
async fn a_server_that_is_not_there_is_an_error_that_says_so() {
    let nobody = Port::reserve();
    let url = format!("http://{}/v1", nobody.address());
    let gateway = Plan::new(Shape::Single)
        .variable("CLAW_MODEL_URL", &url)
        .start()
        .await;
    let [client] = gateway.clients().await;
    let run = client.start(Run::answering("main", "never")).await;
    let ending = client.ending(&run.id).await;
    let message = ending["errorMessage"].as_str().unwrap();
    assert!(message.contains("could not be reached"), "{ending}");
    assert!(!message.contains("127.0.0.1"), "{ending}");
}
