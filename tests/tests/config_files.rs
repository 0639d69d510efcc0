//! Config files that span several files, bring their own variables, or leave the model unclear.

use claw_tests::*;
use tempfile::TempDir;

const LOCAL: &str =
    "models: {providers: {local: {baseUrl: 'http://127.0.0.1:1/v1', models: [{id: 'm'}]}}}";

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let home = scratch_dir();
    for (name, text) in files {
        let path = home.path().join("claw").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    home
}

/// What `check-config` says of the first file, as `Err` if it fails.
async fn check(files: &[(&str, &str)]) -> Result<String, String> {
    let home = folder_with(files);
    let path = format!("claw/{}", files[0].0);
    let process = Process::spawn(claw_gateway(home.path()).args(["check-config", &path]));
    let passed = process.exit_status().await.success();
    let said = process.stderr() + &process.stdout();
    if passed { Ok(said) } else { Err(said) }
}

#[tokio::test]
async fn includes_variables_and_secrets_from_files_reach_the_provider() {
    let main = format!(
        "{{$include: ['./parts/base.json5', 'parts/later.yaml'], agents: {{defaults: {{model: 'groq/mine'}}}},
          env: {{vars: {{GROQ_API_KEY: 'own-key', GROQ_BASE_URL: '{}', TEAM: 'overridden'}}}}}}",
        model::url_for("groq")
    );
    let home = folder_with(&[
        ("openclaw.json", &main),
        (
            "parts/base.json5",
            "\u{feff}{agents: {defaults: {model: 'nowhere/m'}}, gateway: {$include: '../gateway.json'},\r\n models: {providers: {groq: {headers: {'x-team': 'earlier', 'x-json': {source: 'file', provider: 'all', id: '/a~1b/key'}}}}}}",
        ),
        (
            "parts/later.yaml",
            "models: {providers: {groq: {headers: {x-team: '${TEAM}'}}}}\nsecrets:\n  providers:\n    one: {source: file, path: token.txt, mode: singleValue}\n    all: {source: file, path: ~/claw/secrets.json}\n",
        ),
        (
            "gateway.json",
            "{auth: {token: {source: 'file', provider: 'one', id: 'value'}}}",
        ),
        ("token.txt", &format!("\u{feff}{TOKEN}\r\n")),
        ("secrets.json", r#"{"a/b": {"key": "with ${DOLLAR}"}}"#),
    ]);
    let mut serve = claw_gateway(home.path());
    serve.args(["serve", "--port", "0", "--config", "claw/openclaw.json"]);
    let pod = Pod::spawn("groq", serve.env("TEAM", "from the process"));
    pod.ready().await;
    let request = pod
        .connect()
        .await
        .turn("main", "ok")
        .await
        .request(0)
        .await;
    assert_has!(request.body, {"model": "mine"});
    let sent = ["authorization", "x-team", "x-json"].map(|name| &request.headers[name]);
    assert_eq!(
        sent,
        ["Bearer own-key", "from the process", "with ${DOLLAR}"]
    );
}

