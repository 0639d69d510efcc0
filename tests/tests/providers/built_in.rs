//! The providers that need only their key, and the APIs that OpenClaw's files name.

use super::*;

#[tokio::test]
async fn each_built_in_provider_answers_with_only_its_variables() {
    const CHAT: &str = "/v1/chat/completions";
    let (bearer, off) = (
        ("authorization", "Bearer the-key"),
        json!({"type": "disabled"}),
    );
    let cases = [
        (
            "anthropic/claude-sonnet-5",
            "ANTHROPIC_API_KEY",
            "",
            "/v1/messages",
            ("x-api-key", "the-key"),
            json!({"thinking": off}),
        ),
        (
            "azure/mine",
            "AZURE_OPENAI_API_KEY",
            "/openai/",
            "/openai/v1/responses",
            ("api-key", "the-key"),
            json!({"model": "mine"}),
        ),
        (
            "deepseek/deepseek-chat",
            "DEEPSEEK_API_KEY",
            "",
            "/chat/completions",
            bearer,
            json!({"thinking": off}),
        ),
        (
            "google/gemini-flash-latest",
            "GOOGLE_API_KEY",
            "/v1beta",
            "/v1beta/openai/chat/completions",
            bearer,
            json!({"reasoning_effort": "low"}),
        ),
        (
            "groq/openai/gpt-oss-120b",
            "GROQ_API_KEY",
            "/v1",
            CHAT,
            bearer,
            json!({"model": "openai/gpt-oss-120b"}),
        ),
        ("lmstudio/m", "LM_API_TOKEN", "/v1", CHAT, bearer, json!({})),
        (
            "mistral/mistral-large",
            "MISTRAL_API_KEY",
            "/v1",
            CHAT,
            bearer,
            json!({"stream_options": null}),
        ),
        (
            "ollama/m:8b",
            "OLLAMA_API_KEY",
            "/v1",
            CHAT,
            bearer,
            json!({"model": "m:8b"}),
        ),
        (
            "openai/gpt-5.4",
            "OPENAI_API_KEY",
            "/v1",
            "/v1/responses",
            bearer,
            json!({"reasoning": {"effort": "none"}}),
        ),
        (
            "openrouter/auto",
            "OPENROUTER_API_KEY",
            "/v1",
            CHAT,
            bearer,
            json!({"model": "openrouter/auto"}),
        ),
        (
            "together/a/m",
            "TOGETHER_API_KEY",
            "/v1",
            CHAT,
            bearer,
            json!({}),
        ),
        ("vllm/m", "VLLM_API_KEY", "/v1", CHAT, bearer, json!({})),
        (
            "xai/grok-4",
            "XAI_API_KEY",
            "/v1",
            "/v1/responses",
            bearer,
            json!({"reasoning": null}),
        ),
    ];
    for (model, key_variable, base, path, (header, value), expected) in cases {
        let server = Server::serving(&[path]);
        let url_variable = match model.split('/').next().unwrap() {
            "azure" => "AZURE_OPENAI_ENDPOINT".to_owned(),
            name => format!("{}_BASE_URL", name.to_uppercase()),
        };
        let plan = Plan::new(Shape::Single)
            .variable(key_variable, "the-key")
            .variable(&url_variable, &server.url(base));
        let office = Office::open(plan, json!({}), model).await;
        let run = office
            .start(reading("main", Answer::stream()).with("thinking", "off"))
            .await;
        office.ends(&run, "final", "ok").await;
        let request = run.request(1).await;
        assert!(
            request.headers[header] == value && holds(&request.body, NOTE),
            "{model}"
        );
        assert_has(&request.body, expected);
    }
}

#[tokio::test]
async fn each_api_is_found_from_any_usual_spelling_of_its_address() {
    let azure = [
        "",
        "/",
        "/openai/v1/",
        "/openai/deployments/d?api-version=2024-10-21",
    ];
    let cases: [(_, &[&str], _); 4] = [
        ("azure-openai-responses", &azure, "/openai/v1/responses"),
        (
            "google-generative-ai",
            &["/v1beta", "/v1beta/openai/"],
            "/v1beta/openai/chat/completions",
        ),
        ("ollama", &["", "/v1", "/api"], "/v1/chat/completions"),
        (
            "openai-responses",
            &["/v1", "/v1/responses"],
            "/v1/responses",
        ),
    ];
    for (api, bases, path) in cases {
        let server = Server::serving(&[path]);
        let provider = |(at, base): (usize, &&str)| {
            (
                format!("p{at}"),
                json!({"api": api, "baseUrl": server.url(base), "models": [{"id": "m"}]}),
            )
        };
        let providers = bases.iter().enumerate().map(provider).collect();
        let office = Office::open(Plan::new(Shape::Single), providers, "p0/m").await;
        for at in 0..bases.len() {
            office.choose("main", &format!("p{at}/m")).await;
            office.next_request("main").await;
        }
    }
}
