//! Context windows: learning them, staying within them, and recovering from an overflow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use claw_tests::model::Script;

use super::*;
use crate::attachments::file;

/// Like Ollama, it lists a model only once that is loaded, and refuses no prompt.
fn ollama() -> Server {
    let is_loaded = Arc::new(AtomicBool::new(false));
    let loading = is_loaded.clone();
    let running = [
        json!({"name": "other:latest", "context_length": 32_768}),
        json!({"name": "m:latest", "context_length": 4096}),
    ];
    Server::chat()
        .answering(
            "GET /api/ps",
            move |_| json!({"models": running[..1 + usize::from(is_loaded.load(SeqCst))]}),
        )
        .answering("POST /api/generate", move |body| {
            loading.store(body["model"] == "m" && body["prompt"].is_null(), SeqCst);
            json!({"done": true, "done_reason": "load"})
        })
}

#[tokio::test]
async fn ollama_is_never_sent_more_than_its_real_window() {
    let server = ollama();
    let provider = json!({"api": "ollama", "baseUrl": server.url(""), "models": [{"id": "m", "contextWindow": 131_072}]});
    let (office, key) = (Office::with(provider).await, new_session());
    let too_long = saying(Run::answering(&key, "never"), &"1234 ".repeat(1000));
    let (message, requests) = office.fail(too_long).await;
    assert!(
        message.contains("4096") && message.contains("shorter message") && requests == 0,
        "{message}"
    );
    for _ in 0..8 {
        let requests = office
            .play(saying(Run::answering(&key, "ok"), &"word ".repeat(600)))
            .await;
        assert!(tokens(&requests[0]) < 4096);
    }
    assert!(office.compactions(&key).await > 0);
    assert_eq!(office.window(&key).await, 4096);
}

#[tokio::test]
async fn the_window_is_learned_from_each_server_that_tells_it() {
    let listed = |model: Value| {
        Server::chat().answering(
            "GET /v1/models",
            move |_| json!({"data": [{"id": "other", "max_model_len": 9}, model]}),
        )
    };
    let llama_cpp = listed(json!({"id": "m", "meta": {"n_ctx_train": 131_072}})).answering(
        "GET /props",
        |_| json!({"default_generation_settings": {"n_ctx": 8192}}),
    );
    for (server, flag, window) in [
        (ollama(), None, 4096),
        (llama_cpp, None, 8192),
        (
            listed(json!({"id": "m", "max_model_len": 16_384})),
            None,
            16_384,
        ),
        (
            listed(json!({"id": "m", "context_length": 1_000_000})),
            None,
            1_000_000,
        ),
        (
            listed(json!({"id": "m", "context_length": 1_000_000})),
            Some("50000"),
            50_000,
        ),
        (Server::chat(), Some("3000"), 3000),
        (Server::chat(), None, 128_000),
    ] {
        let mut plan = Plan::new(Shape::Single)
            .variable("CLAW_MODEL_URL", &server.url("/v1"))
            .variable("CLAW_MODEL", "m");
        if let Some(tokens) = flag {
            plan = plan.variable("CLAW_CONTEXT_WINDOW", tokens);
        }
        let office = Office::open(plan, json!({}), "echo").await;
        let first_seen = if window == 4096 { 128_000 } else { window };
        let listing = async || {
            office.call("models.list", json!({})).await["models"][0]["contextWindow"] == first_seen
        };
        eventually("the window to be listed", listing).await;
        office.next_request("main").await;
        assert_eq!(office.window("main").await, window);
    }
}

#[tokio::test]
async fn the_cap_leaves_room_for_the_prompt() {
    let server = Server::serving(&["/v1/chat/completions", "/v1/messages"]).refusing(|body| {
        refusal("no room").filter(|_| tokens(body) + body["max_tokens"].as_u64().unwrap() > 32_768)
    });
    let model = |api| json!({"id": api, "api": api, "maxTokens": 32_768, "contextWindow": 32_768});
    let models = ["openai-completions", "anthropic-messages"];
    let office =
        Office::with(json!({"baseUrl": server.url("/v1"), "models": models.map(model)})).await;
    for model in models {
        let key = new_session();
        office.choose(&key, model).await;
        assert!(office.next_request(&key).await["max_tokens"].as_u64() > Some(16_000));
        office
            .play(saying(Run::answering(&key, "ok"), &"word ".repeat(16_000)))
            .await;
    }
    assert_eq!(server.refusals(), 0);
}