#[tokio::test]
async fn a_fault_names_its_own_file_and_cause() {
    let secret = "{gateway: {auth: {token: {source: 'file', provider: 'f', id: '/t'}}}, secrets: {providers: {f: {source: 'file', path: 'b.json'}}}}";
    let window = |value| {
        format!(
            "{{models: {{providers: {{p: {{baseUrl: 'http://127.0.0.1:1', models: [{{id: 'm', contextWindow: {value}}}]}}}}}}}}"
        )
    };
    let many = format!("{{$include: {:?}}}", ["b.json"; 300]);
    for (main, other, cause) in [
        (
            "{gateway: {$include: 'b.json'}}",
            "{\n\nport: 'high'}",
            "b.json:3: gateway.port: must be a whole number",
        ),
        (
            "{$include: 'b.json'}",
            "\n{agents: {defaults: {model: 'nowhere/m'}}}",
            "b.json:2: agents.defaults.model",
        ),
        (
            "{\n$include: 'gone.json'}",
            "",
            "a.json:2: $include: gone.json cannot be read",
        ),
        (
            "{$include: 'b.json'}",
            "{tools: {$include: './a.json'}}",
            "includes itself",
        ),
        ("{$include: '../outside.json'}", "", "outside the folder"),
        ("{$include: 7}", "", "must be a path"),
        (&many, "{}", "more than 256 files"),
        (secret, "hunter2", "b.json is not JSON"),
        (
            secret,
            r#"{"other": "hunter2"}"#,
            "has no text at the JSON pointer",
        ),
        (&window("NaN"), "", "contextWindow: must be a whole number"),
        (
            &window("-Infinity"),
            "",
            "contextWindow: must be a whole number",
        ),
    ] {
        let files = [
            ("a.json", main),
            ("b.json", other),
            ("../outside.json", "{}"),
        ];
        let said = check(&files).await.unwrap_err();
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
    let said = check(&[("a.yaml", &window(".nan"))]).await.unwrap_err();
    assert!(said.contains("contextWindow"), "{said}");
}

#[tokio::test]
async fn a_file_that_names_a_model_never_gets_echo() {
    for rest in [
        "",
        "agent: {model: 'local/m'}",
        "agents: {defaults: {model: {fallbacks: ['local/m']}}}",
        "agents: {defaults: {models: {'openai/no-key': {}}}}",
        "agents: {list: [{id: 'main'}, {id: 'other', model: 'local/m'}]}",
    ] {
        let said = check(&[("a.json", &format!("{{{LOCAL}, {rest}}}"))])
            .await
            .unwrap();
        assert!(said.contains("agent main: local/m"), "{said}");
    }
    for (text, cause) in [
        ("{model: 'openai/gpt-5'}", "model: is not read"),
        (
            "{agents: {default: {model: 'openai/gpt-5'}}}",
            "agents.default.model: is not read",
        ),
        (
            "{agents: {defaults: {modle: 'openai/gpt-5'}}}",
            "agents.defaults.modle: is not read",
        ),
        (
            "{agents: {defaults: {model: {primry: 'openai/gpt-5'}}}}",
            "primry: is not read",
        ),
        (
            "{agents: {defaults: {models: {'google/gemini': {}}}}}",
            "GEMINI_API_KEY or GOOGLE_API_KEY is not set",
        ),
        (
            "{models: {providers: {aws: {api: 'bedrock-converse-stream', models: [{id: 'm'}]}}}}",
            "without a model",
        ),
    ] {
        let said = check(&[("a.json", text)]).await.unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
    let said = check(&[("a.json", "// nothing\n")]).await.unwrap();
    assert!(said.contains("is empty") && said.contains("echo"), "{said}");
}

#[tokio::test]
async fn what_is_not_supported_takes_one_warning() {
    let text = "{meta: {v: 1}, wizard: {v: 1}, hooks: {a: 1}, channels: {a: 1}, tools: {web: {a: 1}}, gateway: {mode: 'local'},
        models: {providers: {ollama: {apiKey: 'OLLAMA_API_KEY', models: [{id: 'a', params: {a: 1}}, {id: 'b', params: {a: 1}}]}}},
        agents: {defaults: {model: 'ollama/a'}}}";
    let said = check(&[("a.json", text)]).await.unwrap();
    let names = "channels.a, gateway.mode, hooks.a, meta, models.providers.ollama.models.params, tools.web.a, wizard\n";
    assert!(
        said.matches("warning").count() == 1 && said.contains(names),
        "{said}"
    );
}

#[tokio::test]
async fn a_missing_key_is_an_error_only_for_a_provider_that_an_agent_starts_with() {
    let with = |model| {
        format!(
            "{{models: {{providers: {{google: {{apiKey: '${{UNSET}}'}}}}}}, agents: {{defaults: {{model: '{model}'}}}}}}"
        )
    };
    let unused = check(&[("a.json", &with("vllm/m"))]).await.unwrap();
    let used = check(&[("a.json", &with("google/gemini"))])
        .await
        .unwrap_err();
    for said in [unused, used] {
        assert!(
            said.contains("models.providers.google.apiKey: the environment variable UNSET"),
            "{said}"
        );
    }
}
