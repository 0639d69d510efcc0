//! Compaction on request, ahead of a full window, and after an overflow.

use claw_tests::{
    model::{Answer, Script},
    *,
};
use serde_json::{Value, json};

on_both!(own: a_small_window_is_compacted_on_request_and_before_it_fills);
on_both!(shared:
    an_overflow_is_compacted_once_and_the_turn_goes_on,
    a_failed_compaction_is_an_error_and_changes_nothing,
    a_summary_request_that_overflows_is_made_smaller,
    no_cut_parts_a_call_from_its_result,
);

/// As llama.cpp words it.
fn overflow() -> Answer {
    let error = json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"}});
    Answer::head(400, &[("content-type", "application/json")]).raw(&error.to_string())
}

/// Fills a session with old text, and scripts the requests to summarise it.
async fn old_text(
    client: &Client,
    key: &str,
    summaries: impl IntoIterator<Item = Answer>,
) -> Script {
    let script = Script::new(summaries);
    client
        .seed(key, &[format!("{} ", script.cue).repeat(20)])
        .await;
    script
}

async fn checkpoints(client: &Client, key: &str) -> Value {
    client
        .call("sessions.compaction.list", json!({"key": key}))
        .await["checkpoints"]
        .take()
}

async fn a_small_window_is_compacted_on_request_and_before_it_fills(plan: Plan) {
    let config = json!({
        "models": {"providers": {"p": {"baseUrl": "${MODEL_URL}", "models": [{"id": "m", "contextWindow": 2000}]}}},
        "agents": {"defaults": {"model": "p/m", "compaction": {"keepRecentTokens": 1}}},
    });
    let gateway = plan.config(config).start().await;
    let [a, b] = gateway.clients().await;
    on_request_it_leaves_a_divider_and_a_checkpoint(&a, &b).await;
    the_command_takes_a_focus_and_can_be_aborted(&a, &b).await;
    a_failed_command_says_why(&a, &b).await;
    no_prompt_outgrows_the_window(&a).await;
    the_providers_count_beats_the_estimate(&a).await;
}

async fn on_request_it_leaves_a_divider_and_a_checkpoint(a: &Client, b: &Client) {
    let key = new_session();
    for turn in 0..30 {
        a.turn(&key, &format!("answer {turn}.")).await;
    }
    let before = texts(&a.history(&key).await);
    let result = b.call("sessions.compact", json!({"key": key})).await;
    assert_has!(result, {"ok": true, "compacted": true, "result": {"summary": model::UNSCRIPTED}});
    assert!(result["result"]["tokensAfter"].as_u64() < result["result"]["tokensBefore"].as_u64());

    let mut page = a.page(&key, json!({"limit": 25})).await;
    let divider = items(&page["messages"]).last().unwrap().clone();
    assert_has!(divider, {"role": "system", "__openclaw": {"kind": "compaction"}});
    let mut paged = texts(&page);
    while page["hasMore"] == true {
        page = a
            .page(&key, json!({"limit": 25, "offset": page["nextOffset"]}))
            .await;
        paged.splice(..0, texts(&page));
    }
    assert_eq!(paged[..60], before);
    let next = a.turn(&key, "after").await;
    let prompt = texts(&next.request(0).await.body);
    assert!(prompt[1].ends_with(model::UNSCRIPTED));
    assert_eq!(prompt[2..], [&before[58], "answer 29.", &next.cue]);

    assert_has!(checkpoints(a, &key).await, [{"checkpointId": id_of(&divider), "reason": "manual"}]);
    let at = json!({"key": key, "checkpointId": id_of(&divider)});
    let branch = b.call("sessions.compaction.branch", at.clone()).await;
    assert_eq!(texts(&a.history(&key).await).last().unwrap(), "after");
    b.call("sessions.compaction.restore", at).await;
    for key in [branch["key"].as_str().unwrap(), &key] {
        assert_eq!(texts(&a.history(key).await), before);
        assert_eq!(
            texts(&a.turn(key, "whole").await.request(0).await.body)[1..61],
            before
        );
    }
    b.refused(
        "sessions.compaction.restore",
        json!({"key": key, "checkpointId": "none"}),
    )
    .await;
}

async fn the_command_takes_a_focus_and_can_be_aborted(a: &Client, b: &Client) {
    let key = new_session();
    assert_eq!(
        a.command(&key, "/compact").await,
        "There is too little to compact."
    );
    let summaries = old_text(a, &key, [Answer::hanging(), Answer::text("brief")]).await;
    a.turn(&key, "recent").await;
    let run = a
        .start(Run::answering(&key, "").with("message", "/compact"))
        .await;
    summaries.request(0).await;
    b.abort(&run).await;
    a.ends(&run, "aborted", "").await;
    summaries.disconnected(0).await;
    assert_has!(checkpoints(b, &key).await, []);
    assert_eq!(
        texts(&b.idle(&key).await).pop().unwrap(),
        "Nothing was compacted: it was stopped."
    );

    assert!(
        a.command(&key, "/compact the dates")
            .await
            .starts_with("Compacted from")
    );
    assert!(texts(&summaries.request(1).await.body)[1].ends_with("the dates"));
    assert_has!(checkpoints(b, &key).await, [{"summary": "brief"}]);
}