#[tokio::test]
async fn a_cap_that_the_server_refuses_is_lowered_and_nothing_is_compacted() {
    for (status, message, most) in [
        (
            400,
            "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window`",
            8192,
        ),
        (
            400,
            "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
            8192,
        ),
        (
            400,
            "max_tokens is too large: 30000. This model supports at most 4096 completion tokens",
            4096,
        ),
        (
            400,
            "This model's maximum context length is 16384 tokens. However, you requested 30200 tokens (200 in the messages, 30000 in the completion).",
            16_000,
        ),
        (
            413,
            "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 30200, please reduce your message size",
            5500,
        ),
    ] {
        let error = json!({"error": {"message": message}});
        let server = Server::chat().refusing(move |body| {
            (body["max_tokens"].as_u64() > Some(most)).then(|| (status, error.clone()))
        });
        let office = Office::with(
            json!({"baseUrl": server.url("/v1"), "models": [{"id": "m", "maxTokens": 30_000}]}),
        )
        .await;
        for _ in 0..3 {
            office.next_request("main").await;
        }
        assert_eq!(
            (server.refusals(), office.compactions("main").await),
            (1, 0),
            "{message}"
        );
    }
}

#[tokio::test]
async fn an_overflow_is_compacted_and_its_window_holds_for_that_session_only() {
    let server = Server::chat().refusing(|body| {
        refusal("Range of input length should be [1, 30720]").filter(|_| tokens(body) > 30_720)
    });
    let (office, key) = (Office::at(&server).await, new_session());
    for _ in 0..10 {
        office
            .play(saying(Run::answering(&key, "ok"), &"word ".repeat(6000)))
            .await;
    }
    assert!(server.refusals() == 1 && office.compactions(&key).await >= 2);

    // There is nothing to compact here, so the file is cut to suit the window.
    let bob = connect(&office.gateway, "bob").await;
    let long = file("text/plain", "line\n".repeat(40_000).as_bytes());
    let run = bob
        .start(Run::answering(&key, "ok").with("attachments", long))
        .await;
    bob.ends(&run, "final", "ok").await;
    assert_eq!(server.refusals(), 2);
}

#[tokio::test]
async fn a_message_that_can_be_neither_sent_nor_summarised_does_not_fail_later_turns() {
    let server = Server::chat()
        .refusing(|body| refusal("Input is too long").filter(|_| holds(body, "endless")));
    let (office, key) = (Office::at(&server).await, new_session());
    let (message, _) = office
        .fail(saying(
            Run::answering(&key, "never"),
            &"endless ".repeat(1000),
        ))
        .await;
    assert!(message.contains("too long"), "{message}");
    assert!(holds(
        &office.next_request(&key).await,
        "A message is left out"
    ));
}

#[tokio::test]
async fn a_summary_that_was_cut_off_changes_nothing() {
    let apis = [
        "openai-completions",
        "openai-responses",
        "anthropic-messages",
    ];
    let providers = Value::from_iter(apis.map(|api| (api, listing(api, &[api]))));
    let office = Office::open(Plan::new(Shape::Single), providers, apis[0]).await;
    for api in apis {
        let (key, summaries) = (
            new_session(),
            Script::new([Answer::stream().delta("The user wa").cut_off()]),
        );
        office.choose(&key, api).await;
        office
            .play(saying(
                Run::answering(&key, "ok"),
                &summaries.cue.repeat(20),
            ))
            .await;
        let overflow = Answer::failure(400, "prompt is too long");
        let (message, _) = office.fail(Run::new(&key, [overflow])).await;
        assert!(
            message.contains("cut off") && message.contains("/new"),
            "{message}"
        );
        assert_eq!(
            (summaries.requests().len(), office.compactions(&key).await),
            (2, 0)
        );
        assert!(holds(&office.next_request(&key).await, &summaries.cue));
    }
}