async fn a_failed_command_says_why(a: &Client, b: &Client) {
    let key = new_session();
    let _summaries = old_text(a, &key, [Answer::failure(400, "the scripted reason")]).await;
    a.turn(&key, "recent").await;
    let run = a
        .start(Run::answering(&key, "").with("message", "/compact"))
        .await;
    assert_has!(b.ending(&run.id).await, {"state": "error"});
    let reply = texts(&b.idle(&key).await).pop().unwrap();
    assert!(
        reply.starts_with("Nothing was compacted") && reply.contains("the scripted reason"),
        "{reply}"
    );
    let prompt = b.turn(&key, "next").await.request(0).await.body;
    assert!(!prompt.to_string().contains("Nothing was compacted"));
}

async fn no_prompt_outgrows_the_window(client: &Client) {
    let key = new_session();
    for _ in 0..12 {
        let run = client.turn(&key, "word ".repeat(400).trim()).await;
        assert!(texts(&run.request(0).await.body).concat().len() < 2000 * 4);
    }
    let made = checkpoints(client, &key).await;
    assert!((2..=6).contains(&items(&made).len()), "{made}");
    assert_has!(made[0], {"reason": "auto-threshold"});
}

async fn the_providers_count_beats_the_estimate(client: &Client) {
    let key = new_session();
    let dense = Answer::stream()
        .delta("dense")
        .finish_with_usage(Some((1900, 3)));
    let run = client.start(Run::new(&key, [dense])).await;
    client.ends(&run, "final", "dense").await;
    drop(run);
    client.turn(&key, "next").await;
    client.turn(&key, "and next").await;
    assert_has!(checkpoints(client, &key).await, [{"reason": "auto-threshold"}]);
}

async fn an_overflow_is_compacted_once_and_the_turn_goes_on(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let summaries = old_text(&a, &key, [Answer::text("brief")]).await;
    let run = a
        .start(Run::new(&key, [overflow(), Answer::text("fits")]))
        .await;
    b.ends(&run, "final", "fits").await;
    assert_eq!(b.streamed(&run), "fits");
    let prompt = texts(&run.request(1).await.body).concat();
    assert!(
        prompt.contains("brief") && !prompt.contains(&summaries.cue),
        "{prompt}"
    );
    assert_has!(checkpoints(&b, &key).await, [{"reason": "overflow-retry"}]);

    drop(run);
    let _summaries = old_text(&a, &key, [Answer::text("briefer")]).await;
    let run = a.start(Run::new(&key, [overflow()])).await;
    assert_has!(b.ending(&run.id).await, {"state": "error", "errorKind": "context_length"});
    assert_eq!(run.requests().len(), 2);
}

async fn a_failed_compaction_is_an_error_and_changes_nothing(gateway: &Deployment) {
    let [a, b] = gateway.clients().await;
    for summary in [
        Answer::failure(400, "no"),
        Answer::text(&"long ".repeat(1000)),
        Answer::text("<think>only</think>"),
        overflow(),
    ] {
        let key = new_session();
        let summaries = old_text(&a, &key, [summary]).await;
        let run = a.start(Run::new(&key, [overflow()])).await;
        let ending = b.ending(&run.id).await;
        assert!(
            ending["errorMessage"]
                .as_str()
                .unwrap()
                .starts_with("compaction failed"),
            "{ending}"
        );
        assert!(run.requests().len() == 1 && summaries.requests().len() <= 4);
        assert_has!(checkpoints(&b, &key).await, []);
        let next = b.turn(&key, "intact").await;
        assert!(
            next.request(0)
                .await
                .body
                .to_string()
                .contains(&summaries.cue)
        );
    }
}

async fn a_summary_request_that_overflows_is_made_smaller(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let summaries = Script::new([overflow(), overflow(), overflow(), Answer::text("brief")]);
    client
        .seed(&key, &[format!("{} ", summaries.cue).repeat(8000)])
        .await;
    let run = client
        .start(Run::new(&key, [overflow(), Answer::text("fits")]))
        .await;
    client.ends(&run, "final", "fits").await;
    let sizes: Vec<_> = summaries
        .requests()
        .iter()
        .map(|request| request.body.to_string().len())
        .collect();
    assert!(sizes[3] < 4096 && sizes.len() <= 11, "{sizes:?}");
}

/// The scripted model refuses a result without its call.
async fn no_cut_parts_a_call_from_its_result(gateway: &Deployment) {
    let [client] = gateway.clients().await;
    for (keep, kept) in [(1, 1), (2, 3), (3, 3)] {
        let key = new_session();
        let call = Answer::stream().call("c1", "look", "{}").finish();
        let run = client
            .start(Run::new(&key, [call, Answer::text("seen")]))
            .await;
        client.ends(&run, "final", "seen").await;
        assert_has!(client.call("sessions.compact", json!({"key": key, "maxLines": keep})).await, {"compacted": true});
        let prompt = texts(&client.turn(&key, "next").await.request(0).await.body);
        // Beside them are the system prompt, an opening and the new message.
        assert_eq!(prompt.len(), kept + 3, "{prompt:?}");
    }
}
